"""The room that a case takes: when it is new, once it is archived, and once the rest is pruned."""

from pathlib import Path

from benchmarks.load import Load, as_messages, running, wait_for
from benchmarks.runs import print_table
from benchmarks.units import line_of, report_of
from probewise.learn.estimator import model_of

CASES, UNITS = 5000, 1000
_PRUNED = ["feed", "seen", "idempotency"]
_TOTALS = ["tallies", "spend", "case_totals"]  # which do not grow with the number of cases


def size_of(load: Load, tables: list[str]) -> float:
    query = "SELECT sum(pg_total_relation_size(name)) FROM unnest(%s::text[]) name"
    return float(load.one(query, tables)) / 1000


def kilobytes(load: Load) -> float:
    """Of the tables and their indexes, without the free room that deleted rows have left."""
    load.drain()
    wait_for(lambda: not load.one("SELECT EXISTS (SELECT FROM unsealed)"))
    load.database.execute("VACUUM FULL")
    return load.one("SELECT pg_database_size(current_database())") / 1000 - size_of(load, _TOTALS)


def sizes(load: Load, count: int, empty: float) -> list[float]:
    new = kilobytes(load)
    asked = {"kind": "archive", "opened_before": "2999-01-01T00:00Z"}
    path = f"/v1/jobs/{load.client.request('POST', '/v1/jobs', asked)['id']}"
    wait_for(lambda: load.client.request("GET", path, params={"wait": 10})["ended_at"])
    if load.client.request("GET", path)["result"]["cases"] != count:
        raise SystemExit("not every case was archived")
    archived = kilobytes(load)
    pruned = archived - size_of(load, _PRUNED)
    files = Path(load.stack.environment["PROBEWISE_ARCHIVE_URL"]).rglob("*")
    in_archive = sum(file.stat().st_size for file in files if file.is_file()) / 1000
    return [each / count for each in (new - empty, archived - empty, pruned - empty, in_archive)]


def of_cases() -> list[float]:
    with running() as load:
        empty = kilobytes(load)
        load.send(as_messages(load.steps(load.open(CASES))))
        return sizes(load, CASES, empty)


def of_units() -> list[float]:
    estimator, rows = line_of(150, UNITS)
    with running() as load:
        estimator.save(path := load.stack.folder / "line.probewise")
        load.client.publish("line", path, accept_skips=True)
        sha256 = load.client.request("GET", "/v1/problems/line/in-force")["model_sha256"]
        empty = kilobytes(load)
        for start in range(0, UNITS, 10):
            reports = [
                report_of(model_of(estimator), rows[n], str(n))
                | {"reference": str(n), "model_sha256": sha256}
                for n in range(start, start + 10)
            ]
            load.client.request("POST", "/v1/station-reports", {"items": reports})
        return sizes(load, UNITS, empty)


def main() -> None:
    rows = [["A case on wdbc", *of_cases()], ["A station's unit of 150 tests", *of_units()]]
    print_table(
        "KB for each", ["", "New", "Archived", "Archived and pruned", "In the archive"], rows
    )


if __name__ == "__main__":
    main()

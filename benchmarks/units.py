"""What a station's fully tested unit costs the service: its room, and its processor time."""

import time
from collections.abc import Collection, Mapping
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.generated_line import Line
from benchmarks.load import Load, running, wait_for
from benchmarks.runs import print_table
from benchmarks.stations import health_checks
from probewise.audit.database import DatabaseSource
from probewise.audit.verifying.verify import Verification
from probewise.cases.releases import SOFTWARE
from probewise.cases.sampling import drawn_arm, is_drawn_by
from probewise.cases.todays_flow import TodaysFlow
from probewise.cases.workup import Workup
from probewise.deciding.model import Model
from probewise.intake.station_reports import StationReport
from probewise.learn import AcquisitionClassifier
from probewise.learn.estimator import model_of
from probewise.store.connection import database

UNITS, TESTED_AT = 100, datetime(2026, 1, 1, tzinfo=UTC)
_ids = count()


def line_of(tests: int, units: int) -> tuple[AcquisitionClassifier, list[dict]]:
    """A model under which every unit is fully tested, and that many good units with all tests."""
    rng = np.random.default_rng(0)
    line = Line.drawn(rng, tests)
    costs = {"FAIL": 5000, "PASS": 20}
    estimator = AcquisitionClassifier(error_costs=costs, policy="limits", **line.terms)
    estimator.fit(*line.history(rng, 2000))
    X, y = line.table(line.units(rng, 3 * units))
    return estimator.amend(fully_tested_share=1), X[y == "PASS"][:units].to_dict("records")


def report_of(
    model: Model, row: Mapping, id: str, known: Collection[str] = (), shared_by: int | None = None
) -> dict[str, Any]:
    """What a station would report of a unit, under the first revision of the problem `line`."""
    problem, steps, given = model.problem, [], {name: row[name] for name in known}
    is_shadow = drawn_arm("line", id, 1, problem.live_share_in_force).shadow
    is_drawn = is_drawn_by(SOFTWARE, problem, "line", id, None)
    workup = TodaysFlow(model, given) if is_shadow else Workup(model, given, fully_tested=is_drawn)
    while test := workup.next_test:
        values = {name: row.get(name) for name in problem.tests[test].attributes}
        values = {name: None if value != value else value for name, value in values.items()}
        at = TESTED_AT + timedelta(microseconds=41_237 * len(steps))
        steps.append({"test": test, "values": values, "observed_at": at.isoformat()})
        steps[-1] |= {"shared_by": shared_by} if shared_by else {}
        workup.record(test, values, shared_by)
    return {
        **{"id": id, "problem": "line", "station": "s", "tested_at": TESTED_AT.isoformat()},
        **{"model_version": 1, "model_sha256": "0", "revision": 1, "software": SOFTWARE},
        **{"shadow": is_shadow, "values": given, "steps": steps, "label": workup.decision.label},
    }


def stored(load: Load, reports: list[dict], at_once: int) -> tuple[float, float]:
    """Return the processor milliseconds and the kilobytes for each unit, until it is sealed."""

    def used() -> np.ndarray:
        size = load.one("SELECT pg_database_size(current_database())")
        return np.array([1000 * sum(load.processor_seconds().values()), size / 1000])

    before = used()
    for start in range(0, len(reports), at_once):
        body = {"items": reports[start : start + at_once]}
        answers = load.client.request("POST", "/v1/station-reports", body)["items"]
        assert {answer["status"] for answer in answers} == {"accepted"}, answers[0]
    load.drain()
    milliseconds = used()[0]
    wait_for(lambda: not load.one("SELECT EXISTS (SELECT FROM unsealed)"))
    return (milliseconds - before[0]) / len(reports), (used()[1] - before[1]) / len(reports)


def verifying_milliseconds(load: Load) -> float:
    engine = database.connect(load.stack.owner_database_url)
    with engine.connect() as connection:
        database.be_patient(connection)
        before = time.process_time() + load.processor_seconds()["postgres"]
        check = Verification(DatabaseSource(connection), {load.stack.public_key})
        assert not list(check.findings(lambda _: None))
        after = time.process_time() + load.processor_seconds()["postgres"]
    engine.dispose()
    return 1000 * (after - before) / check.seen.cases


def replay_milliseconds(tests: int) -> float:
    estimator, rows = line_of(tests, 10)
    model, times = model_of(estimator), []
    for report in (report_of(model, row, "1") for row in rows):
        started = time.process_time()
        StationReport(**report).replayed(model)
        times.append(time.process_time() - started)
    return 1000 * float(np.median(times))


def main() -> None:
    estimator, rows = line_of(150, UNITS)
    with threadpool_limits(1), running() as load:
        estimator.save(path := load.stack.folder / "line.probewise")
        load.client.publish("line", path, accept_skips=True)
        sha256 = load.client.request("GET", "/v1/problems/line/in-force")["model_sha256"]
        reports = [report_of(model_of(estimator), row, "1") for row in rows]

        def anew(some: list[dict]) -> list[dict]:
            names = (str(next(_ids)) for _ in some)
            about = ({"id": name, "reference": name, "model_sha256": sha256} for name in names)
            return [report | each for report, each in zip(some, about, strict=True)]

        stored(load, anew(reports[:100]), 10)  # which loads the model, and makes the totals' rows
        bare = sum(health_checks(load, 20, 3).processor_ms.values())
        (in_tens, kilobytes), (singly, _) = (stored(load, anew(reports), n) for n in (10, 1))
        costs = {
            "Storing, ten reports a request": in_tens,
            "Storing, one report a request": singly,
            "Verifying": verifying_milliseconds(load),
        }
    title = f"A fully tested unit of 150 tests takes {kilobytes:.1f} KB"
    table = [[name, each, f"{each / bare:.0f}"] for name, each in costs.items()]
    print_table(title, ["", "Processor ms", "Requests to `/healthz`"], table)
    with threadpool_limits(1):
        times = [[tests, replay_milliseconds(tests)] for tests in (100, 1000)]
    print_table("Checking and replaying a report", ["Tests", "Processor ms"], times)


if __name__ == "__main__":
    main()

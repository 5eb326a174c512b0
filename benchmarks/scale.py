"""The same work with a million waiting cases and ten million events, and with a tenth of that."""

import argparse
import os
import random
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from benchmarks.decide import timed
from benchmarks.load import PROBLEM, Load, as_messages, running
from benchmarks.runs import print_table
from benchmarks.stations import over_a_stream
from probewise.broker import EVENTS

_LOOKUPS = 200
_ID = "('00000001-0000-7000-8000-' || lpad(to_hex(n), 12, '0'))::uuid"
_EACH = "generate_series(%(first)s::int, %(last)s::int) n"
# Copies of one real waiting case. Their hashes are not valid, which none of the timed work reads.
_COPIES = (
    f"""INSERT INTO cases SELECT {_ID}, problem, 'stored-' || n, model_version, status, label,
        flagged, fully_tested, spent, sequence, opened_at, replace(state, id::text, {_ID}::text)
        FROM cases, {_EACH} WHERE id = %(id)s""",
    f"INSERT INTO case_references SELECT 'stored-' || n, '{PROBLEM}', {_ID} FROM {_EACH}",
    f"""INSERT INTO orders SELECT {_ID}, sequence, problem, test, attributes, price, status,
        placed_at FROM {_EACH}, orders WHERE case_id = %(id)s""",
    f"""INSERT INTO events SELECT {_ID}, sequence, type, time, actor, hash, body FROM {_EACH},
        LATERAL (SELECT * FROM events WHERE case_id = %(id)s AND sequence <= 10 AND n > 0) own""",
    (
        f"INSERT INTO seen SELECT md5(n || '.' || k)::uuid, {_ID} FROM {_EACH}, "
        f"generate_series(1, 2) k"
    ),
)


def fill(load: Load, template: str, first: int, last: int) -> None:
    for start in range(first, last + 1, 100_000):
        span = {"id": template, "first": start, "last": min(start + 99_999, last)}
        for statement in _COPIES:
            load.database.execute(statement, span)
        print(f"{span['last']:,} cases stored", file=sys.stderr)
    load.database.execute("VACUUM ANALYZE")
    load.database.execute("CHECKPOINT")


def lookups(load: Load, some_case: Callable[[], str]) -> tuple[float, float]:
    """The median of `/healthz` and of a random case, in turns, so that both meet the same load."""
    times = [
        [
            timed(partial(load.client.request, "GET", path))
            for path in ("/healthz", f"/v1/cases/{some_case()}")
        ]
        for _ in range(_LOOKUPS)
    ]
    return tuple(1000 * np.median(times, axis=0))


def leave_only_on_disk(load: Load) -> None:
    """Drop the store's files from the system's cache. PostgreSQL keeps its own buffers."""
    load.database.execute("CHECKPOINT")
    for path in filter(Path.is_file, (load.stack.folder / "postgres/base").rglob("*")):
        with suppress(FileNotFoundError), path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(load: Load, stored: int) -> dict[str, float]:
    def median_ms(path) -> float:
        return 1000 * np.median(
            [timed(lambda: load.client.request("GET", path())) for _ in range(200)]
        )

    def some_case() -> str:
        return f"00000001-0000-7000-8000-{random.randint(1, stored):012x}"

    test = next(load.client.orders()).test
    health, case = lookups(load, some_case)
    load.steps_per_second(500)
    rate = np.median([load.steps_per_second(2000) for _ in range(3)])
    figures = {
        "`/healthz`, ms": health,
        "A case, ms": case,
        "A case just after a backlog, ms": lookups(load, some_case)[1],
        "A step under load, ms": 1000 / rate,
        "One station's wait, ms": over_a_stream(load, load.send, EVENTS, 1, 4).median_ms,
        "A worklist page, ms": median_ms(
            lambda: f"/v1/orders?problem={PROBLEM}&test={test}&after={some_case()}.1"
        ),
        "A metrics scrape, ms": median_ms(lambda: "/metrics"),
        "The larger worker, MB": max(
            psutil.Process(w.process.pid).memory_info().rss for w in load.workers()
        )
        / 1e6,
    }
    leave_only_on_disk(load)
    return figures | {"A case that is only on disk, ms": lookups(load, some_case)[1]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1_000_000)
    cases = parser.parse_args().cases
    with running() as load:
        case_ids = load.open(len(load.rows))
        template = next(
            id for id, path in zip(case_ids, load.expected.orders, strict=True) if len(path) > 2
        )
        load.send(as_messages([step for step in load.steps(case_ids) if step[0] == template][:2]))
        load.drain()
        fill(load, template, 1, cases // 10)
        tenth = measure(load, cases // 10)
        fill(load, template, cases // 10 + 1, cases)
        whole = measure(load, cases)
    rows = [[name, tenth[name], whole[name], whole[name] / tenth[name]] for name in whole]
    print_table(
        "Waiting cases, with ten events each", ["", f"{cases // 10:,}", f"{cases:,}", "Ratio"], rows
    )


if __name__ == "__main__":
    main()

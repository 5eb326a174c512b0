"""The ceiling of each stage that one worker does at a time, and what a step costs PostgreSQL.

The workers are stopped. This process does each stage alone, on all that the stage before has left.
"""

import argparse
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from benchmarks.load import PROBLEM, Load, as_messages, running, wait_for
from benchmarks.runs import print_table
from benchmarks.throughput import spread
from probewise.audit.sealing.sealer import Sealer
from probewise.bootstrap import Services
from probewise.broker import RESULTS, results_of
from probewise.config.logs import configure_logging
from probewise.config.settings import Settings
from probewise.store.access import ALL_PROBLEMS
from probewise.worker.decide import Batches, WorkLeft
from probewise.worker.intake import GROUP, StreamReader
from probewise.worker.publish import publish_waiting

CASES, SECOND = 4000, "wdbc-2"
_BATCH = 500


class Cost(NamedTuple):
    steps_per_second: float
    postgres_ms: float  # of processor time, for each step
    log_kb: float  # of PostgreSQL's write-ahead log, for each step


def services_for(database_url: str, redis_url: str) -> Services:
    return Services(Settings(database_url=database_url, redis_url=redis_url))


def take_in(urls: tuple[str, str], stream: str, together: Any = None) -> float:
    """Take in all of a stream, as the worker that holds it would, and return the seconds."""
    services = services_for(*urls)
    reader = StreamReader(services)
    if together:
        together.wait()
    started = time.perf_counter()
    while found := services.redis.xreadgroup(GROUP, "intake", {stream: ">"}, _BATCH):
        reader.handle(stream, found[0][1])
    return time.perf_counter() - started


def cost_of(load: Load, steps: int, stage: Callable[[], object]) -> Cost:
    def used() -> tuple[float, float, float]:
        log = float(load.one("SELECT pg_current_wal_lsn() - '0/0'"))
        return time.perf_counter(), load.processor_seconds()["postgres"], log

    before = used()
    stage()
    seconds, postgres, log = (now - then for now, then in zip(used(), before, strict=True))
    return Cost(steps / seconds, 1000 * postgres / steps, log / 1000 / steps)


def one_run() -> dict[str, Cost]:
    with running() as load, threadpool_limits(1):
        load.client.publish(SECOND, load.model_file)
        steps = load.steps(load.open(CASES))
        shares = {results_of(p): load.steps(load.open(CASES // 2, p)) for p in (PROBLEM, SECOND)}
        wait_for(lambda: not load.one("SELECT EXISTS (SELECT FROM unsealed)"))
        for worker in load.workers():
            worker.send(worker.stop_signal)
            worker.reap(30)
        urls = load.stack.database_url, load.stack.redis_url
        services = services_for(*urls)
        batches, sealer = (
            Batches(services, ALL_PROBLEMS),
            Sealer(load.stack.folder / "signing-key.pem"),
        )

        def decide() -> None:
            while batches.decide_next() is not WorkLeft.NO_WORK:
                pass

        def seal() -> None:
            while load.one("SELECT EXISTS (SELECT FROM unsealed)"):
                sealer.seal(services.engine, 0)

        load.send(as_messages(steps))
        costs = {
            "Intake, of one stream": cost_of(load, len(steps), lambda: take_in(urls, RESULTS)),
            "Deciding, in one worker": cost_of(load, len(steps), decide),
            "Publishing": cost_of(load, len(steps), lambda: publish_waiting(services)),
        }
        # In a backlog a case's steps share one mark. In a closed loop, each has its own.
        costs["Sealing"] = cost_of(load, load.one("SELECT count(*) FROM unsealed"), seal)
        costs["Intake, of two streams by two workers"] = two_streams(load, urls, shares)
        return costs


def two_streams(load: Load, urls: tuple[str, str], shares: dict[str, list]) -> Cost:
    for stream, steps in shares.items():
        load.redis.xgroup_create(stream, GROUP, id="0", mkstream=True)
        load.send(as_messages(steps), stream)
    steps, context, seconds = sum(map(len, shares.values())), get_context("spawn"), []
    with context.Manager() as manager, ProcessPoolExecutor(2, context) as pool:
        together = [manager.Barrier(2)] * 2
        cost = cost_of(
            load, steps, lambda: seconds.extend(pool.map(take_in, [urls] * 2, shares, together))
        )
    return cost._replace(steps_per_second=steps / max(seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    configure_logging("ERROR")
    runs = [one_run() for _ in range(parser.parse_args().runs)]
    rows = []
    for stage in runs[0]:
        rates, milliseconds, kilobytes = zip(*(run[stage] for run in runs), strict=True)
        over = [run[stage][0] / run["Deciding, in one worker"][0] for run in runs]
        rows.append(
            [stage, spread(rates), spread(over, 1), spread(milliseconds, 3), spread(kilobytes, 1)]
        )
    header = [
        "",
        "Steps a second",
        "Over one worker's deciding",
        "PostgreSQL ms a step",
        "Log KB a step",
    ]
    print_table("Each stage alone", header, rows)


if __name__ == "__main__":
    main()

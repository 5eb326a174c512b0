"""Steps a second, waits and processor time, in closed loops and with a backlog.

Each figure is the median of several runs, with their range. Ratios are taken within each run.
"""

import argparse
import os
import socket
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from importlib import reload
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks import durable
from benchmarks.load import PROCESSES, Load, as_messages, paused, running, wait_for
from benchmarks.runs import print_table
from benchmarks.stations import Figures, health_checks, over_a_stream, over_http
from probewise.broker import EVENTS
from probewise.cli.stack.processes import Child, free_port

STATIONS = (1, 20, 300)
SECONDS = 6
CASES, PLAIN_CASES, DBOS_CASES = 8000, 800, 200
HTTP, STREAM = "Probewise, over HTTP", "Probewise, over the stream"
PLAIN, DIRECT = "The plain design", "A handler with no queue"
HEALTH, DBOS, COPY = "`/healthz`", "A DBOS workflow per case", "`COPY` of the event rows"


class Run:
    """Every design once, on one stack."""

    def __init__(self, load: Load) -> None:
        self.load = load
        self.loops: dict[tuple[str, int], Figures] = {}
        self.backlogs: dict[str, float] = {}  # steps a second

    def time_probewise(self) -> None:
        load = self.load
        load.steps_per_second(1000)  # loads the model, and lets PostgreSQL see tables with rows
        self.loops[HEALTH, 20] = health_checks(load, 20, SECONDS)
        for count in STATIONS:
            self.loops[HTTP, count] = over_http(load, load.stack.url, count, SECONDS)
            load.drain()
            self.loops[STREAM, count] = over_a_stream(load, load.send, EVENTS, count, SECONDS)
        self.backlogs[STREAM] = load.steps_per_second(CASES)
        for child in [load.stack.children["api"], *load.workers()]:
            child.send(child.stop_signal)
            child.reap(10)

    def time_plain_design(self) -> None:
        from benchmarks import plain

        load, _ = self.load, reload(plain)  # it reads this stack's addresses on import
        command = ["celery", "-A", "benchmarks.plain", "worker", "-c", str(PROCESSES)]
        quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        steps = load.steps(plain.open_cases("timed", PLAIN_CASES))
        with self._running("plain", *command, *quiet) as worker:
            over_a_stream(load, plain.send, plain.STREAM, 20, 1)
            for count in STATIONS:
                self.loops[PLAIN, count] = over_a_stream(
                    load, plain.send, plain.STREAM, count, SECONDS
                )
            before = load.redis.xlen(plain.STREAM)
            with paused([worker.process]):
                plain.send(as_messages(steps))
            started = time.perf_counter()
            wait_for(lambda: load.redis.xlen(plain.STREAM) == before + len(steps))
            self.backlogs[PLAIN] = len(steps) / (time.perf_counter() - started)
        spent = load.one("SELECT sum(spent) FROM plain_cases WHERE id LIKE 'timed-%'")
        if float(spent) != load.spend_of(PLAIN_CASES):
            raise SystemExit("the baseline's cases did not end as the library says")

    def time_direct_handler(self) -> None:
        def is_listening() -> bool:
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        port = free_port()
        command = ["uvicorn", "benchmarks.direct:app", "--port", str(port), "--no-access-log"]
        with self._running("direct", *command, "--workers", str(PROCESSES)) as server:
            server.wait_until(
                lambda: (
                    server.log.read_text().count("startup complete") == PROCESSES and is_listening()
                )
            )
            for count in STATIONS:
                url = f"http://127.0.0.1:{port}"
                self.loops[DIRECT, count] = over_http(self.load, url, count, SECONDS)

    def time_dbos(self) -> None:
        from benchmarks import plain

        cases = [plain.open_cases(f"dbos-{n}", DBOS_CASES // PROCESSES) for n in range(PROCESSES)]
        shares, context = list(map(self.load.steps, cases)), get_context("spawn")
        with context.Manager() as manager, ProcessPoolExecutor(PROCESSES, context) as pool:
            together = [manager.Barrier(PROCESSES)] * PROCESSES
            seconds = max(pool.map(durable.seconds_for, shares, together))
        self.backlogs[DBOS] = sum(map(len, shares)) / seconds

    def time_copy(self) -> None:
        """The events of all the steps so far, into a table like theirs, in one transaction."""
        cursor = self.load.database.cursor()
        of_steps = "SELECT * FROM events WHERE sequence > 3 ORDER BY time"
        with cursor.copy(f"COPY ({of_steps}) TO STDOUT") as rows:
            content = b"".join(rows)
        cursor.execute("CREATE TABLE copied (LIKE events INCLUDING ALL)")
        started = time.perf_counter()
        with cursor.copy("COPY copied FROM STDIN") as rows:
            rows.write(content)
        seconds = time.perf_counter() - started
        steps = self.load.one("SELECT count(*) FROM copied WHERE type = 'result'")
        self.backlogs[COPY] = steps / seconds

    def ratios(self) -> dict[str, float]:
        loops, plain_wait = self.loops, self.loops[PLAIN, 1].median_ms
        step = _processor_ms(loops[HTTP, 20]) / _processor_ms(loops[HEALTH, 20])
        requests_a_step = 1 + 1 / np.mean(list(map(len, self.load.expected.orders)))
        return {
            "Processor time of a step over HTTP with 20 stations, over that of `/healthz`": step,
            "The same for one request, be it a result or an opening": step / requests_a_step,
            **{
                f"The stream's rate with {count} stations, over the plain design's": (
                    loops[STREAM, count].steps_per_second / loops[PLAIN, count].steps_per_second
                )
                for count in STATIONS[1:]
            },
            "The same, with a backlog": self.backlogs[STREAM] / self.backlogs[PLAIN],
            "One station's wait over HTTP, over the plain design's": (
                loops[HTTP, 1].median_ms / plain_wait
            ),
            "The same, over the stream": loops[STREAM, 1].median_ms / plain_wait,
        }

    @contextmanager
    def _running(self, name: str, *module_and_arguments: str) -> Iterator[Child]:
        environment = {**os.environ, "PYTHONPATH": str(Path.cwd()), "OMP_NUM_THREADS": "1"}
        command, stack = [sys.executable, "-m", *module_and_arguments], self.load.stack
        child = Child(name, command, stack.folder / f"logs/{name}.log", environment)
        stack.children[name] = child
        child.start()
        yield child
        child.send(child.stop_signal)
        child.reap(10)


def _processor_ms(figures: Figures) -> float:
    return sum(figures.processor_ms.values())


def one_run() -> Run:
    with running() as load:
        os.environ |= {
            "PLAIN_DATABASE_URL": load.stack.owner_database_url,
            "PLAIN_REDIS_URL": load.stack.redis_url,
            "PLAIN_MODEL": str(load.model_file),
        }
        run = Run(load)
        for timing in (
            run.time_probewise,
            run.time_plain_design,
            run.time_direct_handler,
            run.time_dbos,
            run.time_copy,
        ):
            print(timing.__name__.replace("_", " ").capitalize(), file=sys.stderr)
            timing()
    return run


def spread(values: list[float], places: int = 0) -> str:
    median, low, high = (f"{v:,.{places}f}" for v in np.quantile(values, [0.5, 0, 1]))
    return f"{median} ({low} to {high})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    runs = [one_run() for _ in range(parser.parse_args().runs)]
    rows = []
    for design in (HTTP, STREAM, PLAIN, DIRECT, HEALTH):
        for count in (count for count in STATIONS if (design, count) in runs[0].loops):
            found = [run.loops[design, count] for run in runs]
            rates, waits, _ = zip(*found, strict=True)
            used = list(map(_processor_ms, found))
            rows.append([design, count, spread(rates), spread(waits, 1), spread(used, 2)])
    header = ["", "Stations", "Steps a second", "Median wait, ms", "Processor ms a step"]
    print_table("Closed loops", header, rows)
    rows = [[name, spread([run.backlogs[name] for run in runs])] for name in runs[0].backlogs]
    print_table("A backlog", ["", "Steps a second"], rows)
    rows = [[name, spread([run.ratios()[name] for run in runs], 2)] for name in runs[0].ratios()]
    print_table("Within one run", ["", "Ratio"], rows)
    shares = [run.loops[HTTP, 20].processor_ms for run in runs]
    rows = [[name, spread([each[name] for each in shares], 2)] for name in shares[0]]
    print_table("A step over HTTP with 20 stations", ["Process", "Processor ms"], rows)


if __name__ == "__main__":
    main()

"""A real stack under a known load: the cases, their results, and ways to time them."""

import json
import signal
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import psycopg

from benchmarks.decide import wdbc
from probewise.broker import RESULTS
from probewise.broker.clients import redis_client
from probewise.cli.stack.launcher import Stack
from probewise.client import Client

PROCESSES = 2
PROBLEM = "wdbc"
Step = tuple[str, str, float]  # case id, attribute, value
Message = tuple[str, dict]  # a CloudEvent's type and data


def as_messages(steps: Sequence[Step]) -> list[Message]:
    return [("probewise.result", {"case_id": c, "attribute": a, "value": v}) for c, a, v in steps]


@dataclass
class Load:
    stack: Stack

    def __post_init__(self) -> None:
        self.redis = redis_client(self.stack.redis_url)
        self.database = psycopg.connect(self.stack.owner_database_url, autocommit=True)
        self.client = Client(self.stack.url, self.stack.api_key)
        self.model_file = self.stack.folder / "model.probewise"
        model, self.rows = wdbc()
        model.save(self.model_file)
        self.client.publish(PROBLEM, self.model_file)
        self.expected = model.simulate(self.rows, [0] * len(self.rows))
        self._sent = 0

    def one(self, query: str, *parameters: Any) -> Any:
        return self.database.execute(query, parameters or None).fetchone()[0]

    def steps(self, case_ids: Sequence[str]) -> list[Step]:
        """Every result that these cases will ask for, a round at a time."""
        paths = [
            [
                (id, test, self.rows[n % len(self.rows)][test])
                for test in self.expected.orders[n % len(self.rows)]
            ]
            for n, id in enumerate(case_ids)
        ]
        return [step for round_ in zip_longest(*paths) for step in round_ if step]

    def spend_of(self, cases: int) -> float:
        return round(float(np.resize(self.expected.spend, cases).sum()), 2)

    def open(self, count: int, problem: str = PROBLEM) -> list[str]:
        references = [f"{self._sent}-{n}" for n in range(count)]
        self.send([("probewise.open", {"problem": problem, "reference": r}) for r in references])
        self.drain()
        query = "SELECT reference, case_id::text FROM case_references WHERE reference = ANY(%s)"
        found = dict(self.database.execute(query, [references]))
        return [found[reference] for reference in references]

    def send(self, messages: Sequence[Message], stream: str = RESULTS) -> None:
        pipeline = self.redis.pipeline(transaction=False)
        for kind, data in messages:
            self._sent += 1
            event = {"specversion": "1.0", "source": "bench", "id": str(self._sent), "type": kind}
            pipeline.xadd(stream, {"event": json.dumps({**event, "data": data})})
            if len(pipeline) == 5000:
                pipeline.execute()
        pipeline.execute()

    def drain(self) -> None:
        """Until all that was sent is decided on, and its messages are on the outgoing stream."""

        def idle() -> bool:
            group = self.redis.xinfo_groups(RESULTS)[0]
            taken = (
                group["last-delivered-id"] == self.redis.xinfo_stream(RESULTS)["last-generated-id"]
            )
            waiting = "SELECT EXISTS (SELECT FROM inbox) OR EXISTS (SELECT FROM outbox)"
            return taken and not group["pending"] and not self.one(waiting)

        wait_for(idle)

    def steps_per_second(self, cases: int) -> float:
        """The results are queued while the workers stand still, so that only they are timed."""
        case_ids = self.open(cases)
        steps, workers = self.steps(case_ids), self.workers()
        with paused([child.process for child in workers]):
            self.send(as_messages(steps))
        started = time.perf_counter()
        self.drain()
        rate = len(steps) / (time.perf_counter() - started)
        query = "SELECT sum(spent) FROM cases WHERE id = ANY(%s::uuid[]) AND status = 'labelled'"
        if float(self.one(query, case_ids)) != self.spend_of(cases):
            raise SystemExit("the cases did not end as the library says")
        return rate

    def workers(self) -> list[Any]:
        return [child for name, child in self.stack.children.items() if name.startswith("worker")]

    def processor_seconds(self) -> dict[str, float]:
        """So far, of each kind of process that runs. The benchmark's own is left out."""
        used: dict[str, float] = defaultdict(float)
        for name, child in self.stack.children.items():
            if child.running:
                first = psutil.Process(child.process.pid)
                for process in [first, *first.children()]:
                    with suppress(psutil.NoSuchProcess):  # its time has gone to its parent
                        used[name.partition("-")[0]] += sum(process.cpu_times()[:4])
        return used


@contextmanager
def running(**settings: str) -> Iterator[Load]:
    with (
        tempfile.TemporaryDirectory(prefix="probewise-bench-", dir="/tmp") as folder,
        Stack(Path(folder), workers=PROCESSES, settings=settings) as stack,
    ):
        load = Load(stack)
        with load.database:
            yield load


@contextmanager
def paused(processes: Sequence[Any]) -> Iterator[None]:
    for process in processes:
        process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for process in processes:
            process.send_signal(signal.SIGCONT)


def wait_for(condition: Callable[[], object], seconds: float = 1800) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit("the benchmark made no progress")
        time.sleep(0.03)

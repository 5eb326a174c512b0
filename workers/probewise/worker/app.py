"""The worker process: its two tasks for cases, and the threads beside them."""

import gc
import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from threading import Event, Thread
from typing import Literal

import structlog
from redis import RedisError
from threadpoolctl import threadpool_limits

from probewise.bootstrap import Services
from probewise.broker.tasks import Task, queue_for
from probewise.errors import UnavailableError
from probewise.store import workers
from probewise.store.access import Scope
from probewise.store.connection import database, schema
from probewise.worker import webhooks
from probewise.worker.archive import Retriever
from probewise.worker.consumer import consume
from probewise.worker.decide import Batches, WorkLeft
from probewise.worker.deliveries import Senders, start_deliveries
from probewise.worker.intake import StreamReader, is_stream_read
from probewise.worker.jobs.supervisor import Supervisor
from probewise.worker.publish import publish_if_any, publish_waiting
from probewise.worker.retention import prune, seconds_between_passes
from probewise.worker.sealing import sealing_step
from probewise.worker.sweep import sweep_steps

_log = structlog.get_logger(__name__)
_TURN_SECONDS = 1.0  # then a task lets the next one in, which may be the sweep
Part = Literal["cases", "jobs"]


class Worker:
    """One process that runs one task at a time. More processes give more throughput."""

    def __init__(
        self,
        services: Services,
        senders: Senders | None = None,
        problems: list[str] | None = None,
        only: Part | None = None,
    ) -> None:
        """Set up a worker.

        `senders` deliver otherwise than over HTTP. With `problems`, it decides for no other.
        It does both cases and jobs, unless it is for `only` one of them.
        """
        self._problems = [] if only == "jobs" else problems
        self._only = only
        self._supervisor, self._retriever = Supervisor(services), Retriever(services)
        self._senders = {"http": webhooks.send, "https": webhooks.send, **(senders or {})}
        self._services = services
        self._name = f"{socket.gethostname()}:{os.getpid()}"
        self._queue, self._stopping = queue_for(problems), Event()
        self._batches = Batches(services, Scope.of(problems))
        self._sweep_steps = sweep_steps(services)
        if only != "jobs":
            self._sweep_steps["seal"] = sealing_step(services, self._name)

    def run(self) -> None:
        while not self._attempt("start", self._check_schema):
            time.sleep(1)
        threadpool_limits(1)  # the arrays are small, and the other cores have their own workers
        gc.freeze()  # a batch makes many objects, and each collection would scan all the modules
        gc.set_threshold(50_000)
        threads = [
            Thread(target=self._repeat, args=loop, daemon=True) for loop in self._loops().items()
        ]
        for thread in threads:
            thread.start()
        try:
            if self._only == "jobs":
                _wait_for_sigterm()
            else:
                self._consume()
        finally:
            self._stopping.set()
            for thread in threads:
                thread.join(5)
            self._attempt("jobs", self._supervisor.stop)
            self._attempt("leave", self._leave)

    def _loops(self) -> dict[str, Callable[[], None]]:
        """Name what each thread does over and over."""
        loops: dict[str, Callable[[], None]] = {"clock": self._tick}
        if self._only != "jobs":
            loops |= {
                "intake": StreamReader(self._services).read,
                "webhooks": self._webhooks,
                "retention": self._prune,
                "archive": self._archive,
            }
        if self._only != "cases":
            loops["jobs"] = self._jobs
        return loops

    def _consume(self) -> None:
        tasks: dict[Task, Callable[[], object]] = {
            "decide": partial(self._attempt, "decide", self._drain),
            "sweep": partial(self._attempt, "sweep", self._sweep),
        }
        consume(self._services.settings.required("redis_url"), self._queue, self._name, tasks)

    def _drain(self) -> None:
        """Decide batches until one is empty, or this turn's time is up.

        Going on to an empty batch picks up the inputs that came during the one before.
        """
        services, deadline = self._services, time.monotonic() + _TURN_SECONDS
        for number in count():
            work_left = self._batches.decide_next()
            has_worked, is_late = work_left is not WorkLeft.NO_WORK, time.monotonic() > deadline
            if has_worked:
                publish_waiting(services)
            elif number == 0:  # intake adds receipts, also where it adds no input
                publish_if_any(services)
            if work_left is WorkLeft.MORE_WAITS or (has_worked and is_late):
                services.tasks.wake_workers_now()  # for another worker, or for this one's next turn
            if is_late or not has_worked:
                return

    def _sweep(self) -> None:
        """Run every step of the sweep, and then decide what waits.

        The sweep counts towards readiness only if all of it worked, and the stream is being read.
        """
        outcomes = [self._attempt(name, step) for name, step in self._sweep_steps.items()]
        self._drain()
        self._beat(swept=all(outcomes) and is_stream_read(self._services))

    def _tick(self) -> None:
        """Record a heartbeat, ask for a sweep, and wait a second.

        Every worker asks for the sweep, so there is no scheduler to deploy.
        """
        self._beat()
        if self._only != "jobs":
            self._services.tasks.request_sweep(self._queue)
        self._stopping.wait(1)

    def _beat(self, *, swept: bool = False) -> None:
        with self._services.engine.begin() as connection:
            workers.beat(
                connection, self._name, self._problems, runs_jobs=self._only != "cases", swept=swept
            )

    def _prune(self) -> None:
        prune(self._services, self._stopping)
        self._stopping.wait(seconds_between_passes(self._services.settings))

    def _webhooks(self) -> None:
        start_deliveries(self._services, self._senders)
        self._stopping.wait(0.5)

    def _archive(self) -> None:
        self._retriever.bring_back_waiting()
        self._stopping.wait(1)

    def _jobs(self) -> None:
        self._supervisor.look()
        self._stopping.wait(0.25)

    def _leave(self) -> None:
        with self._services.engine.begin() as connection:
            workers.leave(connection, self._name)

    def _check_schema(self) -> None:
        with self._services.engine.connect() as connection:
            if mismatch := schema.mismatch(connection):
                raise UnavailableError(mismatch)

    def _repeat(self, name: str, work: Callable[[], None]) -> None:
        while not self._stopping.is_set():
            if not self._attempt(name, work):
                self._stopping.wait(0.5)

    @staticmethod
    def _attempt(name: str, work: Callable[[], object]) -> bool:
        """Run `work`, log any failure, and tell whether it succeeded.

        Work that fails has changed nothing, and is found again by the next sweep.
        """
        try:
            work()
        except Exception as error:
            if database.is_outage(error) or isinstance(error, RedisError | UnavailableError):
                _log.warning("waiting for a server", task=name, cause=str(error).splitlines()[0])
            else:
                _log.exception("a task failed", task=name)
            return False
        return True


def _wait_for_sigterm() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        Event().wait()

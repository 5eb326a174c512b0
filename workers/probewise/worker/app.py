"""The Celery tasks, and the worker process that runs them."""

import gc
import os
import socket
import time
from collections.abc import Callable
from threading import Event, Thread
from typing import Any

import structlog
from celery.signals import setup_logging
from celery.worker.consumer import Consumer
from celery.worker.state import maybe_shutdown
from redis import RedisError
from threadpoolctl import threadpool_limits

from probewise.audit.checkpoints import signing_key
from probewise.audit.sealing import seal
from probewise.bootstrap import Services
from probewise.broker.tasks import Task
from probewise.errors import UnavailableError
from probewise.store import database, schema, workers
from probewise.worker import webhooks
from probewise.worker.decide import decide_batch
from probewise.worker.deliveries import Senders, start_deliveries
from probewise.worker.intake import StreamReader, is_stream_read
from probewise.worker.publish import publish_waiting
from probewise.worker.sweep import sweep_steps

_log = structlog.get_logger(__name__)
_TURN_SECONDS = 1.0  # then a task lets the next one in, which may be the sweep


class _EagerConsumer(Consumer):  # type: ignore[misc]
    """Celery's own waits between attempts to reach Redis grow to 30 s, and cannot be set."""

    def ensure_connected(self, connection: Any) -> Any:
        return connection.ensure_connection(
            interval_start=0.2, interval_step=0.2, interval_max=1, callback=maybe_shutdown
        )


class Worker:
    """One process that runs one task at a time. More processes give more throughput."""

    def __init__(self, services: Services, senders: Senders | None = None) -> None:
        """`senders` deliver to subscribers in other ways than over HTTP."""
        self._senders = {"http": webhooks.send, "https": webhooks.send, **(senders or {})}
        self._services = services
        self._name = f"{socket.gethostname()}:{os.getpid()}"
        self._stopping = Event()
        key_file = services.settings.signing_key_file
        self._key = signing_key(key_file) if key_file else None
        if not self._key:
            _log.warning("this worker seals no events, since PROBEWISE_SIGNING_KEY_FILE is not set")

    def run(self) -> None:
        services = self._services
        while not self._attempt("start", self._check_schema):
            time.sleep(1)
        setup_logging.connect(lambda **_: None, weak=False)  # or Celery resets the level
        threadpool_limits(1)  # the arrays are small, and the other cores have their own workers
        gc.freeze()  # a batch makes many objects, and each collection would scan all the modules
        gc.set_threshold(50_000)
        self._register("decide", self._decide)
        self._register("sweep", self._sweep)
        loops = {
            "intake": StreamReader(services).read,
            "clock": self._tick,
            "webhooks": self._webhooks,
        }
        threads = [Thread(target=self._repeat, args=loop, daemon=True) for loop in loops.items()]
        for thread in threads:
            thread.start()
        try:
            services.celery.Worker(
                hostname=f"probewise@{self._name}",
                consumer_cls=_EagerConsumer,
                pool="solo",
                concurrency=1,
                without_gossip=True,
                without_mingle=True,
                without_heartbeat=True,
                redirect_stdouts=False,
                quiet=True,
            ).start()
        finally:
            self._stopping.set()
            for thread in threads:
                thread.join(5)
            self._attempt("leave", self._leave)

    def _register(self, name: Task, work: Callable[[], None]) -> None:
        def start() -> None:
            self._services.tasks.mark_started(name)
            work()

        def task() -> None:
            self._attempt(name, start)

        self._services.celery.task(name=f"probewise.{name}", shared=False)(task)

    def _decide(self) -> None:
        """Drain the inbox. It ends on an empty batch, which finds what came during the last."""
        services, deadline = self._services, time.monotonic() + _TURN_SECONDS
        while True:
            handled = decide_batch(services)
            is_late = time.monotonic() > deadline
            if handled >= services.settings.batch_cases or (handled and is_late):
                services.tasks.request("decide")  # for another worker, or for this one's next turn
            publish_waiting(services)
            if is_late or not handled:
                return

    def _sweep(self) -> None:
        """It counts towards readiness only if all of it worked, and the stream is being read."""
        steps = sweep_steps(self._services) | {"seal": self._seal}
        outcomes = [self._attempt(name, step) for name, step in steps.items()]
        self._decide()
        is_sound = all(outcomes) and is_stream_read(self._services)
        with self._services.engine.begin() as connection:
            workers.beat(connection, self._name, swept=is_sound)

    def _seal(self) -> None:
        if self._key:
            seal(self._services.engine, self._key, self._services.settings.seal_seconds)

    def _tick(self) -> None:
        """Every worker requests the sweep, so there is no scheduler to deploy."""
        self._services.tasks.request("sweep")
        with self._services.engine.begin() as connection:
            workers.beat(connection, self._name)
        self._stopping.wait(1)

    def _webhooks(self) -> None:
        start_deliveries(self._services, self._senders)
        self._stopping.wait(0.5)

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
        """Work that fails has changed nothing, and is found again by the next sweep."""
        try:
            work()
        except Exception as error:
            if database.is_outage(error) or isinstance(error, RedisError | UnavailableError):
                _log.warning("waiting for a server", task=name, cause=str(error).splitlines()[0])
            else:
                _log.exception("a task failed", task=name)
            return False
        return True

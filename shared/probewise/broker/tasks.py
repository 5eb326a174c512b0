"""Sends Celery tasks. The work itself is in the database, so losing a task costs only delay.

A task for cases looks through the whole inbox, so one that waits in a queue makes another needless.
A queue is a Redis list, whose length says whether one waits. A job's task names its job.
"""

import hashlib
import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import Event, Lock, Thread
from typing import Any, Literal, cast

import structlog
from celery import group
from redis import Redis, RedisError

from probewise.broker.celery_app import celery_app
from probewise.errors import UnavailableError

Task = Literal["decide", "sweep", "job"]
REPORTS, LONG_WORK = JOB_QUEUES = "probewise:jobs:reports", "probewise:jobs:long"
"""Reports have a queue apart, so that one which someone waits for is not behind an hour's work."""
_log = structlog.get_logger(__name__)
_QUEUE = "probewise:tasks"
_QUEUES = "probewise:queues"
_SWEEP_MS = 900


def task_name(task: Task) -> str:
    return f"probewise.{task}"


def queue_for(problems: Collection[str] | None) -> str:
    """Name the queue of the workers that serve these problems. None stands for all problems."""
    if problems is None:
        return _QUEUE
    names = json.dumps(sorted(set(problems))).encode()
    return f"{_QUEUE}:{hashlib.sha256(names).hexdigest()[:16]}"


class TaskQueue:
    """The sender of Celery tasks to the workers' queues. Threads may share one."""

    def __init__(self, redis: Redis, url: str) -> None:
        self._redis, self._app = redis, celery_app(url)
        self._connection: Any = None
        self._sending, self._woken = Lock(), Event()
        Thread(target=self._wake_on_request, name="tasks", daemon=True).start()

    def wake_workers(self) -> None:
        """Tell the workers of new inputs. A thread does it, so a slow Redis delays no caller."""
        self._woken.set()

    def wake_workers_now(self) -> None:
        """Tell the workers of new inputs at once, for a caller that waits on Redis anyway."""
        try:
            for queue in cast(set[bytes], self._redis.smembers(_QUEUES)):
                if not self._redis.llen(queue):
                    self._send("decide", queue.decode())
        except (RedisError, UnavailableError) as error:  # the sweep finds the work
            _log.warning("could not queue a task", cause=str(error))

    def request_sweep(self, queue: str) -> None:
        """Queue a sweep, unless another worker of `queue` has just done so.

        Each worker calls this every second, which also makes its queue known to those who wake.
        """
        redis = self._redis
        redis.sadd(_QUEUES, queue)
        if redis.llen(queue) < 2 and redis.set(f"{queue}:swept", 1, nx=True, px=_SWEEP_MS):
            self._send("sweep", queue)

    def send_jobs(self, queue: str, job_ids: Sequence[str]) -> None:
        """Queue a task for each job, as one Celery group."""
        tasks = group(self._app.signature(task_name("job"), [each]) for each in job_ids)
        with self._connected() as connection:
            producer = self._app.amqp.Producer(connection, auto_declare=False)
            tasks.apply_async(queue=queue, producer=producer, retry=False, ignore_result=True)

    def offer_jobs(self, jobs: Sequence[tuple[str, str]]) -> None:
        """Send the tasks of jobs, each given as its queue and its id, if Redis takes them.

        Otherwise a worker sends them later.
        """
        for queue in {queue for queue, _ in jobs}:
            with suppress(UnavailableError):
                self.send_jobs(queue, [job_id for own, job_id in jobs if own == queue])

    def _wake_on_request(self) -> None:
        while self._woken.wait():
            self._woken.clear()
            self.wake_workers_now()

    def _send(self, task: Task, queue: str) -> None:
        with self._connected() as connection:
            self._app.send_task(
                task_name(task), queue=queue, connection=connection, retry=False, ignore_result=True
            )

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        with self._sending:
            try:
                self._connection = self._connection or self._app.connection_for_write()
                self._connection.ensure_connection(max_retries=0)
                yield self._connection
            except Exception as error:  # Celery's, Kombu's or Redis's, which share no base class
                # After a failover, only a new connection reaches the primary.
                failed, self._connection = self._connection, None
                if failed:
                    failed.release()
                raise UnavailableError(f"Redis took no task: {error}") from error

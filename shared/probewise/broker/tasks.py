"""Asks the workers to look for work. A task carries no data, so losing one costs only delay.

Every task looks through the inbox, so one that waits in a queue makes another needless. A queue is
a Redis list, whose length says whether one waits.
"""

import hashlib
import json
from collections.abc import Collection
from threading import Event, Lock, Thread
from typing import Any, Literal, cast

import structlog
from redis import Redis, RedisError

from probewise.broker.celery_app import celery_app
from probewise.errors import UnavailableError

Task = Literal["decide", "sweep"]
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

    def _wake_on_request(self) -> None:
        while self._woken.wait():
            self._woken.clear()
            self.wake_workers_now()

    def _send(self, task: Task, queue: str) -> None:
        with self._sending:
            try:
                self._connection = self._connection or self._app.connection_for_write()
                self._connection.ensure_connection(max_retries=0)
                self._app.send_task(
                    task_name(task),
                    queue=queue,
                    connection=self._connection,
                    retry=False,
                    ignore_result=True,
                )
            except Exception as error:  # Celery's, Kombu's or Redis's, which share no base class
                # After a failover, only a new connection reaches the primary.
                failed, self._connection = self._connection, None
                if failed:
                    failed.release()
                raise UnavailableError(f"Redis took no task: {error}") from error

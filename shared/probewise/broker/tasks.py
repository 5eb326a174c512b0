"""Asks the workers to look for work. A task carries no data, so losing one costs only delay."""

from threading import Event, Lock, Thread
from typing import Literal

import structlog
from celery import Celery
from redis import Redis

Task = Literal["decide", "sweep"]
_log = structlog.get_logger(__name__)
_QUEUED_MS = 900  # after this, a task that no worker has started is taken to be lost


class TaskQueue:
    """At most one task of each kind is queued, however often it is requested."""

    def __init__(self, redis: Redis, celery: Celery) -> None:
        self._redis, self._celery = redis, celery
        self._requested: set[Task] = set()
        self._lock, self._woken = Lock(), Event()
        Thread(target=self._send_requested, name="tasks", daemon=True).start()

    def request(self, task: Task) -> None:
        """A thread sends it, so that a slow Redis delays no caller."""
        with self._lock:
            self._requested.add(task)
        self._woken.set()

    def request_now(self, task: Task) -> None:
        """Without the thread, for a caller that waits on Redis anyway."""
        try:
            if self._redis.set(f"probewise:queued:{task}", 1, nx=True, px=_QUEUED_MS):
                self._celery.send_task(f"probewise.{task}", ignore_result=True)
        except Exception as error:  # whatever went wrong, the sweep finds the work
            _log.warning("could not queue a task", task=task, cause=str(error))

    def mark_started(self, task: Task) -> None:
        """Call before looking for work: from now on, a request queues another task."""
        self._redis.delete(f"probewise:queued:{task}")

    def _send_requested(self) -> None:
        while self._woken.wait():
            self._woken.clear()
            with self._lock:
                requested, self._requested = self._requested, set()
            for task in requested:
                self.request_now(task)

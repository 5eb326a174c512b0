"""Rings the workers. A ring carries no data, so losing one costs only delay."""

from threading import Event, Lock, Thread
from typing import Literal

import structlog
from celery import Celery
from redis import Redis

Task = Literal["decide", "sweep"]
_log = structlog.get_logger(__name__)
_RINGING_MS = 900


class Bell:
    """Rings are coalesced, and sent from a thread so that a slow Redis delays no caller."""

    def __init__(self, redis: Redis, celery: Celery) -> None:
        self._redis, self._celery = redis, celery
        self._wanted: set[Task] = set()
        self._lock, self._woken = Lock(), Event()
        Thread(target=self._run, name="bell", daemon=True).start()

    def ring(self, task: Task) -> None:
        with self._lock:
            self._wanted.add(task)
        self._woken.set()

    def ring_now(self, task: Task) -> None:
        """Without the hop to the thread, for a caller that waits on Redis anyway."""
        try:
            if self._redis.set(f"probewise:ringing:{task}", 1, nx=True, px=_RINGING_MS):
                self._celery.send_task(f"probewise.{task}", ignore_result=True)
        except Exception as error:  # whatever went wrong, the sweep finds the work
            _log.warning("could not ring the workers", task=task, cause=str(error))

    def answer(self, task: Task) -> None:
        """Call before looking for work: from now on, a ring queues another task."""
        self._redis.delete(f"probewise:ringing:{task}")

    def _run(self) -> None:
        while self._woken.wait():
            self._woken.clear()
            with self._lock:
                wanted, self._wanted = self._wanted, set()
            for task in wanted:
                self.ring_now(task)

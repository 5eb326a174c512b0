"""Asks the workers to look for work. A task carries no data, so losing one costs only delay.

Every task looks through the inbox, so one that waits in a queue makes another needless.
"""

import hashlib
import json
from collections.abc import Collection
from threading import Event, Thread
from typing import Literal
from uuid import uuid4

import structlog
from redis import Redis, RedisError

Task = Literal["decide", "sweep"]
_log = structlog.get_logger(__name__)
_QUEUE = "probewise:tasks"
_QUEUES = "probewise:queues"
_SWEEP_MS = 900
_ADD_TO_EMPTY_QUEUES = """
    for _, queue in ipairs(redis.call('SMEMBERS', KEYS[1])) do
        if redis.call('LLEN', queue) == 0 then redis.call('LPUSH', queue, ARGV[1]) end
    end
"""
_ADD_SWEEP = """
    redis.call('SADD', KEYS[1], KEYS[2])
    if redis.call('LLEN', KEYS[2]) < 2 and redis.call('SET', KEYS[3], 1, 'NX', 'PX', ARGV[2]) then
        redis.call('LPUSH', KEYS[2], ARGV[1])
    end
"""


def queue_for(problems: Collection[str] | None) -> str:
    """Workers that serve the same problems share a queue. None is all problems."""
    if problems is None:
        return _QUEUE
    names = json.dumps(sorted(set(problems))).encode()
    return f"{_QUEUE}:{hashlib.sha256(names).hexdigest()[:16]}"


class TaskQueue:
    def __init__(self, redis: Redis) -> None:
        self._redis, self._woken = redis, Event()
        Thread(target=self._wake_on_request, name="tasks", daemon=True).start()

    def wake_workers(self) -> None:
        """There are new inputs. A thread says so, so that a slow Redis delays no caller."""
        self._woken.set()

    def wake_workers_now(self) -> None:
        """Without the thread, for a caller that waits on Redis anyway."""
        try:
            self._redis.eval(_ADD_TO_EMPTY_QUEUES, 1, _QUEUES, _message("decide"))
        except RedisError as error:  # the sweep finds the work
            _log.warning("could not queue a task", cause=str(error))

    def request_sweep(self, queue: str) -> None:
        """Each worker calls this every second. It also makes its queue known to those who wake."""
        keys = _QUEUES, queue, f"{queue}:swept"
        self._redis.eval(_ADD_SWEEP, len(keys), *keys, _message("sweep"), _SWEEP_MS)

    def _wake_on_request(self) -> None:
        while self._woken.wait():
            self._woken.clear()
            self.wake_workers_now()


def _message(task: Task) -> str:
    """Version 2 of Celery's message protocol, as its Redis transport stores it.

    `send_task` cannot look at the queue in the same round trip, and takes four times as long.
    """
    id = str(uuid4())
    delivery = {"delivery_tag": id, "delivery_info": {"exchange": "", "routing_key": _QUEUE}}
    headers = {"task": f"probewise.{task}", "id": id, "lang": "py", "ignore_result": True}
    body = {"body": "[[], {}, {}]", "content-type": "application/json", "content-encoding": "utf-8"}
    return json.dumps({**body, "headers": headers, "properties": delivery})

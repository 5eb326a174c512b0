"""Waking the workers, on a database of the shared Redis that no worker reads."""

import json

import pytest

from probewise.broker.clients import redis_client
from probewise.broker.tasks import TaskQueue, queue_for

ALL, SOME = queue_for(None), queue_for(["clinic"])


@pytest.fixture
def url(service):
    spare = service.stack.redis_url.removesuffix("/0") + "/7"
    redis_client(spare).flushdb()
    return spare


def waiting(redis, queue):
    return [json.loads(each)["headers"]["task"] for each in redis.lrange(queue, 0, -1)]


def test_only_a_queue_without_a_task_is_given_one(url):
    redis = redis_client(url)
    tasks = TaskQueue(redis, url)
    tasks.request_sweep(ALL)
    tasks.request_sweep(SOME)
    redis.delete(SOME)  # as if its worker had taken the sweep
    tasks.wake_workers_now()
    tasks.wake_workers_now()
    assert (waiting(redis, ALL), waiting(redis, SOME)) == (
        ["probewise.sweep"],
        ["probewise.decide"],
    )


def test_a_task_that_celery_cannot_send_fails_no_caller(url):
    redis = redis_client(url)
    TaskQueue(redis, url).request_sweep(ALL)
    redis.delete(ALL)
    TaskQueue(redis, f"{url}?no_such_option=1").wake_workers_now()
    assert waiting(redis, ALL) == []

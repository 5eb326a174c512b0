"""Has Celery take tasks from a queue, and run them one at a time in the main thread."""

from collections.abc import Callable, Mapping
from typing import Any

from celery.signals import setup_logging
from celery.worker.consumer import Consumer
from celery.worker.state import maybe_shutdown

from probewise.broker.celery_app import celery_app
from probewise.broker.tasks import Task, task_name


class _EagerConsumer(Consumer):  # type: ignore[misc]
    """A consumer that tries to reach Redis again sooner than Celery's own.

    Celery's waits between attempts to reach Redis grow to 30 s, and cannot be set.
    """

    def ensure_connected(self, connection: Any) -> Any:
        return connection.ensure_connection(
            interval_start=0.2, interval_step=0.2, interval_max=1, callback=maybe_shutdown
        )


def consume(url: str, queue: str, name: str, tasks: Mapping[Task, Callable[..., object]]) -> None:
    """Run the tasks that arrive on `queue`, until the process gets SIGTERM."""
    setup_logging.connect(lambda **_: None, weak=False)  # or Celery resets the level
    app = celery_app(url)
    app.conf.task_default_queue = queue
    for task, work in tasks.items():
        app.task(name=task_name(task), shared=False)(_as_function(work))
    app.Worker(
        hostname=f"probewise@{name}",
        consumer_cls=_EagerConsumer,
        pool="solo",
        concurrency=1,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
        redirect_stdouts=False,
        quiet=True,
    ).start()


def _as_function(work: Callable[..., object]) -> Callable[..., None]:
    def task(*arguments: str) -> None:
        work(*arguments)

    return task

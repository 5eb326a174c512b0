"""Has Celery take tasks from a queue, and run them one at a time in the main thread."""

from collections.abc import Callable, Mapping
from typing import Any

from celery import Celery
from celery.signals import setup_logging
from celery.worker.consumer import Consumer
from celery.worker.state import maybe_shutdown

from probewise.broker.clients import TIMEOUTS
from probewise.broker.tasks import Task


class _EagerConsumer(Consumer):  # type: ignore[misc]
    """Celery's own waits between attempts to reach Redis grow to 30 s, and cannot be set."""

    def ensure_connected(self, connection: Any) -> Any:
        return connection.ensure_connection(
            interval_start=0.2, interval_step=0.2, interval_max=1, callback=maybe_shutdown
        )


def consume(url: str, queue: str, name: str, tasks: Mapping[Task, Callable[[], object]]) -> None:
    """Until SIGTERM."""
    setup_logging.connect(lambda **_: None, weak=False)  # or Celery resets the level
    app = celery_app(url, queue)
    for task, work in tasks.items():
        app.task(name=f"probewise.{task}", shared=False)(_as_function(work))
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


def _as_function(work: Callable[[], object]) -> Callable[[], None]:
    def task() -> None:
        work()

    return task


def celery_app(url: str, queue: str) -> Celery:
    if url.startswith("rediss:") and "ssl_cert_reqs=" not in url:  # Celery would trust anyone
        url += f"{'&' if '?' in url else '?'}ssl_cert_reqs=required"
    app = Celery("probewise", broker=url, set_as_current=False)
    app.conf.update(
        task_default_queue=queue,
        task_ignore_result=True,
        accept_content=["json"],
        # With a limit, an acknowledgement that fails in an outage keeps its place for good, and the
        # worker never fetches again. A worker fetches only between tasks, so it hoards none.
        worker_prefetch_multiplier=0,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        # A Redis that takes no writes would end the worker. This reconnects, as a failover needs.
        broker_channel_error_retry=True,
        broker_transport_options={
            **TIMEOUTS,
            "ack_emulation": False,  # a dead worker's task is replaced by the sweep, not sent again
            "socket_keepalive": True,
            "health_check_interval": 5,
        },
    )
    return app

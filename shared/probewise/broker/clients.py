"""The Redis client and the Celery app. Neither connects until it is used."""

from celery import Celery
from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from probewise.errors import InputError

QUEUE = "probewise:tasks"
_TIMEOUTS = {"socket_timeout": 4, "socket_connect_timeout": 2}


def redis_client(url: str) -> Redis:
    """One retry replaces a connection that went stale; callers deal with longer outages."""
    try:
        return Redis.from_url(url, protocol=2, retry=Retry(NoBackoff(), 1), **_TIMEOUTS)
    except ValueError:
        raise InputError(
            "must look like redis://USER:PASSWORD@HOST:PORT/0", field="PROBEWISE_REDIS_URL"
        ) from None


def celery_app(url: str) -> Celery:
    if url.startswith("rediss:") and "ssl_cert_reqs=" not in url:  # Celery would trust anyone
        url += f"{'&' if '?' in url else '?'}ssl_cert_reqs=required"
    app = Celery("probewise", broker=url, set_as_current=False)
    app.conf.update(
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,  # the sweep covers a lost task
        accept_content=["json"],
        # With a limit, an acknowledgement that fails in an outage keeps its place for good, and the
        # worker never fetches again. A worker fetches only between tasks, so it hoards none.
        worker_prefetch_multiplier=0,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={
            **_TIMEOUTS,
            "ack_emulation": False,  # a dead worker's task is replaced by the sweep, not sent again
            "socket_keepalive": True,
            "health_check_interval": 5,
        },
    )
    return app

"""Celery's settings, which those who send tasks share with the workers."""

from typing import Any
from urllib.parse import urlsplit

from celery import Celery

from probewise.broker.clients import KEEPALIVE, TIMEOUTS, sentinel_options, tls_options
from probewise.broker.sentinels import Sentinels, sentinels_in


def celery_app(url: str) -> Celery:
    """Configure Celery for the Redis at `url`. Nothing connects until the app is used."""
    if url.startswith("rediss:") and "ssl_cert_reqs=" not in url:  # Celery would trust anyone
        url += f"{'&' if '?' in url else '?'}ssl_cert_reqs=required"
    app = Celery("probewise", broker=url, set_as_current=False)
    app.conf.update(
        task_ignore_result=True,
        accept_content=["json"],
        # With a cap, an acknowledgement that fails in an outage keeps its place for good, and the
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
            "socket_keepalive_options": KEEPALIVE,
            "health_check_interval": 5,
        },
    )
    if sentinels := sentinels_in(url):
        _ask_sentinels(app.conf, sentinels)
    return app


def _ask_sentinels(settings: Any, sentinels: Sentinels) -> None:
    primary = urlsplit(sentinels.primary_url)
    login = primary.netloc.removesuffix("primary")
    hosts = ((f"[{host}]" if ":" in host else host, port) for host, port in sentinels.addresses)
    settings.broker_url = ";".join(f"sentinel://{login}{h}:{p}{primary.path}" for h, p in hosts)
    settings.broker_use_ssl = tls_options(sentinels)
    settings.broker_transport_options |= {
        "master_name": sentinels.name,
        "sentinel_kwargs": sentinel_options(sentinels),
    }

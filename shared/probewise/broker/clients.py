"""The Redis client, which does not connect until it is used."""

import socket
from typing import Any

from redis import Redis, exceptions
from redis.backoff import NoBackoff
from redis.connection import AbstractConnection, parse_url
from redis.retry import Retry
from redis.sentinel import Sentinel

from probewise.broker.sentinels import Sentinels, sentinels_in
from probewise.errors import InputError

TIMEOUTS = {"socket_timeout": 4, "socket_connect_timeout": 2}
_PROBES = {"TCP_KEEPIDLE": 2, "TCP_KEEPINTVL": 1, "TCP_KEEPCNT": 3, "TCP_USER_TIMEOUT": 5000}
KEEPALIVE = {getattr(socket, name): each for name, each in _PROBES.items() if hasattr(socket, name)}
"""Socket options that end a wait for a host which is gone, and so has closed nothing."""


class _ToThePrimary(AbstractConnection):
    """A connection that closes once its server has become a replica.

    A failover can leave it open. Only a new connection follows the address to the new primary.
    """

    def read_response(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().read_response(*arguments, **options)
        except exceptions.ResponseError as error:
            # Before Redis 7, a script's error has the code only in its text.
            if not (isinstance(error, exceptions.ReadOnlyError) or "-READONLY" in str(error)):
                raise
            self.disconnect()  # type: ignore[no-untyped-call]
            raise exceptions.ConnectionError("Redis is a replica, and takes no writes") from error


def redis_client(url: str) -> Redis:
    """Make a client that retries once, on a new connection. Callers deal with longer outages."""
    options: dict[str, Any] = {"protocol": 2, "retry": Retry(NoBackoff(), 1), **TIMEOUTS}
    sentinels = sentinels_in(url)
    try:
        client = _of_primary(sentinels, options) if sentinels else Redis.from_url(url, **options)
    except ValueError:
        raise InputError(
            "must look like redis://USER:PASSWORD@HOST:PORT/0", field="PROBEWISE_REDIS_URL"
        ) from None
    pool = client.connection_pool
    transport = pool.connection_class  # TCP, TLS or a Unix socket, as the URL says
    pool.connection_class = type(transport.__name__, (_ToThePrimary, transport), {})
    return client


def tls_options(sentinels: Sentinels) -> dict[str, Any]:
    """Return the URL's options for TLS, which hold for the Sentinels as for the primary."""
    if not sentinels.primary_url.startswith("rediss:"):
        return {}
    stated: dict[str, Any] = parse_url(sentinels.primary_url)  # type: ignore[no-untyped-call]
    return {"ssl_cert_reqs": "required"} | {k: v for k, v in stated.items() if k.startswith("ssl_")}


def sentinel_options(sentinels: Sentinels) -> dict[str, Any]:
    """Return the options for asking a Sentinel. One that is silent soon gives way to the next."""
    tls, patience = tls_options(sentinels), dict.fromkeys(TIMEOUTS, 0.5)
    once = Retry(NoBackoff(), 0)
    return {"protocol": 2, "retry": once, "ssl": bool(tls), **patience, **sentinels.login, **tls}


def _of_primary(sentinels: Sentinels, options: dict[str, Any]) -> Redis:
    stated: dict[str, Any] = parse_url(sentinels.primary_url)  # type: ignore[no-untyped-call]
    options = options | {k: v for k, v in stated.items() if k not in ("host", "connection_class")}
    watchers: Any = Sentinel(sentinels.addresses, sentinel_kwargs=sentinel_options(sentinels))
    client: Redis = watchers.master_for(sentinels.name, ssl=bool(tls_options(sentinels)), **options)
    return client

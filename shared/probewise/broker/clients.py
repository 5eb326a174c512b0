"""The Redis client, which does not connect until it is used."""

from typing import Any

from redis import Redis, exceptions
from redis.backoff import NoBackoff
from redis.connection import AbstractConnection
from redis.retry import Retry

from probewise.errors import InputError

TIMEOUTS = {"socket_timeout": 4, "socket_connect_timeout": 2}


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
    try:
        client = Redis.from_url(url, protocol=2, retry=Retry(NoBackoff(), 1), **TIMEOUTS)
    except ValueError:
        raise InputError(
            "must look like redis://USER:PASSWORD@HOST:PORT/0", field="PROBEWISE_REDIS_URL"
        ) from None
    pool = client.connection_pool
    transport = pool.connection_class  # TCP, TLS or a Unix socket, as the URL says
    pool.connection_class = type(transport.__name__, (_ToThePrimary, transport), {})
    return client

"""The Redis client, which does not connect until it is used."""

from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from probewise.errors import InputError

TIMEOUTS = {"socket_timeout": 4, "socket_connect_timeout": 2}


def redis_client(url: str) -> Redis:
    """One retry replaces a connection that went stale; callers deal with longer outages."""
    try:
        return Redis.from_url(url, protocol=2, retry=Retry(NoBackoff(), 1), **TIMEOUTS)
    except ValueError:
        raise InputError(
            "must look like redis://USER:PASSWORD@HOST:PORT/0", field="PROBEWISE_REDIS_URL"
        ) from None

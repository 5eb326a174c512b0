"""Puts messages on the outgoing stream, at least once."""

from collections.abc import Sequence

from redis import Redis, ResponseError

from probewise.bootstrap import THE_SERVICE, Services
from probewise.broker import EVENTS
from probewise.cases.administration import StoreRestored
from probewise.store import events, outbox

_BATCH = 2000
_STRETCH = 20_000  # feed positions looked at in one transaction when publishing again
_STRETCHES_PER_SWEEP = 5
_RESTORED = "probewise:restored"
_PUBLISHED = "probewise:published"  # the last position of the feed that this Redis has been sent
# One script costs the client far less than a command for each message. If the messages before these
# have not reached this Redis, it has the stream restored. After a failover they may have gone to
# the old primary, which takes writes for some seconds more.
_ADD_ALL = """
    local before, published = tonumber(ARGV[2]), tonumber(redis.call('GET', KEYS[2]) or 0)
    for i = 3, #ARGV do
        redis.call('XADD', KEYS[1], 'MAXLEN', '~', ARGV[1], '*', 'event', ARGV[i])
    end
    if published < before then
        redis.call('DEL', KEYS[3])
    end
    if before >= 0 and (published < before or #ARGV > 2) then
        redis.call('SET', KEYS[2], string.format('%d', before + #ARGV - 2))
    end
"""


def publish_waiting(services: Services) -> None:
    """Move the waiting messages to the feed, and add them to the stream.

    The commit follows the `XADD`, so a failure between them repeats messages, but loses none.
    """
    while True:
        with services.engine.begin() as connection:
            waiting = outbox.move_to_feed(connection, _BATCH)
            if waiting:
                _add(services, [message.body for message in waiting], waiting[0].position - 1)
        if len(waiting) < _BATCH:
            return


def publish_if_any(services: Services) -> None:
    """Publish the waiting messages, after a look at whether there are any.

    Use this where there seldom are, since a look is cheaper than the transaction.
    """
    with services.read(THE_SERVICE) as work:
        has_messages = outbox.has_messages(work.connection)
    if has_messages:
        publish_waiting(services)


def restore_stream(services: Services) -> None:
    """Publish open orders and recent labels again, once the stream and the store may differ.

    Progress is kept in Redis, beside the id of the server's run and the store's last accepted
    restore. So it is reset when Redis restarts or is emptied, when it has missed messages, and when
    a restore is accepted.
    """
    redis, window = services.redis, services.settings.republish_seconds
    with services.read(THE_SERVICE) as work:
        _add(services, [], outbox.last_position(work.connection))  # which finds missed messages
    run_id = f"{_run_id(redis)}/{_last_restore(services)}"
    noted = (redis.get(_RESTORED) or b"").split()
    if noted[:1] == [run_id.encode()]:
        done, last = map(int, noted[1:])
    else:
        with services.engine.begin() as connection:
            done, last = 0, outbox.last_position(connection)
        redis.set(_RESTORED, f"{run_id} {done} {last}")
    for _ in range(_STRETCHES_PER_SWEEP):
        if done >= last:
            return
        reached = min(done + _STRETCH, last)
        with services.engine.connect() as connection:
            _add(services, outbox.still_current(connection, done, reached, window))
        done = reached
        if not redis.set(_RESTORED, f"{run_id} {done} {last}", xx=True):
            return  # emptied again


def _run_id(redis: Redis) -> str:
    """Return the id of this run of the Redis server.

    Many hosts forbid INFO. A restart is then noticed only if it has lost messages.
    """
    try:
        return str(redis.info("server").get("run_id"))
    except ResponseError:
        return "unknown"


def _last_restore(services: Services) -> str:
    with services.read(THE_SERVICE) as work:
        restores = events.administrative(work.connection, StoreRestored)
    return restores[-1].signed_at if restores else ""


def _add(services: Services, bodies: Sequence[str], after: int = -1) -> None:
    """Add messages to the stream. New ones follow the position `after` in the feed."""
    keys, length = (EVENTS, _PUBLISHED, _RESTORED), services.settings.stream_length
    services.redis.eval(_ADD_ALL, len(keys), *keys, length, after, *bodies)

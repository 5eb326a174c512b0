"""The durable feed of what goes out on the stream."""

from probewise.store import outbox
from probewise.store.rows import FeedRow
from probewise.store.unit_of_work import UnitOfWork


def read_feed(work: UnitOfWork, *, after: int, limit: int) -> list[FeedRow]:
    return outbox.read_feed(work.connection, work.caller.scope, after=after, limit=limit)

"""The durable feed of what goes out on the stream."""

from probewise.errors import ConflictError
from probewise.store import outbox, retention
from probewise.store.rows import FeedRow
from probewise.store.unit_of_work import UnitOfWork


def read_feed(work: UnitOfWork, *, after: int, limit: int) -> list[FeedRow]:
    """From 0 is from the oldest that is kept. A reader who has missed some is told so."""
    connection = work.connection
    start = after or retention.feed_position(connection)
    rows = outbox.read_feed(connection, work.caller.scope, after=start, limit=limit)
    pruned = retention.feed_position(connection)  # afterwards, in case that went on meanwhile
    if 0 < after < pruned:
        raise ConflictError(
            f"the messages up to {pruned} are no longer kept (PROBEWISE_KEEP_FEED_DAYS); read "
            f"the cases for what you have missed, and go on after {pruned}",
            field="after",
            resume_after=pruned,
        )
    return rows

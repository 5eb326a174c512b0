"""The durable feed of what goes out on the stream."""

from probewise.errors import ConflictError
from probewise.store import outbox, retention
from probewise.store.access import ALL_PROBLEMS
from probewise.store.rows import FeedRow
from probewise.store.unit_of_work import UnitOfWork


def read_feed(work: UnitOfWork, *, after: int, limit: int) -> list[FeedRow]:
    """Read the messages after a cursor, where 0 stands for the oldest that is kept.

    A reader is told if it has missed some, or has read some that a restore has undone.
    """
    connection, scope = work.connection, work.caller.scope
    start = after or retention.last_pruned_cursor(connection, scope)
    rows = outbox.read_feed(connection, scope, after=start, limit=limit)
    if after:  # afterwards, in case pruning went on meanwhile
        _check_cursor(work, after)
    return rows


def _check_cursor(work: UnitOfWork, after: int) -> None:
    connection = work.connection
    kept = outbox.last_cursor_up_to(connection, after)
    missed = retention.last_pruned_cursor(connection, work.caller.scope)
    if after < missed:
        raise ConflictError(
            f"the messages up to {missed} are no longer kept (PROBEWISE_KEEP_FEED_DAYS); read "
            f"the cases for what you have missed, and go on after {missed}",
            field="after",
            resume_after=missed,
        )
    if after == kept:
        return
    pruned = retention.last_pruned_cursor(connection, ALL_PROBLEMS)
    if after > pruned:
        resume_after = max(kept, pruned)
        raise ConflictError(
            "the feed does not have this cursor. If a backup was restored, the messages that you "
            f"have read after {resume_after} no longer hold; read their cases again, and go on "
            f"after {resume_after}",
            field="after",
            resume_after=resume_after,
        )

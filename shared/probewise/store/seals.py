"""Checkpoints, their leaves, and the marks of what is not sealed yet."""

from collections.abc import Sequence

from sqlalchemy import Connection, delete, func, select

from probewise.store.queries import all_as, among, columns_for
from probewise.store.rows import ChainHead, CheckpointRow
from probewise.store.scans import ChainFilter
from probewise.store.tables import checkpoints, leaves, unsealed
from probewise.store.writes import WriteBatch


def has_marks(connection: Connection, count: int) -> bool:
    return connection.scalar(select(unsealed.c.id).offset(count - 1).limit(1)) is not None


def mark_ids(connection: Connection, selection: ChainFilter) -> tuple[int, int] | None:
    """Return the lowest and the highest id of these chains' marks, or None if they have none."""
    query = select(func.min(unsealed.c.id), func.max(unsealed.c.id))
    lowest, highest = connection.execute(query.where(selection.filter(unsealed.c.case_id))).one()
    return None if lowest is None else (lowest, highest)


def take_marks(connection: Connection, most: int) -> list[ChainHead]:
    """Remove the oldest marks, and return them sorted."""
    ids = connection.scalars(select(unsealed.c.id).order_by(unsealed.c.id).limit(most)).all()
    statement = delete(unsealed).where(among(unsealed.c.id, ids))
    taken = connection.execute(statement.returning(*columns_for(ChainHead, unsealed)))
    return sorted(all_as(ChainHead, taken))


def add_checkpoint(
    connection: Connection, number: int, signed: str, heads: Sequence[ChainHead]
) -> None:
    rows = [
        {"checkpoint": number, "position": position, **head._asdict()}
        for position, head in enumerate(heads)
    ]
    with WriteBatch(connection) as batch:
        batch.insert(checkpoints, [{"number": number, "signed": signed}])
        batch.insert(leaves, rows)


def last_checkpoint(connection: Connection) -> str | None:
    signed: str | None = connection.scalar(
        select(checkpoints.c.signed).order_by(checkpoints.c.number.desc()).limit(1)
    )
    return signed


def checkpoint(connection: Connection, number: int) -> str | None:
    signed: str | None = connection.scalar(
        select(checkpoints.c.signed).where(checkpoints.c.number == number)
    )
    return signed


def checkpoints_after(connection: Connection, number: int, limit: int) -> list[CheckpointRow]:
    query = select(*columns_for(CheckpointRow, checkpoints)).where(checkpoints.c.number > number)
    query = query.order_by(checkpoints.c.number).limit(limit)
    return all_as(CheckpointRow, connection.execute(query))


def leaves_of(connection: Connection, checkpoint: int) -> dict[int, ChainHead]:
    """Fetch a checkpoint's leaves by their positions, in order."""
    query = select(leaves.c.position, *columns_for(ChainHead, leaves))
    query = query.where(leaves.c.checkpoint == checkpoint).order_by(leaves.c.position)
    return {position: ChainHead(*head) for position, *head in connection.execute(query)}


def sealed_by(connection: Connection, case_id: str, checkpoint: int) -> int:
    """Count the events of a chain that were sealed by this checkpoint, or an earlier one."""
    query = select(func.max(leaves.c.sequence)).where(leaves.c.case_id == case_id)
    return connection.scalar(query.where(leaves.c.checkpoint <= checkpoint)) or 0

"""Checkpoints, their leaves, and the marks of what is not sealed yet."""

from collections.abc import Sequence

from sqlalchemy import Connection, delete, insert, select

from probewise.store import database
from probewise.store.database import Record
from probewise.store.tables import checkpoints, leaves, unsealed


def has_marks(connection: Connection, count: int) -> bool:
    return connection.scalar(select(unsealed.c.id).offset(count - 1).limit(1)) is not None


def take_marks(connection: Connection, most: int) -> list[Record]:
    """(case id, sequence, hash) of the oldest marks, sorted."""
    ids = connection.scalars(select(unsealed.c.id).order_by(unsealed.c.id).limit(most)).all()
    taking = delete(unsealed).where(database.among(unsealed.c.id, ids))
    return sorted(
        connection.execute(
            taking.returning(unsealed.c.case_id, unsealed.c.sequence, unsealed.c.hash)
        )
    )


def add_checkpoint(
    connection: Connection, number: int, signed: str, heads: Sequence[Record]
) -> None:
    connection.execute(insert(checkpoints).values(number=number, signed=signed))
    rows = [
        {"checkpoint": number, "position": at, **head._asdict()} for at, head in enumerate(heads)
    ]
    database.insert_rows(connection, leaves, rows)


def last_checkpoint(connection: Connection) -> str | None:
    signed: str | None = connection.scalar(
        select(checkpoints.c.signed).order_by(checkpoints.c.number.desc()).limit(1)
    )
    return signed


def checkpoints_after(connection: Connection, number: int, limit: int) -> Sequence[Record]:
    query = select(checkpoints).where(checkpoints.c.number > number)
    return connection.execute(query.order_by(checkpoints.c.number).limit(limit)).all()


def leaves_of(connection: Connection, checkpoint: int) -> Sequence[Record]:
    """(case id, sequence, hash), in the tree's order."""
    query = select(leaves.c.case_id, leaves.c.sequence, leaves.c.hash).where(
        leaves.c.checkpoint == checkpoint
    )
    return connection.execute(query.order_by(leaves.c.position)).all()

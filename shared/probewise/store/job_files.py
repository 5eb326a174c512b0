"""The files that jobs read and write. They are in the database, since hosts share no folder."""

from collections.abc import Iterable
from itertools import count
from typing import BinaryIO

from sqlalchemy import Connection, delete, func, insert, select

from probewise.store.tables import job_files, jobs

RESULT = "result"
"""The name of the file that a job makes. Its other files are deleted when it ends."""

_PIECE = 4_000_000  # bytes


def save(connection: Connection, job_id: str, name: str, content: BinaryIO) -> None:
    connection.execute(delete(job_files).where(job_files.c.job == job_id, job_files.c.name == name))
    for number in count():
        if not (piece := content.read(_PIECE)):
            return
        row = {"job": job_id, "name": name, "piece": number, "content": piece}
        connection.execute(insert(job_files).values(row))


def piece(connection: Connection, job_id: str, name: str, number: int) -> bytes | None:
    query = select(job_files.c.content).where(job_files.c.job == job_id, job_files.c.name == name)
    content: bytes | None = connection.scalar(query.where(job_files.c.piece == number))
    return content


def read(connection: Connection, job_id: str, name: str) -> bytes:
    """Read a whole file, which is empty if there is none."""
    query = select(job_files.c.content).where(job_files.c.job == job_id, job_files.c.name == name)
    pieces: Iterable[bytes] = connection.scalars(query.order_by(job_files.c.piece))
    return b"".join(pieces)


def size(connection: Connection, job_id: str, name: str) -> int:
    query = select(func.sum(func.length(job_files.c.content)))
    return int(
        connection.scalar(query.where(job_files.c.job == job_id, job_files.c.name == name)) or 0
    )


def delete_needless(connection: Connection) -> None:
    """Delete the files of the jobs that have ended, but for the results of those that are done."""
    is_result = (jobs.c.status == "done") & (job_files.c.name == RESULT)
    has_ended = (jobs.c.id == job_files.c.job) & jobs.c.ended_at.is_not(None)
    connection.execute(delete(job_files).where(has_ended, ~is_result))

"""The files that jobs read and write. They are in the database, since hosts share no folder."""

from collections.abc import Iterable
from typing import BinaryIO

from sqlalchemy import Connection, delete, func, insert, select

from probewise.config.caps import caps, enforce
from probewise.store.tables import job_files, jobs

RESULT = "result"
"""The name of the file that a job makes. Its other files are deleted when it ends."""

_PIECE = 4_000_000  # bytes


def save(connection: Connection, job_id: str, name: str, content: BinaryIO) -> None:
    connection.execute(delete(job_files).where(job_files.c.job == job_id, job_files.c.name == name))
    for number, piece in enumerate(iter(lambda: content.read(_PIECE), b"")):
        row = {"job": job_id, "name": name, "piece": number, "content": piece}
        connection.execute(insert(job_files).values(row))
    _make_room(connection, caps().max_job_file_bytes)


def _make_room(connection: Connection, most_bytes: int) -> None:
    """Delete the oldest jobs that have ended, as far as all files together need their room."""
    sizes = select(jobs.c.id, jobs.c.ended_at, func.sum(func.length(job_files.c.content)))
    query = sizes.join_from(jobs, job_files).group_by(jobs.c.id).order_by(jobs.c.ended_at)
    found = connection.execute(query).all()
    total = sum(size for *_, size in found)
    for job_id, ended_at, size in found:
        if total > most_bytes and ended_at:
            connection.execute(delete(jobs).where(jobs.c.id == job_id))
            total -= size
    enforce("max_job_file_bytes", total, "bytes in the files of jobs")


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

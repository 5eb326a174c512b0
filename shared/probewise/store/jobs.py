"""The rows of jobs. They are the truth, and a Celery task only says which to look at.

A worker takes a job by raising its `attempt`, and every later write names that attempt. So a worker
that was given up for dead can change nothing.
"""

from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, exists, func, insert, select, update

from probewise.store.access import Caller, Scope
from probewise.store.ids import new_case_id
from probewise.store.queries import all_as, columns_for, first_as
from probewise.store.rows import JobRow, JobStatus
from probewise.store.tables import jobs

_COLUMNS = columns_for(JobRow, jobs)
_ALL = select(*_COLUMNS)
_IS_OPEN = jobs.c.ended_at.is_(None)
_IS_LISTED = ~jobs.c.routine & jobs.c.parent.is_(None)
_STEPS = jobs.alias("steps")
_HAS_STEPS = exists().where(_STEPS.c.parent == jobs.c.id)
_HAS_OPEN_STEPS = _HAS_STEPS.where(_STEPS.c.ended_at.is_(None))


def add(connection: Connection, caller: Caller, **columns: Any) -> JobRow:
    scope = None if caller.scope.problems is None else list(caller.scope.problems)
    own = {"id": new_case_id(), "actor": caller.actor, "role": caller.role, "scope": scope}
    statement = insert(jobs).values(**own, **columns).returning(*_COLUMNS)
    return all_as(JobRow, connection.execute(statement))[0]


def get(connection: Connection, job_id: str) -> JobRow | None:
    return first_as(JobRow, connection.execute(_ALL.where(jobs.c.id == job_id)))


def listing(
    connection: Connection, scope: Scope, kinds: Collection[str], before: str | None, limit: int
) -> list[JobRow]:
    """List the jobs that people have started, newest first."""
    query = _ALL.where(_IS_LISTED, jobs.c.kind.in_(kinds), scope.filter(jobs.c.problem))
    query = query.where(jobs.c.id < before) if before else query
    return all_as(JobRow, connection.execute(query.order_by(jobs.c.id.desc()).limit(limit)))


def open_jobs_of(connection: Connection, actor: str) -> list[JobRow]:
    query = _ALL.where(_IS_OPEN, jobs.c.actor == actor, jobs.c.parent.is_(None))
    return all_as(JobRow, connection.execute(query))


def steps_of(connection: Connection, job_id: str) -> list[JobRow]:
    return all_as(JobRow, connection.execute(_ALL.where(jobs.c.parent == job_id)))


def any_open(connection: Connection) -> bool:
    return bool(connection.scalar(select(exists().where(_IS_OPEN))))


def count_open(connection: Connection) -> dict[str, int]:
    """Count the jobs that have not ended, by their status."""
    query = select(jobs.c.status, func.count()).where(_IS_OPEN).group_by(jobs.c.status)
    return dict(connection.execute(query).tuples().all())


def take(connection: Connection, job_id: str, worker: str) -> JobRow | None:
    """Begin the next attempt at a job, unless it is no longer queued."""
    taken = _change(
        connection,
        (jobs.c.id == job_id) & (jobs.c.status == "queued"),
        status="running",
        attempt=jobs.c.attempt + 1,
        worker=worker,
        started_at=func.coalesce(jobs.c.started_at, func.now()),
    )
    return next(iter(taken), None)


def keep(connection: Connection, job: JobRow, **changes: Any) -> JobRow | None:
    """Note that an attempt lives, and lock its row. Return None if it has lost the job."""
    is_own = (jobs.c.id == job.id) & (jobs.c.attempt == job.attempt) & (jobs.c.status == "running")
    return next(iter(_change(connection, is_own, **changes)), None)


def end(connection: Connection, job: JobRow, status: JobStatus, **changes: Any) -> JobRow | None:
    return keep(connection, job, status=status, ended_at=func.clock_timestamp(), **changes)


def cancel(connection: Connection, job_id: str) -> None:
    for which in (jobs.c.id, jobs.c.parent):  # in turn, so that no step is added in between
        _change(connection, (which == job_id) & _IS_OPEN, status="cancelled", ended_at=func.now())


def release(connection: Connection, job_id: str) -> JobRow | None:
    """Queue a job that has waited for a file."""
    is_waiting = (jobs.c.id == job_id) & (jobs.c.status == "waiting") & ~_HAS_STEPS
    return next(iter(_change(connection, is_waiting, status="queued")), None)


def resume_after_steps(connection: Connection) -> list[JobRow]:
    """Queue the jobs whose steps have all ended."""
    is_due = _IS_OPEN & (jobs.c.status == "waiting") & _HAS_STEPS & ~_HAS_OPEN_STEPS
    return _change(connection, is_due, status="queued")


def give_back(connection: Connection, worker: str, *, has_died: bool) -> list[JobRow]:
    """Queue what a worker was running when it ended."""
    is_own = _IS_OPEN & (jobs.c.status == "running") & (jobs.c.worker == worker)
    return _change(connection, is_own, status="queued", deaths=jobs.c.deaths + int(has_died))


def take_from_the_silent(connection: Connection, seconds: float) -> list[JobRow]:
    """Queue the jobs whose workers have not been heard from."""
    is_lost = _IS_OPEN & (jobs.c.status == "running") & _unseen_for(seconds)
    return _change(connection, is_lost, status="queued", deaths=jobs.c.deaths + 1)


def still_queued(connection: Connection, queues: Sequence[str], seconds: float) -> list[JobRow]:
    """List the jobs whose tasks may be lost. Each is listed once in so many `seconds`."""
    is_queued = _IS_OPEN & (jobs.c.status == "queued") & jobs.c.queue.in_(queues)
    return _change(connection, is_queued & _unseen_for(seconds))


def fail_after_deaths(connection: Connection, most: int, error: str) -> None:
    _fail(connection, (jobs.c.status == "queued") & (jobs.c.deaths >= most), error)


def fail_without_file(connection: Connection, seconds: float, error: str) -> None:
    _fail(connection, (jobs.c.status == "waiting") & ~_HAS_STEPS & _unseen_for(seconds), error)


def _fail(connection: Connection, which: ColumnElement[bool], error: str) -> None:
    _change(connection, _IS_OPEN & which, status="failed", error=error, ended_at=func.now())


def _unseen_for(seconds: float) -> ColumnElement[bool]:
    return jobs.c.seen_at < func.now() - timedelta(seconds=seconds)


def _change(connection: Connection, which: ColumnElement[bool], **changes: Any) -> list[JobRow]:
    statement = update(jobs).where(which).values(seen_at=func.clock_timestamp(), **changes)
    return sorted(all_as(JobRow, connection.execute(statement.returning(*_COLUMNS))))

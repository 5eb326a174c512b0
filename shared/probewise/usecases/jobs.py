"""Starting, reading and cancelling jobs. A job is long work that a worker does for a caller."""

import json
from collections.abc import Iterator
from io import BytesIO
from itertools import count
from typing import Any

from probewise import errors
from probewise.errors import (
    ConflictError,
    ForbiddenError,
    InputError,
    NotFoundError,
    OverloadedError,
    ProbewiseError,
)
from probewise.store import cases, job_files, jobs, workers
from probewise.store.ids import as_case_id
from probewise.store.rows import JobRow
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import models
from probewise.usecases.cases import BeginWork
from probewise.usecases.job_requests import KINDS, Archive, BringBack, Request, Retrain
from probewise.wording import quoted

HISTORY = "history"
NO_WORKER = "no worker that runs jobs is alive; see `probewise worker --only`"
_MOST_OPEN = 100  # of one caller
_FILE_NAMES = {"retrain": "{}.probewise", "training-table": "{}.csv", "export": "bundle.zip"}


def start(work: UnitOfWork, request: Request, *, routine: bool = False) -> JobRow:
    """Store a job. Send its task after the commit, or else a worker does so within seconds.

    A route waits for a `routine` one. If the same is still queued, that serves for both.
    """
    _check(work, request)
    text, own = request.model_dump_json(), jobs.open_jobs_of(work.connection, work.caller.actor)
    for job in own:
        if routine and (job.routine, job.status, job.request) == (True, "queued", text):
            return job
    if len(own) >= _MOST_OPEN:
        raise OverloadedError(f"you have {_MOST_OPEN} jobs that have not ended; wait, or cancel")
    awaits_history = isinstance(request, Retrain) and request.with_history
    return jobs.add(
        work.connection,
        work.caller,
        kind=request.kind,
        problem=request.problem,
        request=text,
        queue=request.queue,
        routine=routine,
        status="waiting" if awaits_history else "queued",
    )


def _check(work: UnitOfWork, request: Request) -> None:
    if (role := work.caller.role) not in request.roles:
        allowed = " or ".join(request.roles)
        raise ForbiddenError(f"this job needs the role {allowed}, and the key has the role {role}")
    # An archiving is recorded for the whole store, whichever problem's cases it moves.
    if not work.caller.scope.allows(None) and (not request.problem or isinstance(request, Archive)):
        raise ForbiddenError("this job needs a key that is not limited to some problems")
    if request.problem:
        work.problem(request.problem)
        for version in filter(None, request.versions()):
            models.get_model(work, request.problem, version)
    request.check()
    if isinstance(request, BringBack) and request.case_id:
        cases.get(work.connection, work.caller.scope, request.case_id)


def supply_history(work: UnitOfWork, job_id: str, content: bytes) -> JobRow:
    if get(work, job_id).actor != work.caller.actor:
        raise ForbiddenError("only the key that started a job may send its history")
    if not content:
        raise InputError("is empty", field="body")
    if not (job := jobs.release(work.connection, job_id)):
        raise ConflictError("the job does not wait for a history")
    job_files.save(work.connection, job_id, HISTORY, BytesIO(content))
    return job


def get(work: UnitOfWork, job_id: str) -> JobRow:
    """Fetch a job, if the caller could have started it."""
    job = jobs.get(work.connection, job_id) if as_case_id(job_id) else None
    if not (job and job.kind in kinds_for(work) and work.caller.scope.allows(job.problem)):
        raise NotFoundError(f"there is no job {quoted(job_id)}", field="job_id")
    return job


def list_jobs(work: UnitOfWork, *, before: str | None, limit: int) -> list[JobRow]:
    return jobs.listing(work.connection, work.caller.scope, kinds_for(work), before, limit)


def kinds_for(work: UnitOfWork) -> list[str]:
    return [kind for kind, request in KINDS.items() if work.caller.role in request.roles]


def cancel(work: UnitOfWork, job_id: str) -> JobRow:
    """Cancel a job. What it has archived or brought back so far stays so."""
    job = get(work, job_id)
    if job.actor != work.caller.actor and work.caller.role != "admin":
        raise ForbiddenError("only an admin, or the key that started a job, may cancel it")
    jobs.cancel(work.connection, job.id)
    job_files.delete_needless(work.connection)
    if (job := get(work, job_id)).status != "cancelled":
        raise ConflictError(f"the job has ended already, as {job.status}")
    return job


def count_workers(work: UnitOfWork) -> int:
    """Count the workers that run jobs, and have been heard from lately."""
    patience = work.settings.stall_seconds
    return sum(w.runs_jobs and w.seen_ago < patience for w in workers.listing(work.connection))


def result_of(job: JobRow) -> Any:
    """Return the result of a job that has ended, or raise the error that it ended with."""
    if job.status == "cancelled":
        raise ConflictError("the job was cancelled")
    if error := error_of(job):
        raise error
    return json.loads(job.result or "null")


def error_of(job: JobRow) -> ProbewiseError | None:
    if not job.error:
        return None
    stored = json.loads(job.error)
    kind: type[ProbewiseError] = getattr(errors, stored["kind"])
    return kind(stored["message"], field=stored["field"])


def error_text(error: ProbewiseError) -> str:
    """Encode an error for a job's row."""
    kind = next(each for each in type(error).__mro__ if each.__name__ in errors.__all__)
    return json.dumps({"kind": kind.__name__, "message": error.message, "field": error.field})


def file_name(job: JobRow) -> str | None:
    """Name the file that a job has made, if any."""
    has_file = job.status == "done" and job.kind in _FILE_NAMES
    return _FILE_NAMES[job.kind].format(job.problem) if has_file else None


def file_of(begin: BeginWork, job_id: str) -> tuple[str, int, Iterator[bytes]]:
    """Return the name, the size and the pieces of a job's file."""
    with begin() as work:
        if not (name := file_name(job := get(work, job_id))):
            raise NotFoundError(f"this {job.kind} job has no file; its status is {job.status}")
        size = job_files.size(work.connection, job.id, job_files.RESULT)

    def pieces() -> Iterator[bytes]:
        for number in count():
            with begin() as work:
                piece = job_files.piece(work.connection, job.id, job_files.RESULT, number)
            if piece is None:
                return
            yield piece

    return name, size, pieces()

"""Waits for a job, on behalf of the commands that the workers carry out."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from probewise.cli import database
from probewise.cli.output import complain, progress
from probewise.errors import ConflictError, InputError, ProbewiseError, UnavailableError

if TYPE_CHECKING:
    from probewise.usecases.job_requests import Request

_Job = dict[str, Any]  # as `GET /v1/jobs/{id}` gives it
_SECONDS_BEFORE_A_NOTE = 15
_OUTAGE_SECONDS = 120


def follow(title: str, fetch: Callable[[], _Job]) -> _Job:
    """Show a job's progress until it has ended. `fetch` waits for a moment itself."""
    began = seen = time.monotonic()
    has_said = False
    with progress(title) as report:
        while True:
            try:
                job, seen = fetch(), time.monotonic()
            except UnavailableError:
                if time.monotonic() - seen > _OUTAGE_SECONDS:
                    raise
                time.sleep(1)
                continue
            if job["ended_at"]:
                return job
            report(job["progress"])
            if not (job["started_at"] or has_said) and seen - began > _SECONDS_BEFORE_A_NOTE:
                has_said = True
                complain("note: The job is queued. The workers are busy, or none runs jobs.")


@contextmanager
def cancelling(cancel: Callable[[], object]) -> Iterator[None]:
    """Cancel a job if the command is interrupted, or fails before the job has ended."""
    try:
        yield
    except BaseException:
        with suppress(ProbewiseError):
            cancel()
            complain("The job is cancelled.")
        raise


def result_of(job: _Job) -> dict[str, Any]:
    if job["status"] == "cancelled":
        raise ConflictError("the job was cancelled")
    if error := job["error"]:
        raise (InputError if error["status"] in (413, 422) else UnavailableError)(error["detail"])
    return dict(job["result"])


def run_in_database(title: str, request: "Request") -> dict[str, Any]:
    """Store a job in PROBEWISE_DATABASE_URL, wait for the workers, and return its result."""
    from probewise.api.job_shapes import Job
    from probewise.usecases import jobs

    def fetch() -> _Job:
        time.sleep(0.5)
        with database.unit_of_work() as work:
            return Job.of(jobs.get(work, job.id)).model_dump()

    def cancel() -> None:
        with database.unit_of_work() as work:
            jobs.cancel(work, job.id)

    with database.unit_of_work() as work:
        if not jobs.count_workers(work):
            raise UnavailableError(jobs.NO_WORKER)
        job = jobs.start(work, request)
    with cancelling(cancel):
        ended = follow(title, fetch)
    return result_of(ended)

"""Has a worker make the report that a route or a page answers with, and waits for it."""

import time
from threading import BoundedSemaphore
from typing import Any

from probewise.bootstrap import Services
from probewise.errors import OverloadedError, UnavailableError
from probewise.store.access import Caller
from probewise.store.rows import JobRow
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import jobs
from probewise.usecases.job_requests import Request

_WAITERS = BoundedSemaphore(16)  # each holds one of the 40 threads that all routes share
_PATIENCE_SECONDS = 240


def report(services: Services, caller: Caller, request: Request) -> Any:
    return jobs.result_of(ended_job(services, caller, request))


def ended_job(services: Services, caller: Caller, request: Request) -> JobRow:
    if not _WAITERS.acquire(blocking=False):
        raise OverloadedError("too many reports are being waited for; use /v1/jobs, or try again")
    try:
        return _wait_for(services, caller, request)
    finally:
        _WAITERS.release()


def _wait_for(services: Services, caller: Caller, request: Request) -> JobRow:
    def start(work: UnitOfWork) -> JobRow:
        job = jobs.start(work, request, routine=True)
        _require_worker(work)
        return job

    job, began = services.write(caller, start), time.monotonic()
    services.tasks.send_jobs(job.queue, [job.id])
    while not job.ended_at:
        if (waited := time.monotonic() - began) > _PATIENCE_SECONDS:
            raise UnavailableError(f"the report is not ready yet; see /v1/jobs/{job.id}")
        time.sleep(min(max(waited / 10, 0.01), 0.25))
        with services.read(caller) as work:
            job = jobs.get(work, job.id)
            if waited > 1 and not job.ended_at:
                _require_worker(work)
    return job


def _require_worker(work: UnitOfWork) -> None:
    if not jobs.count_workers(work):
        raise UnavailableError(jobs.NO_WORKER)

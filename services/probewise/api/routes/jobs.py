"""Jobs: long work that the workers do apart from the cases."""

import asyncio
import time
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from probewise.api.call import Call, Post
from probewise.api.guard import BINARY, READERS, GuardedRoute, may
from probewise.api.job_shapes import Job
from probewise.api.paging import Cursor, Limit, Page, page_of, parsed
from probewise.store.ids import as_case_id
from probewise.usecases import jobs
from probewise.usecases.job_requests import Asked

router = APIRouter(prefix="/v1/jobs", tags=["jobs"], route_class=GuardedRoute)
_UPLOAD: dict[str, Any] = {
    "x-limit": "max_table_bytes",
    "requestBody": {"required": True, "content": BINARY},
}


@router.post("", status_code=202, response_model=Job, **may(*READERS))
def start_job(call: Post, request: Annotated[Asked, Body(discriminator="kind")]) -> Response:
    """Start a job. Its `kind` decides which roles may."""
    return call.write_job(lambda work: jobs.start(work, request), status=202)


@router.get("", **may(*READERS))
def list_jobs(call: Call, after: Cursor = None, limit: Limit = 100) -> Page[Job]:
    """List the jobs of the kinds that the key may start, newest first."""
    with call.read() as work:
        rows = jobs.list_jobs(work, before=parsed(after, as_case_id), limit=limit + 1)
    return page_of([Job.of(row) for row in rows], limit, lambda job: job.id)


@router.get("/{job_id}", **may(*READERS))
async def get_job(
    call: Call,
    job_id: str,
    wait: Annotated[float, Query(ge=0, le=60, description="Seconds to wait for its end.")] = 0,
) -> Job:
    def read() -> Job:
        with call.read() as work:
            return Job.of(jobs.get(work, job_id))

    deadline = time.monotonic() + wait
    while not (job := await run_in_threadpool(read)).ended_at and time.monotonic() < deadline:
        await asyncio.sleep(0.1)
    return job


@router.post("/{job_id}/cancel", response_model=Job, **may(*READERS))
def cancel_job(call: Post, job_id: str) -> Response:
    """Cancel a job. Only an admin may cancel another key's."""
    return call.write_job(lambda work: jobs.cancel(work, job_id))


@router.put("/{job_id}/history", response_model=Job, **may("auditor", **_UPLOAD))
def send_history(call: Post, job_id: str) -> Response:
    """Send the earlier cases that a retraining waits for. `probewise retrain` does this."""
    content = call.request.state.content
    return call.write_job(lambda work: jobs.supply_history(work, job_id, content))


@router.get(
    "/{job_id}/file",
    response_class=StreamingResponse,
    **may(*READERS, responses={"200": {"content": BINARY}}),
)
def download_job_file(call: Call, job_id: str) -> StreamingResponse:
    """Download the model, the table or the bundle that a job has made."""
    name, size, pieces = jobs.file_of(call.read, job_id)
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "Content-Length": str(size)}
    return StreamingResponse(pieces, media_type="application/octet-stream", headers=headers)

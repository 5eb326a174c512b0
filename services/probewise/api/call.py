"""What a route gets: who is calling, and units of work that honour `Idempotency-Key`."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Annotated, Any

from fastapi import Depends, Header, Request, Response
from pydantic import BaseModel

from probewise.api import awaited_jobs
from probewise.api.batching import Batcher
from probewise.api.group_commit import Posted
from probewise.api.idempotency import RequestId, respond_once
from probewise.api.job_shapes import Job
from probewise.bootstrap import Services
from probewise.intake.stages import Receipt
from probewise.store.rows import JobRow, KeyRow
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases.job_requests import Request as JobRequest
from probewise.usecases.messages import Message


class RequestContext:
    def __init__(self, request: Request, idempotency_key: str | None = None) -> None:
        self.request = request
        self.services: Services = request.app.state.services
        self.key: KeyRow = request.state.key
        self.began_at = time.monotonic()
        self._id = (
            RequestId.of(request, self.key.name, idempotency_key) if idempotency_key else None
        )

    def read(self) -> AbstractContextManager[UnitOfWork]:
        return self.services.read(self.key.caller)

    def write(
        self,
        action: Callable[[UnitOfWork], BaseModel | Response],
        *,
        status: int = 200,
        secret: set[str] | None = None,
    ) -> Response:
        """Run `action` and commit, or answer as before if the request is a repeat.

        The fields in `secret` are sent once and never stored. A refusal is not remembered.
        """
        in_full: list[Response] = []

        def carry_out(work: UnitOfWork) -> Response:
            answer = action(work)
            if secret:
                in_full.append(_as_response(answer, status))
            return _as_response(answer, status, secret)

        (kept,) = self.services.write(
            self.key.caller,
            lambda work: respond_once(work, [self._id], lambda _: [carry_out(work)]),
        )
        self.services.tasks.wake_workers()
        return in_full[-1] if in_full else kept

    def report(self, request: JobRequest) -> Any:
        """Have a worker make a report, and return it as it is read from JSON."""
        return awaited_jobs.report(self.services, self.key.caller, request)

    def write_job(self, action: Callable[[UnitOfWork], JobRow], *, status: int = 200) -> Response:
        """Do what `write` does for an action that may queue a job, and then send its task."""
        queued: list[JobRow] = []

        def carry_out(work: UnitOfWork) -> Job:
            queued[:] = [action(work)]
            return Job.of(queued[0])

        response = self.write(carry_out, status=status)
        self.services.tasks.offer_jobs(
            [(job.queue, job.id) for job in queued if job.status == "queued"]
        )
        return response

    async def take_in(self, message: Message, respond: Callable[[Receipt], Response]) -> Response:
        """Do what `write` does, for one opening or result.

        It shares its commit with other requests'.
        """
        commits: Batcher[Posted, Response] = self.request.app.state.commits
        return await commits.submit(Posted(self.key.caller, message, self._id, respond))


def as_json(answer: BaseModel, status: int = 200, without: set[str] | None = None) -> Response:
    return Response(answer.model_dump_json(exclude=without), status, media_type="application/json")


def with_body(response: Response, answer: BaseModel) -> Response:
    headers = {name: value for name, value in response.headers.items() if name != "content-length"}
    return Response(answer.model_dump_json(), response.status_code, headers)


def _as_response(
    answer: BaseModel | Response, status: int, without: set[str] | None = None
) -> Response:
    return answer if isinstance(answer, Response) else as_json(answer, status, without)


async def _for_reading(request: Request) -> RequestContext:
    return RequestContext(request)


async def _for_writing(
    request: Request,
    idempotency_key: Annotated[
        str | None,
        Header(max_length=255, description="A repeat within 30 days gets the first response."),
    ] = None,
) -> RequestContext:
    return RequestContext(request, idempotency_key)


Call = Annotated[RequestContext, Depends(_for_reading)]
Post = Annotated[RequestContext, Depends(_for_writing)]

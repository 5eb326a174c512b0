"""What a route gets: who is calling, and units of work that honour `Idempotency-Key`."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Annotated

from fastapi import Depends, Header, Request, Response
from pydantic import BaseModel

from probewise.bootstrap import Services
from probewise.errors import InputError
from probewise.store import responses
from probewise.store.ids import digest
from probewise.store.rows import KeptResponse, KeyRow
from probewise.store.unit_of_work import UnitOfWork


class RequestContext:
    def __init__(self, request: Request, idempotency_key: str | None = None) -> None:
        self.request = request
        self.services: Services = request.app.state.services
        self.key: KeyRow = request.state.key
        self._idempotency_key = idempotency_key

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

        def respond(work: UnitOfWork) -> Response:
            return _as_response(action(work), status)

        def respond_once(work: UnitOfWork) -> Response:
            key, content = self._request_digests()
            if first := responses.reserve(work.connection, key, content):
                return _replayed(first, content)
            answer = action(work)
            kept = _as_response(answer, status, secret)
            headers = {k: v for k, v in kept.headers.items() if k != "content-length"}
            body = bytes(kept.body)
            responses.keep(
                work.connection, key, KeptResponse(content, kept.status_code, headers, body)
            )
            return _as_response(answer, status) if secret else kept

        response = self.services.write(
            self.key.caller, respond_once if self._idempotency_key else respond
        )
        self.services.tasks.request("decide")
        return response

    def _request_digests(self) -> tuple[str, str]:
        """Of the idempotency key with all that it is unique within, and of what is asked."""
        request, content = self.request, self.request.state.content
        with suppress(ValueError, RecursionError):  # spacing and the order of members are no change
            content = json.dumps(json.loads(content), sort_keys=True)
        key = digest(self.key.name, request.method, request.url.path, self._idempotency_key or "")
        return key, digest(request.url.query, content)


def as_json(answer: BaseModel, status: int = 200, without: set[str] | None = None) -> Response:
    return Response(answer.model_dump_json(exclude=without), status, media_type="application/json")


def _as_response(
    answer: BaseModel | Response, status: int, without: set[str] | None = None
) -> Response:
    return answer if isinstance(answer, Response) else as_json(answer, status, without)


def _replayed(first: KeptResponse, content: str) -> Response:
    if first.content != content:
        raise InputError("was used before, for another request", field="Idempotency-Key")
    return Response(first.body, first.status, {**first.headers, "Idempotent-Replayed": "true"})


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

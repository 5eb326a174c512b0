"""What a route gets: who is calling, and a transaction that honours `Idempotency-Key`."""

import json
import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Annotated

from fastapi import Depends, Header, Request, Response
from pydantic import BaseModel
from sqlalchemy import Connection

from probewise.bootstrap import Services
from probewise.errors import InputError, OverloadedError
from probewise.intake.desk import Desk
from probewise.intake.tickets import Sender
from probewise.store import inbox, repeats
from probewise.store.database import Record
from probewise.store.ids import digest
from probewise.wording import quoted

_BACKLOG_SECONDS = 0.25  # how long a count of the backlog is trusted


class Backlog:
    """Refuses new work for a problem whose inbox is too deep."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._counted: dict[str, tuple[float, int]] = {}

    def admit(self, connection: Connection, problem: str) -> None:
        when, depth = self._counted.get(problem, (-math.inf, 0))
        if time.monotonic() - when > _BACKLOG_SECONDS:
            depth = inbox.backlog(connection, problem, self._most)
            self._counted[problem] = time.monotonic(), depth
        if depth >= self._most:
            raise OverloadedError(
                f"{self._most:,} inputs for {quoted(problem)} are waiting for a worker "
                "(PROBEWISE_MAX_BACKLOG); send this again shortly"
            )


class Calling:
    def __init__(self, request: Request, idempotency_key: str | None = None) -> None:
        self.request = request
        self.services: Services = request.app.state.services
        self.key: Record = request.state.key
        self.scope: list[str] | None = self.key.problems
        self.sender = Sender(f"key:{self.key.name}", self.scope)
        self._idempotency_key = idempotency_key

    def read(self) -> AbstractContextManager[Connection]:
        return self.services.engine.connect()

    def write(
        self,
        work: Callable[[Desk], BaseModel | Response],
        *,
        status: int = 200,
        secret: set[str] | None = None,
    ) -> Response:
        """Do `work` and commit, or answer as before if the request is a repeat.

        The fields in `secret` are sent once and never stored. A refusal is not remembered.
        """
        with self.services.engine.begin() as connection:
            key = self._idempotency_key and digest(
                self.key.name, self.request.method, self.request.url.path, self._idempotency_key
            )
            if key and (first := self._first_response(connection, key)):
                return first
            desk = self.services.desk(connection)
            desk.admit = self.request.app.state.backlog.admit
            answer = work(desk)
            response = answer if isinstance(answer, Response) else as_json(answer, status)
            if key:
                kept = response if isinstance(answer, Response) else as_json(answer, status, secret)
                headers = {k: v for k, v in kept.headers.items() if k != "content-length"}
                repeats.keep_response(connection, key, kept.status_code, headers, bytes(kept.body))
        self.services.bell.ring("decide")
        return response

    def _first_response(self, connection: Connection, key: str) -> Response | None:
        content = self.request.state.content
        with suppress(ValueError, RecursionError):  # spacing and the order of members are no change
            content = json.dumps(json.loads(content), sort_keys=True)
        asked = digest(self.request.url.query, content)
        first = repeats.first_response(connection, key, asked)
        if first is None:
            return None
        if first.content != asked:
            raise InputError("was used before, for another request", field="Idempotency-Key")
        return Response(first.body, first.status, {**first.headers, "Idempotent-Replayed": "true"})


def as_json(answer: BaseModel, status: int = 200, without: set[str] | None = None) -> Response:
    return Response(answer.model_dump_json(exclude=without), status, media_type="application/json")


async def _reading(request: Request) -> Calling:
    return Calling(request)


async def _writing(
    request: Request,
    idempotency_key: Annotated[
        str | None,
        Header(max_length=255, description="A repeat within 30 days gets the first response."),
    ] = None,
) -> Calling:
    return Calling(request, idempotency_key)


Call = Annotated[Calling, Depends(_reading)]
Post = Annotated[Calling, Depends(_writing)]

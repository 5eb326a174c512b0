"""Carries out a request with an `Idempotency-Key` once, and answers its repeats as before."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from fastapi import Request, Response

from probewise.errors import InputError
from probewise.store import responses
from probewise.store.ids import digest
from probewise.store.rows import KeptResponse
from probewise.store.unit_of_work import UnitOfWork

REPLAYED = "Idempotent-Replayed"


class RequestId(NamedTuple):
    key: str  # a digest of the idempotency key, with all that it is unique within
    content: str  # a digest of what is asked

    @classmethod
    def of(cls, request: Request, key_name: str, idempotency_key: str) -> "RequestId":
        """Identify a request by its idempotency key and its content.

        Spacing, the order of members and how long to wait make no other request.
        """
        content = request.state.content
        with suppress(ValueError, RecursionError):
            content = json.dumps(json.loads(content), sort_keys=True)
        parts = request.scope["query_string"].decode(errors="replace").split("&")
        query = "&".join(part for part in parts if not part.startswith("wait="))
        key = digest(key_name, request.method, request.scope["path"], idempotency_key)
        return cls(key, digest(query, content))


def respond_once(
    work: UnitOfWork,
    ids: Sequence[RequestId | None],
    carry_out: Callable[[list[int]], Sequence[Response]],
) -> list[Response]:
    """Answer each request, with the kept response if it is a repeat.

    `carry_out` gets the positions of those that are new.

    No two may have the same key. If anything raises, nothing is remembered.
    """
    firsts = responses.reserve(work.connection, dict(filter(None, ids)))
    answers = {
        position: _replayed(firsts[id.key], id.content)
        for position, id in enumerate(ids)
        if id and id.key in firsts
    }
    new = [position for position in range(len(ids)) if position not in answers]
    answers |= zip(new, carry_out(new) if new else (), strict=True)
    kept = {id.key: _kept(answers[at], id.content) for at in new if (id := ids[at])}
    responses.keep(work.connection, kept)
    return [answers[position] for position in range(len(ids))]


def _kept(response: Response, content: str) -> KeptResponse:
    headers = {name: value for name, value in response.headers.items() if name != "content-length"}
    return KeptResponse(content, response.status_code, headers, bytes(response.body))


def _replayed(first: KeptResponse, content: str) -> Response:
    if first.content != content:
        raise InputError("was used before, for another request", field="Idempotency-Key")
    return Response(first.body, first.status, {**first.headers, REPLAYED: "true"})

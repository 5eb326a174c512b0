"""The one mapping from errors to HTTP: problem documents as in RFC 9457."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import structlog
from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict
from starlette.exceptions import HTTPException

from probewise import errors
from probewise.intake.documents import storable
from probewise.store.connection import database
from probewise.wording import invalid

MEDIA_TYPE = "application/problem+json"
_log = structlog.get_logger(__name__)
_STATUSES: dict[type[errors.ProbewiseError], tuple[int, dict[str, str]]] = {
    errors.LimitError: (413, {}),
    errors.InputError: (422, {}),
    errors.NotFoundError: (404, {}),
    errors.ConflictError: (409, {}),
    errors.UnauthenticatedError: (401, {"WWW-Authenticate": "Bearer"}),
    errors.ForbiddenError: (403, {}),
    errors.OverloadedError: (429, {"Retry-After": "2"}),
    errors.UnavailableError: (503, {"Retry-After": "1"}),
}


class Failure(BaseModel):
    model_config = ConfigDict(extra="allow")

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    field: str | None = None


def explained(error: Exception) -> tuple[Failure, Mapping[str, str]]:
    """Work out what to tell the caller about any error, and the headers that go with it."""
    if isinstance(error, RequestValidationError):  # its paths start with "body", "query", ...
        error = invalid([{**e, "loc": e["loc"][1:] or e["loc"]} for e in error.errors()])
    elif database.is_outage(error) or database.lacks_schema(error):
        _log.warning("the database cannot be used", cause=str(error).splitlines()[0])
        error = errors.UnavailableError("the database cannot be used now; /readyz tells why")
    headers: Mapping[str, str] = {}
    facts: dict[str, Any] = {}
    if isinstance(error, errors.ProbewiseError):
        status, headers = next(how for kind, how in _STATUSES.items() if isinstance(error, kind))
        detail, facts = str(error), {"field": error.field and storable(error.field), **error.facts}
    elif isinstance(error, HTTPException):
        status, headers, detail = error.status_code, error.headers or {}, error.detail
    else:
        _log.error("a request failed", exc_info=error)
        status, detail = 500, "something went wrong; the server's log tells what"
    return Failure(
        title=HTTPStatus(status).phrase, status=status, detail=storable(detail), **facts
    ), headers


def problem_document(request: Request, error: Exception) -> JSONResponse:
    failure, headers = explained(error)
    return JSONResponse(failure.model_dump(exclude_none=True), failure.status, headers, MEDIA_TYPE)

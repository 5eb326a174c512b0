"""What every request passes before its route: key, role, size, and readable JSON."""

from collections.abc import AsyncGenerator, Callable, Collection, Coroutine, Sequence
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect

from probewise.api.batching import Batcher
from probewise.api.failures import MEDIA_TYPE, problem_document
from probewise.bootstrap import Services
from probewise.config.caps import enforce
from probewise.errors import ForbiddenError, InputError, UnauthenticatedError
from probewise.intake.documents import check_text, read_json
from probewise.store.access import ANONYMOUS, Role
from probewise.store.rows import KeyRow
from probewise.usecases import keys

ANYONE: dict[str, Any] = {"openapi_extra": {"x-roles": ["anyone"]}}
READERS: tuple[Role, ...] = ("operator", "auditor")
SENDERS: tuple[Role, ...] = ("operator", "instrument")
BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_FAILURE = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Failure"}}}


def may(*roles: Role, all_problems: bool = False, **described: Any) -> dict[str, Any]:
    """Build a route's keyword arguments, which say who besides an admin may call it.

    With `all_problems`, a key that is limited to some problems may not.
    """
    extra = {
        "x-roles": ["admin", *roles],
        "x-all-problems": all_problems,
        "security": [{"key": []}],
    }
    failures = {
        "4XX": {"description": "The request was refused.", "content": _FAILURE},
        "503": {"description": "The database cannot be reached. Try again.", "content": _FAILURE},
    }
    return {"openapi_extra": extra | described, "responses": failures}


class GuardedRoute(APIRoute):
    """A route that cannot be declared without saying who may call it."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        self.declared: dict[str, Any] = options.get("openapi_extra") or {}
        if "x-roles" not in self.declared:
            raise TypeError(f"route {path} does not say who may call it")
        super().__init__(path, endpoint, **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                return await handler(await self.admit(request))
            except Exception as error:
                return self.refusal(request, error)

        return guarded

    def refusal(self, request: Request, error: Exception) -> Response:
        return problem_document(request, error)

    async def authenticate(self, request: Request) -> KeyRow:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secret.strip():
            raise UnauthenticatedError("send the header Authorization: Bearer KEY")
        lookups: Batcher[str, KeyRow | None] = request.app.state.keys
        key = await lookups.submit(secret.strip())
        if key is None:
            raise UnauthenticatedError("the key is unknown, expired or revoked")
        return key

    async def admit(self, request: Request) -> Request:
        if "anyone" not in self.declared["x-roles"]:
            request.state.key = key = await self.authenticate(request)
            require(key, self.declared["x-roles"])
            if self.declared["x-all-problems"] and key.problems is not None:
                raise ForbiddenError("this needs a key that is not limited to some problems")
        for name, text in [*request.path_params.items(), *request.query_params.multi_items()]:
            check_text(name + str(text), name)
        content = request.state.content = await _content(
            request, self.declared.get("x-limit", "max_request_bytes")
        )
        return _Read(request, content, as_json=self.body_field is not None)


def find_keys(services: Services, secrets: Sequence[str]) -> list[KeyRow | None]:
    """Look up the keys with these secrets.

    This is done for every request, and never from a cache, so that a revocation counts at once.
    """
    with services.read(ANONYMOUS) as work:
        return keys.find_by_secrets(work, secrets)


def require(key: KeyRow, roles: Collection[str]) -> None:
    if key.role != "admin" and key.role not in roles:
        allowed = " or ".join(dict.fromkeys(["admin", *roles]))
        raise ForbiddenError(f"this needs the role {allowed}, and the key has the role {key.role}")


async def _content(request: Request, cap: str) -> bytes:
    stated = request.headers.get("content-length", "")
    enforce(cap, int(stated) if stated.isdecimal() else 0, "bytes in the request", "body")
    content = bytearray()
    try:
        async for chunk in request.stream():
            content += chunk
            enforce(cap, len(content), "bytes in the request", "body")
    except ClientDisconnect:
        raise InputError("the request was cut short", field="body") from None
    return bytes(content)


class _Read(Request):
    """A request whose body has been read. A JSON route takes it as JSON, whatever its type says."""

    def __init__(self, request: Request, content: bytes, *, as_json: bool) -> None:
        if as_json:
            headers = [
                header for header in request.scope["headers"] if header[0] != b"content-type"
            ]
            request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
        super().__init__(request.scope, request.receive)
        self._content = content
        self._document = read_json(content) if as_json and content else None

    async def body(self) -> bytes:
        return self._content

    async def stream(self) -> AsyncGenerator[bytes, None]:
        yield self._content
        yield b""

    async def json(self) -> Any:
        return self._document

"""The console's way in: a session cookie in place of the key, and a CSRF token in every form."""

import secrets
from collections import defaultdict
from typing import Annotated
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Depends, Request, Response
from starlette.concurrency import run_in_threadpool

from probewise.api.call import RequestContext
from probewise.api.failures import explained
from probewise.api.guard import GuardedRoute
from probewise.console.render import COOKIE, csrf_token, page, redirect
from probewise.errors import ForbiddenError, UnauthenticatedError
from probewise.intake.documents import check_text
from probewise.store.access import ANONYMOUS
from probewise.store.ids import digest
from probewise.store.rows import KeyRow
from probewise.usecases import keys


class ConsoleRoute(GuardedRoute):
    async def authenticate(self, request: Request) -> KeyRow:
        def look_up() -> KeyRow | None:
            with request.app.state.services.read(ANONYMOUS) as work:
                return keys.find_by_session(work, request.cookies.get(COOKIE, ""))

        key = await run_in_threadpool(look_up)
        if key is None:
            raise UnauthenticatedError("sign in")
        return key

    async def admit(self, request: Request) -> Request:
        request = await super().admit(request)
        if request.method == "POST":
            form = dict(
                parse_qsl(request.state.content.decode(errors="replace"), keep_blank_values=True)
            )
            for name, text in form.items():
                check_text(name + text, name)
            token = request.cookies.get(COOKIE)
            if not token or not secrets.compare_digest(
                form.get("csrf", "").encode(), csrf_token(token).encode()
            ):
                raise ForbiddenError(
                    "the form is out of date, or from another site; load the page again"
                )
            request.state.form = {name: text.strip() for name, text in form.items()}
        return request

    def refusal(self, request: Request, error: Exception) -> Response:
        if isinstance(error, UnauthenticatedError):
            here = (
                f"{request.url.path}?{request.url.query}".rstrip("?")
                if request.method == "GET"
                else "/"
            )
            return redirect(f"/sign-in?{urlencode({'next': here})}")
        failure, _ = explained(error)
        return page(request, "failure", failure.status, failure=failure)


def console_router() -> APIRouter:
    return APIRouter(route_class=ConsoleRoute, include_in_schema=False)


async def _form(request: Request) -> dict[str, str]:
    form: dict[str, str] = request.state.form
    return defaultdict(str, form)


async def _submission(request: Request) -> RequestContext:
    """A double click sends the same form twice, which then acts once."""
    return RequestContext(request, digest(request.state.content))


Form = Annotated[dict[str, str], Depends(_form)]
Submit = Annotated[RequestContext, Depends(_submission)]

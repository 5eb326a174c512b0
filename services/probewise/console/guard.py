"""The console's way in: a session cookie in place of the key, and a CSRF token with every form."""

import secrets
from collections.abc import Callable, Coroutine
from typing import Any
from urllib.parse import urlsplit

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from probewise.api.failures import explained
from probewise.api.guard import GuardedRoute
from probewise.console.addresses import address
from probewise.console.formats import shared_zone, zone_of
from probewise.console.forms import read_form
from probewise.console.notices import Notice, banners_for
from probewise.console.render import COOKIE, csrf_token, page, redirect
from probewise.errors import ForbiddenError, UnauthenticatedError
from probewise.store.access import ANONYMOUS
from probewise.store.rows import KeyRow
from probewise.usecases import keys, problems


class ConsoleRoute(GuardedRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle(request: Request) -> Response:
            response = await handler(request)
            if _is_from_htmx(request) and _leads_to_another_page(request, response):
                return Response(headers={"HX-Redirect": response.headers["location"]})
            return response

        return handle

    async def authenticate(self, request: Request) -> KeyRow:
        return await run_in_threadpool(_signed_in_key, request)

    async def admit(self, request: Request) -> Request:
        request = await super().admit(request)
        if request.method == "POST":
            request.state.form = form = await read_form(request)
            # A form that is being filled in keeps its old token. The header has the page's.
            sent = request.headers.get("csrf-token") or form["csrf"]
            cookie = request.cookies.get(COOKIE)
            if not cookie or not secrets.compare_digest(sent.encode(), csrf_token(cookie).encode()):
                raise ForbiddenError(
                    "the form is out of date, or from another site; load the page again"
                )
        return request

    def refusal(self, request: Request, error: Exception) -> Response:
        if isinstance(error, UnauthenticatedError) and not _is_from_htmx(request):
            return redirect(_sign_in_address(request))
        failure, _ = explained(error)
        text = failure.detail
        if request.method == "POST":
            is_certain = failure.status < 500
            text = f"{'Nothing was' if is_certain else 'This may not have been'} stored: {text}"
        if not _is_from_htmx(request):
            heading = "Not found" if failure.status == 404 else "That did not work"
            return page(request, "failure", failure.status, heading=heading, text=text)
        notice = Notice(
            text, is_warning=True, is_failure=True, offers_sign_in=failure.status == 401
        )
        response = page(request, "base", failure.status, notice=notice)
        response.headers["HX-Reswap"] = "none"  # the page keeps what was typed
        return response


def console_router() -> APIRouter:
    return APIRouter(route_class=ConsoleRoute, include_in_schema=False)


def _signed_in_key(request: Request) -> KeyRow:
    """Return the key of the session, and look up the banners and the zones, which pages show."""
    services = request.app.state.services
    with services.read(ANONYMOUS) as work:
        key = keys.find_by_session(work, request.cookies.get(COOKIE, ""))
    if key is None:
        raise UnauthenticatedError("your sign-in has ended.")
    with services.read(key.caller) as work:
        terms = {row: work.terms(row.name, row.revision) for row in problems.list_problems(work)}
        request.state.banners = banners_for(work, terms)
    request.state.zone = shared_zone(each for each in terms.values() if not each.retired)
    request.state.zones = {row.name: zone_of(each) for row, each in terms.items()}
    return key


def _is_from_htmx(request: Request) -> bool:
    return "hx-request" in request.headers


def _leads_to_another_page(request: Request, response: Response) -> bool:
    """Tell whether a response redirects to another page.

    Otherwise htmx would put that page under the address of this one.
    """
    target, here = response.headers.get("location"), request.headers.get("hx-current-url", "")
    return target is not None and urlsplit(target).path != urlsplit(here).path


def _sign_in_address(request: Request) -> str:
    if request.method == "GET":
        return address("/sign-in", next=f"{request.url.path}?{request.url.query}".rstrip("?"))
    return address("/sign-in", unsaved=request.url.path != "/sign-out" and "yes")

"""Signing in and out, and the files that every page loads."""

import re
import secrets

from fastapi import Request, Response
from starlette.staticfiles import StaticFiles

from probewise.api.call import Call
from probewise.api.guard import ANYONE, READERS, may
from probewise.bootstrap import Services
from probewise.console.guard import console_router
from probewise.console.render import COOKIE, page, redirect
from probewise.store.access import ANONYMOUS
from probewise.usecases import keys

router = console_router()
_FILES = StaticFiles(packages=[("probewise.console", "static")])


@router.get("/sign-in", **ANYONE)
def show_sign_in(request: Request, next: str = "/", unsaved: str = "") -> Response:
    cookie = request.cookies.get(COOKIE) or secrets.token_urlsafe(32)
    warning = unsaved and "Nothing was stored: your sign-in had ended. Sign in, and send it again."
    shown = page(request, "sign_in", cookie=cookie, next=next, warning=warning)
    return _with_cookie(request, shown, cookie)


@router.post("/sign-in", **ANYONE)
def sign_in(request: Request) -> Response:
    services: Services = request.app.state.services
    form = request.state.form
    cookie = services.write(ANONYMOUS, lambda work: keys.sign_in(work, form["key"]))
    if cookie is None:
        warning = "That key is unknown, expired or revoked."
        return page(request, "sign_in", 401, next=form["next"], warning=warning)
    is_here = re.fullmatch(r"/([\w?-][\w/?&=%.+@~-]*)?", form["next"], re.ASCII)
    return _with_cookie(request, redirect(form["next"] if is_here else "/"), cookie)


@router.post("/sign-out", **may(*READERS, "instrument", "metrics"))
def sign_out(call: Call) -> Response:
    cookie = call.request.cookies[COOKIE]
    call.services.write(call.key.caller, lambda work: keys.sign_out(work, cookie))
    return redirect("/sign-in")


@router.get("/static/{path:path}", **ANYONE)
async def static_file(request: Request, path: str) -> Response:
    response = await _FILES.get_response(path, request.scope)
    response.headers["Cache-Control"] = "no-cache"  # so that an upgrade takes effect at once
    return response


def _with_cookie(request: Request, response: Response, cookie: str) -> Response:
    response.set_cookie(
        COOKIE,
        cookie,
        max_age=keys.SESSION_SECONDS,
        httponly=True,
        samesite="lax",
        secure=request.url.scheme == "https",
    )
    return response

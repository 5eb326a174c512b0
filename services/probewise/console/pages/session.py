"""Signing in and out, and the files that every page loads."""

import re
import secrets
from importlib.resources import files
from typing import Literal

from fastapi import Request, Response

from probewise.api.call import Call
from probewise.api.guard import ANYONE, READERS, may
from probewise.bootstrap import Services
from probewise.console.guard import Form, console_router
from probewise.console.render import COOKIE, page, redirect
from probewise.store.access import ANONYMOUS
from probewise.usecases import keys

router = console_router()
_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


@router.get("/sign-in", **ANYONE)
def show_sign_in(request: Request, next: str = "/") -> Response:
    cookie = request.cookies.get(COOKIE) or secrets.token_urlsafe(32)
    return _with_cookie(
        request, page(request, "sign_in", cookie=cookie, next=next, wrong=False), cookie
    )


@router.post("/sign-in", **ANYONE)
def sign_in(request: Request, form: Form) -> Response:
    services: Services = request.app.state.services
    cookie = services.write(ANONYMOUS, lambda work: keys.sign_in(work, form["key"]))
    if cookie is None:
        return page(request, "sign_in", 401, next=form["next"], wrong=True)
    is_here = re.fullmatch(r"/([\w-][\w/?&=%.+-]*)?", form["next"], re.ASCII)
    return _with_cookie(request, redirect(form["next"] if is_here else "/"), cookie)


@router.post("/sign-out", **may(*READERS, "instrument", "metrics"))
def sign_out(call: Call) -> Response:
    cookie = call.request.cookies[COOKIE]
    call.services.write(call.key.caller, lambda work: keys.sign_out(work, cookie))
    return redirect("/sign-in")


@router.get("/static/console.{kind}", **ANYONE)
def static_file(kind: Literal["css", "js", "svg"]) -> Response:
    content = (files("probewise.console") / "static" / f"console.{kind}").read_bytes()
    return Response(content, media_type=_TYPES[kind], headers={"Cache-Control": "max-age=300"})


def _with_cookie(request: Request, response: Response, cookie: str) -> Response:
    response.set_cookie(
        COOKIE, cookie, httponly=True, samesite="lax", secure=request.url.scheme == "https"
    )
    return response

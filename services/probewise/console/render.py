"""Fills the templates. Everything put into one is escaped."""

import hashlib
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime, tzinfo
from functools import partial
from typing import Any, NamedTuple

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context

from probewise.api.guard import READERS
from probewise.cases.history import story
from probewise.cases.history.chain import Change
from probewise.console import formats
from probewise.console.addresses import address, case_address
from probewise.console.forms import FormState
from probewise.console.notices import Notice
from probewise.deciding.basis import label_text
from probewise.store.rows import KeyRow
from probewise.terms.money import amount_text, mean_text
from probewise.wording import counted, percent

COOKIE = "probewise_session"
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_SECTIONS = {
    "/": ("Overview", (*READERS, "metrics")),
    "/cases": ("Cases", READERS),
    "/worklist": ("Worklist", (*READERS, "instrument")),
    "/review": ("Review", READERS),
    "/held": ("Held", READERS),
    "/terms": ("Terms", READERS),
    "/models": ("Models", READERS),
    "/what-if": ("What if", READERS),
    "/jobs": ("Jobs", READERS),
}


@pass_context
def _moment(context: Context, time: datetime | str | None, problem: str | None = None) -> str:
    """Write a time in the zone of its `problem`, or else in that of the page."""
    return formats.moment(time, context["zones"].get(problem) or context["zone"])


@pass_context
def _described(context: Context, change: Change) -> str:
    return story.describe(change, partial(formats.moment, zone=context["zone"]))


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "money": amount_text,
    "mean": mean_text,
    "moment": _moment,
    "age": formats.age,
    "described": _described,
    "duration": formats.duration,
    "counted": counted,
    "name": formats.case_name,
    "number": "{:,.0f}".format,
    "percent": "{:.0%}".format,
    "exact_percent": percent,
    "value": story.value_text,
    "bounds": lambda rate: f"{percent(rate.low)} to {percent(rate.high)}",
    "with_basis": label_text,
}
_TEMPLATES.globals |= {"address": address}


class Section(NamedTuple):
    address: str
    name: str
    is_current: bool


def csrf_token(cookie: str) -> str:
    """Derive the CSRF token from the session's cookie.

    Another site can make the browser send the cookie, but cannot read it to work this out.
    """
    return hashlib.sha256(f"csrf {cookie}".encode(errors="replace")).hexdigest()


def page(
    request: Request,
    name: str,
    status: int = 200,
    /,
    *,
    live: str | None = None,
    notice: Notice | None = None,
    cookie: str | None = None,
    zone: tzinfo | None = None,
    **context: Any,
) -> HTMLResponse:
    """Render a page of the console.

    `live` is the address from which the page refreshes itself, and `zone` that of its one problem.
    """
    key: KeyRow | None = getattr(request.state, "key", None)
    refused: FormState | None = getattr(request.state, "refused", None)

    def allowed(*roles: str) -> bool:
        return key is not None and key.role in ("admin", *roles)

    def form_state(form_id: str, typed: Mapping[str, str] | None = None) -> FormState:
        if refused is None or refused.id != form_id:
            return FormState(form_id, typed or {})
        refused.is_shown = True
        return refused

    section = "/" + request.url.path.split("/")[1]
    html = _TEMPLATES.get_template(f"{name}.html").render(
        key=key,
        sections=[
            Section(path, text, path == section)
            for path, (text, roles) in _SECTIONS.items()
            if allowed(*roles)
        ],
        banners=getattr(request.state, "banners", []),
        csrf=csrf_token(cookie or request.cookies.get(COOKIE, "")),
        once=secrets.token_hex(8),  # tells a form that is filled in again from one sent twice
        allowed=allowed,
        case_address=key and partial(case_address, key),
        form_state=form_state,
        refused=refused,
        live=live,
        zone=zone or getattr(request.state, "zone", UTC),
        zones=getattr(request.state, "zones", {}),
        notice=notice,
        **context,
    )
    return HTMLResponse(
        html, refused.refusal.status if refused and refused.refusal else status, HEADERS
    )


def report_page(html: str) -> HTMLResponse:
    """Send a self-contained report, which has its styles inside and no script."""
    policy = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"
    return HTMLResponse(html, headers=HEADERS | {"Content-Security-Policy": policy})


def redirect(path: str) -> RedirectResponse:
    return RedirectResponse(path, 303)

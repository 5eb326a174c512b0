"""Fills the templates. Everything put into one is escaped."""

import hashlib
import json
import secrets
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from probewise.cases import story

COOKIE = "probewise_session"
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def csrf_token(cookie: str) -> str:
    """Another site can make the browser send the cookie, but cannot read it to work this out."""
    return hashlib.sha256(f"csrf {cookie}".encode(errors="replace")).hexdigest()


def _money(amount: Decimal | float | str) -> str:
    return f"{Decimal(str(amount)):,.2f}"


def _moment(time: datetime | str | None) -> str:
    if not time:
        return ""
    moment = datetime.fromisoformat(time) if isinstance(time, str) else time
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S}"


def _duration(seconds: Decimal | float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.1f} s"


_TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_TEMPLATES.filters |= {
    "money": _money,
    "moment": _moment,
    "duration": _duration,
    "number": "{:,.0f}".format,
    "percent": "{:.0%}".format,
    "json": partial(json.dumps, indent=2, ensure_ascii=False),
    "value": story.value_text,
}
_TEMPLATES.globals["describe"] = story.describe


def page(request: Request, name: str, status: int = 200, /, **context: Any) -> HTMLResponse:
    key = getattr(request.state, "key", None)
    html = _TEMPLATES.get_template(f"{name}.html").render(
        key=key,
        path=request.url.path,
        csrf=csrf_token(context.get("cookie") or request.cookies.get(COOKIE, "")),
        once=secrets.token_hex(8),  # tells a form that is filled in again from one sent twice
        allowed=lambda *roles: key is not None and key.role in ("admin", *roles),
        **context,
    )
    return HTMLResponse(html, status, HEADERS)


def redirect(path: str) -> RedirectResponse:
    return RedirectResponse(path, 303)

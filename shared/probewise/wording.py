"""How names, shares, users' text and validation failures are worded in messages."""

import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from probewise.errors import InputError

Shape = TypeVar("Shape", bound=BaseModel)

CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
"""A character that commands a device, ends a line, or overrides the direction of writing."""
TIME_UNITS = {"days": 86_400, "h": 3600, "min": 60}


def one_line(text: object) -> str:
    """Put a user's text in a form that cannot begin a line, or rearrange what stands beside it."""
    return CONTROL.sub("\ufffd", re.sub(r"\r?\n", " ", str(text)))


def quoted(text: object, width: int = 60) -> str:
    """Quote a user's text for a message: on one line, escaped, and short."""
    escaped = repr(text) if isinstance(text, str) else str(text)
    return escaped if len(escaped) <= width else escaped[: width - 1] + "…"


def listed(names: Iterable[object], most: int = 8) -> str:
    texts = [quoted(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def percent(share: float) -> str:
    """Write a share with three significant digits at most, as in 2%, 1.73% or 0.005%."""
    return f"{float(f'{100 * share:.3g}'):.7f}".rstrip("0").removesuffix(".") + "%"


def rate_text(share: float) -> str:
    """Write a share with one decimal. Only none is 0.0%, and only all is 100.0%."""
    return f"{min(max(share, 0.001), 0.999) if 0 < share < 1 else share:.1%}"


def time_unit(seconds: float) -> tuple[str, int]:
    """Choose the largest unit of which a time has at least two, with its length in seconds."""
    return next((each for each in TIME_UNITS.items() if seconds >= 2 * each[1]), ("s", 1))


def unknown(kind: str, name: object, known: Iterable[str], field: str | None = None) -> InputError:
    """Build the error for a name that is not among `known`, with the likeliest intended one."""
    names = list(known)
    close = get_close_matches(str(name)[:200], names, n=1)
    hint = f"did you mean {quoted(close[0])}?" if close else f"there are {listed(names) or 'none'}"
    return InputError(f"unknown {kind} {quoted(name)}; {hint}", field=field)


def invalid(failures: Sequence[Mapping[str, Any]], within: Sequence[str] = ()) -> InputError:
    """Turn the first of pydantic's validation failures into an error that names the field."""
    first = failures[0]
    path = [*within, *(str(part)[:60] for part in first["loc"] if part != "[key]")]
    message = str(first["msg"]).removeprefix("Value error, ")
    if first["type"] == "extra_forbidden":
        message = "unknown field"
    return InputError(message[:1].lower() + message[1:], field=".".join(path) or None)


def validated(shape: type[Shape], raw: object, within: Sequence[str] = ()) -> Shape:
    """Validate `raw` as a `shape`, or raise an `InputError` that names the first bad field."""
    try:
        return shape.model_validate(raw)
    except ValidationError as error:
        raise invalid(error.errors(), within) from None


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

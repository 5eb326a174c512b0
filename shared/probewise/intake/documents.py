"""Reads JSON from outside, refusing what could not be stored or hashed."""

import json
import math
import re
from collections import Counter
from typing import Any

from probewise.config.caps import caps, enforce
from probewise.errors import InputError
from probewise.wording import quoted

_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")


def read_json(content: bytes | str, *, allow_nan: bool = False) -> Any:
    enforce("max_request_bytes", len(content), "bytes in the message")
    try:
        document = json.loads(content, object_pairs_hook=_without_twins)
    except RecursionError:
        raise _too_deep(None) from None
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"this is not valid JSON: {error}", field="body") from None
    _check(document, [], allow_nan)
    return document


def check_text(text: str, field: str) -> None:
    if found := _UNSTORABLE.search(text):
        what = "a NUL character" if found[0] == "\x00" else "half of a surrogate pair"
        raise InputError(f"must not contain {what}", field=storable(field))


def storable(content: bytes | str) -> str:
    """Turn any content into text that PostgreSQL accepts, escaping what it does not."""
    text = content if isinstance(content, str) else content.decode(errors="backslashreplace")
    return _UNSTORABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _without_twins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        twin = Counter(name for name, _ in pairs).most_common(1)[0][0]
        raise InputError(f"{quoted(twin)} is given twice", field="body")
    return members


def _check(node: Any, path: list[str | int], allow_nan: bool) -> None:
    if isinstance(node, str):
        if _UNSTORABLE.search(node):
            check_text(node, _field(path))
    elif isinstance(node, dict | list):
        if len(path) >= caps().max_json_depth:
            raise _too_deep(_field(path[:1]))
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            if isinstance(key, str) and not key.isprintable():
                _check(key, [*path, key], allow_nan)
            if not (isinstance(child, str) and child.isprintable()):  # most are, and need no more
                _check(child, [*path, key], allow_nan)
    elif isinstance(node, float) and not (allow_nan or math.isfinite(node)):
        raise InputError("must be a finite number", field=_field(path))
    elif isinstance(node, int) and node.bit_length() > 1000:
        raise InputError("is too large a number", field=_field(path))


def _field(path: list[str | int]) -> str:
    return storable(".".join(str(part)[:60] for part in path)) or "body"


def _too_deep(field: str | None) -> InputError:
    depth = caps().max_json_depth
    return InputError(f"JSON may be nested {depth} deep (PROBEWISE_MAX_JSON_DEPTH)", field=field)

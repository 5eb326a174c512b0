"""Writes JSON in the one form that is hashed."""

import re
from typing import Any

import orjson
import rfc8785

# The ends of the numbers that orjson may spell otherwise. One pattern for both is far slower.
_WHOLE_FLOAT_END = re.compile(rb"\.0(?=[],}])")
_EXPONENT = re.compile(rb"e[+-]?\d+(?=[],}])")


def canonical(document: dict[str, Any]) -> bytes:
    """Serialise a document in the canonical form of RFC 8785.

    orjson is many times faster than the `rfc8785` package, and writes the same bytes, except for
    the spelling of some numbers and the order of keys beyond the Basic Multilingual Plane. An
    audit checks these bytes with the package itself.
    """
    content = orjson.dumps(document, option=orjson.OPT_SORT_KEYS | orjson.OPT_STRICT_INTEGER)
    is_beyond_the_plane = not content.isascii() and max(content) >= 0xF0
    if is_beyond_the_plane or b'\\"' in content:
        return rfc8785.dumps(document)
    for ending in (_WHOLE_FLOAT_END, _EXPONENT):
        for found in reversed(list(ending.finditer(content))):
            content = _respelled(content, found.start(), found.end())
    return content


def _respelled(content: bytes, ending: int, end: int) -> bytes:
    """Spell one number as RFC 8785 does, unless it is inside a string.

    No quote is escaped here, so their count tells which it is.
    """
    if content.count(b'"', 0, ending) % 2:
        return content
    before = content[:ending].rstrip(b"-.0123456789")
    return before + rfc8785.dumps(float(content[len(before) : end])) + content[end:]

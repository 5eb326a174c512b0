"""Writes JSON in the one form that is hashed."""

import re
from typing import Any

import orjson
import rfc8785

# No possessive quantifiers here: before Python 3.11.5 they can match wrongly.
_MAYBE_AN_ODD_NUMBER = re.compile(rb"(?:\.0|e[+-]?\d+)(?:[],}]|$)")
_STRING_OR_ODD_NUMBER = re.compile(
    rb'"[^"\\]*(?:\\.[^"\\]*)*"|(?<![\d.])(-?\d+(?:\.0(?![\de])|(?:\.\d+)?e[+-]?\d+))'
)


def canonical(document: Any) -> bytes:
    """The RFC 8785 form.

    orjson is many times faster than the `rfc8785` package, and writes the same bytes, except for
    the spelling of some numbers and the order of keys beyond the Basic Multilingual Plane. An
    audit checks these bytes with the package itself.
    """
    content = orjson.dumps(document, option=orjson.OPT_SORT_KEYS | orjson.OPT_STRICT_INTEGER)
    if not content.isascii() and max(content) >= 0xF0:
        return rfc8785.dumps(document)
    if _MAYBE_AN_ODD_NUMBER.search(content):
        return _STRING_OR_ODD_NUMBER.sub(_respelled, content)
    return content


def _respelled(found: re.Match[bytes]) -> bytes:
    return rfc8785.dumps(float(found[1])) if found[1] else found[0]

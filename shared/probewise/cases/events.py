"""Events, and the hash chain that links those of one case."""

import hashlib
import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import orjson
import rfc8785

VERSION = 1
ADMINISTRATION = "00000000-0000-0000-0000-000000000000"
"""The `case_id` of the chain of administrative events."""

SYSTEM = "probewise"
"""The actor of what the service does by itself."""

# No possessive quantifiers here: before Python 3.11.5 they can match wrongly.
_MAYBE_AN_ODD_NUMBER = re.compile(rb"(?:\.0|e[+-]?\d+)(?:[],}]|$)")
_STRING_OR_ODD_NUMBER = re.compile(
    rb'"[^"\\]*(?:\\.[^"\\]*)*"|(?<![\d.])(-?\d+(?:\.0(?![\de])|(?:\.\d+)?e[+-]?\d+))'
)


def instant(moment: datetime) -> str:
    """The one spelling of a time. Being of fixed width and in UTC, it sorts as text."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def canonical(document: Any) -> bytes:
    """The RFC 8785 form.

    The `rfc8785` package alone took a third of a worker's time. orjson writes the same bytes, but
    for the spelling of some numbers and for the order of keys beyond the Basic Multilingual Plane.
    """
    content = orjson.dumps(document, option=orjson.OPT_SORT_KEYS | orjson.OPT_STRICT_INTEGER)
    if not content.isascii() and max(content) >= 0xF0:
        return rfc8785.dumps(document)
    if _MAYBE_AN_ODD_NUMBER.search(content):
        return _STRING_OR_ODD_NUMBER.sub(_respelled, content)
    return content


def _respelled(found: re.Match[bytes]) -> bytes:
    return rfc8785.dumps(float(found[1])) if found[1] else found[0]


@dataclass(slots=True)
class Event:
    case_id: str
    sequence: int
    type: str
    time: str
    actor: str
    data: dict[str, Any]
    previous_hash: str | None
    body: str = ""  # the canonical form of the fields above: exactly what is hashed and stored
    hash: str = ""

    def __post_init__(self) -> None:
        content = self.body.encode() if self.body else canonical(self.document())
        self.body, self.hash = content.decode(), hashlib.sha256(content).hexdigest()

    @classmethod
    def from_body(cls, body: str) -> "Event":
        fields = json.loads(body)
        del fields["version"]
        return cls(**fields, body=body)

    @property
    def id(self) -> str:
        """Also the id of the order that the event places, and of the message that announces it."""
        return f"{self.case_id}.{self.sequence}"

    def document(self) -> dict[str, Any]:
        return {
            "version": VERSION,
            "case_id": self.case_id,
            "sequence": self.sequence,
            "type": self.type,
            "time": self.time,
            "actor": self.actor,
            "data": self.data,
            "previous_hash": self.previous_hash,
        }

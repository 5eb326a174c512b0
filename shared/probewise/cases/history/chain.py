"""An event as it is stored: a change with its place, time and actor, hashed into a chain."""

import hashlib
import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self, get_args

import orjson
from pydantic import TypeAdapter

from probewise.cases.administration import ADMINISTRATIVE_CHANGES, AdministrativeChange
from probewise.cases.events import CaseChange
from probewise.cases.history.canonical import canonical

VERSION = 1
ADMINISTRATION = "00000000-0000-0000-0000-000000000000"
"""The `case_id` of the chain of administrative events."""

SYSTEM = "probewise"
"""The actor of what the service does by itself."""

Change = CaseChange | AdministrativeChange
_ADAPTERS: dict[str, TypeAdapter[Change]] = {
    kind.type: TypeAdapter(kind) for kind in (*get_args(CaseChange), *ADMINISTRATIVE_CHANGES)
}


def instant(moment: datetime) -> str:
    """Format a time in the one spelling that histories use.

    Being of fixed width and in UTC, it sorts as text.
    """
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def moment_of(time: str) -> datetime:
    """Parse a time that `instant` has formatted.

    Raises ValueError for text that is no time in UTC.
    """
    if not time.endswith("Z"):
        raise ValueError(f"{time!r} is not a time in UTC")
    return datetime.fromisoformat(time)


def read_change(type: str, data: Mapping[str, Any]) -> Change:
    """Parse an event's data into the change of that type.

    Raises ValueError if the type is unknown, or the data does not fit it.
    """
    if type not in _ADAPTERS:
        raise ValueError(f"there is no event of the type {type!r}")
    return _ADAPTERS[type].validate_python(data)


class Event(NamedTuple):
    version: int
    case_id: str
    sequence: int
    time: str
    actor: str
    data: Change
    previous_hash: str | None
    body: str  # the canonical form of the fields above: exactly what is hashed and stored
    hash: str

    @classmethod
    def create(
        cls,
        case_id: str,
        sequence: int,
        time: str,
        actor: str,
        data: Change,
        previous_hash: str | None,
    ) -> Self:
        fields = _ADAPTERS[data.type].dump_python(data, mode="json", exclude_defaults=True)
        document = {
            "version": VERSION,
            "case_id": case_id,
            "sequence": sequence,
            "type": data.type,
            "time": time,
            "actor": actor,
            "data": orjson.Fragment(canonical(fields)),
            "previous_hash": previous_hash,
        }
        # Outside `data` there is only text and whole numbers, which orjson writes canonically.
        content = orjson.dumps(document, option=orjson.OPT_SORT_KEYS)
        body, hash = content.decode(), hashlib.sha256(content).hexdigest()
        return cls(VERSION, case_id, sequence, time, actor, data, previous_hash, body, hash)

    @classmethod
    def from_body(cls, body: str) -> Self:
        fields = json.loads(body)
        data = read_change(fields.pop("type"), fields.pop("data"))
        return cls(**fields, data=data, body=body, hash=hashlib.sha256(body.encode()).hexdigest())

    @property
    def type(self) -> str:
        return self.data.type

    @property
    def id(self) -> str:
        """The event's id, which the order that it places and the message about it also have."""
        return f"{self.case_id}.{self.sequence}"

    def document(self) -> dict[str, Any]:
        """Return the stored form, as JSON data."""
        document: dict[str, Any] = json.loads(self.body)
        return document

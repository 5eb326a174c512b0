"""Writes reference/events.md from the classes of the events. `make docs` runs it."""

import inspect
import re
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any, get_args

from pydantic import TypeAdapter

from probewise.cases.administration import ADMINISTRATIVE_CHANGES
from probewise.cases.events import CaseChange, UnitRecord

PATH = Path(__file__).parent / "reference/events.md"
_INTRODUCTION = """\
# Events

These are the members of each [event](formats.md#event)'s `data`. An *optional* member is
left out when it has no value, and a later release may add such members. An *amount* is money as a
decimal string. `received_at` is when the service took the sender's input in. Times that the
service writes are in UTC, as in `2030-01-01T08:00:00.000000Z`.

`make docs` writes this page from the code.
"""


def page() -> str:
    parts = [_INTRODUCTION, "## Of a case\n", *map(_section, get_args(CaseChange))]
    parts += ["## A unit's record\n", _members(UnitRecord)]
    parts += ["## Administrative\n", *map(_section, ADMINISTRATIVE_CHANGES)]
    return "\n".join(parts)


def _section(kind: Any) -> str:
    return f"### `{kind.type}`\n\n{_members(kind)}"


def _members(kind: Any) -> str:
    schemas = TypeAdapter(kind).json_schema(mode="serialization")["properties"]
    comments = dict(re.findall(r"^    (\w+): .*  # (.*)$", inspect.getsource(kind), re.MULTILINE))
    lines = [" ".join(kind.__doc__.split()), ""]
    lines += ["| Member | Type | |", "|---|---|---|"]
    for field in fields(kind):
        type_text = _type_text(schemas[field.name])
        if "Decimal" in str(field.type):
            type_text = type_text.replace("string", "amount")
        if field.default is not MISSING:
            type_text = f"{type_text.removesuffix(' or null')}, optional"
        comment = comments.get(field.name, "")
        lines.append(f"| `{field.name}` | {type_text} | {comment[:1].upper()}{comment[1:]} |")
    return "\n".join(lines) + "\n"


def _type_text(schema: dict[str, Any]) -> str:
    match schema:
        case {"anyOf": choices}:
            return " or ".join(map(_type_text, choices))
        case {"enum": values}:
            return " or ".join(f"`{value}`" for value in values)
        case {"$ref": _}:
            return "[object](#a-units-record)"
        case {"prefixItems": _}:
            return "pair"
        case {"const": value}:
            return f"`{value}`"
        case {"items": item} | {"additionalProperties": dict() as item}:
            return f"{schema['type']} of {_type_text(item)}s"
    return str(schema["type"])


if __name__ == "__main__":
    PATH.write_text(page(), encoding="utf-8")

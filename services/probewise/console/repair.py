"""A held message as the fields of a form, and the message that the filled-in form stands for.

Every number or text of the message gets a field, which is named after its path. `values` gets rows
instead, since there the names can be wrong too.
"""

import json
import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from itertools import groupby
from typing import Any, NamedTuple

from probewise.errors import InputError
from probewise.intake.addressed import AddressedResult
from probewise.intake.coded import CodedResults
from probewise.intake.messages import Opening
from probewise.intake.stages import UNREADABLE
from probewise.store.rows import HeldRow

_Path = tuple[str | int, ...]
_EDITABLE = (AddressedResult.kind, Opening.kind, CodedResults.kind, UNREADABLE)
_COMMON = (
    *("problem", "reference", "case_id", "order_id", "attribute", "supersedes"),
    *("codes", "value", "unit", "status", "unusable"),
)


class Leaf(NamedTuple):
    path: _Path
    value: Any

    @property
    def field(self) -> str:
        return "field:" + ".".join(map(str, self.path))

    @property
    def text(self) -> str:
        return _text(self.value)

    @property
    def group(self) -> str:
        is_observation = self.path[0] == "observations" and len(self.path) > 2
        return _words(self.path[:2]) if is_observation else "Message"

    @property
    def own_path(self) -> _Path:
        return self.path if self.group == "Message" else self.path[2:]

    @property
    def label(self) -> str:
        return _words(self.own_path)

    @property
    def is_common(self) -> bool:
        return self.own_path[0] in _COMMON


class ValueRow(NamedTuple):
    name: str  # empty for the row in which a value can be added
    text: str
    unit: str


class Repair:
    def __init__(self, row: HeldRow) -> None:
        self.row = row
        self.is_editable = row.kind in _EDITABLE
        self.needs_kind = row.kind == UNREADABLE
        sent = None if self.needs_kind else json.loads(row.message)
        self.sent_text = json.dumps(sent, indent=2, ensure_ascii=False) if sent else row.message
        self._message = self._with_room(sent if isinstance(sent, dict) else {})

    @property
    def groups(self) -> list[tuple[str, list[Leaf]]]:
        leaves = sorted(self._leaves(), key=lambda leaf: leaf.group != "Message")
        return [(name, list(own)) for name, own in groupby(leaves, key=lambda leaf: leaf.group)]

    @property
    def value_rows(self) -> list[ValueRow]:
        if not self._has_rows:
            return []
        values, units = self._message["values"], self._message["units"]
        rows = [ValueRow(name, _text(values[name]), _text(units.get(name))) for name in values]
        return rows if "" in values else [*rows, ValueRow("", "", "")]

    def message_in(self, form: Mapping[str, str]) -> dict[str, Any] | None:
        """Return the message with the form's repairs, or None if nothing was changed.

        An emptied field is removed; an untouched one is exact.
        """
        message = deepcopy(self._message)
        for leaf in reversed(list(self._leaves())):  # so that a removal shifts no later path
            if (typed := form.get(leaf.field, leaf.text)) != leaf.text:
                _replace(message, leaf, typed)
        if self._has_rows:
            message["values"], message["units"] = self._values_in(form)
        if message == self._message and self.needs_kind:
            raise InputError("The message could not be read. Fill in what it was meant to say.")
        if message == self._message:
            return None
        return {name: part for name, part in message.items() if part not in (None, {})}

    @property
    def _has_rows(self) -> bool:
        return all(isinstance(self._message.get(part), dict) for part in ("values", "units"))

    def _with_room(self, sent: dict[str, Any]) -> dict[str, Any]:
        """Add empty fields to a message for what a repair often has to add."""
        room: dict[str, Any] = {"problem": None, "reference": None}
        if self.row.kind == CodedResults.kind:
            observations = [{**o, "unit": o.get("unit")} for o in sent.get("observations", ())]
            return room | sent | {"observations": observations}
        if "attribute" in sent:
            return room | {"attribute": None, "value": None, "unit": None} | sent
        return room | {"values": {}, "units": {}} | sent

    def _leaves(self) -> Iterator[Leaf]:
        in_rows = ("values", "units") if self._has_rows else ()
        return (leaf for leaf in _leaves((), self._message) if leaf.path[0] not in in_rows)

    def _values_in(self, form: Mapping[str, str]) -> tuple[dict[str, Any], dict[str, str]]:
        values, units = {}, {}
        for row in self.value_rows:
            name = form.get(f"name:{row.name}", row.name)
            text = form.get(f"value:{row.name}", row.text)
            is_untouched = bool(row.name) and text == row.text
            if name in values:
                raise InputError("is given twice", field=f"name:{row.name}")
            if text and not name:
                raise InputError("is needed for the value beside it", field=f"name:{row.name}")
            if name and (text or is_untouched):
                values[name] = self._message["values"][row.name] if is_untouched else text
                units[name] = form.get(f"unit:{row.name}", row.unit)
        return values, {name: unit for name, unit in units.items() if unit}


def as_correction(message: dict[str, Any], id: str) -> dict[str, Any]:
    """Make a message's results corrections. One that has nothing to correct counts as usual."""

    def corrected(result: dict[str, Any]) -> dict[str, Any]:
        is_final = result.get("status", "final") == "final"
        return result | {"status": "corrected"} if is_final else result

    if "observations" in message:
        return message | {"observations": list(map(corrected, message["observations"]))}
    return corrected(message) | {
        "id": id,
        "reason": "Chosen in place of the value that came since.",
    }


def _leaves(path: _Path, part: Any) -> Iterator[Leaf]:
    if not isinstance(part, dict | list):
        yield Leaf(path, part)
        return
    for key, inner in part.items() if isinstance(part, dict) else enumerate(part):
        yield from _leaves((*path, key), inner)


def _replace(message: Any, leaf: Leaf, typed: str) -> None:
    for key in leaf.path[:-1]:
        message = message[key]
    if typed:
        message[leaf.path[-1]] = typed
    else:
        del message[leaf.path[-1]]


def _text(value: Any) -> str:
    """Write a value as a one-line field sends it back."""
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value)
    return text.replace("\r", "").replace("\n", "").strip()


def _words(path: _Path) -> str:
    """("observations", 0) is "Observation 1"."""
    words = [str(key + 1) if isinstance(key, int) else key.replace("_", " ") for key in path]
    return re.sub(r"s (?=\d)", " ", " ".join(words)).capitalize()

"""Cuts a message down to what its problem uses, before it is held. The rest may be about a person.

Where leaving a part out would let the message pass as if it had never had that part, the part keeps
its name, and `NOT_KEPT` stands for its content. So the message stays held until a person acts.
"""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from typing import Any

from pydantic_core import from_json

from probewise.errors import InputError
from probewise.intake.addressed import AddressedResult
from probewise.intake.coded import CodedResults
from probewise.intake.documents import storable
from probewise.intake.messages import Opening
from probewise.intake.station_reports import StationReport
from probewise.store import problems
from probewise.store.access import Caller
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.headings import is_about_a_person, read_columns
from probewise.terms.problem import Problem
from probewise.terms.unit_spellings import is_unit
from probewise.terms.values import folded, read_number
from probewise.wording import validated

NOT_KEPT = "(not kept)"
_FIELDS = {*AddressedResult.model_fields, *Opening.model_fields, *StationReport.model_fields}
_ENVELOPE = {"specversion", "id", "source", "type", "subject", "time", "datacontenttype"}
_BY_NAME = ("values", "units", "unreadable")
_MOST_MISSPELT = 20  # names in one message that are looked at, since that is slow
_SHORTEST_MISSPELT = 4  # letters of a field's name; `pid` is no slip for `id`
_LIKENESS = 0.75  # from which a name is taken for a misspelling, by difflib's ratio


class Redactor:
    """Cuts down the messages of one batch. It reads the terms of each problem once."""

    def __init__(self, work: UnitOfWork) -> None:
        self._work = work
        self._terms: dict[tuple[str, str | None], list[Problem]] = {}

    def text_to_keep(self, kind: str, body: Any, sender: Caller, problem: str | None) -> str:
        """Return what is kept of a message, as JSON unless it is unreadable.

        If its problem is not known, what any problem within the sender's reach uses is kept.
        """
        if (sender.actor, problem) not in self._terms:
            self._terms[sender.actor, problem] = self._terms_of(sender, problem)
        return storable(redacted_text(kind, body, self._terms[sender.actor, problem]))

    def _terms_of(self, sender: Caller, problem: str | None) -> list[Problem]:
        connection = self._work.connection
        models = problems.models_of(connection, sender.scope, problem)
        models = models or problems.models_of(connection, sender.scope, None)
        return [self._work.terms(model.problem, model.revision) for model in models]


def redacted_text(kind: str, body: Any, terms: Sequence[Problem]) -> str:
    """Write what one of the `terms` uses of a message, and what a repair of it needs."""
    if isinstance(body, bytes):
        return _unreadable(body, terms)
    return json.dumps(_coded(body, terms) if kind == CodedResults.kind else _message(body, terms))


def _unreadable(content: bytes, terms: Sequence[Problem]) -> str:
    """Keep what can be made out of a stream entry, which may be cut short or lack its envelope."""
    try:
        document = from_json(content, allow_partial=True)
    except ValueError:
        document = None
    if not isinstance(document, dict):
        return f"{NOT_KEPT}: {len(content):,} bytes that are not a JSON object"
    envelope = {name: _single(each) for name, each in document.items() if name in _ENVELOPE}
    if "data" in document:
        envelope["data"] = _message(document["data"], terms)
    rest = {name: each for name, each in document.items() if name not in envelope}
    return json.dumps(envelope | _message(rest, terms))


def _coded(body: Any, terms: Sequence[Problem]) -> Any:
    """Keep a connector's observations that one of the terms uses.

    If they use none, the message is another problem's: a connector passes on nothing else.
    """
    with suppress(InputError):
        message = validated(CodedResults, body)
        if used := [each for each in message.observations if any(map(each.attribute, terms))]:
            return message.model_copy(update={"observations": used}).body()
    return body


def _message(body: Any, terms: Sequence[Problem]) -> Any:
    if not isinstance(body, dict):
        return NOT_KEPT
    kept = {name: _field(name, content, terms) for name, content in body.items()}
    values, units = _table(body.get("values")), _table(body.get("units"))
    if values:
        kept["values"] = _values(values, units, terms, is_row=body.get("partial") is True)
    for field in _BY_NAME[1:]:
        if isinstance(body.get(field), dict):
            is_own = partial(_is_attribute, terms=terms)
            kept[field] = _beside(body[field], values, _table(kept.get("values")), is_own)
    if body.get("value") is not None:
        name = str(body.get("attribute"))
        single = _values({name: body["value"]}, {name: body.get("unit")}, terms, is_row=False)
        kept["value"] = single[name]
        if single[name] == NOT_KEPT:
            kept.pop("unreadable", None)  # which may quote the value
    return kept


def _field(name: str, content: Any, terms: Sequence[Problem]) -> Any:
    """Keep a field of a message if messages have that field, or this may be a misspelling."""
    if name in ("failed", "ordered") and isinstance(content, list):
        return list(map(_single, content))
    if name == "steps" and isinstance(content, list):
        return [_step(each, terms) for each in content]
    if name in _BY_NAME and isinstance(content, dict):
        return {key: _single(each) for key, each in content.items()}
    is_plain = name in _FIELDS or (len(name) >= _SHORTEST_MISSPELT and _is_like(name, _FIELDS))
    return _single(content) if is_plain and name not in _BY_NAME else content and NOT_KEPT


def _step(content: Any, terms: Sequence[Problem]) -> Any:
    kept = _message(content, terms)
    if "test" in _table(content):
        kept["test"] = _single(content["test"])
    return kept


def _values(
    values: Mapping[str, Any], units: Mapping[str, Any], terms: Sequence[Problem], *, is_row: bool
) -> dict[str, Any]:
    if is_row:
        stated = {name: unit for name, unit in units.items() if isinstance(unit, str)}
        if used := {name for each in terms for name in _used_columns(each, values, stated)}:
            return {name: _single(cell) for name, cell in values.items() if name in used}
    unknown = [name for name in values if not _is_attribute(name, terms)]
    misspelt = {n for n in unknown[:_MOST_MISSPELT] if _is_misspelt(n, values[n], terms)}
    private = {
        n
        for n in unknown
        if is_about_a_person(n) or not (n in misspelt or _is_measurement(values[n], units.get(n)))
    }
    return {
        name: NOT_KEPT if name in private and value is not None else _single(value)
        for name, value in values.items()
    }


def _used_columns(problem: Problem, row: Mapping[str, Any], units: Mapping[str, str]) -> set[str]:
    """Name the columns of a row's values, and those without which it would read otherwise."""
    columns, skipped = read_columns(problem, row, units)
    unused = set(skipped if columns else row)
    used = {name: cell for name, cell in row.items() if name not in unused}
    without_others = read_columns(problem, used, units)[0]
    if without_others == columns:
        return set(used)
    return set(used).union(
        name
        for name in skipped
        if read_columns(problem, used | {name: row[name]}, units)[0] != without_others
    )


def _beside(
    by_name: Mapping[str, Any],
    sent: Mapping[str, Any],
    kept: Mapping[str, Any],
    is_attribute: Callable[[str], bool],
) -> dict[str, Any]:
    """Keep the units or the reasons, except those of the values that have gone."""
    gone = {name for name in sent if kept.get(name, NOT_KEPT) == NOT_KEPT}
    return {
        name: _single(each) if name in sent or is_attribute(name) else NOT_KEPT
        for name, each in by_name.items()
        if name not in gone
    }


def _is_attribute(name: str, terms: Sequence[Problem]) -> bool:
    return any(problem.attribute_coded(name) for problem in terms)


def _is_misspelt(name: str, value: Any, terms: Sequence[Problem]) -> bool:
    """Tell whether a name is a misspelling of an attribute's.

    Its value must suit that attribute, since "name" is also much like "game".
    """
    for problem in terms:
        if like := _is_like(folded(name), problem.attributes_by_code):
            attribute = problem.attributes[problem.attributes_by_code[like]]
            is_category = attribute.kind == "category"
            if attribute.category_code(value) is not None if is_category else _is_number(value):
                return True
    return False


def _is_like(name: str, known: Collection[str]) -> str | None:
    return next(iter(get_close_matches(name[:200], known, n=1, cutoff=_LIKENESS)), None)


def _is_measurement(value: Any, unit: Any) -> bool:
    """Tell whether a value is a number with a unit or a fraction, which no patient's number is."""
    return _is_number(value) and bool(
        is_unit(str(unit or "")[:60]) or not read_number(value)[1].is_integer()
    )


def _is_number(value: Any) -> bool:
    try:
        read_number(value)
    except InputError:
        return False
    return True


def _single(content: Any) -> Any:
    """Keep a number or a text, but nothing that is nested in its place."""
    return NOT_KEPT if content and isinstance(content, dict | list) else content


def _table(content: Any) -> dict[str, Any]:
    return content if isinstance(content, dict) else {}

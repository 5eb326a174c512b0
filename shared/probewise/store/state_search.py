"""The parts of a search for cases that read their states. No index serves them."""

from collections.abc import Iterator

from sqlalchemy import JSON, ColumnElement, Double, case, cast, func, literal
from sqlalchemy.dialects.postgresql import JSONB, JSONPATH

from probewise.store.rows import Answer, CaseSearch, ValueSearch
from probewise.store.tables import cases

_STATE = cast(cases.c.state, JSON)
_OUTCOME = _STATE["outcome"].as_string()
_NUMBER = r"^[<>=]*(-?[0-9.]+(?:e[-+]?[0-9]+)?)$"  # or a bound
HAS_OUTCOME = _OUTCOME.is_not(None)


def live_or_archived(
    in_database: ColumnElement[bool], in_archive: ColumnElement[bool]
) -> ColumnElement[bool]:
    """Choose between a condition on a case's events, and one on an archived case's summary."""
    return case((cases.c.archive.is_(None), in_database), else_=in_archive)


def summary_has_actor(actor: str) -> ColumnElement[bool]:
    has_it: ColumnElement[bool] = cast(cases.c.state, JSONB)["archived"]["actors"].has_key(actor)
    return has_it


def conditions_on_state(wanted: CaseSearch) -> Iterator[ColumnElement[bool]]:
    if wanted.outcome:
        yield wanted.outcome == _OUTCOME
    if wanted.missed is not None:
        yield cases.c.label != _OUTCOME if wanted.missed else cases.c.label == _OUTCOME
    if wanted.answer:
        yield (cases.c.status != "cancelled") & _has_answer(wanted.answer)
    if wanted.value:
        yield cases.c.archive.is_(None) & _has_value(wanted.value)


IS_COMPACT = cases.c.state.contains('"is_compact":true', autoescape=True)
"""Within a JSON string those quotes would be escaped, so this finds only the member."""


def has_packed_order_for(test: str) -> ColumnElement[bool]:
    """Find the compact cases that have ordered a test. They have no order rows."""
    path = cast("$.packed_orders[*][1] ? (@ == $test)", JSONPATH)
    is_there = func.jsonb_path_exists(
        cast(cases.c.state, JSONB), path, literal({"test": test}, JSONB)
    )
    return case((IS_COMPACT, is_there), else_=False)


def _has_answer(kind: Answer) -> ColumnElement[bool]:
    """Find the cases as `ending_of` counts them."""
    answer, switched = _STATE["answer"].as_string(), _STATE["switched"].as_string()
    is_own: ColumnElement[bool] = answer.is_not(None) & switched.is_(None)
    if kind == "any":
        return is_own | cases.c.status.in_(["labelled", "referred"])
    return (
        is_own & (_STATE["answer"]["label"].as_string() != _OUTCOME) if kind == "missed" else is_own
    )


def _has_value(wanted: ValueSearch) -> ColumnElement[bool]:
    text: ColumnElement[str] = _STATE["values"][wanted.attribute].as_string()
    if not isinstance(wanted.among, tuple):
        return text.is_not_distinct_from(wanted.among)
    low, high = wanted.among
    number = cast(func.substring(text, _NUMBER), Double)
    is_just_below = text.regexp_match("^<[^=]")
    return case(
        (is_just_below, (low < number) & (number <= high)), else_=(low <= number) & (number < high)
    )

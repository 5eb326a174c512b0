"""The rows of cases, orders, references, problems, models, keys, webhooks and held messages."""

import json
from collections.abc import Hashable, Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection

from probewise.audit.record import CLOCK_SLACK, UNREADABLE
from probewise.audit.verifying.administration import Administration
from probewise.cases.administration import HeldResubmitted
from probewise.cases.history.chain import instant, moment_of
from probewise.cases.state import Case
from probewise.store import cases, held, keys, orders, scans, tables
from probewise.store.ids import as_case_id
from probewise.store.scans import ChainRows
from probewise.wording import quoted

_Row = Mapping[str, Any]


class _About(NamedTuple):
    """An expected time, where the row has its transaction's and the event has its own."""

    time: str


def case_faults(connection: Connection, rows: ChainRows, case: Case | None) -> Iterator[str]:
    """Yield the ways in which a case's rows disagree with its events.

    `case` is None if it has no events.
    """
    if not rows.cases:
        yield "the case row is missing"
        return
    (row,) = rows.cases
    try:
        stored = Case.from_json(row["state"])
    except UNREADABLE:
        yield "the case row cannot be read"
        return
    if case is None:
        case = Case(row["id"], row["problem"], row["reference"], row["model_version"])
        case.tested_at = stored.tested_at  # which a station's report sets at once
        if not row["has_inputs"]:
            yield "the case has no history, and no opening waits for a worker"
    if differing := _differences(cases.row_of(case) | {"state": case}, row | {"state": stored}):
        yield f"the case row disagrees with its events in {', '.join(differing)}"
    expected = [orders.row_of(case, order) for order in case.orders if not case.is_compact]
    if len(expected) != len(rows.orders) or any(map(_differences, expected, rows.orders)):
        yield "the order rows disagree with the events"
    if case.reference is not None and not _may_hold(connection, case, row):
        yield "its reference stands for the wrong case, or for none"


def _may_hold(connection: Connection, case: Case, row: _Row) -> bool:
    """Tell whether the case's reference stands for the right case.

    A reference passes on only from a case that is cancelled, or reworked under it.
    """
    if row["holder"] != case.id:
        has_let_go = case.superseded_by or case.status == "cancelled" or row["has_inputs"]
        return bool(row["holder"] and has_let_go)
    rework = as_case_id(case.superseded_by or "")
    return rework is None or scans.reference_of(connection, rework) != case.reference


def stray_references(connection: Connection) -> Iterator[str]:
    for problem, reference in scans.stray_references(connection):
        yield f"reference {quoted(reference)} of {problem}: its case does not have it"


def administrative_findings(
    connection: Connection, administration: Administration
) -> Iterator[str]:
    yield from _problems(connection, administration)
    yield from _models(connection, administration)
    yield from _revisions(connection, administration)
    yield from _keys(connection, administration)
    yield from _webhooks(connection, administration)


def _problems(connection: Connection, administration: Administration) -> Iterator[str]:
    expected = {
        (name,): {
            "active_model": version,
            "shadow_model": administration.shadow_models.get(name),
            "created_at": _About(administration.models[name, 1].event.time),
        }
        for name, version in administration.active_models.items()
    }
    return _compare(
        "problem {name}", ["name"], expected, scans.rows_by_name(connection, tables.problems)
    )


def _models(connection: Connection, administration: Administration) -> Iterator[str]:
    expected = {
        key: {"policy": change.policy, "sha256": change.sha256, "published_at": _About(event.time)}
        for key, (change, event) in administration.models.items()
    }
    found = scans.rows_by_name(connection, tables.models, "file")
    return _compare("model {version} of {problem}", ["problem", "version"], expected, found)


def _revisions(connection: Connection, administration: Administration) -> Iterator[str]:
    """Compare the revisions' rows with their events. Their definitions have been found sound."""
    expected = {
        key: {"model_version": change.model_version, "created_at": _About(event.time)}
        for key, (change, event) in administration.revisions.items()
    }
    for problem, revision, _, definition in scans.all_revisions(connection):
        expected[problem, revision]["unavailable"] = json.loads(definition).get("unavailable", [])
    found = scans.rows_by_name(connection, tables.revisions, "definition")
    return _compare("revision {revision} of {problem}", ["problem", "revision"], expected, found)


def _keys(connection: Connection, administration: Administration) -> Iterator[str]:
    expected = {}
    for name, key in administration.keys.by_name.items():
        created = key.created
        expected[name,] = {
            "role": created.role,
            "problems": created.problems,
            "created_at": _About(key.created_at),
            "expires_at": created.expires_at
            and instant(datetime.fromisoformat(created.expires_at)),
            "revoked_at": key.revoked_at and _About(key.revoked_at),
            **({"sha256": created.fingerprint} if created.fingerprint else {}),
        }
    found = scans.rows_by_name(connection, tables.api_keys)
    hashed = (row | {"sha256": keys.fingerprint(row["sha256"])} for row in found)
    return _compare("key {name}", ["name"], expected, hashed)


def _webhooks(connection: Connection, administration: Administration) -> Iterator[str]:
    expected = {
        (id,): {
            "url": change.url,
            "types": change.types,
            "problems": change.problems,
            "created_at": _About(event.time),
        }
        for id, (change, event) in administration.webhooks.items()
    }
    found = scans.rows_by_name(connection, tables.webhooks)
    without_query = (row | {"url": row["url"].partition("?")[0]} for row in found)
    return _compare("webhook {id}", ["id"], expected, without_query)


def held_messages(connection: Connection, administration: Administration) -> Iterator[str]:
    """Yield the held messages that disagree with the events.

    One that has been dealt with may have been pruned, so none is reported as missing.
    """
    for row, resolved_at in scans.held_messages(connection):
        change = administration.resolved.get(row.id)
        if change is None:  # it may have been applied by its case's opening, or sent again
            is_sound = row.status == ("applied" if resolved_at else "held")
        elif isinstance(change, HeldResubmitted):
            is_sound = row.status == "applied" and row.case_id == change.case_id
        else:
            is_sound = row.status == "discarded"
        if not is_sound:
            yield f"held message {row.id}: its status or its case disagrees with the events"
        elif change and change.sha256 not in (None, held.content_hash(row)):
            yield f"held message {row.id}: it is not the one that was {row.status}"


def _compare(
    title: str, key_names: list[str], expected: Mapping[Any, _Row], found: Iterable[_Row]
) -> Iterator[str]:
    awaited: dict[Hashable, _Row] = dict(expected)
    for row in found:
        wanted = awaited.pop(tuple(row[column] for column in key_names), None)
        name = title.format_map(row)
        if wanted is None:
            yield f"{name}: no event has made it"
        elif differing := _differences(wanted, row):
            yield f"{name}: its row disagrees with the events in {', '.join(differing)}"
    for key in expected:
        if key in awaited:
            yield f"{title.format_map(dict(zip(key_names, key, strict=True)))}: its row is missing"


def _differences(expected: _Row, found: _Row) -> list[str]:
    return [name for name, value in expected.items() if not _agrees(value, found[name])]


def _agrees(expected: Any, found: Any) -> bool:
    if not isinstance(found, datetime):
        return bool(expected == found)
    if isinstance(expected, _About):
        return abs(moment_of(expected.time) - found) <= CLOCK_SLACK
    return bool(expected == instant(found))

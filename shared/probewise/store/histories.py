"""Reads a case's history, with the events that follow from a compact case's record."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection

from probewise.cases.events import CaseOpened
from probewise.cases.history.chain import Change, Event
from probewise.cases.releases import as_run_by
from probewise.cases.state import Case
from probewise.cases.unit_records.expanding import expanded
from probewise.cases.unit_records.folding import parts_of, record_in
from probewise.store import events
from probewise.store.catalog import Catalog
from probewise.store.unit_of_work import UnitOfWork


class Expansion(NamedTuple):
    case: Case
    events: list[Event]  # those after the opening


def page(work: UnitOfWork, case: Case, *, after: int, limit: int) -> list[Event]:
    """List a case's events after the one numbered `after`."""
    if not case.is_compact:
        return events.history(work.connection, case.id, after=after, limit=limit)
    [opening] = events.history(work.connection, case.id, limit=1)
    derived = expansion(work.connection, work.catalog, opening).events
    return [opening, *derived][after : after + limit]


def of_kinds(work: UnitOfWork, case_id: str, kinds: Collection[type[Change]]) -> list[Event]:
    """List a case's events of some kinds, which must not be decisions."""
    found = events.history(work.connection, case_id, kinds=[CaseOpened, *kinds])
    if len(found) == 1 and record_in(found[0]):
        found = expansion(work.connection, work.catalog, found[0], with_reasons=False).events
    return [event for event in found if isinstance(event.data, tuple(kinds))]


def with_attempts(work: UnitOfWork, case: Case) -> Case:
    """Return the case with the attempts behind its values, which a compact one lacks."""
    if not case.is_compact:
        return case
    [opening] = events.history(work.connection, case.id, limit=1)
    return expansion(work.connection, work.catalog, opening, with_reasons=False).case


def expansion(
    connection: Connection, catalog: Catalog, opening: Event, *, with_reasons: bool = True
) -> Expansion:
    """Derive what follows from an opening's record. Only the reasons need the model."""
    opened, record = parts_of(opening)
    name = opened.problem
    if with_reasons and not opened.shadow:
        model = catalog.model(connection, name, opened.model_version, record.revision)
        model = as_run_by(record.software, model.in_mode(record.mode))
        journal = expanded(opening, model.problem, model.decide)
    else:
        journal = expanded(opening, catalog.problem(connection, name, record.revision))
    return Expansion(journal.case, journal.events)

"""Reads a case's history, with the events that follow from a compact case's record."""

from collections.abc import Collection

from sqlalchemy import Connection

from probewise.cases.events import CaseOpened
from probewise.cases.history.chain import Change, Event
from probewise.cases.history.journal import Journal
from probewise.cases.releases import as_run_by
from probewise.cases.state import Case
from probewise.cases.unit_records.expanding import expanded
from probewise.cases.unit_records.folding import parts_of, record_in
from probewise.deciding.model import Model
from probewise.store import events
from probewise.store.catalog import Catalog
from probewise.store.unit_of_work import UnitOfWork


def page(work: UnitOfWork, case: Case, *, after: int, limit: int) -> list[Event]:
    """List a case's events after the one numbered `after`."""
    if not case.is_compact:
        return events.history(work.connection, case.id, after=after, limit=limit)
    [opening] = events.history(work.connection, case.id, limit=1)
    model = model_of(work.connection, work.catalog, opening)
    derived = expanded(opening, model.problem, model.decide).events
    return [opening, *derived][after : after + limit]


def of_kinds(work: UnitOfWork, case_id: str, kinds: Collection[type[Change]]) -> list[Event]:
    """List a case's events of some kinds, which must not be decisions."""
    found = events.history(work.connection, case_id, kinds=[CaseOpened, *kinds])
    if len(found) == 1 and record_in(found[0]):
        found = _without_reasons(work, found[0]).events
    return [event for event in found if isinstance(event.data, tuple(kinds))]


def with_attempts(work: UnitOfWork, case: Case) -> Case:
    """Return the case with the attempts behind its values, which a compact one lacks."""
    if not case.is_compact:
        return case
    [opening] = events.history(work.connection, case.id, limit=1)
    return _without_reasons(work, opening).case


def model_of(connection: Connection, catalog: Catalog, opening: Event) -> Model:
    """Return the model as the station ran it, for an opening that has a record."""
    opened, record = parts_of(opening)
    model = catalog.model(connection, opened.problem, opened.model_version, record.revision)
    return as_run_by(record.software, model.in_mode(record.mode))


def _without_reasons(work: UnitOfWork, opening: Event) -> Journal:
    opened, record = parts_of(opening)
    return expanded(opening, work.terms(opened.problem, record.revision))

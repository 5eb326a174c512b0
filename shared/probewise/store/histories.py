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
from probewise.store import archived, cases, events
from probewise.store.catalog import Catalog
from probewise.store.unit_of_work import UnitOfWork


def page(work: UnitOfWork, case_id: str, *, after: int, limit: int) -> list[Event]:
    """List a case's events after the one numbered `after`."""
    case = cases.get(work.connection, work.caller.scope, case_id).case
    is_in_rows = not (case.is_compact or case.archived)
    if is_in_rows and (found := events.history(work.connection, case.id, after=after, limit=limit)):
        return found
    found = stored(work, case.id)
    if len(found) == 1 and record_in(found[0]):
        model = model_of(work.connection, work.catalog, found[0])
        found += expanded(found[0], model.problem, model.decide).events
    return found[after : after + limit]


def stored(work: UnitOfWork, case_id: str, kinds: Collection[type[Change]] = ()) -> list[Event]:
    """List a case's stored events, from the database or the archive. `kinds` has `CaseOpened`."""
    if found := events.history(work.connection, case_id, kinds=kinds):
        return found
    for case in archived.states(work.connection, [case_id]):
        if case.archived:
            found = archived.history(work.settings, case)
            return [event for event in found if not kinds or isinstance(event.data, tuple(kinds))]
    return events.history(work.connection, case_id, kinds=kinds)  # it may have come back meanwhile


def of_kinds(work: UnitOfWork, case_id: str, kinds: Collection[type[Change]]) -> list[Event]:
    """List a case's events of some kinds, which must not be decisions."""
    found = stored(work, case_id, [CaseOpened, *kinds])
    if len(found) == 1 and record_in(found[0]):
        found = _without_reasons(work, found[0]).events
    return [event for event in found if isinstance(event.data, tuple(kinds))]


def with_attempts(work: UnitOfWork, case: Case) -> Case:
    """Return the case with the attempts behind its values, which a compact one lacks."""
    if not case.is_compact:
        return case
    return _without_reasons(work, stored(work, case.id)[0]).case


def model_of(connection: Connection, catalog: Catalog, opening: Event) -> Model:
    """Return the model as the station ran it, for an opening that has a record."""
    opened, record = parts_of(opening)
    model = catalog.model(connection, opened.problem, opened.model_version, record.revision)
    return as_run_by(record.software, model.in_mode(record.mode))


def _without_reasons(work: UnitOfWork, opening: Event) -> Journal:
    opened, record = parts_of(opening)
    return expanded(opening, work.terms(opened.problem, record.revision))

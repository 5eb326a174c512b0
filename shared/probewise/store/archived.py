"""Archived cases: choosing them, emptying their rows, reading them, and bringing them back."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from sqlalchemy import Connection, delete, exists, func, select, union
from sqlalchemy import case as case_when

from probewise.cases.archived import FINISHED, case_of, is_history_of
from probewise.cases.history.chain import Event
from probewise.cases.state import Case
from probewise.config.settings import Settings
from probewise.errors import UnavailableError
from probewise.store import cases as case_rows
from probewise.store import events as event_rows
from probewise.store import inbox as inputs
from probewise.store import orders as order_rows
from probewise.store.archive_files import ArchiveFiles, unreadable
from probewise.store.queries import Query, among
from probewise.store.rows import CaseChoice
from probewise.store.state_search import IS_COMPACT
from probewise.store.tables import (
    cases,
    deliveries,
    feed,
    inbox,
    orders,
    outbox,
    unsealed,
    webhooks,
)
from probewise.store.writes import WriteBatch
from probewise.terms.problem import Problem

_PATIENCE = 4  # seconds, which is less than a transaction may stay silent
_LOOKED_THROUGH = select(func.min(webhooks.c.position)).where(webhooks.c.stopped_at.is_(None))
_ON_THEIR_WAY = union(
    select(inbox.c.case_id),
    select(unsealed.c.case_id),
    select(outbox.c.case_id),
    select(feed.c.case_id).where(feed.c.position > _LOOKED_THROUGH.scalar_subquery()),
    select(feed.c.case_id)
    .join(deliveries, deliveries.c.position == feed.c.position)
    .where(deliveries.c.status == "pending"),
).subquery()
_IS_AT_REST = (
    cases.c.status.in_(FINISHED)
    & ~cases.c.flagged
    & ~exists().where(orders.c.case_id == cases.c.id, orders.c.status == "open")
    & ~exists().where(_ON_THEIR_WAY.c.case_id == cases.c.id)
)
# A compact case has one stored event, which takes a fiftieth of the room of those it stands for.
_SIZE = case_when((IS_COMPACT, cases.c.sequence // 50 + 1), else_=cases.c.sequence)


def _chosen(query: Query, choice: CaseChoice) -> Query:
    if choice.case_id:
        query = query.where(cases.c.id == choice.case_id)
    if choice.problem:
        query = query.where(cases.c.problem == choice.problem)
    if choice.opened_from:
        query = query.where(cases.c.opened_at >= choice.opened_from)
    if choice.opened_before:
        query = query.where(cases.c.opened_at < choice.opened_before)
    return query


def count(connection: Connection, choice: CaseChoice, *, is_archived: bool) -> int:
    query = select(func.count()).where(cases.c.archive.is_not(None) == is_archived)
    return int(connection.execute(_chosen(query, choice)).scalar_one())


def at_rest(
    connection: Connection, choice: CaseChoice, after: str, most: int
) -> list[tuple[str, int]]:
    """List the next cases that may be archived, each with its size, counted in events.

    Such a case is finished and sealed, and no input, order or message of it is on its way.
    """
    query = select(cases.c.id, _SIZE).where(cases.c.id > after, _IS_AT_REST)
    query = _chosen(query.where(cases.c.archive.is_(None)), choice)
    return [(id, size) for id, size in connection.execute(query.order_by(cases.c.id).limit(most))]


def ids(connection: Connection, choice: CaseChoice, after: str, most: int) -> list[str]:
    """List the next cases that are archived."""
    query = select(cases.c.id).where(cases.c.id > after, cases.c.archive.is_not(None))
    return list(connection.scalars(_chosen(query, choice).order_by(cases.c.id).limit(most)))


def is_in_use(connection: Connection, bundle: str) -> bool:
    return bool(connection.scalar(select(exists().where(cases.c.archive == bundle))))


def states(connection: Connection, case_ids: Collection[str]) -> list[Case]:
    query = select(cases.c.state).where(among(cases.c.id, case_ids))
    return [Case.from_json(state) for state in connection.scalars(query)]


def replace_with_summaries(connection: Connection, summaries: Sequence[Case]) -> int:
    """Store the summaries of those cases that are still as they were, and delete their orders.

    Return how many those are. Their rows stay locked.
    """
    is_given = among(cases.c.id, [case.id for case in summaries])
    query = select(cases.c.id, cases.c.sequence).where(is_given, cases.c.archive.is_(None))
    locked = set(map(tuple, connection.execute(query.with_for_update(key_share=True))))
    unchanged = [case for case in summaries if (case.id, case.sequence) in locked]
    with WriteBatch(connection) as batch:
        case_rows.save(batch, unchanged)
    connection.execute(delete(orders).where(among(orders.c.case_id, [c.id for c in unchanged])))
    return len(unchanged)


def delete_events(connection: Connection, bundle: str) -> None:
    """Delete the events of a bundle's cases. This transaction must have recorded the bundle."""
    connection.execute(select(func.delete_archived_events(bundle)))


def read(settings: Settings, summaries: Sequence[Case]) -> list[list[Event] | UnavailableError]:
    """Read each archived case's events, and hold them to the hash that its row has kept."""
    places = [case.archived for case in summaries if case.archived]
    found = ArchiveFiles(settings.archive_url).histories(places, _PATIENCE)
    return [
        _checked(case, place.bundle, found[place])
        for case, place in zip(summaries, places, strict=True)
    ]


def whole_cases(
    connection: Connection,
    settings: Settings,
    terms: Callable[[str, int], Problem],
    case_ids: Collection[str],
) -> tuple[list[tuple[Case, list[Event]]], dict[str, UnavailableError]]:
    """Read those of these cases that are archived, each with its events, for bringing them back.

    Return also, by case, why the others among them could not be read.
    """
    summaries = [case for case in states(connection, case_ids) if case.archived]
    whole, failures = [], {}
    for summary, found in zip(summaries, read(settings, summaries), strict=True):
        if isinstance(found, UnavailableError):
            failures[summary.id] = found
        else:
            whole.append((case_of(found, terms), found))
    return whole, failures


def history(settings: Settings, summary: Case) -> list[Event]:
    [found] = read(settings, [summary])
    if isinstance(found, UnavailableError):
        raise found
    return found


def _checked(
    summary: Case, bundle: str, bodies: list[str] | UnavailableError
) -> list[Event] | UnavailableError:
    if isinstance(bodies, UnavailableError):
        return bodies
    try:
        events = list(map(Event.from_body, bodies))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        events = []
    if events and is_history_of(summary, events):
        return events
    return unreadable(bundle, f"it lacks the events that case {summary.id} had")


def bring_back(connection: Connection, histories: Sequence[tuple[Case, list[Event]]]) -> int:
    """Store whole cases with their events again, and return how many were still archived.

    Their seals have stayed. Inputs that have waited for them go to the workers.
    """
    case_ids = [case.id for case, _ in histories]
    query = select(cases.c.id, cases.c.sequence).where(among(cases.c.id, case_ids))
    query = query.where(cases.c.archive.is_not(None)).order_by(cases.c.id)
    locked = set(map(tuple, connection.execute(query.with_for_update(key_share=True))))
    due = [(replace(c, archived=None), h) for c, h in histories if (c.id, c.sequence) in locked]
    with WriteBatch(connection) as batch:
        event_rows.insert(batch, [event for _, events in due for event in events])
        case_rows.save(batch, [case for case, _ in due])
        order_rows.save(batch, [(c, o) for c, _ in due if not c.is_compact for o in c.orders])
    inputs.release_from_archive(connection, case_ids)
    return len(due)

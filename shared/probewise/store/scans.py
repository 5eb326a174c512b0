"""Reads whole tables, a little at a time, for the audit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from heapq import merge
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Row,
    Table,
    Text,
    cast,
    exists,
    func,
    literal,
    null,
    select,
    true,
    union,
    union_all,
)
from sqlalchemy.sql import FromClause

from probewise.cases.history.chain import ADMINISTRATION, instant
from probewise.store.queries import Query, among, columns_for
from probewise.store.rows import HeldRow, RevisionRow
from probewise.store.tables import (
    case_references,
    cases,
    events,
    feed,
    held,
    inbox,
    leaves,
    models,
    orders,
    outbox,
    revisions,
    unsealed,
)


class EventRow(NamedTuple):
    sequence: int
    type: str
    time: datetime
    actor: str
    hash: str
    body: str


class LeafRow(NamedTuple):
    sequence: int
    hash: str
    checkpoint: int
    position: int


class MessageRow(NamedTuple):
    position: int | None  # None while it is in the outbox
    type: str
    problem: str | None
    case_id: str | None
    sequence: int | None
    body: str


_MESSAGES = union_all(
    select(*columns_for(MessageRow, feed)),
    select(*columns_for(MessageRow, outbox, position=cast(null(), BigInteger))),
).subquery()
_ANNOUNCES_AN_EVENT = _MESSAGES.c.case_id.is_not(None) & _MESSAGES.c.sequence.is_not(None)
_HAS_THE_REFERENCE = (case_references.c.reference == cases.c.reference) & (
    case_references.c.problem == cases.c.problem
)
_IS_ARCHIVED = cases.c.archive.is_not(None)
_LAST_EVENT_AT = func.substring(cases.c.state, '"updated_at":"([^"]*)"', type_=Text)
_CASES = select(
    cases,
    select(case_references.c.case_id).where(_HAS_THE_REFERENCE).scalar_subquery().label("holder"),
    exists().where(inbox.c.case_id == cases.c.id).label("has_inputs"),
)


@dataclass(frozen=True)
class ChainRows:
    """All that the tables hold about one chain.

    Case and order rows keep every column by name, since each is compared with the events. A case
    row also has the `holder` of its reference, and whether it `has_inputs` waiting.
    """

    case_id: str
    events: list[EventRow] = field(default_factory=list)
    leaves: list[LeafRow] = field(default_factory=list)
    unsealed: list[tuple[int, str]] = field(default_factory=list)  # (sequence, hash)
    cases: list[dict[str, Any]] = field(default_factory=list)
    orders: list[dict[str, Any]] = field(default_factory=list)
    messages: list[MessageRow] = field(default_factory=list)
    summaries: list[str] = field(default_factory=list)  # the case's state, if it is archived


@dataclass(frozen=True)
class ChainFilter:
    """A choice of chains: some cases, those with an event in a period, or those that are new.

    New are the chains that have grown or been archived since the checkpoint `sealed_after`.
    The administrative chain is always included.
    """

    case_ids: Sequence[str] | None = None
    start: datetime | None = None
    end: datetime | None = None
    sealed_after: int | None = None
    bundles: Sequence[str] = ()  # that have been archived since then

    def filter(self, case_id: ColumnElement[Any]) -> ColumnElement[bool]:
        if self.case_ids is not None:
            return among(case_id, [ADMINISTRATION, *self.case_ids])
        if self.sealed_after is not None:
            chosen = [
                select(leaves.c.case_id).where(leaves.c.checkpoint > self.sealed_after),
                select(unsealed.c.case_id),
                select(cases.c.id).where(cases.c.archive.in_(self.bundles)),
            ]
        elif self.start or self.end:
            chosen = self._in_period()
        else:
            return true()
        administration = select(literal(ADMINISTRATION, cases.c.id.type))
        return case_id.in_(union(administration, *(each.correlate(None) for each in chosen)))

    def _in_period(self) -> list[Query]:
        """An archived case counts if its first and its last event do not lie on one side."""
        live, archived = select(events.c.case_id), select(cases.c.id).where(_IS_ARCHIVED)
        if self.start:
            live = live.where(events.c.time >= self.start)
            archived = archived.where(_LAST_EVENT_AT.collate("C") >= instant(self.start))
        if self.end:
            live = live.where(events.c.time < self.end)
            archived = archived.where(cases.c.opened_at < self.end)
        return [live, archived]


def chains(connection: Connection, selection: ChainFilter, *, derived: bool) -> Iterator[ChainRows]:
    """Yield the rows of each selected chain, in the order of their ids.

    Only with `derived` are cases, orders and messages read.
    """

    def scan(
        part: str, table: FromClause, query: Query, shape: Callable[[Any], Any]
    ) -> Iterator[tuple[str, str, Any]]:
        case_id = table.c.id if table is cases else table.c.case_id
        query = query.add_columns(case_id.label("owner")).where(selection.filter(case_id))
        for row in _streamed(connection, query.order_by(case_id, table.c.sequence)):
            yield row[-1], part, shape(row[:-1])

    def by_name(query: Query) -> Callable[[Any], dict[str, Any]]:
        names = query.selected_columns.keys()
        return lambda values: dict(zip(names, values, strict=True))

    scans = [
        scan("events", events, select(*columns_for(EventRow, events)), EventRow._make),
        scan("leaves", leaves, select(*columns_for(LeafRow, leaves)), LeafRow._make),
        scan("unsealed", unsealed, select(unsealed.c.sequence, unsealed.c.hash), tuple),
        scan("summaries", cases, select(cases.c.state).where(_IS_ARCHIVED), itemgetter(0)),
    ]
    if derived:
        scans += [
            scan("cases", cases, _CASES, by_name(_CASES)),
            scan("orders", orders, select(orders), by_name(select(orders))),
            scan(
                "messages",
                _MESSAGES,
                select(_MESSAGES).where(_ANNOUNCES_AN_EVENT),
                MessageRow._make,
            ),
        ]
    for case_id, found in groupby(merge(*scans, key=itemgetter(0)), key=itemgetter(0)):
        chain = ChainRows(case_id)
        for _, part, row in found:
            getattr(chain, part).append(row)
        yield chain


def count_events(connection: Connection, selection: ChainFilter) -> int:
    """Count the stored events. For an archived case that is compact, it counts too many."""
    live = select(func.count()).select_from(events).where(selection.filter(events.c.case_id))
    archived = select(func.sum(cases.c.sequence)).where(_IS_ARCHIVED, selection.filter(cases.c.id))
    return sum(int(connection.scalar(query) or 0) for query in (live, archived))


def model_versions(connection: Connection) -> list[tuple[str, int]]:
    query = select(models.c.problem, models.c.version)
    return [(problem, version) for problem, version in connection.execute(query)]


def all_revisions(connection: Connection) -> Iterator[RevisionRow]:
    query = select(*columns_for(RevisionRow, revisions))
    return map(RevisionRow._make, _streamed(connection, query, 100))


def rows_by_name(connection: Connection, table: Table, *left_out: str) -> Iterator[dict[str, Any]]:
    query = select(*(column for column in table.c if column.name not in left_out))
    return (row._asdict() for row in _streamed(connection, query))


def sums(
    connection: Connection, table: Table, keys: Sequence[str], amounts: Sequence[str]
) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...]]]:
    """Sum a table of running totals over its shards, and yield (keys, amounts)."""
    groups = [table.c[name] for name in keys]
    query = select(*groups, *(func.sum(table.c[name]) for name in amounts)).group_by(*groups)
    return ((row[: len(keys)], row[len(keys) :]) for row in _streamed(connection, query))


def held_messages(connection: Connection) -> Iterator[tuple[HeldRow, datetime | None]]:
    """Yield each held message, with the time at which it was applied or discarded."""
    query = select(*columns_for(HeldRow, held), held.c.resolved_at)
    return ((HeldRow._make(row[:-1]), row[-1]) for row in _streamed(connection, query, 50))


def other_messages(connection: Connection) -> Iterator[MessageRow]:
    """Yield the messages that announce no event of a case."""
    return map(
        MessageRow._make, _streamed(connection, select(_MESSAGES).where(~_ANNOUNCES_AN_EVENT))
    )


def first_numbered_after(connection: Connection, position: int) -> datetime | None:
    """Find when the first message after a position of the feed was numbered."""
    later = select(feed.c.created_at).where(feed.c.position > position)
    moment: datetime | None = connection.scalar(later.order_by(feed.c.position).limit(1))
    return moment


def is_feed_whole_after(connection: Connection, position: int) -> bool:
    query = select(func.count(), func.max(feed.c.position)).where(feed.c.position > position)
    count, last = connection.execute(query).one()
    return bool(count == (last or 0) - position)


def stray_references(connection: Connection) -> Iterator[tuple[str, str]]:
    """Yield (problem, reference) for each reference that stands for a case which lacks it."""
    has_case = exists().where(cases.c.id == case_references.c.case_id, _HAS_THE_REFERENCE)
    query = select(case_references.c.problem, case_references.c.reference).where(~has_case)
    return ((problem, reference) for problem, reference in _streamed(connection, query))


def reference_of(connection: Connection, case_id: str) -> str | None:
    reference: str | None = connection.scalar(
        select(cases.c.reference).where(cases.c.id == case_id)
    )
    return reference


def _streamed(
    connection: Connection, query: Query, at_once: int = 2000
) -> Iterator[Row[*tuple[Any, ...]]]:
    with connection.execute(query, execution_options={"yield_per": at_once}) as rows:
        yield from rows

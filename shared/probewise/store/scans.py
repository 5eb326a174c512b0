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
    cast,
    exists,
    func,
    null,
    or_,
    select,
    true,
    union_all,
)
from sqlalchemy.sql import FromClause

from probewise.cases.history.chain import ADMINISTRATION
from probewise.store.queries import Query, columns_for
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


@dataclass(frozen=True)
class ChainFilter:
    """A choice of chains: one case, or the cases with an event in a period.

    The administrative chain is always included.
    """

    case_id: str | None = None
    start: datetime | None = None
    end: datetime | None = None

    def filter(self, case_id: ColumnElement[Any]) -> ColumnElement[bool]:
        if self.case_id:
            return case_id.in_([self.case_id, ADMINISTRATION])
        if not (self.start or self.end):
            return true()
        dated = events.alias()
        within = [dated.c.time >= self.start] if self.start else []
        within += [dated.c.time < self.end] if self.end else []
        return or_(case_id == ADMINISTRATION, case_id.in_(select(dated.c.case_id).where(*within)))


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
    query = select(func.count()).select_from(events).where(selection.filter(events.c.case_id))
    return connection.execute(query).scalar_one()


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


def feed_after(connection: Connection, position: int) -> tuple[int, int | None, datetime | None]:
    """Describe the feed after a position.

    Return how many messages follow it, the last position, and when the first of them was numbered.
    """
    later = select(feed.c.created_at).where(feed.c.position > position)
    count, last = connection.execute(
        later.with_only_columns(func.count(), func.max(feed.c.position))
    ).one()
    return count, last, connection.scalar(later.order_by(feed.c.position).limit(1))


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

"""Reads whole tables in the order of their cases, a little at a time, for the audit."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from heapq import merge
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, func, or_, select, true

from probewise.cases.chain import ADMINISTRATION
from probewise.store.queries import columns_for
from probewise.store.rows import RevisionRow
from probewise.store.tables import cases, events, leaves, models, orders, revisions, unsealed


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


@dataclass(frozen=True)
class ChainRows:
    """All that the tables hold about one chain.

    Case and order rows keep every column by name, since each is compared with the events.
    """

    case_id: str
    events: list[EventRow] = field(default_factory=list)
    leaves: list[LeafRow] = field(default_factory=list)
    unsealed: list[tuple[int, str]] = field(default_factory=list)  # (sequence, hash)
    cases: list[dict[str, Any]] = field(default_factory=list)
    orders: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Selection:
    """One case, or the cases with an event in a period; and always the administrative chain."""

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


def chains(connection: Connection, selection: Selection) -> Iterator[ChainRows]:
    def scan(table: Table, *columns: Any) -> Iterator[tuple[str, Table, Any]]:
        case_id = table.c.id if table is cases else table.c.case_id
        query = select(case_id.label("owner"), *columns).where(selection.filter(case_id))
        query = query.order_by(case_id, table.c.sequence)
        for row in connection.execute(query, execution_options={"yield_per": 2000}):
            yield row[0], table, row[1:]

    scans = [
        scan(events, *columns_for(EventRow, events)),
        scan(leaves, *columns_for(LeafRow, leaves)),
        scan(unsealed, unsealed.c.sequence, unsealed.c.hash),
        scan(cases, cases),
        scan(orders, orders),
    ]
    for case_id, found in groupby(merge(*scans, key=itemgetter(0)), key=itemgetter(0)):
        chain = ChainRows(case_id)
        for _, table, values in found:
            if table is events:
                chain.events.append(EventRow(*values))
            elif table is leaves:
                chain.leaves.append(LeafRow(*values))
            elif table is unsealed:
                chain.unsealed.append(values)
            else:
                by_name = dict(zip(table.c.keys(), values, strict=True))
                (chain.cases if table is cases else chain.orders).append(by_name)
        yield chain


def count_events(connection: Connection, selection: Selection) -> int:
    query = select(func.count()).select_from(events).where(selection.filter(events.c.case_id))
    return connection.execute(query).scalar_one()


def model_versions(connection: Connection) -> list[tuple[str, int]]:
    query = select(models.c.problem, models.c.version)
    return [(problem, version) for problem, version in connection.execute(query)]


def all_revisions(connection: Connection) -> Iterator[RevisionRow]:
    query = select(*columns_for(RevisionRow, revisions))
    return map(RevisionRow._make, connection.execute(query, execution_options={"yield_per": 100}))

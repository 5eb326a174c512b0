"""Reads whole tables in the order of their cases, a little at a time, for the audit."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Table, func, or_, select, true

from probewise.cases.events import ADMINISTRATION
from probewise.store.database import Record
from probewise.store.tables import cases, events, leaves, models, orders, revisions, unsealed

BY_CASE = {table.name: table for table in (events, cases, orders, leaves, unsealed)}


@dataclass(frozen=True)
class Selection:
    """One case, or the cases with an event in a period; and always the administrative chain."""

    case_id: str | None = None
    start: datetime | None = None
    end: datetime | None = None

    def holds(self, case_id: Any) -> Any:
        if self.case_id:
            return case_id.in_([self.case_id, ADMINISTRATION])
        if not (self.start or self.end):
            return true()
        dated = events.alias()
        within = [dated.c.time >= self.start] if self.start else []
        within += [dated.c.time < self.end] if self.end else []
        return or_(case_id == ADMINISTRATION, case_id.in_(select(dated.c.case_id).where(*within)))


def by_case(
    connection: Connection, name: str, selection: Selection
) -> Iterator[tuple[str, str, Record]]:
    """(case id, table, row) for each selected row of a table in `BY_CASE`."""
    table: Table = BY_CASE[name]
    case_id = table.c.id if table is cases else table.c.case_id
    query = select(case_id.label("owner"), table).where(selection.holds(case_id))
    for row in connection.execute(
        query.order_by(case_id, table.c.sequence), execution_options={"yield_per": 2000}
    ):
        yield row[0], name, row


def count_events(connection: Connection, selection: Selection) -> int:
    return connection.execute(
        select(func.count()).where(selection.holds(events.c.case_id)).select_from(events)
    ).scalar_one()


def model_versions(connection: Connection) -> list[tuple[str, int]]:
    return [
        (row.problem, row.version)
        for row in connection.execute(select(models.c.problem, models.c.version))
    ]


def all_revisions(connection: Connection) -> Iterator[Record]:
    yield from connection.execute(select(revisions), execution_options={"yield_per": 100})

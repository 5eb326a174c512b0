"""Running totals. Being in the database, they are right whichever process counts or reports."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from typing import Any

from sqlalchemy import Connection, cast, func, select

from probewise.cases.totals.standing import CaseAmounts, TotalsGroup
from probewise.cases.totals.tally import ChargeKey, Charges
from probewise.deciding.miss_rate.monitor import Ending, Endings
from probewise.store.access import Scope
from probewise.store.queries import all_as, columns_for
from probewise.store.rows import CaseTotalRow, SpendRow, Totals
from probewise.store.tables import case_totals, spend, tallies
from probewise.store.writes import WriteBatch

_SHARDS = 8
_FAST = (0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0, math.inf)
BUCKETS = {
    "decision_seconds": _FAST,
    "result_to_order_seconds": _FAST,
    "http_request_duration_seconds": _FAST,
    "time_to_label_seconds": (1.0, 10.0, 60.0, 600.0, 3600.0, 14400.0, 86400.0, 604800.0, math.inf),
}
"""The upper edges of each histogram's buckets."""


class Sums:
    """Amounts by (name, *labels), on their way to the database."""

    def __init__(self, amounts: Mapping[tuple[str, ...], Any] | None = None) -> None:
        self.amounts: dict[tuple[str, ...], Any] = defaultdict(int, amounts or {})

    def add(self, amount: Decimal | float, *key: str) -> None:
        self.amounts[key] += amount

    def observe(self, value: float, name: str, *labels: str) -> None:
        """Add to a histogram. Its last label is a bucket's upper edge, or "sum"."""
        edges = BUCKETS[name]
        self.amounts[name, *labels, str(edges[bisect_left(edges, value)])] += 1
        self.amounts[name, *labels, "sum"] += value


def add(batch: WriteBatch, sums: Sums) -> None:
    """Add `sums` to the stored totals.

    Call this late in a transaction: the rows stay locked until it ends.
    """
    shard = _shard(batch.connection)
    rows = [
        {"name": name, "labels": labels, "shard": shard, "amount": amount}
        for (name, *labels), amount in sorted(sums.amounts.items())  # one order, so no deadlock
        if amount
    ]
    on_conflict = (
        "ON CONFLICT (name, labels, shard) DO UPDATE SET amount = tallies.amount + excluded.amount"
    )
    batch.insert(tallies, rows, on_conflict)


def add_charges(batch: WriteBatch, charges: Mapping[ChargeKey, Charges]) -> None:
    shard = _shard(batch.connection)
    rows = [
        {**key._asdict(), "shard": shard, **each._asdict()} for key, each in sorted(charges.items())
    ]
    on_conflict = """ON CONFLICT (day, problem, kind, name, shard) DO UPDATE
        SET amount = spend.amount + excluded.amount, charges = spend.charges + excluded.charges"""
    batch.insert(spend, rows, on_conflict)


def add_cases(batch: WriteBatch, changes: Mapping[TotalsGroup, CaseAmounts]) -> None:
    shard = _shard(batch.connection)
    rows = [
        {**group._asdict(), "shard": shard, **amounts._asdict()}
        for group, amounts in sorted(changes.items())
        if any(amounts)
    ]
    sums = ", ".join(
        f"{name} = case_totals.{name} + excluded.{name}" for name in CaseAmounts._fields
    )
    keys = ", ".join([*TotalsGroup._fields, "shard"])
    batch.insert(case_totals, rows, f"ON CONFLICT ({keys}) DO UPDATE SET {sums}")


def read(connection: Connection, scope: Scope) -> Totals:
    """Read all the totals within `scope`. A total about a problem has that as its first label."""
    query = select(tallies.c.name, tallies.c.labels, func.sum(tallies.c.amount))
    query = query.where(scope.filter(tallies.c.labels[1]))
    totals: Totals = defaultdict(dict)
    for name, labels, amount in connection.execute(
        query.group_by(tallies.c.name, tallies.c.labels)
    ):
        totals[name][tuple(labels)] = amount
    return totals


def endings(connection: Connection, problem: str) -> dict[int, Endings]:
    """Count how a problem's cases have ended, by the version of their model."""
    query = select(tallies.c.labels, func.sum(tallies.c.amount)).group_by(tallies.c.labels)
    query = query.where(tallies.c.name == "endings", tallies.c.labels[1] == problem)
    counts = {tuple(labels): count for labels, count in connection.execute(query)}
    return endings_in({"endings": counts}, problem)


def endings_in(totals: Totals, problem: str) -> dict[int, Endings]:
    """Count how a problem's cases have ended, by model version, from totals already read."""
    by_version: dict[int, Any] = defaultdict(dict)
    for (name, version, *ending), count in totals["endings"].items():
        if name == problem:
            by_version[int(version)][Ending(*ending)] = int(count)
    return by_version


def spend_by_day(
    connection: Connection, scope: Scope, problem: str | None, first: date | None, last: date | None
) -> list[SpendRow]:
    keys = spend.c.day, spend.c.problem, spend.c.kind, spend.c.name
    columns = columns_for(
        SpendRow, spend, amount=func.sum(spend.c.amount), charges=func.sum(spend.c.charges)
    )
    query = select(*columns).where(scope.filter(spend.c.problem))
    query = query.where(spend.c.day.between(first or date.min, last or date.max))
    if problem:
        query = query.where(spend.c.problem == problem)
    return all_as(SpendRow, connection.execute(query.group_by(*keys).order_by(*keys)))


def cases_opened(
    connection: Connection, scope: Scope, first: date | None, last: date | None, *, by_day: bool
) -> list[CaseTotalRow]:
    """Add up the totals of the cases that were opened from `first` to `last`.

    Without `by_day`, a row adds up all its days, and has the first of them.
    """
    table = case_totals.c
    sums: dict[str, Any] = {
        name: cast(func.sum(table[name]), table[name].type) for name in CaseAmounts._fields
    }
    query = select(*columns_for(CaseTotalRow, case_totals, day=func.min(table.day), **sums))
    query = query.where(
        scope.filter(table.problem), table.day.between(first or date.min, last or date.max)
    )
    query = query.group_by(
        *(table[name] for name in TotalsGroup._fields if by_day or name != "day")
    )
    return all_as(CaseTotalRow, connection.execute(query.having(func.sum(table.cases) > 0)))


def _shard(connection: Connection) -> int:
    driver = connection.connection.driver_connection
    assert driver is not None
    return int(driver.info.backend_pid) % _SHARDS

"""Running totals. Being in the database, they are right whichever process counts or reports."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import Any

from sqlalchemy import Connection, func, select

from probewise.store import database
from probewise.store.database import Record
from probewise.store.problems import in_scope
from probewise.store.tables import spend, tallies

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

    def __init__(self) -> None:
        self.amounts: dict[tuple[str, ...], Any] = defaultdict(int)

    def add(self, amount: Decimal | float, *key: str) -> None:
        self.amounts[key] += amount

    def observe(self, value: float, name: str, *labels: str) -> None:
        """Add to a histogram. Its last label is a bucket's upper edge, or "sum"."""
        edges = BUCKETS[name]
        self.amounts[name, *labels, str(edges[bisect_left(edges, value)])] += 1
        self.amounts[name, *labels, "sum"] += value


def add(connection: Connection, sums: Sums) -> None:
    """Call this late in a transaction: the rows stay locked until it ends."""
    shard = _shard(connection)
    rows = [
        {"name": name, "labels": labels, "shard": shard, "amount": amount}
        for (name, *labels), amount in sorted(sums.amounts.items())  # one order, so no deadlock
        if amount
    ]
    then = (
        "ON CONFLICT (name, labels, shard) DO UPDATE SET amount = tallies.amount + excluded.amount"
    )
    database.insert_rows(connection, tallies, rows, then)


def add_charges(
    connection: Connection, charges: Mapping[tuple[str, str, str, str], list[Decimal]]
) -> None:
    """`charges` maps (day, problem, kind, name) to amounts."""
    shard, keys = _shard(connection), ("day", "problem", "kind", "name")
    rows = [
        {
            **dict(zip(keys, key, strict=True)),
            "shard": shard,
            "amount": sum(each),
            "charges": len(each),
        }
        for key, each in sorted(charges.items())
    ]
    then = """ON CONFLICT (day, problem, kind, name, shard) DO UPDATE
        SET amount = spend.amount + excluded.amount, charges = spend.charges + excluded.charges"""
    database.insert_rows(connection, spend, rows, then)


def read(connection: Connection) -> dict[str, dict[tuple[str, ...], Decimal]]:
    """Name -> labels -> total."""
    query = select(tallies.c.name, tallies.c.labels, func.sum(tallies.c.amount))
    totals: dict[str, dict[tuple[str, ...], Decimal]] = defaultdict(dict)
    for name, labels, amount in connection.execute(
        query.group_by(tallies.c.name, tallies.c.labels)
    ):
        totals[name][tuple(labels)] = amount
    return totals


def spend_by_day(
    connection: Connection,
    scope: Collection[str] | None,
    problem: str | None = None,
    first: date | None = None,
    last: date | None = None,
) -> Sequence[Record]:
    keys = spend.c.day, spend.c.problem, spend.c.kind, spend.c.name
    sums = (func.sum(spend.c[name]).label(name) for name in ("amount", "charges"))
    query = select(*keys, *sums).where(in_scope(spend.c.problem, scope))
    query = query.where(spend.c.day.between(first or date.min, last or date.max))
    if problem:
        query = query.where(spend.c.problem == problem)
    return connection.execute(query.group_by(*keys).order_by(*keys)).all()


def _shard(connection: Connection) -> int:
    driver = connection.connection.driver_connection
    assert driver is not None
    return int(driver.info.backend_pid) % _SHARDS

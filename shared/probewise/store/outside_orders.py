"""The tests that someone else has ordered for a sample, which may have no case yet."""

from collections import defaultdict
from collections.abc import Collection
from datetime import timedelta

from sqlalchemy import Connection, delete, func, select
from sqlalchemy.dialects.postgresql import insert

from probewise.store.tables import outside_orders


def add(connection: Connection, problem: str, reference: str, test: str) -> None:
    row = insert(outside_orders).values(problem=problem, reference=reference, test=test)
    connection.execute(
        row.on_conflict_do_update(outside_orders.primary_key, set_={"created_at": func.now()})
    )


def remove(connection: Connection, problem: str, reference: str, test: str) -> bool:
    """Forget an order, and tell whether there was one."""
    query = delete(outside_orders).filter_by(problem=problem, reference=reference, test=test)
    return connection.execute(query).rowcount > 0


def recent(
    connection: Connection, references: Collection[str], seconds: float
) -> dict[tuple[str, str | None], list[str]]:
    """List the tests that were ordered within `seconds`, by problem and reference."""
    query = select(outside_orders).where(
        outside_orders.c.reference.in_(references),
        outside_orders.c.created_at > func.now() - timedelta(seconds=seconds),
    )
    tests: dict[tuple[str, str | None], list[str]] = defaultdict(list)
    for row in connection.execute(query.order_by(outside_orders.c.test)):
        tests[row.problem, row.reference].append(row.test)
    return tests

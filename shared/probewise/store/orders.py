"""Order rows: the worklist, and stations' leases."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    case,
    exists,
    func,
    literal,
    or_,
    select,
    tuple_,
    update,
)

from probewise.cases.history.chain import moment_of
from probewise.cases.short_ids import is_short_id, read_short_id
from probewise.cases.state import Case, Order
from probewise.store.access import Scope
from probewise.store.cases import is_of
from probewise.store.queries import Query, all_as, columns_for, first_as, place_of
from probewise.store.rows import OrderRow, OrderSearch, Place
from probewise.store.tables import cases, orders
from probewise.store.writes import WriteBatch

_KEY = tuple_(orders.c.case_id, orders.c.sequence)
_IS_LEASED = orders.c.leased_until > func.now()
_IS_FREE = or_(orders.c.leased_until.is_(None), ~_IS_LEASED)
_COLUMNS = columns_for(
    OrderRow,
    orders,
    station=case((_IS_LEASED, orders.c.station)),
    leased_until=case((_IS_LEASED, orders.c.leased_until)),
    reference=select(cases.c.reference).where(cases.c.id == orders.c.case_id).scalar_subquery(),
)


def row_of(owner: Case, order: Order) -> dict[str, Any]:
    return {
        "case_id": owner.id,
        "sequence": order.sequence,
        "problem": owner.problem,
        "test": order.test,
        "attributes": order.attributes,
        "price": order.price,
        "status": order.status,
        "placed_at": order.placed_at,
        "deadline": order.deadline,
    }


def save(batch: WriteBatch, changed: Iterable[tuple[Case, Order]]) -> None:
    rows = [row_of(owner, order) for owner, order in changed]
    on_conflict = "ON CONFLICT (case_id, sequence) DO UPDATE SET status = excluded.status"
    batch.insert(orders, rows, on_conflict)


def find(connection: Connection, scope: Scope, case_id: str, sequence: int) -> OrderRow | None:
    """Fetch an order's row. Those of compact and of archived cases have none."""
    query = select(*_COLUMNS).where(*_is_order(case_id, sequence), scope.filter(orders.c.problem))
    return first_as(OrderRow, connection.execute(query))


def as_row(owner: Case, order: Order) -> OrderRow:
    row = row_of(owner, order)
    row |= {name: row[name] and moment_of(row[name]) for name in ("placed_at", "deadline")}
    return OrderRow(**row, station=None, leased_until=None, reference=owner.reference)


def full_id(connection: Connection, order_id: str) -> str:
    """Expand a short order id to the full one, and return any other text as it is.

    If the short id fits no single case, the full one names no case either.
    """
    if not is_short_id(order_id):
        return order_id
    lowest, highest, sequence = read_short_id(order_id)
    found = connection.scalars(select(cases.c.id).where(cases.c.id.between(lowest, highest))).all()
    return f"{found[0] if len(found) == 1 else lowest}.{sequence}"


def search(
    connection: Connection,
    scope: Scope,
    wanted: OrderSearch,
    *,
    after: tuple[str, int] | None,
    limit: int,
) -> list[OrderRow]:
    """List the orders that match, those of the oldest cases first."""
    query = _matching(select(*_COLUMNS), scope, wanted)
    if after is not None:
        query = query.where(_key(*after) < _KEY)
    query = query.order_by(orders.c.case_id, orders.c.sequence).limit(limit)
    return all_as(OrderRow, connection.execute(query))


def place(
    connection: Connection,
    scope: Scope,
    wanted: OrderSearch,
    after: tuple[str, int] | None,
    size: int,
) -> Place:
    keys = _matching(select(orders.c.case_id, orders.c.sequence), scope, wanted)
    backwards = keys.order_by(orders.c.case_id.desc(), orders.c.sequence.desc())
    passed = backwards.where(_key(*after) >= _KEY) if after else None
    return place_of(connection, keys, passed, size)


def lease_free(
    connection: Connection,
    scope: Scope,
    wanted: OrderSearch,
    station: str,
    seconds: float,
    most: int,
) -> list[OrderRow]:
    """Lease orders that no station holds."""
    free = _matching(select(orders.c.case_id, orders.c.sequence), scope, wanted).where(_IS_FREE)
    free = free.order_by(orders.c.case_id, orders.c.sequence).limit(most)
    locked = free.with_for_update(skip_locked=True, key_share=True)
    chosen = locked.cte().prefix_with("MATERIALIZED")
    leased = _lease(connection, station, seconds, _KEY.in_(select(chosen)))
    return sorted(leased, key=lambda row: (row.case_id, row.sequence))


def lease(connection: Connection, order: OrderRow, station: str, seconds: float) -> OrderRow | None:
    """Lease one order to a station, or give it back with zero seconds.

    Return None if it is not open, or another station holds it.
    """
    is_open = orders.c.status == "open"
    may_have_it = or_(_IS_FREE, orders.c.station == station)
    this = _is_order(order.case_id, order.sequence)
    return next(iter(_lease(connection, station, seconds, *this, is_open, may_have_it)), None)


def count_overdue(connection: Connection, scope: Scope) -> dict[str | None, int]:
    """Count, by problem, the open orders that are past their deadline."""
    query = _matching(select(orders.c.problem, func.count()), scope, OrderSearch())
    query = query.where(orders.c.deadline < func.now()).group_by(orders.c.problem)
    return dict(connection.execute(query).all())


def _key(case_id: str, sequence: int) -> ColumnElement[Any]:
    return tuple_(literal(case_id, orders.c.case_id.type), literal(sequence))


def _is_order(case_id: str, sequence: int) -> tuple[Any, Any]:
    return orders.c.case_id == case_id, orders.c.sequence == sequence


def _lease(connection: Connection, station: str, seconds: float, *where: Any) -> list[OrderRow]:
    until = func.now() + timedelta(seconds=seconds)
    statement = update(orders).where(*where).values(station=station, leased_until=until)
    return all_as(OrderRow, connection.execute(statement.returning(*_COLUMNS)))


def _matching(query: Query, scope: Scope, wanted: OrderSearch) -> Query:
    query = query.where(scope.filter(orders.c.problem))
    if wanted.statuses:  # written into the statement, so that its plan can use the partial indexes
        statuses = [literal(status, literal_execute=True) for status in wanted.statuses]
        query = query.where(orders.c.status.in_(statuses))
    if wanted.problem:
        query = query.where(orders.c.problem == wanted.problem)
    if wanted.tests:
        query = query.where(orders.c.test.in_(wanted.tests))
    other = orders.alias()
    again = exists().where(other.c.case_id == orders.c.case_id, other.c.test == orders.c.test)
    if wanted.is_overdue:
        has_expired = again.where(other.c.status == literal("expired", literal_execute=True))
        query = query.where((orders.c.deadline < func.now()) | has_expired)
    if wanted.is_last:
        query = query.where(~again.where(other.c.sequence > orders.c.sequence))
    if wanted.due_after:
        query = query.where(orders.c.deadline > wanted.due_after)
    if wanted.keys is not None:
        query = query.where(_KEY.in_(wanted.keys))
    if wanted.problems is not None:
        query = query.where(orders.c.problem.in_(wanted.problems))
    if wanted.samples is not None:
        query = query.where(orders.c.case_id.in_(select(cases.c.id).where(is_of(wanted.samples))))
    if wanted.case_ids is not None:
        query = query.where(orders.c.case_id.in_(wanted.case_ids))
    if wanted.problems_tests is not None:
        query = query.where(tuple_(orders.c.problem, orders.c.test).in_(wanted.problems_tests))
    return query

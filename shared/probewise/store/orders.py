"""Order rows: the worklist, and stations' leases."""

from collections.abc import Collection, Iterable, Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, case, func, literal, or_, select, tuple_, update

from probewise.cases.state import Case, Order
from probewise.store import database
from probewise.store.database import Query, Record
from probewise.store.problems import in_scope
from probewise.store.tables import cases, orders

_KEY = tuple_(orders.c.case_id, orders.c.sequence)
_LEASED = orders.c.leased_until > func.now()
_SHOWN = (
    *(column for column in orders.c if column.name not in ("station", "leased_until")),
    case((_LEASED, orders.c.station)).label("station"),
    case((_LEASED, orders.c.leased_until)).label("leased_until"),
    select(cases.c.reference)
    .where(cases.c.id == orders.c.case_id)
    .scalar_subquery()
    .label("reference"),
)


def row_of(owner: Case, order: Order) -> dict[str, Any]:
    return {
        "case_id": owner.id,
        "sequence": int(order.id.rpartition(".")[2]),
        "problem": owner.problem,
        "test": order.test,
        "attributes": order.attributes,
        "price": order.price,
        "status": order.status,
        "placed_at": order.placed_at,
        "deadline": order.deadline,
    }


def save(connection: Connection, changed: Iterable[tuple[Case, Order]]) -> None:
    rows = [row_of(owner, order) for owner, order in changed]
    then = "ON CONFLICT (case_id, sequence) DO UPDATE SET status = excluded.status"
    database.insert_rows(connection, orders, rows, then)


def worklist(
    connection: Connection,
    scope: Collection[str] | None,
    *,
    statuses: Collection[str] = ("open",),
    problem: str | None = None,
    tests: Collection[str] = (),
    case_id: str | None = None,
    reference: str | None = None,
    after: tuple[str, int] | None = None,
    limit: int,
) -> Sequence[Record]:
    """Orders of the oldest cases first."""
    query = _matching(select(*_SHOWN), statuses, problem, tests).where(
        in_scope(orders.c.problem, scope)
    )
    if case_id is not None:
        query = query.where(orders.c.case_id == case_id)
    if reference is not None:
        query = query.where(
            orders.c.case_id.in_(select(cases.c.id).where(cases.c.reference == reference))
        )
    if after is not None:
        query = query.where(
            tuple_(literal(after[0], orders.c.case_id.type), literal(after[1])) < _KEY
        )
    return connection.execute(query.limit(limit)).all()


def claim(
    connection: Connection,
    station: str,
    seconds: float,
    problem: str,
    tests: Collection[str],
    most: int,
) -> list[Record]:
    """Lease open orders that no station holds."""
    free = _matching(select(orders.c.case_id, orders.c.sequence), ["open"], problem, tests)
    free = free.where(or_(orders.c.leased_until.is_(None), ~_LEASED)).limit(most)
    chosen = (
        free.with_for_update(skip_locked=True, key_share=True).cte().prefix_with("MATERIALIZED")
    )
    rows = _lease(connection, station, seconds, _KEY.in_(select(chosen)))
    return sorted(rows, key=lambda row: (row.case_id, row.sequence))


def renew(
    connection: Connection, key: tuple[str, int], station: str, seconds: float
) -> Record | None:
    """Lease one open order, unless another station holds it. Zero seconds gives it back."""
    free = or_(orders.c.leased_until.is_(None), ~_LEASED, orders.c.station == station)
    this = orders.c.case_id == key[0], orders.c.sequence == key[1], orders.c.status == "open"
    return next(iter(_lease(connection, station, seconds, free, *this)), None)


def _lease(connection: Connection, station: str, seconds: float, *where: Any) -> Sequence[Record]:
    until = func.now() + timedelta(seconds=seconds)
    query = update(orders).where(*where).values(station=station, leased_until=until)
    return connection.execute(query.returning(*_SHOWN, orders.c.leased_until.label("until"))).all()


def overdue(connection: Connection) -> Sequence[Record]:
    """Per problem, the open orders that are past their deadline."""
    query = _matching(select(orders.c.problem, func.count()), ["open"], None, ()).order_by(None)
    return connection.execute(
        query.where(orders.c.deadline < func.now()).group_by(orders.c.problem)
    ).all()


def _matching(
    query: Query, statuses: Collection[str], problem: str | None, tests: Collection[str]
) -> Query:
    if statuses:  # written into the statement, so that its plan can use the partial indexes
        query = query.where(
            orders.c.status.in_([literal(status, literal_execute=True) for status in statuses])
        )
    if problem:
        query = query.where(orders.c.problem == problem)
    if tests:
        query = query.where(orders.c.test.in_(tests))
    return query.order_by(orders.c.case_id, orders.c.sequence)

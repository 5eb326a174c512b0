"""The worklist, and stations' leases on its orders."""

from collections.abc import Collection, Sequence

from probewise.cases import inputs
from probewise.cases.chain import instant
from probewise.errors import ConflictError
from probewise.intake.capacity import has_room_for_leases
from probewise.learn.problem import Problem
from probewise.store import cases, database, inbox, orders
from probewise.store.inbox import NewInput
from probewise.store.rows import OrderRow, OrderSearch
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases.problems import check_tests


def get_order(work: UnitOfWork, order_id: str) -> OrderRow:
    return orders.get(work.connection, work.caller.scope, order_id)


def search(
    work: UnitOfWork, wanted: OrderSearch, *, after: tuple[str, int] | None = None, limit: int
) -> list[OrderRow]:
    """Orders of the oldest cases first."""
    return orders.search(work.connection, work.caller.scope, wanted, after=after, limit=limit)


def terms_by_case(work: UnitOfWork, found: Sequence[OrderRow]) -> dict[str, Problem]:
    headers = cases.headers_by_id(work.connection, {order.case_id for order in found})
    return {case.id: work.terms(case.problem, case.revision) for case in headers.values()}


def claim(
    work: UnitOfWork, problem: str, tests: Collection[str], station: str, seconds: float, most: int
) -> list[OrderRow]:
    """Lease open orders that no station holds. No `tests` means any."""
    check_tests(work, problem, tests, "tests")
    wanted = OrderSearch(problem=problem, tests=tests)
    claimed = orders.lease_free(work.connection, work.caller.scope, wanted, station, seconds, most)
    _log_leases(work, claimed, station)
    return claimed


def lease(work: UnitOfWork, order_id: str, station: str, seconds: float) -> OrderRow:
    """Claim one order, extend its lease or, with zero seconds, give it back."""
    order = get_order(work, order_id)
    leased = orders.lease(work.connection, order, station, seconds)
    if leased is None:
        is_open = order.status == "open"
        raise ConflictError(
            "another station holds the order" if is_open else f"the order is {order.status}"
        )
    if leased.station != order.station:
        _log_leases(work, [leased], station)
    return leased


def _log_leases(work: UnitOfWork, leased: Sequence[OrderRow], station: str) -> None:
    """A lease lives in its order's row. The history only notes that the order changed hands."""
    headers = cases.headers_by_id(work.connection, {order.case_id for order in leased})
    claims = []
    for order in leased:
        if has_room_for_leases(headers[order.case_id]):
            until = instant(order.leased_until or database.now(work.connection))
            claimed = inputs.Claim(order_id=order.id, station=station, until=until)
            claims.append(NewInput(order.case_id, order.problem, work.caller.actor, claimed))
    inbox.add(work.connection, claims)

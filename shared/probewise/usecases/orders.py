"""The worklist, and stations' leases on its orders."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from probewise.cases import inputs
from probewise.cases.history.chain import instant
from probewise.cases.prospects import is_cancelled
from probewise.cases.state import Case
from probewise.errors import ConflictError, NotFoundError
from probewise.intake.capacity import has_room_for_leases
from probewise.store import cases, inbox, orders
from probewise.store.connection import database
from probewise.store.ids import split_order_id
from probewise.store.inbox import NewInput
from probewise.store.rows import OrderRow, OrderSearch, Place
from probewise.store.unit_of_work import UnitOfWork
from probewise.store.writes import WriteBatch
from probewise.terms.problem import Problem
from probewise.terms.values import Value
from probewise.usecases.problems import check_tests
from probewise.wording import quoted


def get_order(work: UnitOfWork, order_id: str) -> OrderRow:
    if row := find_order(work, order_id):
        return row
    raise NotFoundError(f"there is no order {quoted(order_id)}", field="order_id")


def find_order(work: UnitOfWork, order_id: str) -> OrderRow | None:
    """Find an order by its row or, where its case is compact or archived, in the case."""
    if not (key := split_order_id(full_id(work, order_id))):
        return None
    if row := orders.find(work.connection, work.caller.scope, *key):
        return row
    with suppress(NotFoundError):
        case = work.case(key[0]).case
        if order := case.order(f"{case.id}.{key[1]}"):
            return orders.as_row(case, order)
    return None


def full_id(work: UnitOfWork, order_id: str) -> str:
    """Expand a short order id to the full one, and return any other text as it is."""
    return orders.full_id(work.connection, order_id)


def search(
    work: UnitOfWork, wanted: OrderSearch, *, after: tuple[str, int] | None = None, limit: int
) -> list[OrderRow]:
    """List the orders that match, those of the oldest cases first."""
    return orders.search(work.connection, work.caller.scope, wanted, after=after, limit=limit)


def place(work: UnitOfWork, wanted: OrderSearch, after: tuple[str, int] | None, size: int) -> Place:
    return orders.place(work.connection, work.caller.scope, wanted, after, size)


def count(work: UnitOfWork, wanted: OrderSearch) -> int:
    return place(work, wanted, None, 0).total


class OrderProgress(NamedTuple):
    """An order, with what has come for it. That includes results which wait for a worker."""

    order: OrderRow
    terms: Problem
    values: dict[str, Value]  # of its attributes, in whichever way they came
    missing: list[str]  # the attributes that it has had no result for
    is_case_cancelled: bool
    case: Case

    @property
    def is_overdue(self) -> bool:
        """Whether it is open after its own deadline, or that of an earlier order of its test."""
        earlier = (order for order in self.case.orders if order.test == self.order.test)
        is_past_due = bool(self.order.deadline and self.order.deadline < datetime.now(UTC))
        return self.is_open and (is_past_due or any(each.status == "expired" for each in earlier))

    @property
    def may_be_held(self) -> bool:
        """Whether a held message of its case is about this order, or about no other open one."""
        held = {*self.case.held}
        is_for_another = any(held & {*order.attributes} for order in self.case.open_orders)
        return bool(held & {*self.order.attributes}) or (self.is_open and not is_for_another)

    @property
    def is_given_up(self) -> bool:
        """Whether it has expired for good, and the case still lacks a value of it."""
        is_lacking = len(self.values) < len(self.order.attributes) and not self.is_case_cancelled
        is_for_good = self.order.status == "expired" and self.order.test in self.case.given_up
        return is_for_good and is_lacking

    @property
    def is_open(self) -> bool:
        return self.order.status == "open" and bool(self.missing) and not self.is_case_cancelled

    @property
    def ending(self) -> str:
        """The way that an order which is not open has ended, even if no worker has ended it yet."""
        if not self.missing:
            return "fulfilled"
        return "cancelled" if self.order.status == "open" else self.order.status


def terms_by_case(work: UnitOfWork, found: Sequence[OrderRow]) -> dict[str, Problem]:
    revisions = cases.revisions_of(work.connection, {order.case_id for order in found})
    return {case_id: work.terms(problem, revision) for case_id, problem, revision in revisions}


def progress_of(work: UnitOfWork, found: Sequence[OrderRow]) -> list[OrderProgress]:
    terms = terms_by_case(work, found)
    states = {
        case.id: (work.whole(case), waiting)
        for case, waiting in cases.states_and_inputs(work.connection, terms)
    }
    return [_progress(row, terms[row.case_id], *states[row.case_id]) for row in found]


def _progress(
    row: OrderRow, terms: Problem, case: Case, waiting: list[inputs.Input]
) -> OrderProgress:
    order = case.order(row.id)
    assert order
    arriving = {
        result.attribute: result.value
        for each in waiting
        if isinstance(each, inputs.Results)
        for result in each.results
        if result.status not in ("preliminary", "withdrawn")
    }
    values = case.values | arriving
    return OrderProgress(
        row._replace(status=order.status),  # the state is the later reading
        terms,
        {name: values[name] for name in row.attributes if name in values},
        [name for name in order.unanswered if name not in arriving],
        is_cancelled(case, waiting),
        case,
    )


def refuse(work: UnitOfWork, refused: Sequence[OrderRow], reason: str) -> None:
    """End the open orders that the lab will not run. They are not charged."""
    refusals = [
        NewInput(
            order.case_id,
            order.problem,
            work.caller.actor,
            inputs.Refusal(order_id=order.id, reason=reason),
        )
        for order in refused
        if order.status == "open"
    ]
    with WriteBatch(work.connection) as batch:
        inbox.add(batch, refusals)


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
    """Queue a note of each lease for its case's history.

    A lease lives in its order's row. The history only notes that the order changed hands.
    """
    headers = cases.headers_by_id(work.connection, {order.case_id for order in leased})
    claims = []
    for order in leased:
        if has_room_for_leases(headers[order.case_id]):
            until = instant(order.leased_until or database.now(work.connection))
            claimed = inputs.Claim(order_id=order.id, station=station, until=until)
            claims.append(NewInput(order.case_id, order.problem, work.caller.actor, claimed))
    with WriteBatch(work.connection) as batch:
        inbox.add(batch, claims)

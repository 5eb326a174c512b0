"""Opening, reading and searching cases, and what people do to them."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from decimal import Decimal

from probewise.cases import inputs
from probewise.cases.administration import CaseRetried
from probewise.cases.archived import case_of
from probewise.cases.history.chain import Event, moment_of
from probewise.cases.prospects import is_cancelled
from probewise.cases.state import Case
from probewise.cases.totals.standing import every_test_spend, unordered_values
from probewise.errors import ConflictError, InputError, NotFoundError, UnavailableError
from probewise.intake import capacity
from probewise.intake.messages import Opening
from probewise.intake.pipeline import take_in, take_in_or_refuse
from probewise.intake.stages import Incoming, Receipt
from probewise.store import cases, histories, inbox, outside_orders
from probewise.store.access import Caller
from probewise.store.ids import digest
from probewise.store.inbox import NewInput
from probewise.store.repeats import Identity
from probewise.store.rows import CaseHeader, CaseSearch, Place, StoredCase
from probewise.store.unit_of_work import UnitOfWork
from probewise.store.writes import WriteBatch
from probewise.terms.measured import read_value
from probewise.terms.problem import Problem
from probewise.wording import quoted

BeginWork = Callable[[], AbstractContextManager[UnitOfWork]]
_PAGE = 1000


def open_case(work: UnitOfWork, opening: Opening) -> StoredCase:
    (receipt,) = take_in_or_refuse(work, [Incoming(Opening.kind, opening, work.caller)])
    assert receipt.opened
    return StoredCase(receipt.opened)


def open_or_hold(work: UnitOfWork, problem: str, reference: str, sent_as: Sequence[str]) -> Receipt:
    """Open a case for a connector, or hold the request if it cannot be used.

    `sent_as` is the same for a second delivery, which is then a repeat.
    """
    envelope = Identity(digest("opening", work.caller.actor, *sent_as), digest(problem, reference))
    body = {"problem": problem, "reference": reference}
    return take_in(work, [Incoming(Opening.kind, body, work.caller, envelope)])[0]


def get_case(work: UnitOfWork, case_id: str) -> StoredCase:
    return work.case(case_id)


def get_for_each(
    work: UnitOfWork, wanted: Sequence[tuple[Caller, str]]
) -> list[StoredCase | NotFoundError]:
    """Fetch several callers' cases at once, each within its own caller's reach.

    Of an archived case it gives the summary, so that no other caller waits for the archive.
    """
    found = cases.get_each(work.connection, [(caller.scope, id) for caller, id in wanted])
    return [stored or cases.not_found(id) for stored, (_, id) in zip(found, wanted, strict=True)]


def terms_of(work: UnitOfWork, stored: StoredCase) -> Problem:
    return work.terms(stored.case.problem, stored.revision)


def every_test_price(work: UnitOfWork, stored: StoredCase) -> Decimal:
    """Price every test that the case lacked, under the terms with which it began."""
    case = stored.case
    terms = work.terms(case.problem, case.start.revision if case.start else stored.revision)
    return every_test_spend(terms, unordered_values(case))


def case_as_it_stood(work: UnitOfWork, case_id: str, moment: datetime) -> StoredCase:
    case = cases.get(work.connection, work.caller.scope, case_id).case
    until_then = [e for e in histories.stored(work, case.id) if moment_of(e.time) <= moment]
    if not until_then:
        raise NotFoundError("the case had not been opened by then", field="at")
    return StoredCase(case_of(until_then, work.terms))


def history(work: UnitOfWork, case_id: str, *, after: int = 0, limit: int) -> list[Event]:
    return histories.page(work, case_id, after=after, limit=limit)


def summaries(
    work: UnitOfWork, wanted: CaseSearch, *, before: str | None = None, limit: int
) -> list[StoredCase]:
    """List the cases that match, newest first. Archived ones lack their values and orders.

    `before` is the id of the last case of the page before.
    """
    return cases.search(work.connection, work.caller.scope, wanted, before=before, limit=limit)


def search(
    work: UnitOfWork, wanted: CaseSearch, *, before: str | None = None, limit: int
) -> list[StoredCase]:
    """List what `summaries` does, with the archived cases whole."""
    found = work.whole_where_possible(summaries(work, wanted, before=before, limit=limit))
    for fault in filter(None, (each.archive_fault for each in found)):
        raise UnavailableError(fault)
    return found


def place(work: UnitOfWork, wanted: CaseSearch, before: str | None, size: int) -> Place:
    return cases.place(work.connection, work.caller.scope, wanted, before, size)


def holding_references(work: UnitOfWork, references: Collection[str]) -> list[CaseHeader]:
    """Find the cases within reach that these references stand for now."""
    found = cases.headers_by_reference(work.connection, references)
    return [case for case in found if work.caller.scope.allows(case.problem)]


def holder_of(work: UnitOfWork, problem: str, reference: str) -> StoredCase | None:
    found = holding_references(work, [reference])
    return next((work.case_or_summary(case.id) for case in found if case.problem == problem), None)


def is_or_will_be_cancelled(work: UnitOfWork, stored: StoredCase) -> bool:
    case, waiting = stored.case, list[inputs.Input]()
    if stored.deciding:
        [(case, waiting)] = cases.states_and_inputs(work.connection, [case.id])
    return is_cancelled(case, waiting)


def all_matching(begin: BeginWork, wanted: CaseSearch, *, whole: bool = True) -> Iterator[Case]:
    """Yield every case that matches, newest first. Unless `whole`, the archive is not read.

    Each page is read in a unit of work of its own, so a slow reader holds no connection.
    """
    before, find = None, search if whole else summaries
    while True:
        with begin() as work:
            page = [each.case for each in find(work, wanted, before=before, limit=_PAGE)]
        if not page:
            return
        yield from page
        before = page[-1].id


def give_label(work: UnitOfWork, case_id: str, label: str, reason: str) -> StoredCase:
    stored = _not_cancelled(work, case_id)
    label = terms_of(work, stored).label(label, "label")
    return _queue(work, stored, inputs.Label(label=label, reason=reason))


def add_order(work: UnitOfWork, case_id: str, test: str, reason: str) -> StoredCase:
    stored = _not_cancelled(work, case_id)
    problem, case = terms_of(work, stored), stored.case
    problem.test(test, "test")
    if case.shadow:
        raise ConflictError("the case is in shadow, where nothing is ordered")
    if test in problem.unavailable:
        raise ConflictError(f"{quoted(test)} is marked unavailable", field="test")
    if not stored.deciding and test in (order.test for order in case.open_orders):
        raise ConflictError(f"{quoted(test)} is already on order", field="test")
    return _queue_if_there_is_room(work, stored, inputs.AddOrder(test=test, reason=reason))


def confirm_value(
    work: UnitOfWork, case_id: str, attribute: str, value: object, reason: str
) -> StoredCase:
    """Vouch for a value. The person states it, so they cannot confirm one that came later."""
    stored = _not_cancelled(work, case_id)
    problem = terms_of(work, stored)
    try:
        seen = read_value(problem, problem.attribute(attribute, "attribute"), value, None)
    except InputError as error:
        raise error if error.field else error.within("value") from None
    if stored.archive_fault:
        raise UnavailableError(stored.archive_fault)
    if stored.case.values.get(attribute) != seen:
        raise ConflictError(
            f"the case does not have this value of {quoted(attribute)}", field="value"
        )
    return _queue_if_there_is_room(
        work, stored, inputs.Confirm(attribute=attribute, value=seen, reason=reason)
    )


def cancel(work: UnitOfWork, case_id: str, reason: str) -> StoredCase:
    return _queue(work, _not_cancelled(work, case_id), inputs.Cancel(reason=reason))


def record_outcome(work: UnitOfWork, case_id: str, label: str) -> StoredCase:
    stored = work.case_or_summary(case_id)
    label = terms_of(work, stored).label(label, "label")
    if refusal := contradiction(stored.case, label):
        raise ConflictError(refusal, field="label")
    return _queue(work, stored, inputs.Outcome(label=label))


def contradiction(case: Case, outcome: str) -> str | None:
    """Say why a case cannot be given this outcome, or return None if it can."""
    if case.is_outcome_measured and outcome != case.outcome:
        return f"the outcome is {quoted(case.outcome)}, as measured; correct that result instead"
    return None


def note_outside_order(
    work: UnitOfWork, problem: str, reference: str, test: str, *, is_cancelled: bool
) -> bool:
    """Note that someone else has ordered a test for a sample, or has cancelled it.

    The sample's case is told, also one that opens later. Returns whether an earlier order is ended.
    """
    key = problem, reference, test
    stored = holder_of(work, problem, reference)
    if stored and test in terms_of(work, stored).tests:
        order = inputs.OutsideOrder(tests=[test], is_cancelled=is_cancelled)
        _queue_if_there_is_room(work, stored, order)
    if is_cancelled:
        return outside_orders.remove(work.connection, *key)
    outside_orders.add(work.connection, *key)
    return False


def retry(work: UnitOfWork, case_id: str) -> StoredCase:
    """Give the inputs of a quarantined case back to the workers."""
    stored = work.case_or_summary(case_id)
    if stored.fault is None:
        raise ConflictError("the case is not quarantined")
    inbox.quarantine(work.connection, stored.case.id, None)
    work.record(CaseRetried(case_id=stored.case.id, fault=stored.fault))
    return work.case_or_summary(case_id)


def _not_cancelled(work: UnitOfWork, case_id: str) -> StoredCase:
    stored = work.case_or_summary(case_id)
    if is_or_will_be_cancelled(work, stored):
        raise ConflictError("the case is cancelled")
    return stored


def _queue_if_there_is_room(
    work: UnitOfWork, stored: StoredCase, request: inputs.Input
) -> StoredCase:
    header = cases.headers_by_id(work.connection, [stored.case.id])[stored.case.id]
    if not all(capacity.reserve(work, [(header, 1)])):
        raise capacity.case_is_full()
    return _queue(work, stored, request)


def _queue(work: UnitOfWork, stored: StoredCase, request: inputs.Input) -> StoredCase:
    case = stored.case
    with WriteBatch(work.connection) as batch:
        inbox.add(batch, [NewInput(case.id, case.problem, work.caller.actor, request)])
    return work.case_or_summary(case.id)

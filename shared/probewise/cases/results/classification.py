"""Says what a result is to its case. Its effect and its charge follow from that alone."""

from collections.abc import Collection
from dataclasses import dataclass

from probewise.cases.inputs import Result
from probewise.cases.results.attempts import Attempt, Attempts
from probewise.cases.results.stated_times import is_date
from probewise.cases.state import Case, Order


@dataclass(frozen=True, slots=True)
class Ordered:
    """The first result for an attribute of an order."""

    order: Order
    is_withdrawn: bool = False  # its withdrawal came first


@dataclass(frozen=True, slots=True)
class Retest:
    """A further attempt, which nobody ordered."""


@dataclass(frozen=True, slots=True)
class Unordered:
    """A first value, which nobody ordered."""


@dataclass(frozen=True, slots=True)
class Repeat:
    """A result that says nothing new about an attempt."""

    attempt: Attempt


@dataclass(frozen=True, slots=True)
class Correction:
    attempt: Attempt | None  # None if the result that it corrects has not come


@dataclass(frozen=True, slots=True)
class Withdrawal:
    attempts: list[Attempt]


@dataclass(frozen=True, slots=True)
class Preliminary:
    """A preliminary result, which is not an attempt yet."""


ResultClass = Ordered | Retest | Unordered | Repeat | Correction | Withdrawal | Preliminary


def classify(case: Case, result: Result, in_message: Collection[str]) -> ResultClass:
    """Work out what a result means for its case, such as a retest or a repeat.

    `in_message` are the attributes of the message that the result came in.
    """
    attempts = case.attempts_at(result.attribute)
    match result.status:
        case "preliminary":
            return Preliminary()
        case "withdrawn":
            return _classify_withdrawal(attempts, result)
        case "corrected":
            return _classify_correction(case, attempts, result, in_message)
        case "final" | "unobtainable":
            return _classify_final(case, attempts, result, in_message)


def _classify_withdrawal(attempts: Attempts, result: Result) -> Withdrawal | Repeat:
    withdrawn = attempts.withdrawn_by(result)
    are_gone = all(each.status == "withdrawn" for each in withdrawn)
    if withdrawn and are_gone and attempts.counting not in withdrawn:
        return Repeat(withdrawn[-1])
    return Withdrawal(withdrawn)


def _classify_correction(
    case: Case, attempts: Attempts, result: Result, in_message: Collection[str]
) -> Ordered | Correction | Repeat:
    # If it is the first word about an order, it shows that the test was run.
    order = _named_order(case, result)
    if order is None and not attempts.all:
        order = _open_order(case, result, in_message) or _ended_order(case, result)
    if order:
        return Ordered(order)
    attempt = attempts.corrected_by(result)
    if attempt is None or attempt.status != "corrected":
        return Correction(attempt)
    current = case.values[result.attribute] if attempt is attempts.counting else attempt.value
    return Repeat(attempt) if result.value == current else Correction(attempt)


def _classify_final(
    case: Case, attempts: Attempts, result: Result, in_message: Collection[str]
) -> Ordered | Retest | Unordered | Repeat | Correction:
    earlier = attempts.reported_by(result)
    is_withdrawn = earlier is not None and earlier.is_withdrawn_in_advance
    order = _named_order(case, result)
    if order is None and (earlier is None or is_withdrawn):
        order = _open_order(case, result, in_message) or _ended_order(case, result)
    elif order is None and earlier and not _is_certainly(earlier, result):
        # It may be a copy, but a rerun may well give the same value.
        order = _open_order(case, result, in_message) or _ended_order_run_anyway(
            case, result, earlier
        )
    if order:
        return Ordered(order, is_withdrawn)
    if earlier:
        return Correction(earlier) if earlier.is_revised_by(result) else Repeat(earlier)
    runs = [each for each in attempts.all if each.values]
    if result.status == "unobtainable":  # only a time of its own shows that it was a further run
        is_further_run = all(each.has_other_time(result) for each in runs)
        return Retest() if runs and is_further_run else Unordered()
    return Retest() if runs else Unordered()


def _is_certainly(attempt: Attempt, result: Result) -> bool:
    names_its_order = result.order_id is not None and result.order_id == attempt.order_id
    has_its_time = result.observed_at in attempt.times and not is_date(result.observed_at or "")
    return attempt.is_same_observation(result) or has_its_time or names_its_order


def _named_order(case: Case, result: Result) -> Order | None:
    """Find the order that a result names, if it still waits for that attribute.

    A message has one order id, but may carry the values of other orders too.
    """
    order = case.order(result.order_id)
    return order if order and result.attribute in order.unanswered else None


def _open_order(case: Case, result: Result, in_message: Collection[str]) -> Order | None:
    """Find the open order that a result answers.

    Of several, it is one that has been begun, or else the largest that the message completes.
    """

    def likelihood(order: Order) -> tuple[bool, int]:
        is_completed = all(name in in_message for name in order.unanswered)
        return order.charged, len(order.unanswered) if is_completed else 0

    waiting = [order for order in case.open_orders if result.attribute in order.unanswered]
    return max(waiting, key=likelihood, default=None)


def _ended_order(case: Case, result: Result) -> Order | None:
    """The latest order that this result would be late for, unless it is a rerun of another."""
    named = case.order(result.order_id)
    if named and result.attribute in named.attributes:
        return None
    return next(
        (each for each in reversed(case.orders) if result.attribute in each.unanswered), None
    )


def _ended_order_run_anyway(case: Case, result: Result, earlier: Attempt) -> Order | None:
    """Find the ended order that a result answers late, if there is one.

    A value seen before is a late answer only with some sign that the order was carried out.
    """
    order = _ended_order(case, result)
    if order is None or order.charged:
        return order
    return order if result.observed_at and order.sequence > earlier.sequence else None

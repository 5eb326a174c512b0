"""What a classified result does to the value that counts."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, assert_never

from probewise.cases.events import Effect
from probewise.cases.inputs import Result
from probewise.cases.results.attempts import Attempt, Attempts
from probewise.cases.results.classification import (
    Correction,
    Ordered,
    Preliminary,
    Repeat,
    ResultClass,
    Retest,
    Unordered,
    Withdrawal,
)
from probewise.cases.state import Case, Order
from probewise.terms.values import Value

RetestRule = Literal["latest", "first"]
_FIRST_COUNTS = "The first attempt counts."
_CORRECTION_STANDS = "A correction stands unless a final result is observed later."
_WITHDRAWN = "This value has been withdrawn."


class ValueChange(NamedTuple):
    effect: Effect
    note: str | None = None
    restored_value: Value = None


_SET = ValueChange("set")


def effect_of(
    case: Case, result: Result, classed: ResultClass, rule: RetestRule, received_at: str
) -> ValueChange:
    if case.status == "cancelled":
        return _unchanged("The case is cancelled.")
    attempts = case.attempts_at(result.attribute)
    has_value = case.values.get(result.attribute) is not None
    counting = attempts.counting if has_value else None
    match classed:
        case Preliminary():
            return _unchanged("A preliminary result does not count.")
        case Ordered(is_withdrawn=True):
            return _unchanged(_WITHDRAWN)
        case Ordered(order):
            return _of_new_attempt(result, order, counting, rule, received_at)
        case Retest() | Unordered():
            return _of_new_attempt(result, None, counting, rule, received_at)
        case Repeat(attempt):
            return _unchanged(_why_repeat_does_nothing(result, attempt))
        case Correction(attempt):
            return _of_correction(attempt, counting, rule)
        case Withdrawal(withdrawn):
            return _of_withdrawal(withdrawn, attempts, rule)
        case _:
            assert_never(classed)


def _unchanged(note: str) -> ValueChange:
    return ValueChange("none", note)


def _of_new_attempt(
    result: Result,
    order: Order | None,
    counting: Attempt | None,
    rule: RetestRule,
    received_at: str,
) -> ValueChange:
    if counting is None or result.status == "corrected":
        return _SET
    if result.status == "unobtainable":
        return _unchanged("A value is already known.")
    observed, observed_before = result.observed_at, counting.time_to_compare(result, received_at)
    is_earlier = bool(observed and observed_before and observed < observed_before)
    if rule == "first":
        return _SET if is_earlier and counting.status == "final" else _unchanged(_FIRST_COUNTS)
    was_ordered_since = order is not None and order.sequence > counting.sequence
    # The result of a later order is the later one, whatever the instrument's clock says.
    if is_earlier and not (order and was_ordered_since and result.order_id == order.id):
        return _unchanged("The value that counts was observed later.")
    if counting.status == "corrected":
        is_later = (observed or "") > (observed_before or counting.received_at)
        if not (is_later or was_ordered_since):
            return _unchanged(_CORRECTION_STANDS)
    return _SET


def _why_repeat_does_nothing(result: Result, attempt: Attempt) -> str:
    if attempt.status == "withdrawn":
        return _WITHDRAWN
    if attempt.status == "corrected" and result.value != attempt.value:
        return _CORRECTION_STANDS
    if result.value is None and attempt.value is not None:
        return "A value is already known."
    return "It repeats an earlier result."


def _of_correction(
    attempt: Attempt | None, counting: Attempt | None, rule: RetestRule
) -> ValueChange:
    if attempt is None or counting is None or attempt is counting:
        return _SET
    if attempt.value is None and _preferred([counting, attempt], rule) is attempt:
        return _SET
    return _unchanged("It corrects an attempt that does not count.")


def _of_withdrawal(withdrawn: list[Attempt], attempts: Attempts, rule: RetestRule) -> ValueChange:
    if attempts.counting is None:
        return _unchanged("There is no value to remove.")
    if attempts.counting not in withdrawn:
        return _unchanged("The value that counts comes from another result.")
    left = [each for each in attempts.all if each.value is not None and each not in withdrawn]
    if not left:
        return ValueChange("remove")
    return ValueChange("restore", restored_value=_preferred(left, rule).value)


def _preferred(attempts: Sequence[Attempt], rule: RetestRule) -> Attempt:
    """Choose the first or latest attempt: by time if all have one, or else by arrival."""
    have_times = all(each.observed_at for each in attempts)
    in_turn = sorted(
        attempts, key=lambda each: (each.observed_at if have_times else "", each.number)
    )
    return in_turn[0] if rule == "first" else in_turn[-1]

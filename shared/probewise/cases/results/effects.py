"""What a classified result does to the value that counts."""

from collections.abc import Sequence
from datetime import tzinfo
from typing import Literal, NamedTuple, assert_never

from probewise.cases.events import Effect
from probewise.cases.inputs import Result
from probewise.cases.results.attempts import Attempt, Attempts
from probewise.cases.results.chronology import Chronology, possible_chronologies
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


class UnknownTurnError(Exception):
    """Which value counts depends on the instant of a local time, and that is not known."""

    def __init__(self, attribute: str) -> None:
        super().__init__(attribute)
        self.attribute = attribute


def effect_of(
    case: Case,
    result: Result,
    classed: ResultClass,
    rule: RetestRule,
    received_at: str,
    zone: tzinfo | None,
) -> ValueChange:
    """Work out what a result does to its attribute's value.

    Raises `UnknownTurnError` unless every reading of the times leaves the same value.
    """
    if case.status == "cancelled":
        return _unchanged("The case is cancelled.")
    attempts = case.attempts_at(result.attribute)
    if result.status in ("corrected", "withdrawn") and attempts.is_unclear_which(result):
        raise UnknownTurnError(result.attribute)
    changes = [
        _effect_under(chronology, case, result, classed, rule)
        for chronology in possible_chronologies(result, received_at, attempts.all, zone)
    ]
    after = {"set": result.value, "none": case.values.get(result.attribute)}
    if len({after.get(each.effect, each.restored_value) for each in changes}) > 1:
        raise UnknownTurnError(result.attribute)
    return changes[0]


def _effect_under(
    chronology: Chronology, case: Case, result: Result, classed: ResultClass, rule: RetestRule
) -> ValueChange:
    attempts = case.attempts_at(result.attribute)
    has_value = case.values.get(result.attribute) is not None
    counting = attempts.counting if has_value else None
    match classed:
        case Preliminary():
            return _unchanged("A preliminary result does not count.")
        case Ordered(is_withdrawn=True):
            return _unchanged(_WITHDRAWN)
        case Ordered(order):
            return _of_new_attempt(result, order, attempts, counting, rule, chronology)
        case Retest() | Unordered():
            return _of_new_attempt(result, None, attempts, counting, rule, chronology)
        case Repeat(attempt) if _is_rerun_after_correction(result, attempt, counting, chronology):
            return _of_new_attempt(result, None, attempts, counting, rule, chronology)
        case Repeat(attempt):
            return _unchanged(_why_repeat_does_nothing(result, attempt))
        case Correction(attempt):
            return _of_correction(attempt, counting, rule, chronology)
        case Withdrawal(withdrawn):
            return _of_withdrawal(withdrawn, attempts, rule, chronology)
        case _:
            assert_never(classed)


def _unchanged(note: str) -> ValueChange:
    return ValueChange("none", note)


def _of_new_attempt(
    result: Result,
    order: Order | None,
    attempts: Attempts,
    counting: Attempt | None,
    rule: RetestRule,
    chronology: Chronology,
) -> ValueChange:
    if counting is None or result.status == "corrected":
        return _SET
    if result.status == "unobtainable":
        return _unchanged("A value is already known.")
    turns = {chronology.turn_of(result, each) for each in attempts.that_may_count()}
    is_earlier = turns == {"earlier"} if rule == "first" else "earlier" in turns
    if rule == "first":
        return _SET if is_earlier and counting.status == "final" else _unchanged(_FIRST_COUNTS)
    was_ordered_since = order is not None and order.sequence > counting.sequence
    # The result of a later order is the later one, whatever the instrument's clock says.
    if is_earlier and not (order and was_ordered_since and result.order_id == order.id):
        return _unchanged("The value that counts was observed later.")
    is_later = was_ordered_since or chronology.is_observed_since(result, counting)
    return (
        _unchanged(_CORRECTION_STANDS) if counting.status == "corrected" and not is_later else _SET
    )


def _is_rerun_after_correction(
    result: Result, attempt: Attempt, counting: Attempt | None, chronology: Chronology
) -> bool:
    """Tell whether what looks like a correction's late original was observed after it had come.

    Classification knows no time zone, so it cannot see this of a local time.
    """
    is_overtaken = attempt is counting and attempt.lacks_final and result.status == "final"
    is_unnamed = not attempt.is_same_observation(result)
    return is_overtaken and is_unnamed and chronology.is_observed_after_receipt(result, attempt)


def _why_repeat_does_nothing(result: Result, attempt: Attempt) -> str:
    if attempt.status == "withdrawn":
        return _WITHDRAWN
    if attempt.status == "corrected" and result.value != attempt.value:
        return _CORRECTION_STANDS
    if result.value is None and attempt.value is not None:
        return "A value is already known."
    return "It repeats an earlier result."


def _of_correction(
    attempt: Attempt | None, counting: Attempt | None, rule: RetestRule, chronology: Chronology
) -> ValueChange:
    if attempt is None or counting is None or attempt is counting:
        return _SET
    if attempt.value is None and _preferred([counting, attempt], rule, chronology) is attempt:
        return _SET
    return _unchanged("It corrects an attempt that does not count.")


def _of_withdrawal(
    withdrawn: list[Attempt], attempts: Attempts, rule: RetestRule, chronology: Chronology
) -> ValueChange:
    if attempts.counting is None:
        return _unchanged("There is no value to remove.")
    if attempts.counting not in withdrawn:
        return _unchanged("The value that counts comes from another result.")
    left = [each for each in attempts.all if each.value is not None and each not in withdrawn]
    if not left:
        return ValueChange("remove")
    return ValueChange("restore", restored_value=_preferred(left, rule, chronology).value)


def _preferred(attempts: Sequence[Attempt], rule: RetestRule, chronology: Chronology) -> Attempt:
    return chronology.in_turn(attempts)[0 if rule == "first" else -1]

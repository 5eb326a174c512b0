"""What a result does to a case: whether it counts, which order it answers, and what it costs."""

from decimal import Decimal
from typing import Literal

from probewise.cases.inputs import Result
from probewise.cases.journal import Journal
from probewise.cases.state import ANSWERS, Case, Order, Reading, fingerprint
from probewise.learn.money import money_text

Effect = Literal["set", "remove", "none"]


def record(journal: Journal, result: Result, actor: str, received_at: str) -> bool:
    """Log and charge one result. True if it brought a value that nobody had ordered."""
    case = journal.case
    reading = case.readings.get(result.attribute) or Reading()
    data = result.model_dump(exclude_none=True) | {"value": result.value}
    order = _order_answered(case, result, reading)
    if order is None and reading.last == fingerprint(data):
        return False  # the very same message again
    retest = (
        order is None
        and result.status == "final"
        and bool(reading.attempts)
        and result.value not in reading.attempts
        and not (result.attribute in case.values and result.value == case.values[result.attribute])
        and case.status != "cancelled"
    )
    effect, note = _effect(journal, result, reading, order)
    data |= {
        "received_at": received_at,
        "answers": order and order.id,
        "retest": retest,
        "effect": effect,
    }
    journal.write("result", data | ({"note": note} if note else {}), actor)
    if order and not order.charged:
        for fee, amount in order.fees.items():
            if fee not in case.fees_paid:
                _charge(journal, "fee", fee, amount, order.id)
        _charge(journal, "test", order.test, order.price, order.id)
    elif retest:
        _charge_retest(journal, result.attribute)
    return effect == "set" and order is None


def _order_answered(case: Case, result: Result, reading: Reading) -> Order | None:
    if result.status not in ANSWERS:
        return None
    waiting = [order for order in case.orders if result.attribute in order.unanswered]
    if result.order_id and case.order(result.order_id):
        return next((order for order in waiting if order.id == result.order_id), None)
    # A value seen before is far likelier a second delivery than a late answer to an ended order.
    late = [] if result.value in reading.attempts else waiting[::-1]
    return next((order for order in waiting if order.status == "open"), late[0] if late else None)


def _effect(
    journal: Journal, result: Result, reading: Reading, order: Order | None
) -> tuple[Effect, str | None]:
    """Whether the result sets or removes the value that counts and, if neither, why not."""
    case, name = journal.case, result.attribute
    observed, current = result.observed_at, reading.observed_at
    has_value = case.values.get(name) is not None
    if case.status == "cancelled":
        return "none", "The case is cancelled."
    if result.status == "preliminary":
        return "none", "A preliminary result does not count."
    if result.status == "unobtainable":
        return ("none", "A value is already known.") if has_value else ("set", None)
    keeps_first = journal.problem.attributes[name].retest == "first"
    if has_value and observed and current and observed != current:
        is_later = observed > current
        if result.status == "final" and keeps_first and reading.status == "final":
            return ("none", "The first attempt counts.") if is_later else ("set", None)
        if not is_later:
            return "none", "The value that counts was observed later."
    if result.status == "withdrawn":
        return ("remove", None) if name in case.values else ("none", "There is no value to remove.")
    if result.status == "corrected":
        return "set", None

    observed_later = observed is not None and observed > (current or reading.received_at)
    if has_value and keeps_first:
        return "none", "The first attempt counts."
    if reading.status == "corrected" and not observed_later and not _ordered_since(order, reading):
        return "none", "A correction stands unless a final result is observed later."
    withdrawn = reading.status == "withdrawn" and result.value in reading.attempts
    if withdrawn and not (order or observed_later):
        return "none", "This value has been withdrawn."
    return "set", None


def _ordered_since(order: Order | None, reading: Reading) -> bool:
    """Whether a person asked for this attempt after the value that counts was in."""
    return order is not None and order.by == "person" and order.placed_at >= reading.received_at


def _charge_retest(journal: Journal, attribute: str) -> None:
    """Charge the test that gave the first attempt, and a panel once for all of its values."""
    case, tests = journal.case, journal.problem.tests
    earlier = [o.test for o in case.orders if o.charged and attribute in o.attributes]
    sources = [name for name, test in tests.items() if attribute in test.attributes]
    name = earlier[-1] if earlier else min(sources, key=lambda name: (tests[name].price, name))
    if case.readings[attribute].retests > case.retests.get(name, 0):
        _charge(journal, "retest", name, tests[name].price, None)


def _charge(journal: Journal, kind: str, name: str, amount: Decimal, order_id: str | None) -> None:
    data = {"kind": kind, "name": name, "amount": money_text(amount), "order_id": order_id}
    journal.write("charge", data)

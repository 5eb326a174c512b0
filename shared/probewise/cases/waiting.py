"""Values that come without an order: those in hand, and those of tests that others have ordered."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from probewise.cases.events import TestsExpected, ValuesAwaited, ValuesOverdue
from probewise.cases.history.chain import instant
from probewise.cases.history.journal import Journal
from probewise.cases.inputs import OutsideOrder, Result


def note_outside_order(journal: Journal, order: OutsideOrder, actor: str, received_at: str) -> bool:
    """Note which tests someone else has ordered, and tell whether that is news.

    A test that the case has ordered itself stays its own, since a lab system may echo our orders.
    """
    case = journal.case
    own = {each.test for each in case.open_orders}
    tests = [name for name in case.expected_tests if name not in order.tests]
    if not order.is_cancelled:
        tests += [name for name in dict.fromkeys(order.tests) if name not in own]
    if set(tests) == set(case.expected_tests) or not case.may_order:
        return False
    yielded = (name for test in tests for name in journal.problem.tests[test].attributes)
    attributes = list(dict.fromkeys(yielded))
    journal.write(TestsExpected(tests=tests, attributes=attributes, received_at=received_at), actor)
    return True


def note_pending(journal: Journal, results: Sequence[Result], actor: str, received_at: str) -> bool:
    """Take a reflex case's preliminary results for outside orders, and tell whether that is news.

    Such a result, even without a value, shows that its test is under way, until it is withdrawn.
    """
    case, problem, is_news = journal.case, journal.problem, False
    statuses = {each.attribute: each.status for each in results} if problem.is_reflex else {}
    on_order = {name for order in case.open_orders for name in order.attributes}
    for name, status in statuses.items():
        is_lacking = not (name in case.values or name in problem.known or name in on_order)
        if is_lacking and status in ("preliminary", "withdrawn"):
            tests = [problem.cheapest_test_for(name)]
            order = OutsideOrder(tests=tests, is_cancelled=status == "withdrawn")
            is_news |= note_outside_order(journal, order, actor, received_at)
    return is_news


def wait_for(journal: Journal, attributes: Sequence[str]) -> None:
    """Let the case wait for these values. A wait that has begun keeps its deadline."""
    case = journal.case
    if set(attributes) == set(case.awaited):
        return
    span = timedelta(seconds=journal.problem.known_deadline)
    until = case.wait.until if case.wait else instant(datetime.fromisoformat(journal.now) + span)
    journal.write(ValuesAwaited(attributes=list(attributes), until=until))


def end_overdue_wait(journal: Journal) -> None:
    case = journal.case
    if case.wait and case.wait.until <= journal.now:
        journal.write(ValuesOverdue(attributes=case.awaited))

"""One case that is worked up in one go, as a station does it, without writing events.

It must tell the model just what the state machine would, which tests/cases/test_workup.py checks.
Hashing events and wording reasons would take longer than the decisions themselves.
"""

from collections.abc import Mapping
from decimal import Decimal

from probewise.cases.charges import fees_due
from probewise.cases.state import Case, Disposition, Order
from probewise.deciding.batch import Known
from probewise.deciding.decision import Decision
from probewise.deciding.model import Model
from probewise.terms.values import Value


class Workup:
    """The testing of one case in memory, from its first decision to its last.

    Attributes:
        decision: The latest one.
        tests: Those that have been run, in order.
        policy_answer: For a fully tested case, how it would have ended without the other tests.
    """

    decision: Decision

    def __init__(
        self,
        model: Model,
        given: Mapping[str, Value],
        *,
        fully_tested: bool,
        all_tests_because: str | None = None,
    ) -> None:
        self._model, self._problem, self._fully_tested = model, model.problem, fully_tested
        self._case = Case("", "", None, 0, values=dict(given), all_tests_because=all_tests_because)
        self._open: dict[str, Order] = {}
        self._rounds_used: set[int] = set()
        self._rules_may_order, self._is_in_turn = set(self._problem.ordered_by_rules), True
        self.tests: list[str] = []
        self.policy_answer: Disposition | None = None
        self._decide()

    @property
    def on_order(self) -> list[str]:
        """The tests that are on order. There are none once the case is finished."""
        return list(self._open)

    @property
    def next_test(self) -> str | None:
        return next(iter(self._open), None)

    def is_on_order(self, test: str) -> bool:
        return test in self._open

    @property
    def values(self) -> dict[str, Value]:
        return self._case.values

    @property
    def spent(self) -> Decimal:
        return self._case.spent

    def record(self, test: str, values: Mapping[str, Value], shared_by: int | None = None) -> None:
        """Record a test's results, and decide again if that is due.

        `test` must be on order, and `values` must have each of its attributes. The test's price is
        `shared_by` so many units, or else by one at each site.
        """
        self._is_in_turn &= test == self.next_test
        case, order = self._case, self._open.pop(test)
        for name, value in values.items():
            is_latest = value is not None and self._problem.attributes[name].retest == "latest"
            if is_latest or case.values.get(name) is None:
                case.values[name] = value
        unpaid = [fee for fee in order.fees if fee not in case.fees_paid]
        case.spent += sum(
            (order.fees[fee] for fee in unpaid), self._problem.unit_price(test, shared_by)
        )
        case.fees_paid += unpaid
        self.tests.append(test)
        self._rounds_used.add(order.round)
        if self._problem.has_overlapping_tests:
            self._open = {n: o for n, o in self._open.items() if not case.has_all(o.attributes)}
        if not self._open or self._may_change_round(values):
            self._decide()

    def _may_change_round(self, values: Mapping[str, Value]) -> bool:
        """Tell whether these new values might end the case, or add an order, while others are open.

        Only a rule or a program's lost step can do that. Asking the model after every test of a
        long round would take a time that grows with the square of the tests.
        """
        problem = self._problem
        if not problem.decides_within_rounds:
            return False
        if problem.defining_rules or problem.has_overlapping_tests or not self._is_in_turn:
            return True
        if self._rules_may_order and not problem.program:  # under one, they wait for their turn
            return True
        return any(problem.may_meet_a_rule(name, value) for name, value in values.items())

    def _ask(self) -> Decision:
        return self._model.decide([self._known()])[0]

    def _decide(self) -> None:
        self.decision = self._ask()
        if self.decision.finished:
            self._open.clear()
            if self._fully_tested and self.policy_answer is None:
                own = self.decision.reasons["policy_answer"] if self._problem.program else None
                self.policy_answer = Disposition(own["label"] if own else self.decision.label)
                self._decide()
        elif self.decision.order:
            self._case.rounds += 1
            self._open |= {test: self._order(test) for test in self.decision.order}
            self._rules_may_order.difference_update(self.decision.order)

    def _order(self, name: str) -> Order:
        case, test = self._case, self._problem.tests[name]
        fees = fees_due(case, self._problem, name)
        price = self._problem.unit_price(name)
        return Order("", name, list(test.attributes), price, "", [], fees, round=case.rounds)

    def _known(self) -> Known:
        case, awaited = self._case, list(self._open.values())
        return Known(
            values=case.values,
            ordered=self.tests,
            pending=self._open,
            spent=case.committed(awaited),
            rounds=len(self._rounds_used | {order.round for order in awaited}),
            fees_paid=case.fees_paid,
            wants_everything=self.policy_answer is not None,
            free_blanks=[name for name, value in case.values.items() if value is None],
            may_wait=False,
            is_drawn=self._fully_tested and self.policy_answer is None,
            all_tests_because=case.all_tests_because,
        )

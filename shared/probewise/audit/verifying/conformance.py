"""Checks that a case's history is one that the state machine could have written.

The rules hold for the histories of every release. They cover which event may follow which, who
writes it, and its amounts. They do not cover how a result was classified, which releases have done
differently, nor what the model answered, which a replay shows.
"""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple, assert_never

from probewise.cases import events
from probewise.cases.administration import AdministrativeChange
from probewise.cases.history.chain import SYSTEM, Change, Event
from probewise.cases.state import Case, Order
from probewise.deciding.defining_test import measured_label
from probewise.terms.money import share_of
from probewise.terms.problem import Problem
from probewise.terms.program import bins_in
from probewise.terms.values import Value


class Prices(NamedTuple):
    """The prices of one revision."""

    tests: Mapping[str, Decimal]
    fees: Mapping[str, Decimal]
    sites: int

    @staticmethod
    def of(terms: Problem) -> "Prices":
        tests = {name: test.price for name, test in terms.tests.items()}
        return Prices(tests, terms.fees, terms.sites)

    def allows(self, test: str, amount: Decimal) -> bool:
        """Tell whether this is the test's price, or an equal share of it for some of the sites."""
        shares = (share_of(self.tests[test], parts) for parts in range(self.sites, 0, -1))
        return test in self.tests and amount in shares


class ModelTerms(NamedTuple):
    """The terms of a model that a history must agree with.

    No revision changes the labels, attributes or tests.
    """

    problem: Problem  # under any one revision
    prices: dict[int, Prices]  # by revision


class HistoryError(Exception):
    def __init__(self, sequence: int, fault: str) -> None:
        super().__init__(fault)
        self.sequence = sequence


_BY_THE_SERVICE = (
    events.DecisionMade,
    events.Charged,
    events.OrderFulfilled,
    events.OrderExpired,
    events.PolicyLabelled,
    events.Referred,
    events.CaseResumed,
    events.ValuesAwaited,
    events.ValuesOverdue,
)
_BY_A_SENDER = (
    events.CaseOpened,
    events.ResultRecorded,
    events.OrderClaimed,
    events.OrderRefused,
    events.CaseCancelled,
    events.CaseSuperseded,
    events.TestsExpected,
    events.RequestIgnored,
    events.ResultHeld,
    events.FailureUnexplained,
    events.ValueConfirmed,
    events.LabelNoted,
)
_NEVER_IN_SHADOW = (
    events.DecisionMade,
    events.OrderPlaced,
    events.Charged,
    events.Labelled,
    events.Referred,
)
_CAUSES_TO_DECIDE = (
    events.CaseOpened,
    events.ResultRecorded,
    events.Charged,
    events.OrderPlaced,
    events.OrderFulfilled,
    events.OrderCancelled,
    events.OrderExpired,
    events.OrderRefused,
    events.PolicyLabelled,
    events.ResultHeld,
    events.FailureUnexplained,
    events.ValueConfirmed,
    events.CaseResumed,
    events.TestsExpected,
    events.ValuesOverdue,
)
_Wait = events.TestsExpected | events.ValuesAwaited | events.ValuesOverdue
_EndOfOrder = (
    events.OrderFulfilled | events.OrderCancelled | events.OrderExpired | events.OrderRefused
)
_ENDINGS = (events.PolicyLabelled, events.Labelled, events.Referred)


def conforming_case(history: Sequence[Event], models: Mapping[tuple[str, int], ModelTerms]) -> Case:
    """Fold `history` into a case, checking each event.

    Raises `HistoryError` at the first event that breaks a rule.
    """
    opened = history[0].data
    if not isinstance(opened, events.CaseOpened):
        raise HistoryError(1, "a case's history starts with its opening")
    terms = models.get((opened.problem, opened.model_version))
    if terms is None:
        raise HistoryError(1, "its model was never published")
    case = Case(history[0].case_id, opened.problem, opened.reference, opened.model_version)
    checker = _Checker(case, terms)
    for event in history:
        checker.take(event)
    checker.end_batch()
    return case


class _Checker:
    """A check of one history against the rules, event by event.

    The events of one batch share their time. What one of them calls for comes in that batch.
    """

    def __init__(self, case: Case, terms: ModelTerms) -> None:
        self._case, self._terms = case, terms
        self._sequence = 0
        self._decided_on: dict[str, Value] = {}  # the values at the latest decision
        # Of the present batch:
        self._previous: Event | None = None
        self._result: events.ResultRecorded | None = None  # that may still be charged for
        self._decision: events.DecisionMade | None = None  # that may still be carried out
        self._unpaid: Order | None = None  # answered, and not charged yet
        self._to_order: list[str] = []
        self._must_end = False  # the decision calls for a label or a referral
        self._cancelling: str | None = None  # the sender whose request is cancelling orders

    def take(self, event: Event) -> None:
        case, change = self._case, event.data
        if event.time < case.updated_at:
            raise HistoryError(event.sequence, "it is dated before the event that it follows")
        if self._previous and event.time != self._previous.time:
            self.end_batch()
        self._sequence = event.sequence
        self._check_writer(event)
        is_out_of_place = case.shadow and isinstance(change, _NEVER_IN_SHADOW)
        self._require(not is_out_of_place, "the case is in shadow")
        self._check_turn(event)
        self._check_content(event)
        if not isinstance(change, events.ResultRecorded | events.Charged):
            self._result = None
        if not isinstance(change, events.DecisionMade | events.OrderCancelled | events.OrderPlaced):
            self._decision, self._must_end = None, False
        is_request = isinstance(change, events.OrderCancelled) and event.actor != SYSTEM
        self._previous, self._cancelling = event, event.actor if is_request else None
        case.apply(event)

    def end_batch(self) -> None:
        case = self._case
        is_owed = self._unpaid or self._to_order or self._must_end or self._cancelling
        self._require(not is_owed, "what it calls for does not follow")
        if case.status == "waiting":
            self._require(
                case.open_orders or case.awaited, "it leaves the case without an order or an answer"
            )
        if case.automatic:
            self._require(case.values == self._decided_on, "a value has changed under the label")
        self._previous = self._result = self._decision = None

    def _check_writer(self, event: Event) -> None:
        if event.actor == SYSTEM:
            self._require(not isinstance(event.data, _BY_A_SENDER), "only a sender brings this")
        else:
            self._require(not isinstance(event.data, _BY_THE_SERVICE), "only workers write this")

    def _check_turn(self, event: Event) -> None:
        change = event.data
        if self._unpaid:
            self._require(isinstance(change, events.Charged), "a charge is missing before it")
        if self._to_order:
            self._require(isinstance(change, events.OrderPlaced), "an order is missing before it")
        if self._must_end:
            is_ending = isinstance(change, (events.OrderCancelled, *_ENDINGS))
            self._require(is_ending and event.actor == SYSTEM, "the decision is not carried out")
        if self._cancelling:
            goes_on = events.OrderCancelled | events.Labelled | events.CaseCancelled
            is_same_request = isinstance(change, goes_on) and event.actor == self._cancelling
            self._require(is_same_request, "the order before it was cancelled without cause")

    def _check_content(self, event: Event) -> None:
        case = self._case
        match change := event.data:
            case events.ResultRecorded():
                self._check_result(change)
            case events.Charged():
                self._check_charge(change)
            case events.DecisionMade():
                self._check_decision(change)
            case events.OrderPlaced():
                self._check_order(change, event)
            case (
                events.OrderFulfilled()
                | events.OrderCancelled()
                | events.OrderExpired()
                | events.OrderRefused()
            ):
                self._check_end_of_order(change, event.time)
            case events.Labelled():
                self._check_label(change, event.actor)
            case events.LabelNoted():
                is_label = change.label in self._terms.problem.labels
                self._require(is_label and case.status == "shadow", "no such label can be noted")
            case events.Referred():
                self._check_referral(change)
            case events.PolicyLabelled():
                self._check_policy_label(change)
            case events.ResultHeld():
                is_known = change.attribute in self._terms.problem.attributes
                self._require(is_known and change.attribute not in case.held, "it cannot be held")
            case events.FailureUnexplained():
                is_news = not case.has_unexplained_failure and case.status != "cancelled"
                self._require(is_news, "it is known already, or the case is cancelled")
            case events.ValueConfirmed():
                is_there = case.values.get(change.attribute) == change.value
                self._require(is_there and case.status != "cancelled", "the case has no such value")
            case events.CaseResumed():
                is_called_for = case.may_resume and self._follows(*_CAUSES_TO_DECIDE)
                self._require(is_called_for, "no such referral can have ended")
            case events.CaseOpened():
                self._require(not case.sequence, "the case is open already")
            case events.OrderClaimed():
                self._require(case.order(change.order_id), "there is no such order")
            case events.CaseCancelled():
                self._require(case.status != "cancelled", "the case is cancelled already")
                self._require(not case.open_orders, "it leaves orders open")
            case events.OutcomeRecorded():
                self._check_outcome(change, event.actor)
            case events.TestsExpected() | events.ValuesAwaited() | events.ValuesOverdue():
                self._check_wait(change, event.time)
            case events.CaseSuperseded() | events.RequestIgnored():
                pass
            case AdministrativeChange():
                self._require(False, "it does not belong in a case's history")
            case _:
                assert_never(change)

    def _check_result(self, result: events.ResultRecorded) -> None:
        case, name = self._case, result.attribute
        self._require(name in self._terms.problem.attributes, "there is no such attribute")
        if result.effect == "set":
            can_have_effect = result.status not in ("preliminary", "withdrawn")
        else:
            can_have_effect = result.status == "withdrawn" and name in case.values
        can_have_effect &= case.status != "cancelled"
        self._require(result.effect == "none" or can_have_effect, "it cannot have this effect")
        if result.answers:
            order = case.order(result.answers)
            is_awaited = order and name in order.unanswered
            self._require(is_awaited and not result.retest, "no such order waits for it")
            self._unpaid = order if order and not order.charged else None
        self._result = result

    def _check_charge(self, charge: events.Charged) -> None:
        order, name = self._unpaid, charge.name
        is_due = order or (self._result and self._result.retest)
        self._require(is_due, "no result calls for it")
        self._require(charge.order_id == (order and order.id), "it names another order")
        if charge.kind == "fee":
            self._require(name not in self._case.fees_paid, "the fee is paid already")
            listed = (prices.fees.get(name) for prices in self._terms.prices.values())
            is_right = order.fees.get(name) == charge.amount if order else charge.amount in listed
        elif order:
            is_right = (charge.kind, name, charge.amount) == ("test", order.test, order.price)
            is_right &= all(fee in self._case.fees_paid for fee in order.fees)
            self._unpaid = self._result = None
        else:
            is_right = charge.kind == "retest" and self._has_cost(name, charge.amount)
            self._result = None
        self._require(is_right, "it is not what was quoted")

    def _check_decision(self, decision: events.DecisionMade) -> None:
        case = self._case
        may_decide = case.status in ("waiting", "referred") or case.automatic
        self._require(may_decide and self._follows(*_CAUSES_TO_DECIDE), "nothing calls for it")
        is_own = decision.model_version == case.model_version
        is_own &= decision.revision in self._terms.prices
        self._require(is_own, "it names another model, or a revision that the model never had")
        answers = bool(decision.order) + (decision.label is not None) + decision.referred
        self._require(answers == 1, "it must either order, label or refer")
        if case.status == "waiting":
            self._to_order, self._must_end = list(decision.order), not decision.order
        else:
            decided = decision.label, decision.reasons.get("basis"), self._bins_of(decision)
            self._must_end = bool(case.automatic) and decided != (case.label, case.basis, case.bins)
        self._decision, self._decided_on = decision, dict(case.values)

    def _check_order(self, placed: events.OrderPlaced, event: Event) -> None:
        case, test = self._case, self._terms.problem.tests.get(placed.test)
        self._require(test and list(test.attributes) == placed.attributes, "there is no such test")
        self._require(placed.order_id == event.id, "its id is not that of its event")
        if event.actor != SYSTEM:
            self._require(
                placed.by == "person" and case.status != "cancelled", "nobody may order it"
            )
            is_listed = self._has_cost(placed.test, placed.price)
        elif self._decision and self._to_order:
            self._require(placed.test == self._to_order.pop(0), "the decision orders another test")
            prices = self._terms.prices[self._decision.revision]
            is_listed = prices.allows(placed.test, placed.price)
        else:
            expired = self._previous and self._previous.data
            is_again = isinstance(expired, events.OrderExpired) and expired.test == placed.test
            self._require(is_again, "no decision orders it")
            is_listed = self._has_cost(placed.test, placed.price)
        self._require(is_listed, "its price is not that of the terms")
        if not self._to_order:
            self._decision = None

    def _check_end_of_order(self, change: _EndOfOrder, time: str) -> None:
        order = self._case.order(change.order_id)
        if order is None or (order.status, order.test) != ("open", change.test):
            raise HistoryError(self._sequence, "no such order is open")
        if isinstance(change, events.OrderExpired):
            self._require(order.deadline and order.deadline <= time, "the order is not overdue")
        if isinstance(change, events.OrderFulfilled):
            self._require(not order.unanswered, "the order still waits for a result")

    def _check_policy_label(self, answer: events.PolicyLabelled) -> None:
        decision = self._decision
        if not (decision and self._must_end and self._awaits_policy_label()):
            raise HistoryError(self._sequence, "no decision gives this answer")
        own = decision.reasons.get("policy_answer") or {"label": decision.label}
        self._require(answer.label == own["label"], "no decision gives this answer")
        spent = Decimal(own.get("spent", self._case.spent))
        self._require(answer.spent == spent, "its spend is not that of the charges")

    def _bins_of(self, decision: events.DecisionMade) -> dict[str, int]:
        return self._case.bins_under(decision.label, decision.reasons, self._terms.problem)

    def _check_label(self, labelled: events.Labelled, actor: str) -> None:
        case = self._case
        if actor != SYSTEM:
            is_given = not (labelled.automatic or labelled.flagged or case.open_orders)
            self._require(is_given and case.status != "cancelled", "no person can have given it")
        elif labelled.automatic:
            self._require(self._is_decided(labelled.label), "no decision gives this label")
            basis = self._decision and self._decision.reasons.get("basis")
            self._require(labelled.basis == basis, "its basis is not that of the decision")
            bins = bins_in({"bin": labelled.bin, "soft_bin": labelled.soft_bin})
            is_its_bin = self._decision and bins == self._bins_of(self._decision)
            self._require(is_its_bin, "its bin is not that of the decision")
        else:  # a forcing rule or a tester's verdict flags a person's label, and leaves it as it is
            stands = case.automatic is False and labelled.label == case.label and labelled.flagged
            self._require(stands and self._follows(*_CAUSES_TO_DECIDE), "no person has given it")
        self._require(labelled.label in self._terms.problem.labels, "there is no such label")
        stated = labelled.previous_label, labelled.spent, labelled.probabilities
        self._require(
            stated == (case.label, case.spent, case.probabilities),
            "its previous label, spend or probabilities are not the case's",
        )

    def _check_outcome(self, outcome: events.OutcomeRecorded, actor: str) -> None:
        problem = self._terms.problem
        self._require(outcome.measured == (actor == SYSTEM), "only a sender brings this")
        if not outcome.measured:
            self._require(outcome.label in problem.labels, "there is no such label")
        elif outcome.label is None:
            self._require(self._case.is_outcome_measured, "no measured outcome stands")
        else:
            value = (
                self._case.values.get(problem.label_from.attribute) if problem.label_from else None
            )
            is_given = value is not None and measured_label(problem, value) == outcome.label
            self._require(is_given, "no result gives this outcome")

    def _check_wait(self, change: _Wait, time: str) -> None:
        case, problem = self._case, self._terms.problem
        may_wait = case.may_order if isinstance(change, events.TestsExpected) else case.may_wait
        self._require(may_wait, "the case cannot wait for values")
        match change:
            case events.TestsExpected():
                self._require(problem.tests.keys() >= {*change.tests}, "there is no such test")
            case events.ValuesAwaited():
                due = {*problem.known, *case.expected} - case.values.keys()
                self._require(due.issuperset(change.attributes), "no such value is to come")
            case events.ValuesOverdue():
                self._require(case.wait and case.wait.until <= time, "no wait is overdue")

    def _check_referral(self, referred: events.Referred) -> None:
        case = self._case
        if self._decision:
            is_called_for = self._decision.referred or (case.automatic and referred.flagged)
        else:  # the model has failed, or the tester has failed the unit
            is_called_for = referred.flagged and self._follows(*_CAUSES_TO_DECIDE)
        self._require(is_called_for and case.status != "cancelled", "no decision refers the case")
        self._require(referred.previous_label == case.label, "its previous label is not the case's")

    def _is_decided(self, label: str) -> bool:
        case, decision = self._case, self._decision
        if decision is None or decision.label != label:
            return False
        if case.status == "referred":
            return bool(decision.reasons["by"] in ("rule", "measurement"))
        return self._must_end and not (case.status == "waiting" and self._awaits_policy_label())

    def _awaits_policy_label(self) -> bool:
        return self._case.fully_tested and self._case.policy_answer is None

    def _follows(self, *kinds: type[Change]) -> bool:
        return self._previous is not None and isinstance(self._previous.data, kinds)

    def _has_cost(self, test: str, amount: Decimal) -> bool:
        """Tell whether `test` had this price under any revision.

        Only a decision names its revision.
        """
        return any(prices.allows(test, amount) for prices in self._terms.prices.values())

    def _require(self, holds: object, fault: str) -> None:
        if not holds:
            raise HistoryError(self._sequence, fault)

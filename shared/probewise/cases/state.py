"""A case as it stands: the fold of its events."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, Literal, assert_never

from pydantic import TypeAdapter

from probewise.cases import events
from probewise.cases.administration import AdministrativeChange
from probewise.cases.history.chain import Event
from probewise.cases.results.attempts import Attempts
from probewise.deciding.basis import Basis, waiting_text
from probewise.deciding.batch import Known
from probewise.deciding.referral_causes import MENDABLE, ReferralCause
from probewise.terms.money import money_text
from probewise.terms.problem import Problem
from probewise.terms.program import bins_in
from probewise.terms.values import Value

Status = Literal["deciding", "waiting", "labelled", "referred", "cancelled", "shadow"]
OrderStatus = Literal["open", "fulfilled", "cancelled", "expired"]

_ZERO = Decimal(0)


@dataclass(slots=True)
class Order:
    id: str
    test: str
    attributes: list[str]
    price: Decimal
    placed_at: str
    unanswered: list[str]
    fees: dict[str, Decimal] = field(default_factory=dict)  # as quoted; each is charged only once
    by: str = "policy"
    attempt: int = 1
    deadline: str | None = None
    status: OrderStatus = "open"
    charged: bool = False
    round: int = 0  # from 1; a person's order belongs to none

    @property
    def sequence(self) -> int:
        """The sequence number of the event that placed the order."""
        return int(self.id.rpartition(".")[2])


_PackedOrder = tuple[
    int, str, Decimal, int, str, list[str] | None, dict[str, Decimal], str | None, bool
]


def _packed(order: Order) -> _PackedOrder:
    """Leave out what all the orders of a compact case have in common. A unit has hundreds."""
    attributes = None if order.attributes == [order.test] else order.attributes
    terms = attributes, order.fees, order.deadline
    return order.sequence, order.test, order.price, order.round, order.by, *terms, order.charged


def _unpacked(packed: _PackedOrder, case: "Case") -> Order:
    sequence, test, price, round, by, attributes, fees, deadline, was_run = packed
    attributes = attributes or [test]
    return Order(
        f"{case.id}.{sequence}",
        test,
        attributes,
        price,
        placed_at=case.opened_at,
        unanswered=[] if was_run else [*attributes],
        fees=fees,
        by=by,
        deadline=deadline,
        status="fulfilled" if was_run else "cancelled",
        charged=was_run,
        round=round,
    )


@dataclass(slots=True)
class Start:
    """The state of a case at its first decision."""

    revision: int
    attributes: list[str]  # those that were known


@dataclass(slots=True)
class Disposition:
    """The first decision that would end the case. A later result or a person may overturn it."""

    label: str | None  # None for a referral


@dataclass(slots=True)
class Referral:
    """The reason why a case is referred."""

    cause: ReferralCause
    attributes: list[str]  # whose values are in doubt
    tests: list[str]  # that are missing


@dataclass(slots=True)
class Wait:
    """A wait for values that come without an order."""

    attributes: list[str]
    until: str


@dataclass(frozen=True, slots=True)
class Archived:
    """Where an archived case's events are: some bytes of a bundle's `events.jsonl`."""

    bundle: str
    start: int
    length: int
    actors: tuple[str, ...] = ()  # of its events, for searches


@dataclass(slots=True)
class Case:
    id: str
    problem: str
    reference: str | None
    model_version: int
    status: Status = "deciding"
    sequence: int = 0
    hash: str | None = None
    updated_at: str = ""
    opened_at: str = ""
    opened_on: str | None = None  # the local date, if it is not the date in UTC
    finished_at: str | None = None
    values: dict[str, Value] = field(default_factory=dict)  # those that count, in order of arrival
    attempts: dict[str, Attempts] = field(default_factory=dict)
    orders: list[Order] = field(default_factory=list)
    expected: list[str] = field(default_factory=list)  # attributes that someone else has ordered
    expected_tests: list[str] = field(default_factory=list)  # the tests that yield those
    wait: Wait | None = None
    is_overdue: bool = False  # such a wait has run out
    given_up: list[str] = field(default_factory=list)
    rounds: int = 0  # that have been ordered
    spent: Decimal = _ZERO
    spent_on_retests: Decimal = _ZERO
    fees_paid: list[str] = field(default_factory=list)
    retests: dict[str, int] = field(default_factory=dict)  # charged so far, by test
    label: str | None = None
    basis: Basis | None = None
    bins: dict[str, int] = field(default_factory=dict)  # `bin` and `soft_bin`, of a failed unit
    automatic: bool | None = None
    flagged: bool = False
    probabilities: dict[str, float] | None = None
    summary: str | None = None
    referral: Referral | None = None  # while it is referred
    held: list[str] = field(default_factory=list)  # attributes whose last result is unusable
    confirmed: dict[str, Value] = field(default_factory=dict)  # values that a person has checked
    unexplained_failure: list[str] | None = None  # the tests that its tester has blamed
    fully_tested: bool = False
    policy_answer: dict[str, str | None] | None = None  # label and spend before the other tests
    start: Start | None = None
    answer: Disposition | None = None
    switched: bool = False  # the off switch made a decision, up to the answer
    outcome: str | None = None
    is_outcome_measured: bool = False
    outranked_outcome: str | None = None  # a sender's, while a measured one stands in its place
    supersedes: str | None = None
    superseded_by: str | None = None
    withdrawn_at: int | None = None  # the event with which a rework has withdrawn its label
    station: str | None = None  # that decided the case itself
    tested_at: str | None = None  # when that station began
    is_compact: bool = False  # only its opening is stored, with a record; it has no `attempts`
    packed_orders: list[_PackedOrder] = field(default_factory=list)  # its `orders`, while stored
    lot: str | None = None
    all_tests_because: str | None = None
    logged: dict[str, int] | None = None  # this and the next five are as in its opening
    shadow: bool = False
    rehearsal: bool = False
    by_result: bool = False
    on_trial: int | None = None
    live_share: float | None = None
    given_label: str | None = None  # by today's practice, in shadow
    last_news_at: str | None = None  # of a new value or a given label; only in shadow or on trial
    archived: Archived | None = None

    def to_json(self) -> str:
        case = self
        if self.is_compact:
            case = replace(self, orders=[], packed_orders=list(map(_packed, self.orders)))
        return _CASE.dump_json(case, exclude_defaults=True).decode()

    @staticmethod
    def from_json(text: str) -> "Case":
        case = _CASE.validate_json(text)
        if case.packed_orders:
            case.orders = [_unpacked(each, case) for each in case.packed_orders]
            case.packed_orders = []
        return case

    @staticmethod
    def from_events(history: list[Event]) -> "Case":
        first = history[0]
        if not isinstance(first.data, events.CaseOpened):
            raise ValueError("a case's history starts with its opening")
        case = Case(
            first.case_id, first.data.problem, first.data.reference, first.data.model_version
        )
        for event in history:
            case.apply(event)
        return case

    @property
    def began_at(self) -> str:
        """The time at which work on the case began.

        That can be before its opening, since a station's case is opened only once its report has
        come.
        """
        return min(filter(None, [self.tested_at, self.opened_at]), default="")

    @property
    def bin(self) -> int | None:
        return self.bins.get("bin")

    @property
    def soft_bin(self) -> int | None:
        return self.bins.get("soft_bin")

    @property
    def has_unexplained_failure(self) -> bool:
        return self.unexplained_failure is not None

    @property
    def may_resume(self) -> bool:
        """Whether it is referred for a cause that a result or a confirmation can remove."""
        return self.referral is not None and self.referral.cause in MENDABLE

    @property
    def awaited(self) -> list[str]:
        """The attributes that it waits for, and that will come without an order."""
        return (
            [name for name in self.wait.attributes if name not in self.values] if self.wait else []
        )

    @property
    def may_order(self) -> bool:
        """Whether the model may still order tests for it, now or once it is taken back.

        A unit that has had a label may have shipped, and one from a station has left the bench.
        """
        is_open = self.status == "waiting" or self.may_resume
        return is_open and not (self.finished_at or self.station)

    @property
    def may_wait(self) -> bool:
        """Whether it may wait for values that come without an order."""
        return self.status == "waiting" and self.may_order and not self.is_overdue

    @property
    def open_orders(self) -> list[Order]:
        return [order for order in self.orders if order.status == "open"]

    def order(self, order_id: str | None) -> Order | None:
        if order_id is None:
            return None
        return next((order for order in reversed(self.orders) if order.id == order_id), None)

    def attempts_at(self, attribute: str) -> Attempts:
        return self.attempts.get(attribute) or Attempts()

    def values_with_expired(self, problem: Problem) -> dict[str, Value]:
        """Return its values, with None for those of the tests that never gave a result."""
        expired = (name for test in self.given_up for name in problem.tests[test].attributes)
        return {**dict.fromkeys(expired), **self.values}

    def bins_under(
        self, label: str | None, reasons: Mapping[str, Any], problem: Problem
    ) -> dict[str, int]:
        """Return the bins that go with a decision. Those in the unit's own log come first."""
        is_failed = label is not None and label == problem.fail_label
        return (self.logged or bins_in(reasons)) if is_failed else {}

    def has_all(self, attributes: list[str] | tuple[str, ...]) -> bool:
        return all(name in self.values for name in attributes)

    def committed(self, orders: list[Order]) -> Decimal:
        """Return what counts against the budget if `orders` are answered. Retests do not count."""
        due = [order for order in orders if not order.charged]
        fees = {fee: amount for order in due for fee, amount in order.fees.items()}
        unpaid = [amount for fee, amount in fees.items() if fee not in self.fees_paid]
        return self.spent - self.spent_on_retests + sum([*(o.price for o in due), *unpaid], _ZERO)

    def known(self, *, without_open_orders: bool = False) -> Known:
        """Collect all that a decision may depend on.

        `without_open_orders` takes them back, together with the money and the round that they use.
        """
        awaited = [] if without_open_orders else self.open_orders
        # A round whose orders were all cancelled unanswered has not been used.
        rounds = {o.round for o in self.orders if o.charged or o.status != "cancelled"} - {0}
        if without_open_orders:
            rounds -= {order.round for order in self.open_orders}
        return Known(
            values=self.values,
            ordered=[o.test for o in self.orders if o.charged and self.has_all(o.attributes)],
            pending=[order.test for order in awaited],
            unavailable=self.given_up,
            spent=self.committed(awaited),
            rounds=len(rounds),
            fees_paid=self.fees_paid,
            wants_everything=self.policy_answer is not None,
            # Where a blank was paid for, so were its fees.
            free_blanks=[name for name, value in self.values.items() if value is None],
            held=[*self.held],
            confirmed=[n for n, value in self.confirmed.items() if self.values.get(n) == value],
            expected=[*self.expected],
            may_wait=self.may_wait,
            has_ended=self.status != "waiting",
            is_drawn=self.fully_tested and self.policy_answer is None,
            all_tests_because=self.all_tests_because,
            out_of_turn=[order.test for order in self.orders if order.by == "person"],
        )

    def apply(self, event: Event) -> None:
        """Update the case with its next event.

        Released histories fold through here too, so it must keep giving what it gave them.
        """
        self.sequence, self.hash, self.updated_at = event.sequence, event.hash, event.time
        match change := event.data:
            case events.ResultRecorded():
                self._apply_result(change, event.sequence)
            case events.Charged():
                self._apply_charge(change)
            case events.DecisionMade():
                self._apply_decision(change)
            case events.TestsExpected() | events.ValuesAwaited() | events.ValuesOverdue():
                self._apply_wait(change)
            case events.OrderPlaced():
                self._apply_order(change, event)
            case events.CaseOpened():
                self._apply_opening(change, event.time)
            case events.OrderFulfilled():
                self._end_order(change.order_id, "fulfilled")
            case events.OrderCancelled():
                self._end_order(change.order_id, "cancelled")
            case events.OrderExpired():
                self._end_order(change.order_id, "expired")
                if change.given_up:
                    self._give_up(change.test)
            case events.OrderRefused():
                self._end_order(change.order_id, "cancelled")
                self._give_up(change.test)
            case events.PolicyLabelled():
                self.policy_answer = {"label": change.label, "spent": money_text(change.spent)}
                self.referral = None
            case events.Labelled():
                self.status, self.label, self.referral = "labelled", change.label, None
                self.automatic, self.flagged = change.automatic, change.flagged
                self.basis, self.bins = (
                    change.basis,
                    bins_in({"bin": change.bin, "soft_bin": change.soft_bin}),
                )
                self.finished_at, self.summary = self.finished_at or event.time, change.reason
            case events.LabelNoted():
                if change.reason and not self.given_label:  # any other may come long afterwards
                    self._note_news(change.received_at)
                self.given_label = change.label
            case events.Referred():
                self.status, self.label, self.automatic = "referred", None, None
                self.flagged, self.summary = change.flagged, change.reason
                if change.cause and change.cause != (self.referral and self.referral.cause):
                    self.referral = Referral(change.cause, [], [])
            case events.ResultHeld():
                self.held.append(change.attribute)
            case events.FailureUnexplained():
                self.unexplained_failure = change.blamed
            case events.ValueConfirmed():
                self.confirmed[change.attribute] = change.value
            case events.CaseResumed():
                self.status, self.flagged, self.referral = "waiting", False, None
                if self.answer and self.answer.label is None and not self.fully_tested:
                    self.answer = None  # the monitor must count the label that follows
            case events.CaseCancelled():
                self.status, self.label, self.automatic = "cancelled", None, None
                self.flagged, self.summary, self.referral = False, change.reason, None
            case events.CaseSuperseded():
                self.superseded_by = change.by
                if change.previous_label:
                    self.withdrawn_at = self.withdrawn_at or event.sequence
            case events.OutcomeRecorded():
                self._apply_outcome(change)
            case events.OrderClaimed() | events.RequestIgnored():
                pass
            case AdministrativeChange():
                raise ValueError(f"{change.type} does not belong in a case's history")
            case _:
                assert_never(change)
        if self.label is None:
            self.basis, self.bins = None, {}
        if self.status == "waiting" and self.awaited:
            self.summary = waiting_text(self.awaited)
        else:
            self.wait = None

    def _apply_opening(self, opened: events.CaseOpened, time: str) -> None:
        self.status, self.opened_at = "shadow" if opened.shadow else "waiting", time
        self.fully_tested, self.supersedes = opened.fully_tested, opened.supersedes
        self.station, self.tested_at = opened.station, opened.tested_at
        self.opened_on, self.lot, self.logged = opened.day, opened.lot, opened.logged
        self.all_tests_because, self.by_result = opened.all_tests_because, opened.by_result
        self.shadow, self.rehearsal = opened.shadow, opened.rehearsal
        self.on_trial, self.live_share = opened.on_trial, opened.live_share
        if opened.shadow:
            self.summary = "It is in shadow, and follows today's practice."

    def _note_news(self, time: str | None) -> None:
        if time and (self.shadow or self.on_trial):
            self.last_news_at = max(self.last_news_at or "", time)

    def _apply_outcome(self, outcome: events.OutcomeRecorded) -> None:
        sent = self.outranked_outcome if self.is_outcome_measured else self.outcome
        self.outcome = outcome.label or sent
        self.is_outcome_measured = outcome.measured and outcome.label is not None
        self.outranked_outcome = sent if self.is_outcome_measured else None

    def _apply_wait(
        self, change: events.TestsExpected | events.ValuesAwaited | events.ValuesOverdue
    ) -> None:
        match change:
            case events.TestsExpected():
                if not set(change.tests) <= set(self.expected_tests):  # the wait begins anew
                    self.wait, self.is_overdue = None, False
                self.expected_tests, self.expected = change.tests, change.attributes
            case events.ValuesAwaited():
                self.wait = Wait(change.attributes, change.until)
            case events.ValuesOverdue():
                self.wait, self.is_overdue = None, True
                self.expected_tests, self.expected = [], []

    def _apply_decision(self, decision: events.DecisionMade) -> None:
        self.probabilities, self.summary = decision.probabilities, decision.reasons["summary"]
        if self.status == "referred" and not decision.referred:
            self.summary = f"It still waits for a person. The model would now say: {self.summary}"
        is_left_to_a_person = self.status == "referred" and not self.may_resume
        if "referral" in decision.reasons and not is_left_to_a_person:
            self.referral = Referral(**decision.reasons["referral"])
        if self.status != "waiting":
            return
        self.wait = None
        self.rounds += bool(decision.order)
        self.start = self.start or Start(decision.revision, list(self.values))
        if self.answer is None:
            self.switched |= decision.reasons["by"] == "switch"
            own = decision.reasons.get("policy_answer", {"label": decision.label})
            self.answer = None if decision.order else Disposition(own["label"])

    def _apply_order(self, placed: events.OrderPlaced, event: Event) -> None:
        order = Order(
            id=event.id,
            test=placed.test,
            attributes=placed.attributes,
            price=placed.price,
            placed_at=event.time,
            unanswered=list(placed.attributes),
            fees=dict(sorted(placed.fees.items())),
            by=placed.by,
            attempt=placed.attempt,
            deadline=placed.deadline,
            round=0 if placed.by == "person" else self.rounds,
        )
        self.orders.append(order)

    def _end_order(self, order_id: str, status: OrderStatus) -> None:
        if order := self.order(order_id):
            order.status = status

    def _give_up(self, test: str) -> None:
        if test not in self.given_up:
            self.given_up.append(test)

    def _apply_result(self, result: events.ResultRecorded, sequence: int) -> None:
        self.attempts.setdefault(result.attribute, Attempts()).apply(result, sequence)
        is_news = result.effect != "none" or result.status in ("corrected", "withdrawn")
        if result.attribute in self.held and (is_news or result.answers or result.retest):
            self.held.remove(result.attribute)
        if result.effect == "set" and result.attribute not in self.values:
            # A station reports afterwards, and has the times of its readings.
            is_reported = self.station and self.logged is None
            self._note_news(result.observed_at if is_reported else result.received_at)
        if result.effect == "set":
            self.values[result.attribute] = result.value
        elif result.effect == "restore":
            self.values[result.attribute] = result.restored_value
        elif result.effect == "remove":
            del self.values[result.attribute]
        if order := self.order(result.answers):
            order.unanswered.remove(result.attribute)
        self._mark_fulfilled_orders()

    def _apply_charge(self, charge: events.Charged) -> None:
        self.spent += charge.amount
        if charge.kind == "fee":
            self.fees_paid.append(charge.name)
        elif charge.kind == "retest":
            self.spent_on_retests += charge.amount
            self.retests[charge.name] = self.retests.get(charge.name, 0) + 1
        elif order := self.order(charge.order_id):
            order.charged = True
            self._mark_fulfilled_orders()

    def _mark_fulfilled_orders(self) -> None:
        for order in self.open_orders:
            # A person may order a panel again; then the values from before do not fulfil it.
            awaits_new_values = order.by == "person" and order.unanswered
            if order.charged and self.has_all(order.attributes) and not awaits_new_values:
                order.status = "fulfilled"


_CASE = TypeAdapter(Case)

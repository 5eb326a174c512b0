"""What can be written into a case's history: one class for each type of event.

A class's fields are the members of the stored `data`. A field with a default is stored only when
it has another value. Stored events never change, so a field can be added, but not renamed.

`make docs` writes docs/reference/events.md from the classes, their docstrings and the fields'
comments.
"""

from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal

from pydantic import PlainSerializer

from probewise.deciding.basis import Basis
from probewise.deciding.case_mode import CaseMode
from probewise.deciding.referral_causes import ReferralCause
from probewise.terms.money import money_text

Amount = Annotated[Decimal, PlainSerializer(money_text, return_type=str, when_used="json")]
ResultStatus = Literal["final", "preliminary", "corrected", "unobtainable", "withdrawn"]
Effect = Literal["set", "remove", "restore", "none"]
"""What a result does to the value that counts. "restore" goes back to another attempt's."""
StationMode = Literal["order-everything"] | None
"""The mode that a station uses in place of the problem's, while it cannot trust its terms."""
ChargeKind = Literal["test", "retest", "fee"]


@dataclass(frozen=True, slots=True, kw_only=True)
class UnitRecord:
    """All that a station did with a unit. The later events of its history follow from this.

    A list that is left out is empty.
    """

    revision: int
    software: str  # the release whose rules the station decided by
    mode: StationMode = None
    given: tuple[str, ...] = ()  # the attributes that were known at the start
    tests: tuple[str, ...] = ()  # those that were run, in order
    values: tuple[float | str | None, ...] = ()  # of `given`, and then of each test's attributes
    as_sent: tuple[tuple[int, Any], ...] = ()  # by position, each value that was sent otherwise
    times: tuple[int, ...] = ()  # of each test, in microseconds after `tested_at`
    shared_by: tuple[int, ...] = ()  # the units that shared each test; 0 for all the sites
    not_run: tuple[str, ...] = ()  # the tests that were still on order at the end
    rounds: tuple[int, ...] = ()  # how many of `tests` and `not_run` each decision ordered
    by: tuple[tuple[int, str], ...] = ()  # by position, each round that the policy did not choose
    policy_answer: dict[str, Any] | None = None  # its `label` and `spent`, `after` so many rounds
    switched: bool = False  # the off switch made a decision, up to the policy's answer
    label: str | None = None  # none for a referral; in shadow, that of today's flow
    summary: str = ""  # this and the rest are from the last decision
    probabilities: dict[str, float] | None = None
    bins: dict[str, int] | None = None
    referral: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseOpened:
    """The first event of a case."""

    type: ClassVar[str] = "opened"
    problem: str
    reference: str | None
    model_version: int
    supersedes: str | None  # the case that this one reworks
    fully_tested: bool  # it was drawn to get every test
    received_at: str
    station: str | None = None  # the station that has decided the case, and reported it
    tested_at: str | None = None  # when that station began
    lot: str | None = None
    all_tests_because: str | None = None  # why it gets every test, if it was not drawn
    logged: dict[str, int] | None = None  # if a tester's log opens it: its `bin` and `soft_bin`
    day: str | None = None  # the date in the problem's time zone, if it is not the date in UTC
    shadow: bool = False  # it follows today's practice, and the model does not decide it
    rehearsal: bool = False  # it is a past case, which is sent through in shadow
    by_result: bool = False  # its first result has opened it
    on_trial: int | None = None  # the version for whose live share it took part in the draw
    live_share: float | None = None  # its chance of following that version
    record: UnitRecord | None = None  # if a station's unit is stored as one record


@dataclass(frozen=True, slots=True, kw_only=True)
class ResultRecorded:
    """One attribute's result, as it was sent and as it was classified."""

    type: ClassVar[str] = "result"
    attribute: str
    value: float | str | None  # in the declared unit and spelling
    status: ResultStatus
    received_at: str
    answers: str | None  # the id of the order that it answers
    retest: bool
    effect: Effect  # what it does to the value that counts
    id: str | None = None  # the message's id
    order_id: str | None = None  # the order that the sender named
    observation_id: str | None = None  # the sender's name for the attempt
    observed_at: str | None = None  # without `Z` it is a local time or date
    issued_at: str | None = None  # when it was analysed or reported, in the same form
    instrument: str | None = None
    original: dict[str, Any] | None = None  # `value` and `unit` as sent, if they differ
    reason: str | None = None  # the sender's reason, as for a correction
    withdrawn_value: float | str | None = None  # the value that a withdrawal quotes
    restored_value: float | str | None = None  # what counts after the effect `restore`
    note: str | None = None  # why it has no effect


@dataclass(frozen=True, slots=True, kw_only=True)
class Charged:
    """A cost of the result before it."""

    type: ClassVar[str] = "charge"
    kind: ChargeKind
    name: str  # the name of the test or the fee
    amount: Amount
    order_id: str | None
    day: str | None = None  # the date in the problem's time zone, if it is not the date in UTC


@dataclass(frozen=True, slots=True, kw_only=True)
class DecisionMade:
    """What the model answered. `audit replay` asks it again."""

    type: ClassVar[str] = "decision"
    order: list[str]  # the tests to order
    label: str | None
    referred: bool
    probabilities: dict[str, float]  # by label
    reasons: dict[str, Any]  # as in the library's `Decision.reasons`
    model_version: int
    revision: int
    software: str  # the version of Probewise
    without_open_orders: bool  # the model was asked as if no order were open
    mode: CaseMode = None  # a station ran every test by itself, or a tester followed the plan


@dataclass(frozen=True, slots=True, kw_only=True)
class TestsExpected:
    """Someone else has ordered these tests, and no others. The case waits for their results."""

    __test__ = False  # not a pytest class
    type: ClassVar[str] = "expected"
    tests: list[str]
    attributes: list[str]  # that they yield
    received_at: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ValuesAwaited:
    """The case orders nothing until these values have come."""

    type: ClassVar[str] = "awaited"
    attributes: list[str]
    until: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ValuesOverdue:
    """The awaited values have not come in time, and the case waits for them no longer."""

    type: ClassVar[str] = "overdue"
    attributes: list[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class OrderPlaced:
    """A test is ordered, at a quoted price."""

    type: ClassVar[str] = "order"
    order_id: str
    test: str
    attributes: list[str]
    price: Amount
    fees: dict[str, Amount]
    deadline: str | None
    attempt: int
    by: str  # `person`, or the `by` of the decision's reasons
    reason: str | None = None  # a person's reason
    received_at: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class OrderClaimed:
    """A station has leased an order."""

    type: ClassVar[str] = "order.claimed"
    order_id: str
    station: str
    until: str
    received_at: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class OrderFulfilled:
    """All results of an order are in, but one was withdrawn. Any other order is fulfilled without
    an event, once it is charged and the case has all its values."""

    type: ClassVar[str] = "order.fulfilled"
    order_id: str
    test: str


@dataclass(frozen=True, slots=True, kw_only=True)
class OrderCancelled:
    """An order is no longer wanted."""

    type: ClassVar[str] = "order.cancelled"
    order_id: str
    test: str
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class OrderExpired:
    """An order has passed its deadline."""

    type: ClassVar[str] = "order.expired"
    order_id: str
    test: str
    given_up: bool  # it is not placed again
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class OrderRefused:
    """The lab will not run an order. The case goes on without its test."""

    type: ClassVar[str] = "order.refused"
    order_id: str
    test: str
    reason: str
    received_at: str


@dataclass(frozen=True, slots=True, kw_only=True)
class PolicyLabelled:
    """How a fully tested case would have ended. No label stands for a referral."""

    type: ClassVar[str] = "policy_label"
    label: str | None
    spent: Amount
    afterwards: bool | None = None  # under a program, it is worked out once every test has run


@dataclass(frozen=True, slots=True, kw_only=True)
class Labelled:
    """The case has this label from now on."""

    type: ClassVar[str] = "label"
    label: str
    previous_label: str | None
    automatic: bool  # it is the model's, and not a person's
    flagged: bool  # a person should review it
    reason: str
    probabilities: dict[str, float] | None  # those of the latest decision
    spent: Amount
    received_at: str | None = None
    basis: Basis | None = None  # of an automatic label, where a test defines the label
    bin: int | None = None  # of a unit that has failed a test
    soft_bin: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelNoted:
    """Today's practice has given this label to a case in shadow. It is not announced."""

    type: ClassVar[str] = "label.noted"
    label: str
    received_at: str
    reason: str | None = None  # of a person who has given the label just now


@dataclass(frozen=True, slots=True, kw_only=True)
class Referred:
    """The case waits for a person to give the label."""

    type: ClassVar[str] = "referral"
    reason: str
    previous_label: str | None
    flagged: bool
    cause: ReferralCause | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ResultHeld:
    """A result could not be used. The model gives no label until one can."""

    type: ClassVar[str] = "result.held"
    attribute: str
    received_at: str


@dataclass(frozen=True, slots=True, kw_only=True)
class FailureUnexplained:
    """The tester has failed the unit, and its values do not show why. The model may not pass it."""

    type: ClassVar[str] = "failure.unexplained"
    blamed: list[str]  # the tests that the tester has failed, if it names any
    received_at: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ValueConfirmed:
    """A person has checked a value, so that a label may rest on it although it is unusual."""

    type: ClassVar[str] = "confirmed"
    attribute: str
    value: float | str
    reason: str
    received_at: str


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseResumed:
    """The cause of a referral has gone, and the model takes the case back."""

    type: ClassVar[str] = "resumed"
    cause: str  # of that referral


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseCancelled:
    """The case has ended without a label."""

    type: ClassVar[str] = "cancelled"
    reason: str
    received_at: str | None = None
    previous_label: str | None = None  # the label that is withdrawn
    was_referred: bool = False  # a referral is withdrawn


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseSuperseded:
    """Another case reworks this one."""

    type: ClassVar[str] = "superseded"
    by: str  # that case's id
    received_at: str | None = None
    previous_label: str | None = None  # the label that no longer stands for the sample


@dataclass(frozen=True, slots=True, kw_only=True)
class OutcomeRecorded:
    """The true label has become known."""

    type: ClassVar[str] = "outcome"
    label: str | None  # none, if the result that gave it counts no longer
    received_at: str | None = None
    measured: bool = False  # the service has taken it from the test that defines the label


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestIgnored:
    """A person's request was not carried out, because the case had moved on."""

    type: ClassVar[str] = "ignored"
    request: dict[str, Any]  # its `kind` and `reason`, and what it is about
    reason: str
    received_at: str | None = None


CaseChange = (
    CaseOpened
    | ResultRecorded
    | Charged
    | DecisionMade
    | TestsExpected
    | ValuesAwaited
    | ValuesOverdue
    | OrderPlaced
    | OrderClaimed
    | OrderFulfilled
    | OrderCancelled
    | OrderExpired
    | OrderRefused
    | PolicyLabelled
    | Labelled
    | LabelNoted
    | Referred
    | ResultHeld
    | FailureUnexplained
    | ValueConfirmed
    | CaseResumed
    | CaseCancelled
    | CaseSuperseded
    | OutcomeRecorded
    | RequestIgnored
)

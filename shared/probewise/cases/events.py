"""What can be written into a case's history: one class for each type of event.

A class's fields are the members of the stored `data`. A field with a default is stored only when
it has another value. Stored events never change, so a field can be added, but not renamed.
"""

from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal

from pydantic import PlainSerializer

from probewise.learn.money import money_text

Amount = Annotated[Decimal, PlainSerializer(money_text, return_type=str, when_used="json")]
ResultStatus = Literal["final", "preliminary", "corrected", "unobtainable", "withdrawn"]
Effect = Literal["set", "remove", "restore", "none"]
"""What a result does to the value that counts. "restore" goes back to another attempt's."""
StationMode = Literal["order-everything"] | None
"""The mode that a station uses in place of the problem's, while it cannot trust its terms."""
ChargeKind = Literal["test", "retest", "fee"]


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseOpened:
    type: ClassVar[str] = "opened"
    problem: str
    reference: str | None
    model_version: int
    supersedes: str | None
    fully_tested: bool
    received_at: str
    station: str | None = None  # that decided the case itself, and has reported it
    tested_at: str | None = None  # when that station began


@dataclass(frozen=True, slots=True, kw_only=True)
class ResultRecorded:
    """The fields from `id` to `withdrawn_value` are those of `inputs.Result`."""

    type: ClassVar[str] = "result"
    attribute: str
    value: float | str | None
    status: ResultStatus
    received_at: str
    answers: str | None  # an order's id
    retest: bool
    effect: Effect
    id: str | None = None
    order_id: str | None = None
    observation_id: str | None = None
    observed_at: str | None = None
    instrument: str | None = None
    original: dict[str, Any] | None = None
    reason: str | None = None
    withdrawn_value: float | str | None = None
    restored_value: float | str | None = None  # with the effect "restore"
    note: str | None = None  # why it has no effect


@dataclass(frozen=True, slots=True, kw_only=True)
class Charged:
    type: ClassVar[str] = "charge"
    kind: ChargeKind
    name: str  # of the test or the fee
    amount: Amount
    order_id: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class DecisionMade:
    type: ClassVar[str] = "decision"
    order: list[str]
    label: str | None
    referred: bool
    probabilities: dict[str, float]
    reasons: dict[str, Any]  # as in `Decision.reasons`
    model_version: int
    revision: int
    software: str
    without_open_orders: bool
    mode: StationMode = None


@dataclass(frozen=True, slots=True, kw_only=True)
class OrderPlaced:
    type: ClassVar[str] = "order"
    order_id: str
    test: str
    attributes: list[str]
    price: Amount
    fees: dict[str, Amount]
    deadline: str | None
    attempt: int
    by: str  # "person", or the `by` of the decision's reasons
    reason: str | None = None  # a person's


@dataclass(frozen=True, slots=True, kw_only=True)
class OrderClaimed:
    type: ClassVar[str] = "order.claimed"
    order_id: str
    station: str
    until: str


@dataclass(frozen=True, slots=True, kw_only=True)
class OrderFulfilled:
    """Written only if a value is missing although all results are in. Otherwise they imply it."""

    type: ClassVar[str] = "order.fulfilled"
    order_id: str
    test: str


@dataclass(frozen=True, slots=True, kw_only=True)
class OrderCancelled:
    type: ClassVar[str] = "order.cancelled"
    order_id: str
    test: str
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class OrderExpired:
    type: ClassVar[str] = "order.expired"
    order_id: str
    test: str
    given_up: bool
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class PolicyLabelled:
    """How a fully tested case would have ended. No label stands for a referral."""

    type: ClassVar[str] = "policy_label"
    label: str | None
    spent: Amount


@dataclass(frozen=True, slots=True, kw_only=True)
class Labelled:
    type: ClassVar[str] = "label"
    label: str
    previous_label: str | None
    automatic: bool
    flagged: bool
    reason: str
    probabilities: dict[str, float] | None
    spent: Amount


@dataclass(frozen=True, slots=True, kw_only=True)
class Referred:
    type: ClassVar[str] = "referral"
    reason: str
    previous_label: str | None
    flagged: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseCancelled:
    type: ClassVar[str] = "cancelled"
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseSuperseded:
    type: ClassVar[str] = "superseded"
    by: str


@dataclass(frozen=True, slots=True, kw_only=True)
class OutcomeRecorded:
    type: ClassVar[str] = "outcome"
    label: str


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestIgnored:
    type: ClassVar[str] = "ignored"
    request: dict[str, Any]
    reason: str


CaseChange = (
    CaseOpened
    | ResultRecorded
    | Charged
    | DecisionMade
    | OrderPlaced
    | OrderClaimed
    | OrderFulfilled
    | OrderCancelled
    | OrderExpired
    | PolicyLabelled
    | Labelled
    | Referred
    | CaseCancelled
    | CaseSuperseded
    | OutcomeRecorded
    | RequestIgnored
)

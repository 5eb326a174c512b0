"""A case as it stands: the fold of its events."""

from dataclasses import dataclass, field
from decimal import Decimal
from hashlib import blake2s
from typing import Any, Literal

from pydantic import TypeAdapter

from probewise.cases.events import Event
from probewise.learn.batch import Known
from probewise.learn.values import Value

Status = Literal["deciding", "waiting", "labelled", "referred", "cancelled"]
OrderStatus = Literal["open", "fulfilled", "cancelled", "expired"]
ANSWERS = ("final", "unobtainable")
"""The statuses of a result that answer an order, and have it charged."""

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


@dataclass(slots=True)
class Reading:
    """What it takes to judge the next result for an attribute."""

    status: str | None = None  # of the result that last set or removed the value
    observed_at: str | None = None
    received_at: str = ""
    attempts: list[Value] = field(default_factory=list)  # values of the answers so far
    retests: int = 0
    last: str = ""  # the fingerprint of the latest result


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
    finished_at: str | None = None
    values: dict[str, Value] = field(default_factory=dict)  # those that count, in order of arrival
    readings: dict[str, Reading] = field(default_factory=dict)
    orders: list[Order] = field(default_factory=list)
    given_up: list[str] = field(default_factory=list)
    rounds: int = 0
    spent: Decimal = _ZERO
    spent_on_retests: Decimal = _ZERO
    fees_paid: list[str] = field(default_factory=list)
    retests: dict[str, int] = field(default_factory=dict)  # charged so far, by test
    label: str | None = None
    automatic: bool | None = None
    flagged: bool = False
    probabilities: dict[str, float] | None = None
    summary: str | None = None
    fully_tested: bool = False
    policy_answer: dict[str, str | None] | None = None  # label and spend before the other tests
    outcome: str | None = None
    supersedes: str | None = None
    superseded_by: str | None = None

    def to_json(self) -> str:
        return _CASE.dump_json(self, exclude_defaults=True).decode()

    @staticmethod
    def from_json(text: str) -> "Case":
        return _CASE.validate_json(text)

    @staticmethod
    def from_events(events: list[Event]) -> "Case":
        opening = events[0].data
        case = Case(
            events[0].case_id, opening["problem"], opening["reference"], opening["model_version"]
        )
        for event in events:
            case.apply(event)
        return case

    @property
    def open_orders(self) -> list[Order]:
        return [order for order in self.orders if order.status == "open"]

    def order(self, order_id: str | None) -> Order | None:
        return next((order for order in reversed(self.orders) if order.id == order_id), None)

    def has_all(self, attributes: list[str] | tuple[str, ...]) -> bool:
        return all(name in self.values for name in attributes)

    def committed(self, orders: list[Order]) -> Decimal:
        """What counts against the budget if `orders` are answered. Retests do not."""
        due = [order for order in orders if not order.charged]
        fees = {fee: amount for order in due for fee, amount in order.fees.items()}
        unpaid = [amount for fee, amount in fees.items() if fee not in self.fees_paid]
        return self.spent - self.spent_on_retests + sum([*(o.price for o in due), *unpaid], _ZERO)

    def known(self, *, without_open_orders: bool = False) -> Known:
        """All that a decision may depend on."""
        awaited = [] if without_open_orders else self.open_orders
        return Known(
            values=self.values,
            ordered=[o.test for o in self.orders if o.charged and self.has_all(o.attributes)],
            pending=[order.test for order in awaited],
            unavailable=self.given_up,
            spent=self.committed(awaited),
            rounds=self.rounds,
            fees_paid=self.fees_paid,
            wants_everything=self.policy_answer is not None,
        )

    def apply(self, event: Event) -> None:
        data = event.data
        self.sequence, self.hash, self.updated_at = event.sequence, event.hash, event.time
        match event.type:
            case "opened":
                self.status, self.opened_at = "waiting", event.time
                self.fully_tested, self.supersedes = data["fully_tested"], data["supersedes"]
            case "result":
                self._apply_result(data)
            case "charge":
                self._apply_charge(data)
            case "decision":
                self.probabilities = {label: float(p) for label, p in data["probabilities"].items()}
                self.summary = data["reasons"]["summary"]
                self.rounds += bool(data["order"]) and self.status == "waiting"
            case "order":
                self._apply_order(event)
            case "order.cancelled" | "order.expired":
                self._apply_order_end(event)
            case "policy_label":
                self.policy_answer = {"label": data["label"], "spent": data["spent"]}
            case "label":
                self.status, self.label = "labelled", data["label"]
                self.automatic, self.flagged = data["automatic"], data["flagged"]
                self.finished_at, self.summary = self.finished_at or event.time, data["reason"]
            case "referral":
                self.status, self.label, self.automatic = "referred", None, None
                self.flagged, self.summary = data["flagged"], data["reason"]
            case "cancelled":
                self.status, self.label, self.automatic = "cancelled", None, None
                self.flagged, self.summary = False, data["reason"]
            case "superseded":
                self.superseded_by = data["by"]
            case "outcome":
                self.outcome = data["label"]

    def _apply_order(self, event: Event) -> None:
        data = event.data
        order = Order(
            id=event.id,
            test=data["test"],
            attributes=data["attributes"],
            price=Decimal(data["price"]),
            placed_at=event.time,
            unanswered=list(data["attributes"]),
            fees={fee: Decimal(amount) for fee, amount in sorted(data["fees"].items())},
            by=data["by"],
            attempt=data["attempt"],
            deadline=data["deadline"],
        )
        self.orders.append(order)

    def _apply_order_end(self, event: Event) -> None:
        if order := self.order(event.data["order_id"]):
            order.status = "expired" if event.type == "order.expired" else "cancelled"
            if event.data.get("given_up") and order.test not in self.given_up:
                self.given_up.append(order.test)

    def _apply_result(self, data: dict[str, Any]) -> None:
        name, value = data["attribute"], data["value"]
        value = float(value) if isinstance(value, int) else value  # RFC 8785 writes 63.0 as 63
        reading = self.readings.setdefault(name, Reading())
        reading.last = fingerprint(data)
        reading.retests += data["retest"]
        if data["status"] in ANSWERS and value not in reading.attempts:
            reading.attempts.append(value)
        if data["effect"] != "none":
            reading.status, reading.received_at = data["status"], data["received_at"]
            kept = None if data["status"] in ANSWERS else reading.observed_at
            reading.observed_at = data.get("observed_at") or kept
        if data["effect"] == "set":
            self.values[name] = value
        elif data["effect"] == "remove":
            del self.values[name]
        if order := self.order(data["answers"]):
            order.unanswered.remove(name)
        self._settle_orders()

    def _apply_charge(self, data: dict[str, Any]) -> None:
        amount = Decimal(data["amount"])
        self.spent += amount
        if data["kind"] == "fee":
            self.fees_paid.append(data["name"])
        elif data["kind"] == "retest":
            self.spent_on_retests += amount
            self.retests[data["name"]] = self.retests.get(data["name"], 0) + 1
        elif order := self.order(data["order_id"]):
            order.charged = True
            self._settle_orders()

    def _settle_orders(self) -> None:
        for order in self.orders:
            if order.status == "open" and order.charged and self.has_all(order.attributes):
                # A person may order a panel again; then the values from before do not fulfil it.
                order.status = "open" if order.by == "person" and order.unanswered else "fulfilled"


def fingerprint(result: dict[str, Any]) -> str:
    """The same for two deliveries of one result."""
    value = result.get("value")
    parts = [float(value) if isinstance(value, int) else value]
    parts += (result.get(key) for key in ("status", "id", "order_id", "observed_at", "instrument"))
    return blake2s(repr(parts).encode(), digest_size=8).hexdigest()


_CASE = TypeAdapter(Case)

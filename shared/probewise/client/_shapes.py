"""What the API sends. Fields that a newer server adds are kept."""

from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict


class _Shape(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)


class Order(_Shape):
    id: str
    test: str
    attributes: list[str]
    price: Decimal
    status: str
    placed_at: datetime
    deadline: datetime | None
    short_id: str | None = None


class ListedOrder(Order):
    case_id: str
    problem: str
    reference: str | None
    station: str | None
    leased_until: datetime | None


class Case(_Shape):
    id: str
    problem: str
    reference: str | None
    model_version: int
    status: str
    values: dict[str, float | str | None]
    orders: list[Order]
    spent: Decimal
    label: str | None
    basis: Literal["measured", "predicted"] | None = None
    bin: int | None = None
    soft_bin: int | None = None
    lot: str | None = None
    all_tests_because: str | None = None
    awaited: list[str] = []
    given_label: str | None = None
    probabilities: dict[str, float] | None
    summary: str | None
    referral: dict[str, Any] | None = None
    automatic: bool | None
    flagged: bool
    opened_at: datetime | None
    set_aside: str | None
    archive: str | None = None
    archive_fault: str | None = None

    @property
    def open_orders(self) -> list[Order]:
        return [order for order in self.orders if order.status == "open"]

    @property
    def finished(self) -> bool:
        """Whether the case is labelled, referred or cancelled, or is left to today's practice."""
        return self.status not in ("deciding", "waiting")


class Event(_Shape):
    sequence: int
    type: str
    time: datetime
    actor: str
    data: dict[str, Any]
    hash: str


class Answer(_Shape):
    """What became of a result: `accepted`, a `repeat`, or `held` for `reason`."""

    status: str
    case_id: str | None
    held_id: int | None
    reason: str | None
    counted: int = 0
    skipped: list[str] = []
    case: Case | None = None  # if the call has waited for it


class OutcomeAnswer(_Shape):
    """What became of an outcome: `accepted`, a `repeat`, or `refused` for `reason`."""

    status: str
    case_id: str | None
    replaces: str | None  # the other outcome that the case had
    reason: str | None

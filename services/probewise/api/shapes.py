"""The JSON that more than one resource sends or takes."""

from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, computed_field

from probewise.cases.history.chain import Event
from probewise.cases.short_ids import short_id
from probewise.cases.state import OrderStatus, Status
from probewise.deciding.basis import Basis
from probewise.deciding.referral_causes import ReferralCause
from probewise.intake.messages import Reason
from probewise.store.rows import StoredCase
from probewise.terms.money import Money

MissRateEvidence = Annotated[
    dict[str, Any] | None,
    Field(
        description="The maximum miss rate, its evidence from training, and whether it is current."
    ),
]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Because(Body):
    reason: Reason


class Order(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    test: str
    attributes: list[str]
    price: Money = Field(description="As quoted. A shared fee is a charge of its own.")
    status: OrderStatus
    placed_at: datetime
    deadline: datetime | None

    @computed_field(description="22 characters, for HL7. It is taken wherever `id` is.")  # type: ignore[prop-decorator]
    @property
    def short_id(self) -> str:
        return short_id(self.id)


class Referral(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    cause: ReferralCause
    attributes: list[str] = Field(description="Those whose values are in doubt.")
    tests: list[str] = Field(description="Those that are worth their price, and cannot be had.")


class Case(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    problem: str
    reference: str | None
    model_version: int
    status: Status
    values: dict[str, float | str | None] = Field(description="null could not be obtained.")
    orders: list[Order]
    spent: Money
    label: str | None
    basis: Basis | None = Field(
        description="Where a test defines the label: whether an automatic one is measured."
    )
    bin: int | None = Field(description="Of a unit that has failed a test of a line's program.")
    soft_bin: int | None
    lot: str | None
    all_tests_because: str | None = Field(description="Why it gets every test, if not by the draw.")
    awaited: list[str] = Field(description="Values that it waits for, and has not ordered.")
    probabilities: dict[str, float] | None
    summary: str | None = Field(description="The latest decision or label, in a sentence.")
    referral: Referral | None = Field(description="Why it is referred, if it is.")
    automatic: bool | None = Field(description="Whether the label is the model's or a rule's.")
    flagged: bool = Field(description="Changed after it was finished, and not reviewed since.")
    fully_tested: bool
    outcome: str | None
    given_label: str | None = Field(description="By today's practice, to a case in shadow.")
    rehearsal: bool
    on_trial: int | None = Field(description="The version whose live share it was drawn for.")
    supersedes: str | None
    superseded_by: str | None
    station: str | None = Field(description="That decided the case itself, and reported it.")
    tested_at: datetime | None = Field(description="When that station began.")
    sequence: int = Field(description="Of the latest event.")
    opened_at: Annotated[datetime | None, BeforeValidator(lambda time: time or None)]
    finished_at: datetime | None
    set_aside: str | None = Field(None, description="Why workers cannot handle the case's inputs.")
    archive: str | None = Field(None, description="The bundle that holds it, if it is archived.")
    archive_fault: str | None = Field(
        None, description="Why that cannot be read just now. Values and orders are then missing."
    )

    @classmethod
    def of(cls, stored: StoredCase) -> Self:
        case = cls.model_validate(stored.case)
        case.status, case.set_aside = stored.status, stored.fault
        if archived := stored.case.archived:
            case.archive, case.archive_fault = archived.bundle, stored.archive_fault
        return case


class HistoryEvent(BaseModel):
    """One event of a history. `hash` is the SHA-256 of the RFC 8785 form of the other fields."""

    version: int
    case_id: str
    sequence: int
    type: str
    time: str
    actor: str
    data: dict[str, Any]
    previous_hash: str | None
    hash: str

    @classmethod
    def of(cls, event: Event) -> Self:
        return cls(**event.document(), hash=event.hash)

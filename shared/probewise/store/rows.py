"""What the queries return, and what they search by. A field is named after its column."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from probewise.cases.events import ChargeKind
from probewise.cases.state import Case, OrderStatus, Status
from probewise.store.access import Caller, Role, Scope

HeldStatus = Literal["held", "applied", "discarded"]
DeliveryStatus = Literal["pending", "delivered", "failed"]
Sealing = Literal["ok", "no_key", "other_key", "rolled_back"]
"""Whether a worker seals, or else why it refuses."""
Totals = dict[str, dict[tuple[str, ...], Decimal]]
"""A running total's name -> its labels -> its amount."""


class ProblemRow(NamedTuple):
    name: str
    active_model: int
    revision: int  # the active model's current one
    shadow_model: int | None  # the version that runs in shadow beside the active one


class ModelRow(NamedTuple):
    problem: str
    version: int
    policy: str
    sha256: str
    published_at: datetime
    revision: int  # its current one
    active: bool


class RevisionRow(NamedTuple):
    problem: str
    revision: int
    model_version: int
    definition: str  # JSON, in the shape of a problem file


class CaseHeader(NamedTuple):
    """What can be known of a case without reading its state."""

    id: str
    problem: str
    reference: str | None
    model_version: int
    sequence: int
    revision: int  # the current one for its model
    waiting_results: int  # in the inbox; any other input counts as one


@dataclass(frozen=True, slots=True)
class StoredCase:
    """A case with what the inbox says of it, read in one snapshot."""

    case: Case
    deciding: bool = False
    fault: str | None = None
    revision: int = 0  # the current one for its model
    archive_fault: str | None = None  # why `case` is only the summary of an archived one

    @property
    def status(self) -> Status:
        return "deciding" if self.deciding else self.case.status


Answer = Literal["any", "own", "missed"]
"""A case has ended somehow; has the model's own answer; or has one that missed its outcome."""


class ValueSearch(NamedTuple):
    """An attribute's category, or a range that leaves out its upper end. With neither, no value."""

    attribute: str
    among: str | tuple[float, float] | None


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseSearch:
    problem: str | None = None
    reference: str | None = None
    reference_contains: str | None = None  # in any letter case
    status: Status | None = None
    label: str | None = None
    model_version: int | None = None
    test: str | None = None
    actor: str | None = None
    flagged: bool | None = None
    fully_tested: bool | None = None
    set_aside: bool | None = None
    rehearsal: bool | None = None
    on_trial: int | None = None
    with_outcome: bool = False
    outcome: str | None = None
    missed: bool | None = None  # of the labelled cases with an outcome
    answer: Answer | None = None
    value: ValueSearch | None = None
    opened_from: datetime | None = None
    opened_before: datetime | None = None
    # Of the following, None is any, and an empty one is none.
    ids: Collection[str] | None = None
    problems: Collection[str] | None = None
    samples: Collection[str] | None = None  # references, or the ids of cases that have none


class CaseChoice(NamedTuple):
    """The cases to archive or to bring back. What is None does not narrow them."""

    problem: str | None = None
    opened_from: datetime | None = None
    opened_before: datetime | None = None
    case_id: str | None = None


class ClaimedCase(NamedTuple):
    id: str
    problem: str
    model_version: int
    state: str
    archive: str | None
    revision: int  # the current one for its model


class InboxRow(NamedTuple):
    id: int
    case_id: str
    actor: str
    received_at: datetime
    input: str
    fault: str | None
    now: datetime  # when it was read


class InboxDepth(NamedTuple):
    problem: str
    inputs: int
    oldest_seconds: Decimal
    cases_set_aside: int


class OrderRow(NamedTuple):
    case_id: str
    sequence: int
    problem: str
    test: str
    attributes: list[str]
    price: Decimal
    status: OrderStatus
    placed_at: datetime
    deadline: datetime | None
    station: str | None  # while its lease lasts
    leased_until: datetime | None
    reference: str | None

    @property
    def id(self) -> str:
        return f"{self.case_id}.{self.sequence}"


@dataclass(frozen=True, slots=True, kw_only=True)
class OrderSearch:
    statuses: Collection[str] = ("open",)  # empty for any
    problem: str | None = None
    tests: Collection[str] = ()
    is_overdue: bool = False  # its deadline has passed, or that of an earlier order of its test
    is_last: bool = False  # its test has not been ordered again
    due_after: datetime | None = None
    # Of the following, None is any, and an empty one is none.
    case_ids: Collection[str] | None = None
    problems: Collection[str] | None = None
    samples: Collection[str] | None = None  # references, or the ids of cases that have none
    problems_tests: Collection[tuple[str, str]] | None = None
    keys: Collection[tuple[str, int]] | None = None  # case id and sequence


class ObservationRow(NamedTuple):
    id: str
    actor: str
    problem: str | None
    case_id: str | None  # None if it was sent before its case opened
    attempt: str | None  # the `observation_id` of its results
    names: list[str]  # digests of what it calls its sample
    versions: list[str]  # a digest of each, the latest last
    body: str
    identifiers: list[str]  # digests, by which a conditional request finds it


class HeldRow(NamedTuple):
    id: int
    status: HeldStatus
    kind: str  # which shape `message` was meant to have
    message: str
    reason: str
    actor: str
    scope: list[str] | None  # the problems that its sender may reach
    problem: str | None
    reference: str | None
    case_id: str | None
    fingerprint: str | None  # the same for a second delivery
    received_at: datetime

    @property
    def sender(self) -> Caller:
        return Caller(self.actor, Scope.of(self.scope))


class KeyRow(NamedTuple):
    name: str
    role: Role
    problems: list[str] | None
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None

    @property
    def caller(self) -> Caller:
        return Caller(f"key:{self.name}", Scope.of(self.problems), self.role)


class KeptResponse(NamedTuple):
    content: str  # a digest of the request
    status: int
    headers: dict[str, str]
    body: bytes


class FeedRow(NamedTuple):
    cursor: int
    body: str


class WebhookRow(NamedTuple):
    id: int
    url: str
    secret: str
    types: list[str]
    problems: list[str] | None
    created_at: datetime
    stopped_at: datetime | None  # when the subscriber said that it is gone


class DeliveryRow(NamedTuple):
    position: int
    status: DeliveryStatus
    attempts: list[str]
    due_at: datetime
    type: str
    case_id: str | None
    sequence: int | None
    body: str


class SpendRow(NamedTuple):
    day: date
    problem: str
    kind: ChargeKind
    name: str
    amount: Decimal
    charges: int


class CaseTotalRow(NamedTuple):
    """The totals of the cases that have the first fields in common.

    `cases/totals/standing.py` defines those fields.
    """

    day: date
    problem: str
    revision: int
    status: Status
    label: str
    outcome: str
    cases: int
    spent: Decimal
    tests: int
    seconds_to_label: Decimal
    cases_with_today: int
    today_spend: Decimal
    full_spend: Decimal


class Place(NamedTuple):
    """Where a page stands in its list. A count stops at `queries.MOST_COUNTED`."""

    total: int
    passed: int  # the items on the pages before
    previous: tuple[Any, ...] | None  # the key after which the page before starts, if not the first


class WorkerRow(NamedTuple):
    name: str
    seen_ago: Decimal  # seconds
    swept_ago: Decimal | None
    problems: list[str] | None  # that it serves; None for all
    sealing: Sealing | None  # None if it is not meant to seal, or has not tried yet
    runs_jobs: bool

    @property
    def decides(self) -> bool:
        return self.problems != []


class ChainHead(NamedTuple):
    case_id: str
    sequence: int
    hash: str


class CheckpointRow(NamedTuple):
    number: int
    signed: str


JobStatus = Literal["queued", "waiting", "running", "done", "failed", "cancelled"]


class JobRow(NamedTuple):
    id: str
    kind: str
    problem: str | None
    request: str
    queue: str
    routine: bool  # a route waits for it, and no list shows it
    parent: str | None
    actor: str
    role: Role
    scope: list[str] | None
    status: JobStatus
    progress: float
    attempt: int
    result: str | None
    error: str | None
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None

    @property
    def caller(self) -> Caller:
        return Caller(self.actor, Scope.of(self.scope), self.role)

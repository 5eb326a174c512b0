"""What can be written into the administrative history. The rules in `events` hold here too."""

from dataclasses import dataclass
from typing import Any, ClassVar


class AdministrativeChange:
    """The base of these classes, for code that is only about cases."""

    __slots__ = ()
    type: ClassVar[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelPublished(AdministrativeChange):
    type = "model.published"
    problem: str
    version: int
    policy: str
    sha256: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelActivated(AdministrativeChange):
    type = "model.activated"
    problem: str
    version: int
    previous_version: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class ProblemRevised(AdministrativeChange):
    type = "problem.revised"
    problem: str
    revision: int
    model_version: int
    sha256: str
    changes: dict[str, Any]  # a JSON merge patch
    reason: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class LimitBroken(AdministrativeChange):
    """Outcomes have shown a model's miss rate to be above its limit."""

    type = "limit.broken"
    problem: str
    model_version: int
    label: str
    limit: float
    cases: int
    missed: int
    low: float
    fallback: str | None  # the mode that the service has switched to


@dataclass(frozen=True, slots=True, kw_only=True)
class TestReinstated(AdministrativeChange):
    """A test that the model skipped has failed, and now runs for every unit."""

    __test__ = False  # not a pytest class

    type = "test.reinstated"
    problem: str
    test: str
    case_id: str  # that failed it
    limit: str  # that was broken, in words


@dataclass(frozen=True, slots=True, kw_only=True)
class KeyCreated(AdministrativeChange):
    type = "key.created"
    name: str
    role: str
    problems: list[str] | None
    expires_at: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class KeyRevoked(AdministrativeChange):
    type = "key.revoked"
    name: str


@dataclass(frozen=True, slots=True, kw_only=True)
class WebhookCreated(AdministrativeChange):
    type = "webhook.created"
    id: int
    url: str  # without its query, which may hold a token
    types: list[str]
    problems: list[str] | None


@dataclass(frozen=True, slots=True, kw_only=True)
class WebhookDeleted(AdministrativeChange):
    type = "webhook.deleted"
    id: int


@dataclass(frozen=True, slots=True, kw_only=True)
class HeldResubmitted(AdministrativeChange):
    type = "held.resubmitted"
    held_id: int
    case_id: str | None
    repaired: str | None  # the message that was taken in its place, as JSON


@dataclass(frozen=True, slots=True, kw_only=True)
class HeldDiscarded(AdministrativeChange):
    type = "held.discarded"
    held_id: int
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseRetried(AdministrativeChange):
    type = "case.retried"
    case_id: str
    fault: str


ADMINISTRATIVE_CHANGES = (
    ModelPublished,
    ModelActivated,
    ProblemRevised,
    LimitBroken,
    TestReinstated,
    KeyCreated,
    KeyRevoked,
    WebhookCreated,
    WebhookDeleted,
    HeldResubmitted,
    HeldDiscarded,
    CaseRetried,
)

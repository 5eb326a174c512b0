"""What can be written into the administrative history. The rules in `events` hold here too."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

Meaning = Literal["approved", "reviewed", "authored", "withdrawn"]


class AdministrativeChange:
    """The base of the administrative changes, by which code about cases can tell them apart."""

    __slots__ = ()
    type: ClassVar[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelPublished(AdministrativeChange):
    """A problem has a further model."""

    type = "model.published"
    problem: str
    version: int
    policy: str
    sha256: str  # the hash of the model's content, and not that of its file
    accepted_skips: list[str] | None = None  # the tests of a program that it may skip


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelActivated(AdministrativeChange):
    """New cases open with this model."""

    type = "model.activated"
    problem: str
    version: int
    previous_version: int | None
    reason: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelShadowed(AdministrativeChange):
    """This model runs in shadow beside the active one, until it is activated or replaced."""

    type = "model.shadowed"
    problem: str
    version: int | None  # null if none does any longer
    keep_terms: bool = True  # if not, the amendments so far never carry over to it


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelSigned(AdministrativeChange):
    """The actor has given their key again, and signed a model with its terms."""

    type = "model.signed"
    problem: str
    version: int
    sha256: str  # the model's, which covers its validation report
    revision: int
    terms_sha256: str  # that revision's
    meaning: Meaning  # with `withdrawn`, the actor takes back their earlier signatures
    comment: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ProblemRevised(AdministrativeChange):
    """A model has new terms, or its first."""

    type = "problem.revised"
    problem: str
    revision: int
    model_version: int
    sha256: str  # the hash of the revision's `definition`, as a string
    changes: dict[str, Any]  # a JSON merge patch on the model's previous terms
    reason: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class MaxMissExceeded(AdministrativeChange):
    """Outcomes have shown that a model exceeds its maximum miss rate."""

    type = "limit.broken"
    problem: str
    model_version: int
    label: str
    limit: float
    cases: int
    missed: int
    low: float  # the lower bound on the miss rate
    fallback: str | None  # the mode that the service has switched to


@dataclass(frozen=True, slots=True, kw_only=True)
class TestReinstated(AdministrativeChange):
    """A test that the model skipped has failed, and now runs for every unit."""

    __test__ = False  # not a pytest class

    type = "test.reinstated"
    problem: str
    test: str
    case_id: str  # the case that failed it
    limit: str  # the spec limit that was broken, in words


@dataclass(frozen=True, slots=True, kw_only=True)
class KeyCreated(AdministrativeChange):
    """An API key has been made."""

    type = "key.created"
    name: str
    role: str
    problems: list[str] | None  # null for all
    expires_at: str | None
    fingerprint: str | None = None  # the hash of the hexadecimal hash of its secret


@dataclass(frozen=True, slots=True, kw_only=True)
class KeyRevoked(AdministrativeChange):
    """An API key no longer works."""

    type = "key.revoked"
    name: str


@dataclass(frozen=True, slots=True, kw_only=True)
class WebhookCreated(AdministrativeChange):
    """A subscriber gets messages from now on."""

    type = "webhook.created"
    id: int
    url: str  # without its query, which may hold a token
    types: list[str]
    problems: list[str] | None


@dataclass(frozen=True, slots=True, kw_only=True)
class WebhookDeleted(AdministrativeChange):
    """A subscriber gets no more messages."""

    type = "webhook.deleted"
    id: int


@dataclass(frozen=True, slots=True, kw_only=True)
class HeldResubmitted(AdministrativeChange):
    """A held message has been taken in."""

    type = "held.resubmitted"
    held_id: int
    case_id: str | None
    repaired: str | None  # the message that was taken in its place, as JSON
    sha256: str | None = None  # the hash of the held message, with its sender and reason


@dataclass(frozen=True, slots=True, kw_only=True)
class HeldDiscarded(AdministrativeChange):
    """A held message will not be used."""

    type = "held.discarded"
    held_id: int
    reason: str
    sha256: str | None = None  # the hash of the held message, with its sender and reason


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseRetried(AdministrativeChange):
    """A quarantined case has been given back to the workers."""

    type = "case.retried"
    case_id: str
    fault: str


@dataclass(frozen=True, slots=True, kw_only=True)
class CasesArchived(AdministrativeChange):
    """The events of some finished cases have moved from the database to a bundle in the archive."""

    type = "cases.archived"
    bundle: str  # the name of its folder
    sha256: str  # the hash of its manifest, which has those of its files
    cases: int


@dataclass(frozen=True, slots=True, kw_only=True)
class SigningKeyChanged(AdministrativeChange):
    """Another key signs the checkpoints from now on."""

    type = "signing_key.changed"
    previous_public_key: str
    public_key: str
    checkpoint: int  # the number of the last one that the previous key has signed
    checkpoint_hash: str
    reason: str
    signed_at: str
    signature: str  # made with the new key
    previous_signature: str | None  # made with the previous key; null if that was lost


@dataclass(frozen=True, slots=True, kw_only=True)
class StoreRestored(AdministrativeChange):
    """The holder of the signing key has accepted a store that lacks its latest checkpoints."""

    type = "store.restored"
    checkpoint: int | None  # the number of the last one that the store still has
    checkpoint_hash: str | None
    lost_checkpoint: int | None  # the number of the last one that was remembered, if it is gone
    lost_checkpoint_hash: str | None
    reason: str
    public_key: str
    signed_at: str
    signature: str


ADMINISTRATIVE_CHANGES = (
    ModelPublished,
    ModelActivated,
    ModelShadowed,
    ModelSigned,
    ProblemRevised,
    MaxMissExceeded,
    TestReinstated,
    KeyCreated,
    KeyRevoked,
    WebhookCreated,
    WebhookDeleted,
    HeldResubmitted,
    HeldDiscarded,
    CaseRetried,
    CasesArchived,
    SigningKeyChanged,
    StoreRestored,
)

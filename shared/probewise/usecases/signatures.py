"""Signatures: who has signed a model with its terms, and whether enough have approved it."""

import hashlib
from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field, computed_field

from probewise.cases.administration import Meaning, ModelPublished, ModelSigned
from probewise.cases.history.chain import ADMINISTRATION, Event
from probewise.deciding.miss_rate.evidence import deciding_terms
from probewise.errors import ConflictError, ForbiddenError
from probewise.intake.messages import Reason
from probewise.store import events, problems
from probewise.store.rows import ModelRow
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.problem import Problem
from probewise.usecases import keys
from probewise.wording import counted, listed


class NewSignature(BaseModel):
    model_config = ConfigDict(extra="forbid")

    key: str = Field(repr=False, description="The caller's own key, given again. It is not kept.")
    meaning: Meaning
    sha256: str = Field(description="The model's, as the signer has seen it.")
    revision: int = Field(description="Of the model's terms, as the signer has seen them.")
    comment: Reason | None = None


class Signature(BaseModel):
    signer: str = Field(examples=["key:director"])
    signed_at: datetime
    meaning: Meaning
    comment: str | None
    sha256: str
    revision: int
    outdated_by: list[str] = Field(description="The terms that have changed since.")
    withdrawn: bool
    counts: bool = Field(description="As a current approval, by someone other than the publisher.")

    @computed_field(description="Why it no longer stands, or does not count.")  # type: ignore[prop-decorator]
    @property
    def caveat(self) -> str | None:
        if self.withdrawn:
            return "withdrawn since"
        if self.outdated_by and self.meaning != "withdrawn":
            return f"outdated by a change of {', '.join(self.outdated_by)}"
        is_own = self.meaning == "approved" and not self.counts
        return "by its publisher, so it does not count" if is_own else None


def sign(work: UnitOfWork, name: str, version: int, given: NewSignature) -> Signature:
    """Record the caller's signature, unless the model or its terms differ from what they saw."""
    key = keys.find_by_secret(work, given.key.strip())
    if key is None or key.name != work.caller.key_name:
        raise ForbiddenError("is not the key that you are working with", field="key")
    events.lock_administration(work.connection)
    model = problems.get_model(work.connection, work.problem(name).name, version)
    if given.sha256 != model.sha256:
        raise ConflictError(f"is not that of version {version}", field="sha256")
    if given.revision != model.revision:
        raise ConflictError("the terms have changed since you read them", field="revision")
    definition = problems.get_revision(work.connection, name, model.revision).definition
    work.record(
        ModelSigned(
            problem=name,
            version=version,
            sha256=model.sha256,
            revision=model.revision,
            terms_sha256=hashlib.sha256(definition.encode()).hexdigest(),
            meaning=given.meaning,
            comment=given.comment,
        )
    )
    return signatures_of(work, model, Problem.model_validate_json(definition))[-1]


def signatures_of(work: UnitOfWork, model: ModelRow, terms: Problem) -> list[Signature]:
    """List a model's signatures, oldest first, as they stand under `terms`."""
    history = events.history(work.connection, ADMINISTRATION, kinds=[ModelPublished, ModelSigned])
    published, *later = (event for event in history if _is_about(event, model))
    signed = [(event, event.data) for event in later if isinstance(event.data, ModelSigned)]
    withdrawn_at = {e.actor: e.sequence for e, each in signed if each.meaning == "withdrawn"}
    found = []
    for event, each in signed:
        then = problems.get_terms(work.connection, model.problem, each.revision)
        changed = changed_terms(then, terms)
        is_withdrawn = event.sequence < withdrawn_at.get(event.actor, 0)
        is_approval = each.meaning == "approved" and event.actor != published.actor
        found.append(
            Signature(
                signer=event.actor,
                signed_at=datetime.fromisoformat(event.time),
                meaning=each.meaning,
                comment=each.comment,
                sha256=each.sha256,
                revision=each.revision,
                outdated_by=changed,
                withdrawn=is_withdrawn,
                counts=is_approval and not (changed or is_withdrawn),
            )
        )
    return found


def _is_about(event: Event, model: ModelRow) -> bool:
    change = event.data
    assert isinstance(change, ModelPublished | ModelSigned)
    return (change.problem, change.version) == (model.problem, model.version)


def changed_terms(then: Problem, now: Problem) -> list[str]:
    """Name the terms that decisions depend on, and that differ. The off switch is not one."""
    before, after = deciding_terms(then), deciding_terms(now)
    return [name for name in after if name != "mode" and before[name] != after[name]]


def approvals(signatures: Sequence[Signature]) -> int:
    return len({each.signer for each in signatures if each.counts})


def require_approvals(work: UnitOfWork, model: ModelRow, terms: Problem, needed: int) -> None:
    """Refuse to let more cases follow the model under `terms`, unless enough have approved that."""
    if not needed or approvals(found := signatures_of(work, model, terms)) >= needed:
        return
    changed = sorted({term for each in found if not each.withdrawn for term in each.outdated_by})
    outdated = f" A change of {listed(changed)} has outdated an earlier one." if changed else ""
    raise ConflictError(
        f"version {model.version} needs {counted(needed, 'approval')} by others than its "
        f"publisher, and has {approvals(found)}.{outdated} It is signed with "
        "`probewise models sign`; a new version first goes into shadow, with `models shadow`",
        signatures_needed=needed,
        approvals=approvals(found),
    )

"""Where each of a problem's models stands on its way to going live, and raising a live share."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, Field

from probewise.cases.administration import ModelActivated
from probewise.errors import ConflictError, InputError
from probewise.store import events, problems
from probewise.store.rows import ModelRow, RevisionRow
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.amendment import amended
from probewise.terms.problem import Problem
from probewise.usecases import publishing
from probewise.usecases.problems import (
    active_terms,
    amend,
    get_revision,
    lock_terms,
    terms_to_revise,
)
from probewise.usecases.signatures import Signature, approvals, changed_terms, signatures_of
from probewise.wording import counted, listed

Stage = Literal["published", "validated", "in shadow", "signed", "partly live", "live", "replaced"]
Step = Literal["shadow", "sign", "go partly live", "go live"]


class Standing(BaseModel):
    stage: Stage
    next_step: Step | None
    advice: str = Field(description="The next step, in a sentence.")
    live_share: float = Field(description="Of new cases, those that follow it.")
    beside: bool = Field(description="It runs beside the active model.")
    has_report: bool = Field(description="Its file holds a validation report.")
    amended_terms: list[str] = Field(description="That decide cases, and differ from its file's.")
    signatures: list[Signature]
    approvals: int
    approvals_needed: int


def standings(work: UnitOfWork, name: str) -> dict[ModelRow, Standing]:
    terms, beside = terms_to_revise(work, name), work.problem(name).shadow_model
    active = active_terms(terms)
    first = problems.first_revisions(work.connection, name)
    activations = events.administrative(work.connection, ModelActivated)
    were_active = {each.version for each in activations if each.problem == name}
    found = {}
    for model, own in terms.items():
        is_running = model.active or model.version == beside
        signed, share = signatures_of(work, model, own), own.live_share_in_force * is_running
        needed = max(own.signatures, active.signatures)
        has_report = work.catalog.has_report(work.connection, name, model.version)
        stage: Stage = "validated" if has_report else "published"
        if share:
            stage = "live" if share == 1 else "partly live"
        elif not is_running and model.version in were_active:
            stage = "replaced"
        elif approvals(signed) >= max(needed, 1):
            stage = "signed"
        elif is_running:
            stage = "in shadow"
        step, advice = _next_step(stage, is_running, needed - approvals(signed))
        as_published = problems.get_terms(work.connection, name, first[model.version])
        found[model] = Standing(
            stage=stage,
            next_step=step,
            advice=advice,
            live_share=share,
            beside=model.version == beside,
            has_report=has_report,
            amended_terms=changed_terms(as_published, own),
            signatures=signed,
            approvals=approvals(signed),
            approvals_needed=needed,
        )
    return found


def _next_step(stage: Stage, is_running: bool, lacking: int) -> tuple[Step | None, str]:
    if stage == "replaced":
        return None, ""
    if not is_running:
        return "shadow", "Run it in shadow."
    if lacking > 0:
        more = f"It needs {counted(lacking, 'more approval')} of its present terms."
        return "sign", f"Read its shadow report. {more}" if stage == "in shadow" else more
    if stage == "in shadow":
        return "sign", "Read its shadow report. Then sign it, or give it a live share."
    if stage == "signed":
        return "go partly live", "Give it a live share, such as 20%."
    if stage == "partly live":
        return "go live", "Read its roll-out report. Then raise its live share, up to 100%."
    return None, ""


def change_terms(
    work: UnitOfWork,
    name: str,
    changes: Mapping[str, Any],
    reason: str | None = None,
    version: int | None = None,
) -> RevisionRow:
    """Amend a problem. While two models run, `version` must say whose `live_share` is meant."""
    problem = lock_terms(work, name)
    if version and "live_share" not in changes:
        raise InputError("is only for a live share", field="version")
    if "live_share" in changes and problem.shadow_model and not version:
        raise ConflictError(
            f"version {problem.shadow_model} runs beside version {problem.active_model}, so say "
            "whose live share this is, with --version (?version=)"
        )
    if version is None or version == problem.active_model:
        return amend(work, name, changes, reason)
    active = problems.get_terms(work.connection, name, problem.revision)
    share = amended(active, {"live_share": changes["live_share"] or 0}).live_share_in_force
    if rest := {term: change for term, change in changes.items() if term != "live_share"}:
        amend(work, name, rest, reason)
    set_live_share(work, name, version, share, reason)
    return get_revision(work, name)


def set_live_share(
    work: UnitOfWork, name: str, version: int, share: float, reason: str | None = None
) -> None:
    """Let a share of new cases follow the active model, or the one beside it.

    With all of them, that one becomes the active model.
    """
    problem = lock_terms(work, name)
    model = problems.get_model(work.connection, name, version)
    if model.active:
        amend(work, name, {"live_share": share}, reason)
        return
    terms = terms_to_revise(work, name)
    active = active_terms(terms)
    if problem.shadow_model != version:
        raise ConflictError(f"version {version} is not in shadow; run it there first")
    if share and active.live_share_in_force < 1:
        raise ConflictError(
            f"version {problem.active_model} is only partly live. Activate version {version} to "
            "give it that share"
        )
    if share == 1:
        publishing.activate(work, name, version, reason=reason)
        return
    if share and (why := _why_not_side_by_side(active, terms[model])):
        raise ConflictError(f"the two versions cannot share the cases, since {why}")
    keep_terms = publishing.keeps_terms(work, model)
    publishing.take_over_terms(work, model, share, keep_terms=keep_terms, reason=reason)


def _why_not_side_by_side(active: Problem, other: Problem) -> str | None:
    """Senders do not know which model a case will get, so both must take the same messages."""
    if set(active.labels) != set(other.labels) or set(active.known) != set(other.known):
        return "their labels or their values in hand differ"
    if lacking := [name for name in active.attributes if name not in other.attributes]:
        return f"the new one lacks {listed(lacking)}"
    return None if active.reads_values_like(other) else "their units differ"

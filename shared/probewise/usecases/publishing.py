"""Publishing a model, and making it the active one or running it in shadow."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from probewise.cases.administration import ModelActivated, ModelPublished, ModelShadowed
from probewise.deciding.skips import SIDE_EFFECTS, Skip, skips_of, skips_text
from probewise.errors import ConflictError, ForbiddenError
from probewise.policies.model_file import ModelFile
from probewise.store import events, problems
from probewise.store.rows import ModelRow
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.amendment import amended, merge_patch
from probewise.terms.carry_over import Amendment, amendments_lacking, term_text
from probewise.terms.problem import Problem
from probewise.terms.problem_checks import refuse_if_retired
from probewise.usecases.models import get_model, list_models
from probewise.usecases.problems import (
    active_terms,
    add_revision,
    end_trial_beside,
    revise,
    terms_to_revise,
)
from probewise.usecases.signatures import require_approvals
from probewise.wording import counted

_KEPT_UNLESS_STATED = ("match_by", "time_zone")  # they describe the site, and not the model


class Activation(NamedTuple):
    model: ModelRow
    kept: Sequence[Amendment] = ()
    dropped: Sequence[Amendment] = ()


def publish(
    work: UnitOfWork,
    name: str,
    file: ModelFile,
    content: bytes,
    *,
    accept_skips: bool = False,
    in_shadow: bool = False,
) -> ModelRow:
    """Store a model, unless the problem has this very one. A problem's first is always active.

    That one stays in shadow with `in_shadow`, and if it needs signatures.
    One that skips tests of a line's program is refused without `accept_skips`.
    """
    if not work.caller.scope.allows(name):
        raise ForbiddenError("the key is limited to other problems")
    events.lock_administration(work.connection)
    problems.create(work.connection, name)
    earlier = list_models(work, name)
    if earlier:
        refuse_if_retired(name, work.terms(name, work.problem(name).revision))
    sha256, policy = file.content_hash, file.model.policy
    version = next((model.version for model in earlier if model.sha256 == sha256), None)
    if version is None:
        if (skips := skips_of(file.model)) and not accept_skips:
            raise _not_accepted(skips)
        version, accepted = len(earlier) + 1, [each["test"] for each in skips] or None
        problems.add_model(work.connection, name, version, policy, sha256, content)
        work.record(
            ModelPublished(
                problem=name, version=version, policy=policy, sha256=sha256, accepted_skips=accepted
            )
        )
        add_revision(work, name, version, file.model.problem, {})
    if not earlier:
        if in_shadow or file.model.problem.signatures:
            revise(work, get_model(work, name, version), file.model.problem, {"live_share": 0})
        _make_active(work, name, version, None)
    return get_model(work, name, version)


def _not_accepted(skips: Sequence[Skip]) -> ConflictError:
    return ConflictError(
        f"the model is not published, because it skips {counted(len(skips), 'test')}: "
        f"{skips_text(skips)}. {SIDE_EFFECTS} If none does, give --accept-skips "
        "(accept_skips=true). Otherwise name it in the program's always, and train again",
        skips=list(skips),
    )


def activate(
    work: UnitOfWork, name: str, version: int, *, keep_terms: bool = True, reason: str | None = None
) -> Activation:
    """Open new cases with this model. It takes over the active one's live share and off switch.

    With `keep_terms`, amendments carry over, and a safeguard that cannot do so stops the model.
    """
    events.lock_administration(work.connection)
    model, problem = get_model(work, name, version), work.problem(name)
    if model.active:
        return Activation(model)
    share = problems.get_terms(work.connection, name, problem.revision).live_share_in_force
    keep_terms &= keeps_terms(work, model)
    _, kept, dropped = take_over_terms(work, model, share, keep_terms=keep_terms)
    if problem.shadow_model != version:
        end_trial_beside(work, name)
    _make_active(work, name, version, problem.active_model, reason)
    return Activation(get_model(work, name, version), kept, dropped)


def _make_active(
    work: UnitOfWork, name: str, version: int, previous: int | None, reason: str | None = None
) -> None:
    problems.set_active_model(work.connection, name, version)
    work.record(
        ModelActivated(problem=name, version=version, previous_version=previous, reason=reason)
    )


def shadow(work: UnitOfWork, name: str, version: int, *, keep_terms: bool = True) -> Activation:
    """Run a model in shadow: beside the active one if any case follows that, or in its place."""
    events.lock_administration(work.connection)
    model, problem = get_model(work, name, version), work.problem(name)
    if not problems.get_terms(work.connection, name, problem.revision).live_share_in_force:
        return activate(work, name, version, keep_terms=keep_terms)
    if model.active:
        raise ConflictError(
            f"version {version} is the active one, and cases follow it. To take the whole problem "
            "back into shadow: `probewise problems set --mode shadow`"
        )
    activation = take_over_terms(work, model, 0, keep_terms=keep_terms)
    if (problem.shadow_model, keeps_terms(work, model)) != (version, keep_terms):
        _put_beside(work, name, version, keep_terms=keep_terms)
    return activation


def stop_shadow(work: UnitOfWork, name: str, version: int) -> ModelRow:
    """Stop running this model beside the active one."""
    events.lock_administration(work.connection)
    if work.problem(name).shadow_model != get_model(work, name, version).version:
        raise ConflictError(f"version {version} does not run beside the active one")
    _put_beside(work, name, None)
    return get_model(work, name, version)


def _put_beside(
    work: UnitOfWork, name: str, version: int | None, *, keep_terms: bool = True
) -> None:
    end_trial_beside(work, name)
    problems.set_shadow_model(work.connection, name, version)
    work.record(ModelShadowed(problem=name, version=version, keep_terms=keep_terms))


def keeps_terms(work: UnitOfWork, model: ModelRow) -> bool:
    """Tell whether amendments carry over. A model goes live with the terms that were watched."""
    if work.problem(model.problem).shadow_model != model.version:
        return True
    shadowed = reversed(events.administrative(work.connection, ModelShadowed))
    return next(each.keep_terms for each in shadowed if each.problem == model.problem)


def take_over_terms(
    work: UnitOfWork,
    model: ModelRow,
    live_share: float,
    *,
    keep_terms: bool = True,
    reason: str | None = None,
) -> Activation:
    """Give a model that is not active the amendments and switches in force, and a live share.

    No case may follow it unless it keeps the safeguards, and has the approvals that it needs.
    """
    terms = terms_to_revise(work, model.problem)
    active = active_terms(terms)
    refuse_if_retired(model.problem, active)
    revised, kept, dropped = _carried_over(work, model, terms, keep_terms=keep_terms)
    revised = amended(revised, _switches(revised, active, terms) | {"live_share": live_share})
    is_beside = work.problem(model.problem).shadow_model == model.version
    is_lowered = is_beside and live_share <= terms[model].live_share_in_force
    lost = [each for each in dropped if each.is_safeguard]
    # What takes the active model's place also hands its terms on to later ones.
    if keep_terms and lost and not is_lowered and (live_share or not active.live_share_in_force):
        raise _would_lose(model.version, lost)
    if live_share and not is_lowered:
        require_approvals(work, model, revised, revised.signatures)
    patch = merge_patch(terms[model].document(), revised.document())
    revise(work, model, terms[model], patch | {"live_share": live_share}, reason)
    return Activation(get_model(work, model.problem, model.version), kept, dropped)


def _would_lose(version: int, safeguards: Sequence[Amendment]) -> ConflictError:
    named = "; ".join(
        f"{each.term} = {term_text(each.value)}, where it has {term_text(each.new_value)}"
        for each in safeguards
    )
    return ConflictError(
        f"version {version} is not activated, because it cannot keep what was amended: {named}. "
        "Train it with those terms, or amend the terms in force to match it. To drop every "
        "amendment, activate it or run it in shadow with --no-keep-terms (keep_terms=false)",
        dropped=[
            {"term": each.term, "value": each.value, "new_value": each.new_value}
            for each in safeguards
        ],
    )


def terms_if_activated(work: UnitOfWork, model: ModelRow, *, keep_terms: bool) -> Problem:
    """Return the terms that a model would have if it were activated. Nothing is changed."""
    terms = terms_to_revise(work, model.problem)
    active = active_terms(terms)
    keep_terms = keep_terms and keeps_terms(work, model)
    revised, _, _ = _carried_over(work, model, terms, keep_terms=keep_terms)
    switches = _switches(revised, active, terms) | {"live_share": active.live_share_in_force}
    return amended(revised, switches)


def _carried_over(
    work: UnitOfWork, model: ModelRow, terms: Mapping[ModelRow, Problem], *, keep_terms: bool
) -> tuple[Problem, list[Amendment], list[Amendment]]:
    """The model's terms, with the amendments in force that it keeps, and that it drops."""
    first = problems.first_revisions(work.connection, model.problem)
    others = [
        (problems.get_terms(work.connection, each.problem, first[each.version]), standing)
        for each, standing in terms.items()
        if each != model
    ]
    revised, in_force = terms[model], active_terms(terms)
    kept, dropped = [], []
    for amendment in amendments_lacking(revised, in_force, others):
        if keep_terms and amendment.can_be_kept:
            revised = amended(revised, amendment.patch)
            kept.append(amendment)
        elif amendment.term not in _KEPT_UNLESS_STATED or amendment.term in revised.document():
            dropped.append(amendment)
    return revised, kept, dropped


def _switches(
    new: Problem, active: Problem, every_model: Mapping[ModelRow, Problem]
) -> dict[str, Any]:
    """What carries over to a model that becomes active, or runs in shadow."""
    down_elsewhere = {test for terms in every_model.values() for test in terms.unavailable}
    down = {*active.unavailable, *(down_elsewhere - active.tests.keys())}
    switches = {
        "mode": active.off_switch,
        "mode_until": active.mode_until,
        "retired": active.retired,
        "signatures": max(active.signatures, new.signatures),
        "unavailable": sorted(down & new.tests.keys()),
        "reinstated": sorted({*active.reinstated, *new.reinstated} & new.tests.keys()),
    }
    unstated = (term for term in _KEPT_UNLESS_STATED if term not in new.document())
    return switches | {term: getattr(active, term) for term in unstated}

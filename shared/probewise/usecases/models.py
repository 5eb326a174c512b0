"""A problem's models: publishing them, choosing the active one, and reading them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from probewise.cases.administration import ModelActivated, ModelPublished
from probewise.deciding.model import Model
from probewise.deciding.skips import SIDE_EFFECTS, Skip, skips_of, skips_text
from probewise.errors import ConflictError, ForbiddenError, NotFoundError
from probewise.policies.model_file import ModelFile
from probewise.store import events, problems
from probewise.store.rows import ModelRow, StoredCase
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.amendment import amended, merge_patch
from probewise.terms.carry_over import Amendment, amendments_lacking, term_text
from probewise.terms.problem import Problem
from probewise.usecases.problems import add_revision, revise, terms_to_revise
from probewise.wording import counted, quoted

_KEPT_UNLESS_STATED = ("match_by", "time_zone")  # they describe the site, and not the model


def list_models(work: UnitOfWork, name: str) -> list[ModelRow]:
    return problems.models_of(work.connection, work.caller.scope, work.problem(name).name)


def get_model(work: UnitOfWork, name: str, version: int) -> ModelRow:
    return _with_version(list_models(work, name), name, version)


def _with_version(models: Iterable[ModelRow], name: str, version: int) -> ModelRow:
    for model in models:
        if model.version == version:
            return model
    raise NotFoundError(f"{quoted(name)} has no model {version}", field="model_version")


def model_bytes(work: UnitOfWork, name: str, version: int) -> bytes:
    return problems.model_file(work.connection, name, get_model(work, name, version).version)


def model_file(work: UnitOfWork, name: str, version: int) -> ModelFile:
    return work.catalog.file(work.connection, name, get_model(work, name, version).version)


def active_model(work: UnitOfWork, name: str) -> Model:
    """Return a problem's active model, under its current terms."""
    problem = work.problem(name)
    return work.catalog.model(work.connection, name, problem.active_model, problem.revision)


def model_of_case(work: UnitOfWork, stored: StoredCase) -> Model:
    """Return the model that decides a case, under the case's terms."""
    case = stored.case
    return work.catalog.model(work.connection, case.problem, case.model_version, stored.revision)


class Activation(NamedTuple):
    model: ModelRow
    kept: Sequence[Amendment] = ()
    dropped: Sequence[Amendment] = ()


def publish(
    work: UnitOfWork, name: str, file: ModelFile, content: bytes, *, accept_skips: bool = False
) -> ModelRow:
    """Store a model, unless the problem has this very one. A problem's first is always active.

    One that skips tests of a line's program is refused without `accept_skips`.
    """
    if not work.caller.scope.allows(name):
        raise ForbiddenError("the key is limited to other problems")
    events.lock_administration(work.connection)
    problems.create(work.connection, name)
    earlier = list_models(work, name)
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
    return get_model(work, name, version) if earlier else activate(work, name, version).model


def _not_accepted(skips: Sequence[Skip]) -> ConflictError:
    return ConflictError(
        f"the model is not published, because it skips {counted(len(skips), 'test')}: "
        f"{skips_text(skips)}. {SIDE_EFFECTS} If none does, give --accept-skips "
        "(accept_skips=true). Otherwise name it in the program's always, and train again",
        skips=list(skips),
    )


def activate(work: UnitOfWork, name: str, version: int, *, keep_terms: bool = True) -> Activation:
    """Open new cases with this model. What the operators have switched off stays off.

    With `keep_terms`, amendments carry over, and a safeguard that cannot do so stops the model.
    """
    events.lock_administration(work.connection)
    terms = terms_to_revise(work, name)
    model = _with_version(terms, name, version)
    if model.active:
        return Activation(model)
    previous = next((each for each in terms if each.active), None)
    kept: list[Amendment] = []
    dropped: list[Amendment] = []
    if previous:
        revised, kept, dropped = _carried_over(work, model, terms, keep_terms=keep_terms)
        if keep_terms and (lost := [each for each in dropped if each.is_safeguard]):
            raise _would_lose(version, lost)
        revised = amended(revised, _switches(revised, terms[previous], terms))
        revise(work, model, terms[model], merge_patch(terms[model].document(), revised.document()))
    problems.set_active_model(work.connection, name, version)
    previous_version = previous.version if previous else None
    work.record(ModelActivated(problem=name, version=version, previous_version=previous_version))
    return Activation(get_model(work, name, version), kept, dropped)


def _would_lose(version: int, safeguards: Sequence[Amendment]) -> ConflictError:
    named = "; ".join(
        f"{each.term} = {term_text(each.value)}, where it has {term_text(each.new_value)}"
        for each in safeguards
    )
    return ConflictError(
        f"version {version} is not activated, because it cannot keep what was amended: {named}. "
        "Train it with those terms, or amend the terms in force to match it. To drop every "
        "amendment, give --no-keep-terms (keep_terms=false)",
        dropped=[
            {"term": each.term, "value": each.value, "new_value": each.new_value}
            for each in safeguards
        ],
    )


def preview_activation(work: UnitOfWork, model: ModelRow) -> Activation:
    """Work out what activating a model with `keep_terms` would keep and drop.

    Nothing is changed.
    """
    _, kept, dropped = _carried_over(
        work, model, terms_to_revise(work, model.problem), keep_terms=True
    )
    return Activation(model, kept, dropped)


def terms_if_activated(work: UnitOfWork, model: ModelRow, *, keep_terms: bool) -> Problem:
    """Return the terms that a model would have if it were activated, apart from the switches."""
    terms = terms_to_revise(work, model.problem)
    return _carried_over(work, model, terms, keep_terms=keep_terms)[0]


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
    revised, in_force = terms[model], next(terms[each] for each in terms if each.active)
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
    """What carries over to a model that becomes active."""
    down_elsewhere = {test for terms in every_model.values() for test in terms.unavailable}
    down = {*active.unavailable, *(down_elsewhere - active.tests.keys())}
    switches = {
        "mode": active.mode,
        "mode_until": active.mode_until,
        "unavailable": sorted(down & new.tests.keys()),
        "reinstated": sorted({*active.reinstated, *new.reinstated} & new.tests.keys()),
    }
    unstated = (term for term in _KEPT_UNLESS_STATED if term not in new.document())
    return switches | {term: getattr(active, term) for term in unstated}

"""Problems and their terms. Each of a problem's models has terms of its own, in revisions."""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from probewise.cases.administration import ModelActivated, ModelShadowed, ProblemRevised
from probewise.cases.history.chain import ADMINISTRATION, Event
from probewise.errors import InputError
from probewise.store import events, inbox, problems
from probewise.store.connection import database
from probewise.store.rows import ModelRow, ProblemRow, RevisionRow
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.amendment import amended, changes_that_fit, merge_patch
from probewise.terms.problem import Problem
from probewise.usecases.signatures import require_approvals
from probewise.wording import unknown


def list_problems(work: UnitOfWork) -> list[ProblemRow]:
    return problems.listing(work.connection, work.caller.scope)


def get_revision(work: UnitOfWork, name: str, revision: int | None = None) -> RevisionRow:
    """Fetch a revision of a problem: by default, the active model's current one."""
    problem = work.problem(name)
    return problems.get_revision(work.connection, name, revision or problem.revision)


def revisions_in_force(work: UnitOfWork) -> list[RevisionRow]:
    """Return the current revision of each problem's active model."""
    found = list_problems(work)
    return [problems.get_revision(work.connection, each.name, each.revision) for each in found]


def terms_in_force(work: UnitOfWork) -> dict[str, Problem]:
    """Return the terms of each problem's active model, by problem."""
    return {each.name: work.terms(each.name, each.revision) for each in list_problems(work)}


def terms_in_use(work: UnitOfWork) -> dict[str, Problem]:
    """Do the same for the problems that are not retired."""
    return work.terms_in_use(work.caller.scope)


def lock_terms(work: UnitOfWork, name: str) -> ProblemRow:
    """Lock and return a problem, which nobody else can change until this unit of work ends."""
    events.lock_administration(work.connection)
    return work.problem(name)


class Change(NamedTuple):
    """A step in the terms that new cases get: an amendment, or the activation of a model."""

    event: Event
    version: int
    before: Problem
    after: Problem


def changes(work: UnitOfWork, name: str) -> list[Change]:
    """List the changes of a problem's terms in force, and of any live share, newest first."""
    kinds = [ProblemRevised, ModelActivated, ModelShadowed]
    found, active, beside, latest = [], None, None, dict[int, Problem]()
    for event in events.history(work.connection, ADMINISTRATION, kinds=kinds):
        match event.data:
            case ProblemRevised(problem=problem, model_version=version) as each if problem == name:
                before, after = latest.get(version), work.terms(name, each.revision)
                latest[version] = after
                is_trial = before and before.live_share_in_force != after.live_share_in_force
                if before and (version == active or (version == beside and is_trial)):
                    found.append(Change(event, version, before, after))
            case ModelActivated(problem=problem, version=version) if problem == name:
                if active:
                    found.append(Change(event, version, latest[active], latest[version]))
                active = version
            case ModelShadowed(problem=problem, version=shadowed) if problem == name:
                beside = shadowed
    return found[::-1]


def terms_of_every_model(work: UnitOfWork, name: str | None) -> dict[ModelRow, Problem]:
    """Return the terms of every model, oldest model first.

    They are those of one problem, or of all that the caller may reach.
    """
    if name is not None:
        work.problem(name)
    models = problems.models_of(work.connection, work.caller.scope, name)
    return {model: work.terms(model.problem, model.revision) for model in models}


def terms_to_revise(work: UnitOfWork, name: str) -> dict[ModelRow, Problem]:
    """Return the terms of each of a problem's models, read from the database itself.

    The catalog is bypassed, since it must not keep a revision before its commit.
    """
    models = problems.models_of(work.connection, work.caller.scope, work.problem(name).name)
    return {each: problems.get_terms(work.connection, name, each.revision) for each in models}


def active_terms(every_model: Mapping[ModelRow, Problem]) -> Problem:
    return next(terms for model, terms in every_model.items() if model.active)


def check_tests(work: UnitOfWork, name: str, tests: Collection[str], field: str) -> None:
    """Refuse a test that none of the problem's models has.

    Open cases keep their model, so a test of any model can still be on order.
    """
    _check_tests_in(terms_of_every_model(work, name).values(), tests, field)


def _check_tests_in(every_model: Iterable[Problem], tests: Collection[str], field: str) -> None:
    known = {test for terms in every_model for test in terms.tests}
    for test in tests:
        if test not in known:
            raise unknown("test", test, sorted(known), field)


def amend(
    work: UnitOfWork, name: str, changes: Mapping[str, Any], reason: str | None = None
) -> RevisionRow:
    """Change the active model's terms, and those of the other models as far as they fit."""
    events.lock_administration(work.connection)
    others = terms_of_every_model(work, name)
    active = next(model for model in others if model.active)
    active_terms = others.pop(active)
    revised = amended(active_terms, changes)
    until = revised.mode_until if changes.get("mode_until") else None
    if until and until <= database.now(work.connection):
        raise InputError("has passed already", field="mode_until")
    if revised.live_share_in_force > active_terms.live_share_in_force:
        require_approvals(work, active, revised, max(active_terms.signatures, revised.signatures))
    revise(work, active, active_terms, changes, reason)
    for model, terms in others.items():
        fitting = changes_that_fit(changes, terms)
        if "unavailable" in fitting:  # the list says nothing of tests that the active model lacks
            unlisted = [test for test in terms.unavailable if test not in active_terms.tests]
            fitting["unavailable"] = list(
                dict.fromkeys([*(fitting["unavailable"] or ()), *unlisted])
            )
        revise(work, model, terms, fitting, reason)
    if revised.live_share_in_force < 1:
        end_trial_beside(work, name)
    inbox.add_checks(work.connection)
    return get_revision(work, name)


def end_trial_beside(work: UnitOfWork, name: str) -> None:
    """Let no more cases follow the model beside the active one, since its control is changing."""
    if version := work.problem(name).shadow_model:
        model = problems.get_model(work.connection, name, version)
        terms = problems.get_terms(work.connection, name, model.revision)
        revise(work, model, terms, {"live_share": 0})


def set_availability(
    work: UnitOfWork, name: str, test: str, available: bool, reason: str | None = None
) -> RevisionRow:
    """Mark one test as down or as back, in every model that has it."""
    events.lock_administration(work.connection)
    every_model = terms_of_every_model(work, name)
    _check_tests_in(every_model.values(), [test], "test")
    for model, terms in every_model.items():
        if test in terms.tests:
            others = set(terms.unavailable) - {test}
            down = sorted(others if available else {*others, test})
            revise(work, model, terms, {"unavailable": down}, reason)
    inbox.add_checks(work.connection)
    return get_revision(work, name)


def revise(
    work: UnitOfWork,
    model: ModelRow,
    terms: Problem,
    changes: Mapping[str, Any],
    reason: str | None = None,
) -> None:
    """Give a model a new revision, unless `changes` leave its `terms` as they are."""
    revised = amended(terms, changes)
    if patch := merge_patch(terms.document(), revised.document()):
        add_revision(work, model.problem, model.version, revised, patch, reason)


def add_revision(
    work: UnitOfWork,
    name: str,
    version: int,
    terms: Problem,
    patch: dict[str, Any],
    reason: str | None = None,
) -> None:
    definition = json.dumps(terms.document())
    number = problems.add_revision(work.connection, name, version, definition, [*terms.unavailable])
    revised = ProblemRevised(
        problem=name,
        revision=number,
        model_version=version,
        sha256=hashlib.sha256(definition.encode()).hexdigest(),
        changes=patch,
        reason=reason,
    )
    work.record(revised)

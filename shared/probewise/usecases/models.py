"""A problem's models: publishing them, choosing the active one, and reading them."""

from collections.abc import Mapping
from typing import Any

from probewise.cases.administration import ModelActivated, ModelPublished
from probewise.errors import ForbiddenError, NotFoundError
from probewise.learn.files.model import ModelFile
from probewise.learn.model import Model
from probewise.learn.problem import Problem
from probewise.store import events, problems
from probewise.store.rows import ModelRow
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases.problems import add_revision, revise
from probewise.wording import quoted


def list_models(work: UnitOfWork, name: str) -> list[ModelRow]:
    return problems.models_of(work.connection, work.caller.scope, work.problem(name).name)


def get_model(work: UnitOfWork, name: str, version: int) -> ModelRow:
    for model in list_models(work, name):
        if model.version == version:
            return model
    raise NotFoundError(f"{quoted(name)} has no model {version}", field="model_version")


def model_bytes(work: UnitOfWork, name: str, version: int) -> bytes:
    return problems.model_file(work.connection, name, get_model(work, name, version).version)


def model_file(work: UnitOfWork, name: str, version: int) -> ModelFile:
    return work.catalog.file(work.connection, name, get_model(work, name, version).version)


def active_model(work: UnitOfWork, name: str) -> Model:
    """Under its current terms."""
    problem = work.problem(name)
    return work.catalog.model(work.connection, name, problem.active_model, problem.revision)


def publish(
    work: UnitOfWork, name: str, file: ModelFile, content: bytes, *, make_active: bool
) -> ModelRow:
    """Store a model, unless the problem has this very one. A problem's first is always active."""
    if not work.caller.scope.allows(name):
        raise ForbiddenError("the key is limited to other problems")
    events.lock_administration(work.connection)
    problems.create(work.connection, name)
    earlier = list_models(work, name)
    sha256, policy = file.content_hash, file.model.policy
    version = next((model.version for model in earlier if model.sha256 == sha256), None)
    if version is None:
        version = len(earlier) + 1
        problems.add_model(work.connection, name, version, policy, sha256, content)
        work.record(ModelPublished(problem=name, version=version, policy=policy, sha256=sha256))
        add_revision(work, name, version, file.model.problem, {})
    if make_active or not earlier:
        return activate(work, name, version)
    return get_model(work, name, version)


def activate(work: UnitOfWork, name: str, version: int) -> ModelRow:
    """New cases open with this model. What the operators have switched off stays off."""
    events.lock_administration(work.connection)
    model = get_model(work, name, version)
    if model.active:
        return model
    # Not through the catalog, which must not keep a revision that has not been committed.
    terms = {
        each: problems.get_terms(work.connection, each.problem, each.revision)
        for each in list_models(work, name)
    }
    previous = next((each for each in terms if each.active), None)
    if previous:
        revise(work, model, terms[model], _switches(terms[model], terms[previous], terms))
    problems.set_active_model(work.connection, name, version)
    previous_version = previous.version if previous else None
    work.record(ModelActivated(problem=name, version=version, previous_version=previous_version))
    return get_model(work, name, version)


def _switches(
    new: Problem, active: Problem, every_model: Mapping[ModelRow, Problem]
) -> dict[str, Any]:
    """What carries over to a model that becomes active."""
    down_elsewhere = {test for terms in every_model.values() for test in terms.unavailable}
    down = {*active.unavailable, *(down_elsewhere - active.tests.keys())}
    switches = {"mode": active.mode, "unavailable": sorted(down & new.tests.keys())}
    if "match_by" not in new.document():
        return {**switches, "match_by": active.match_by}
    return switches

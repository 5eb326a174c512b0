"""Reading a problem's models."""

from probewise.deciding.model import Model
from probewise.policies.model_file import ModelFile
from probewise.store import problems
from probewise.store.rows import ModelRow, StoredCase
from probewise.store.unit_of_work import UnitOfWork


def list_models(work: UnitOfWork, name: str) -> list[ModelRow]:
    return problems.models_of(work.connection, work.caller.scope, work.problem(name).name)


def get_model(work: UnitOfWork, name: str, version: int) -> ModelRow:
    return problems.get_model(work.connection, work.problem(name).name, version)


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

"""Problems, their models and their revisions."""

from datetime import datetime
from typing import Any

from sqlalchemy import Connection, ScalarSelect, bindparam, func, select, update
from sqlalchemy.dialects.postgresql import insert

from probewise.errors import NotFoundError
from probewise.store.access import Scope
from probewise.store.connection.prepared import Prepared
from probewise.store.queries import all_as, columns_for, first_as
from probewise.store.rows import ModelRow, ProblemRow, RevisionRow
from probewise.store.tables import models, problems, revisions
from probewise.terms.problem import Problem
from probewise.wording import quoted


def current_revision(problem: Any, model_version: Any) -> ScalarSelect[int]:
    same_model = (revisions.c.problem == problem, revisions.c.model_version == model_version)
    return select(func.max(revisions.c.revision)).where(*same_model).scalar_subquery()


_PROBLEMS = select(
    *columns_for(
        ProblemRow, problems, revision=current_revision(problems.c.name, problems.c.active_model)
    )
)
_PROBLEM = Prepared(_PROBLEMS.where(problems.c.name == bindparam("name")))
_MODELS = select(
    *columns_for(
        ModelRow,
        models,
        revision=current_revision(models.c.problem, models.c.version),
        active=models.c.version.is_not_distinct_from(problems.c.active_model),
    )
).join_from(models, problems)
_REVISED_AT = Prepared(
    select(revisions.c.created_at).where(
        revisions.c.problem == bindparam("problem"), revisions.c.revision == bindparam("revision")
    )
)
_PUBLISHED_AT = Prepared(
    select(models.c.published_at).where(
        models.c.problem == bindparam("problem"), models.c.version == bindparam("version")
    )
)


def create(connection: Connection, name: str) -> None:
    """Create a problem, unless it exists.

    The same transaction must give it a model, and activate that.
    """
    connection.execute(insert(problems).values(name=name).on_conflict_do_nothing())


def listing(connection: Connection, scope: Scope) -> list[ProblemRow]:
    query = _PROBLEMS.where(scope.filter(problems.c.name)).order_by(problems.c.name)
    return all_as(ProblemRow, connection.execute(query))


def get(connection: Connection, scope: Scope, name: str) -> ProblemRow:
    found = _PROBLEM.all_as(ProblemRow, connection, name=name) if scope.allows(name) else []
    if not found:
        raise NotFoundError(
            f"there is no problem {quoted(name)}; `probewise publish` makes one", field="problem"
        )
    return found[0]


def set_active_model(connection: Connection, name: str, version: int) -> None:
    """Make a model the active one. If it ran in shadow beside that, it does so no longer."""
    changes = {
        "active_model": version,
        "shadow_model": func.nullif(problems.c.shadow_model, version),
    }
    connection.execute(update(problems).where(problems.c.name == name).values(changes))


def set_shadow_model(connection: Connection, name: str, version: int | None) -> None:
    connection.execute(update(problems).where(problems.c.name == name).values(shadow_model=version))


def get_model(connection: Connection, problem: str, version: int) -> ModelRow:
    query = _MODELS.where(models.c.problem == problem, models.c.version == version)
    if (found := first_as(ModelRow, connection.execute(query))) is None:
        raise _no_model(problem, version)
    return found


def _no_model(problem: str, version: int) -> NotFoundError:
    return NotFoundError(f"{quoted(problem)} has no model {version}", field="model_version")


def add_model(
    connection: Connection, problem: str, version: int, policy: str, sha256: str, file: bytes
) -> None:
    row = {"problem": problem, "version": version, "policy": policy, "sha256": sha256, "file": file}
    connection.execute(insert(models).values(row))


def models_of(connection: Connection, scope: Scope, problem: str | None = None) -> list[ModelRow]:
    """List the models of one problem, or of all."""
    query = _MODELS.where(scope.filter(models.c.problem))
    if problem is not None:
        query = query.where(models.c.problem == problem)
    return all_as(ModelRow, connection.execute(query.order_by(models.c.problem, models.c.version)))


def published_at(connection: Connection, problem: str, version: int) -> datetime:
    found: list[tuple[datetime]] = _PUBLISHED_AT.rows(connection, problem=problem, version=version)
    if not found:
        raise _no_model(problem, version)
    return found[0][0]


def model_file(connection: Connection, problem: str, version: int) -> bytes:
    query = select(models.c.file).where(models.c.problem == problem, models.c.version == version)
    return bytes(connection.execute(query).scalar_one())


def add_revision(
    connection: Connection, problem: str, version: int, definition: str, unavailable: list[str]
) -> int:
    """Store a new revision, and return its number.

    Revisions are numbered across all of a problem's models.
    """
    latest = select(func.max(revisions.c.revision)).where(revisions.c.problem == problem)
    number = (connection.scalar(latest) or 0) + 1
    row = RevisionRow(problem, number, version, definition)._asdict()
    connection.execute(insert(revisions).values(**row, unavailable=unavailable))
    return number


def get_revision(connection: Connection, problem: str, revision: int) -> RevisionRow:
    query = select(*columns_for(RevisionRow, revisions)).where(
        revisions.c.problem == problem, revisions.c.revision == revision
    )
    found = first_as(RevisionRow, connection.execute(query))
    if found is None:
        raise _no_revision(problem, revision)
    return found


def revised_at(connection: Connection, problem: str, revision: int) -> datetime:
    found: list[tuple[datetime]] = _REVISED_AT.rows(connection, problem=problem, revision=revision)
    if not found:
        raise _no_revision(problem, revision)
    return found[0][0]


def _no_revision(problem: str, revision: int) -> NotFoundError:
    return NotFoundError(f"{quoted(problem)} has no revision {revision}", field="revision")


def find_revision(
    connection: Connection, problem: str, model_sha256: str, terms_sha256: str, likely: int
) -> RevisionRow | None:
    """Find a revision by what it holds. The one with the `likely` number is tried first."""
    content_hash = func.encode(func.sha256(func.convert_to(revisions.c.definition, "UTF8")), "hex")
    query = select(*columns_for(RevisionRow, revisions)).join_from(revisions, models)
    query = query.where(
        revisions.c.problem == problem,
        models.c.sha256 == model_sha256,
        content_hash == terms_sha256,
    )
    found = first_as(RevisionRow, connection.execute(query.where(revisions.c.revision == likely)))
    return found or first_as(RevisionRow, connection.execute(query.limit(1)))


def first_revisions(connection: Connection, problem: str) -> dict[int, int]:
    """Find the number of each model's first revision, by model version.

    A model's first revision holds the terms of its file.
    """
    query = select(revisions.c.model_version, func.min(revisions.c.revision))
    query = query.where(revisions.c.problem == problem).group_by(revisions.c.model_version)
    return dict(connection.execute(query).tuples().all())


def get_terms(connection: Connection, problem: str, revision: int) -> Problem:
    return Problem.model_validate_json(get_revision(connection, problem, revision).definition)


def versions_by_revision(connection: Connection, scope: Scope) -> dict[tuple[str, int], int]:
    """Map each (problem, revision) to the version of the model that it belongs to."""
    query = select(revisions.c.problem, revisions.c.revision, revisions.c.model_version)
    found = connection.execute(query.where(scope.filter(revisions.c.problem)))
    return {(problem, revision): version for problem, revision, version in found}

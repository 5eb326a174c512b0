"""Problems, their models and their revisions."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import ColumnElement, Connection, ScalarSelect, func, select, true, update
from sqlalchemy.dialects.postgresql import insert

from probewise.errors import InputError, NotFoundError
from probewise.learn.amendment import amended
from probewise.learn.files.model import ModelFile
from probewise.learn.problem import Problem
from probewise.store import events
from probewise.store.database import Record
from probewise.store.tables import models, problems, revisions
from probewise.wording import quoted

_SWITCHES = ("mode", "unavailable")


def current_revision(problem: Any, model_version: Any) -> ScalarSelect[int]:
    same_model = (revisions.c.problem == problem, revisions.c.model_version == model_version)
    return select(func.max(revisions.c.revision)).where(*same_model).scalar_subquery()


def in_scope(problem: ColumnElement[Any], scope: Collection[str] | None) -> ColumnElement[bool]:
    """Whether a key that is limited to `scope` may see a row of `problem`."""
    return true() if scope is None else problem.in_(scope)


def listing(connection: Connection, scope: Collection[str] | None = None) -> Sequence[Record]:
    """Each problem's name, active model, and that model's current revision."""
    revision = current_revision(problems.c.name, problems.c.active_model).label("revision")
    query = select(problems, revision).where(in_scope(problems.c.name, scope))
    return connection.execute(query.order_by(problems.c.name)).all()


def named(connection: Connection, name: str, scope: Collection[str] | None = None) -> Record:
    found = listing(connection, [name] if scope is None or name in scope else [])
    if not found:
        raise NotFoundError(
            f"there is no problem {quoted(name)}; `probewise publish` makes one", field="problem"
        )
    return found[0]


def models_of(connection: Connection, problem: str) -> Sequence[Record]:
    about = [column for column in models.c if column.name != "file"]
    revision = current_revision(models.c.problem, models.c.version).label("revision")
    query = select(*about, revision).where(models.c.problem == problem)
    return connection.execute(query.order_by(models.c.version)).all()


def model_of(connection: Connection, problem: str, version: int) -> Record:
    for model in models_of(connection, problem):
        if model.version == version:
            return model
    raise NotFoundError(f"{quoted(problem)} has no model {version}", field="model_version")


def model_file(connection: Connection, problem: str, version: int) -> bytes:
    query = select(models.c.file).where(models.c.problem == problem, models.c.version == version)
    return bytes(connection.execute(query).scalar_one())


def revision_of(connection: Connection, problem: str, revision: int) -> Record:
    query = select(revisions).where(
        revisions.c.problem == problem, revisions.c.revision == revision
    )
    found = connection.execute(query).first()
    if found is None:
        raise NotFoundError(f"{quoted(problem)} has no revision {revision}", field="revision")
    return found


def definition(connection: Connection, problem: str, revision: int) -> Problem:
    return Problem.model_validate_json(revision_of(connection, problem, revision).definition)


def publish(
    connection: Connection,
    name: str,
    stored: ModelFile,
    content: bytes,
    actor: str,
    *,
    activate: bool,
) -> int:
    """Store a model, unless the problem has this very one already, and return its version."""
    events.begin_administration(connection)
    connection.execute(insert(problems).values(name=name).on_conflict_do_nothing())
    problem, earlier = named(connection, name), models_of(connection, name)
    version = next((m.version for m in earlier if m.sha256 == stored.content_hash), None)
    if version is None:
        version = len(earlier) + 1
        about = {"problem": name, "version": version, "policy": stored.model.policy}
        connection.execute(insert(models).values(**about, sha256=stored.content_hash, file=content))
        about["sha256"] = stored.content_hash
        events.record_administration(connection, "model.published", actor, about)
        _revise(connection, name, version, stored.model.problem, {}, actor)
    if activate or problem.active_model is None:
        activate_model(connection, name, version, actor)
    return int(version)


def activate_model(connection: Connection, name: str, version: int, actor: str) -> None:
    """New cases open with this model. The off switch and unavailable tests stay as they are."""
    events.begin_administration(connection)
    problem, model = named(connection, name), model_of(connection, name, version)
    if problem.active_model == version:
        return
    if problem.active_model is not None:
        active, own = (definition(connection, name, row.revision) for row in (problem, model))
        switches = {switch: getattr(active, switch) for switch in _SWITCHES}
        _amend_model(connection, model, own, _applicable(switches, own), actor)
    connection.execute(update(problems).where(problems.c.name == name).values(active_model=version))
    data = {"problem": name, "version": version, "previous_version": problem.active_model}
    events.record_administration(connection, "model.activated", actor, data)


def amend(connection: Connection, name: str, changes: Mapping[str, Any], actor: str) -> None:
    """Change the active model's terms, and those of the other models as far as they apply."""
    events.begin_administration(connection)
    active = named(connection, name).active_model
    for model in sorted(models_of(connection, name), key=lambda model: model.version != active):
        own = definition(connection, name, model.revision)
        if model.version == active:
            _amend_model(connection, model, own, changes, actor)
        else:
            _amend_model(connection, model, own, _applicable(changes, own), actor)


def _applicable(changes: Mapping[str, Any], problem: Problem) -> dict[str, Any]:
    """The changes that fit a model which may have other tests, attributes or labels."""
    kept = {}
    for key, change in changes.items():
        if key in ("prices", "tests", "fees", "attributes") and change:
            known = getattr(problem, "tests" if key == "prices" else key)
            change = {name: value for name, value in change.items() if name in known}
        elif key == "unavailable" and change:
            change = [test for test in change if test in problem.tests]
        with suppress(InputError):
            amended(problem, {key: change})
            kept[key] = change
    return kept


def _amend_model(
    connection: Connection, model: Record, own: Problem, changes: Mapping[str, Any], actor: str
) -> None:
    revised = amended(own, changes)
    before, after = own.document(), revised.document()
    if after != before:
        _revise(
            connection, model.problem, model.version, revised, _difference(before, after), actor
        )


def _difference(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    """What changed, as a JSON merge patch."""
    changed = {
        key: after.get(key) for key in {**before, **after} if before.get(key) != after.get(key)
    }
    return {
        key: _difference(before[key], new)
        if isinstance(new, dict) and isinstance(before.get(key), dict)
        else new
        for key, new in changed.items()
    }


def _revise(
    connection: Connection,
    name: str,
    version: int,
    problem: Problem,
    changes: dict[str, Any],
    actor: str,
) -> None:
    latest = select(func.max(revisions.c.revision)).where(revisions.c.problem == name)
    about = {
        "problem": name,
        "revision": (connection.scalar(latest) or 0) + 1,
        "model_version": version,
    }
    text = json.dumps(problem.document())
    connection.execute(
        insert(revisions).values(**about, definition=text, unavailable=problem.unavailable)
    )
    data = about | {"sha256": hashlib.sha256(text.encode()).hexdigest(), "changes": changes}
    events.record_administration(connection, "problem.revised", actor, data)

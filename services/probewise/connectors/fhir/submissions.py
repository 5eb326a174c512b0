"""Takes Observations in under their ids, and keeps the latest version of each to be read back."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from probewise.connectors.delivery import Group, GroupReceipt, deliver
from probewise.connectors.fhir.conditions import Criteria, search_keys
from probewise.connectors.fhir.observations import Submission
from probewise.errors import ConflictError
from probewise.intake.coded import Observation
from probewise.store.ids import digest
from probewise.store.rows import ObservationRow
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import cases, observations, results

ID = re.compile(r"[A-Za-z0-9.-]{1,64}")
_SUPERSEDING = ("amended", "corrected", "entered-in-error")


class Taken(NamedTuple):
    receipt: GroupReceipt
    row: ObservationRow | None = None  # what its id now reads as, unless it was refused or skipped
    is_created: bool = False
    is_outdated: bool = False  # it is a copy of a version that another has replaced
    is_match: bool = False  # it was to be created only if there was no such Observation


class _Placed(NamedTuple):
    id: str
    attempt: str | None  # what histories call it
    group: Group


def take(work: UnitOfWork, submissions: Sequence[Submission], problem: str | None) -> list[Taken]:
    """Take Observations in, and say what became of each.

    A condition must see the entries before it, so those are taken in and stored first.
    """
    taken: list[Taken] = []
    for is_conditional, run in groupby(submissions, key=lambda each: bool(each.conditions)):
        if is_conditional:
            taken += [_take_on_condition(work, each, problem) for each in run]
        else:
            taken += _take_together(work, list(run), problem)
    return taken


def _take_on_condition(work: UnitOfWork, submission: Submission, problem: str | None) -> Taken:
    conditions = submission.conditions
    keys = [each.identifier for each in conditions.criteria if each.identifier]
    found = observations.lock_with_identifiers(work, keys)
    ids = [each.id for each in conditions.criteria if each.id]
    own_id = submission.sent.id or _given_id(work, submission, problem)
    by_id = {row.id: row for row in found} | observations.sent_by_caller(work, [own_id, *ids])
    rows = [
        row for row in by_id.values() if None in (problem, row.problem) or row.problem == problem
    ]
    try:
        if conditions.if_none_exist and (match := conditions.if_none_exist.match_among(rows)):
            return Taken(GroupReceipt(case_id=match.case_id), match, is_match=True)
        stored = by_id.get(own_id)
        if conditions.target:
            stored = conditions.target.match_among(rows)
            submission = _aimed_at(submission, conditions.target, stored)
        conditions.check_version(stored)
    except ConflictError as error:
        return Taken(GroupReceipt(errors=[error]))
    return _take_together(work, [submission], problem)[0]


def _aimed_at(submission: Submission, target: Criteria, match: ObservationRow | None) -> Submission:
    """Give a conditional update the id of the Observation that it has found, if any."""
    id = match.id if match else target.id
    if id is None:
        return replace(submission, is_update=False)
    if submission.sent.id not in ("", id):
        raise ConflictError("is not that of the one that request.url finds", field="Observation.id")
    return replace(submission, sent=submission.sent.model_copy(update={"id": id}))


def _take_together(
    work: UnitOfWork, submissions: Sequence[Submission], problem: str | None
) -> list[Taken]:
    ids = {id for each in submissions for id in (each.sent.id, _given_id(work, each, problem))}
    rows = observations.sent_by_caller(work, ids)
    placed = [_try_to_place(work, each, problem, rows) for each in submissions]
    receipts = iter(
        deliver(work, [each.group for each in placed if isinstance(each, _Placed)], problem)
    )
    taken = [
        _keep(work, submission, each, next(receipts), rows) if isinstance(each, _Placed) else each
        for submission, each in zip(submissions, placed, strict=True)
    ]
    changed = {each.row.id: each.row for each in taken if each.row and not each.is_outdated}
    observations.save(work, changed.values())
    return taken


def _try_to_place(
    work: UnitOfWork,
    submission: Submission,
    problem: str | None,
    rows: Mapping[str, ObservationRow],
) -> _Placed | Taken:
    try:
        return _place(work, submission, problem, rows)
    except ConflictError as error:
        return Taken(GroupReceipt(errors=[error]))


def _place(
    work: UnitOfWork,
    submission: Submission,
    problem: str | None,
    rows: Mapping[str, ObservationRow],
) -> _Placed:
    sent, group = submission.sent, submission.group
    id, earlier = _id_and_earlier_version(work, submission, problem, rows)
    if earlier and submission.is_update:
        group = replace(group, case_id=earlier.case_id)  # intake holds it if it names another
    attempt = earlier.attempt if earlier else _attempt(submission)
    measured = [each.model_copy(update={"observation_id": attempt}) for each in group.observations]
    if earlier and sent.id and attempt is None:
        measured = [_as_revision(work, each, earlier, submission) for each in measured]
    version = str(sent.meta.version_id), sent.meta.last_updated, sent.issued
    identity = ("fhir", attempt, *version) if attempt else ()
    return _Placed(id, attempt, replace(group, observations=measured, identity=identity))


def _id_and_earlier_version(
    work: UnitOfWork,
    submission: Submission,
    problem: str | None,
    rows: Mapping[str, ObservationRow],
) -> tuple[str, ObservationRow | None]:
    """The sender's own id, unless that is no FHIR id or another sample's Observation has it."""
    given_id, names = _given_id(work, submission, problem), _names(submission)
    id = submission.sent.id if ID.fullmatch(submission.sent.id) else given_id
    earlier = rows.get(id)
    if earlier is None or set(earlier.names) & set(names):
        return id, earlier
    if names and _status(earlier) == "entered-in-error":
        return id, None  # the id is free again
    if not submission.is_update:
        return given_id, rows.get(given_id)
    if earlier.case_id is None:
        raise ConflictError(
            "was sent for another sample; first withdraw it there, as entered-in-error",
            field="Observation.id",
        )
    return id, earlier


def _as_revision(
    work: UnitOfWork, observation: Observation, earlier: ObservationRow, submission: Submission
) -> Observation:
    """Treat an Observation as a revision of one that first came without an id.

    Its history has no name for that one, only value and time.
    """
    is_unchanged = _version(submission) in earlier.versions and observation.status == "final"
    had_no_value = _status(earlier) in ("registered", "preliminary", "cancelled")
    if observation.status not in ("final", "corrected") or is_unchanged or had_no_value:
        return observation
    if earlier.case_id:
        attribute = observation.attribute(
            cases.terms_of(work, cases.get_case(work, earlier.case_id))
        )
        finals = results.final_results(work, earlier.case_id, attribute) if attribute else []
        if len({each.value for each in finals}) > 1:
            raise ConflictError(
                "first came without an id, and cannot be told from the test's other runs; "
                "withdraw its old value as entered-in-error, and send a new Observation",
                field="Observation",
            )
    return observation.model_copy(update={"status": "corrected"})


def _keep(
    work: UnitOfWork,
    submission: Submission,
    placed: _Placed,
    receipt: GroupReceipt,
    rows: dict[str, ObservationRow],
) -> Taken:
    """Keep a copy of an Observation that was taken in.

    This changes `rows`, since a later entry of the same Bundle may have the same id.
    """
    if receipt.errors or not (receipt.accepted or receipt.waiting or receipt.is_repeat):
        return Taken(receipt)
    earlier, version = rows.get(placed.id), _version(submission)
    versions = earlier.versions if earlier else []
    if earlier and version in versions[:-1] and version != versions[-1]:
        is_overruled = (
            _status(earlier) in _SUPERSEDING and submission.sent.status not in _SUPERSEDING
        )
        if receipt.is_repeat or is_overruled:
            return Taken(receipt, earlier, is_outdated=True)
    rows[placed.id] = ObservationRow(
        id=placed.id,
        actor=work.caller.actor,
        problem=receipt.problem,
        case_id=receipt.case_id,
        attempt=placed.attempt,
        names=_names(submission) or (earlier.names if earlier else []),
        versions=versions if versions[-1:] == [version] else [*versions, version],
        body=json.dumps(submission.copy(receipt.skipped)),
        identifiers=_search_keys(submission) or (earlier.identifiers if earlier else []),
    )
    return Taken(receipt, rows[placed.id], is_created=earlier is None)


def _search_keys(submission: Submission) -> list[str]:
    """List what finds it again: its identifiers, and one that only its request has named."""
    named = (each.identifier for each in submission.conditions.criteria if each.identifier)
    return sorted({*search_keys(submission.sent.identifier), *named})


def _status(row: ObservationRow) -> str:
    return str(json.loads(row.body)["status"])


def _attempt(submission: Submission) -> str | None:
    """Name the attempt by a digest of the Observation's id or identifier.

    An identifier itself can be of any length, and may tell who the patient is.
    """
    sent = submission.sent
    name = sent.id or next((f"{i.system}|{i.value}" for i in sent.identifier if i.value), "")
    return digest(name) if name else None


def _names(submission: Submission) -> list[str]:
    """Digests of what it calls its sample."""
    names = submission.group.names
    return sorted(map(digest, [*names["specimen"], *names["order"]] or names["subject"]))


def _version(submission: Submission) -> str:
    return digest(json.dumps(submission.copy(skipped=()), sort_keys=True))


def _given_id(work: UnitOfWork, submission: Submission, problem: str | None) -> str:
    """Make an id for an Observation, which is the same for a second delivery."""
    own = _attempt(submission) or _version(submission)
    return digest(work.caller.actor, problem or "", own, *_names(submission))

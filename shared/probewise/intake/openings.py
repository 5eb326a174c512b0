"""The steps for a message that opens a case: an opening, or a station's report."""

import json

from probewise.cases import inputs
from probewise.cases.chain import instant
from probewise.cases.state import Case
from probewise.errors import ConflictError, ForbiddenError, InputError, NotFoundError
from probewise.intake import holding, results
from probewise.intake.messages import Opening
from probewise.intake.stages import UNUSABLE, Destination, Handled, Incoming, Parsed, parse
from probewise.intake.station_reports import StationReport
from probewise.learn.model import Model
from probewise.store import cases, held, inbox, problems
from probewise.store.access import Caller
from probewise.store.ids import as_case_id, new_case_id
from probewise.store.inbox import NewInput
from probewise.store.unit_of_work import UnitOfWork
from probewise.wording import quoted


def open_case(work: UnitOfWork, parsed: Parsed) -> Handled:
    incoming, message, sender = parsed.incoming, parsed.message, parsed.incoming.sender
    if isinstance(message, StationReport):
        return _open_reported_case(work, incoming, message)
    assert isinstance(message, Opening)
    try:  # nothing in here writes before its last check
        active = problems.get(work.connection, sender.scope, message.problem)
        work.check_backlog(active.name)
        first_results = message.results(work.terms(active.name, active.revision))
        case = Case(new_case_id(), active.name, message.reference, active.active_model)
        superseded = None
        if message.supersedes is not None:
            superseded = _check_rework(work, sender, message.supersedes, case)
        if case.reference is not None:
            _take_reference(work, sender, case, superseded)
    except UNUSABLE as error:
        destination = Destination.stated(sender, message.problem, message.reference)
        if holder := error.facts.get("case_id"):
            destination = destination._replace(case_id=str(holder))
        return Handled(incoming, message, destination, errors=(error,))

    cases.create(work.connection, case)
    early = _early_results(work, case)
    opening = inputs.Open(results=first_results, early=early, supersedes=superseded)
    new_inputs = [NewInput(case.id, case.problem, sender.actor, opening)]
    if superseded:
        supersede = inputs.Supersede(by=case.id)
        new_inputs.append(NewInput(superseded, case.problem, sender.actor, supersede))
    inbox.add(work.connection, new_inputs)
    return Handled(incoming, message, Destination.of(case), opened=case)


def _open_reported_case(work: UnitOfWork, incoming: Incoming, message: StationReport) -> Handled:
    """A unit that is tested again is reworked. The later test stands, whichever comes first."""
    sender = incoming.sender
    try:
        problem = problems.get(work.connection, sender.scope, message.problem).name
        work.check_backlog(problem)
        report = message.replayed(_model_of(work, sender, message))
    except UNUSABLE as error:
        destination = Destination.stated(sender, message.problem, message.reference)
        return Handled(incoming, message, destination, errors=(error,))

    case = Case(new_case_id(), problem, message.reference, message.model_version)
    case.tested_at = report.tested_at
    replaced: dict[str, str] = {}
    if case.reference and (holder := cases.reserve_reference(work.connection, case)) != case.id:
        if cases.get(work.connection, sender.scope, holder).case.began_at > case.began_at:
            replaced[case.id] = holder
        else:
            replaced[holder], report.supersedes = case.id, holder
            cases.pass_reference(work.connection, case)
    cases.create(work.connection, case)
    new_inputs = [NewInput(case.id, problem, sender.actor, report)]
    for earlier, later in replaced.items():
        new_inputs.append(NewInput(earlier, problem, sender.actor, inputs.Supersede(by=later)))
    inbox.add(work.connection, new_inputs)
    return Handled(incoming, message, Destination.of(case), opened=case)


def _model_of(work: UnitOfWork, sender: Caller, report: StationReport) -> Model:
    version = problems.get_revision(work.connection, report.problem, report.revision).model_version
    published = problems.models_of(work.connection, sender.scope, report.problem)
    sha256 = next(model.sha256 for model in published if model.version == version)
    if (version, sha256) != (report.model_version, report.model_sha256):
        raise InputError(
            f"revision {report.revision} belongs to another model than the station has used",
            field="model_sha256",
        )
    return work.catalog.model(work.connection, report.problem, version, report.revision)


def is_cancelled(work: UnitOfWork, caller: Caller, case_id: str) -> bool:
    """Also if the cancellation is still in the inbox, which is read first for that reason."""
    waiting = [json.loads(row.input)["kind"] for row in inbox.inputs_of(work.connection, [case_id])]
    stored = cases.get(work.connection, caller.scope, case_id)
    return "cancel" in waiting or stored.case.status == "cancelled"


def _check_rework(work: UnitOfWork, sender: Caller, case_id: str, rework: Case) -> str:
    """The id of the case to supersede. That cancels it, unless it is labelled."""
    earlier = cases.headers_by_id(
        work.connection, [known] if (known := as_case_id(case_id)) else []
    )
    header = next(iter(earlier.values()), None)
    if header is None or header.problem != rework.problem:
        message = f"there is no case {quoted(case_id)} in this problem"
        raise NotFoundError(message, field="supersedes")
    is_same_sample = rework.reference is not None and rework.reference == header.reference
    if not (is_same_sample or sender.may_cancel_cases):
        status = cases.get(work.connection, sender.scope, header.id).status
        if status not in ("labelled", "cancelled"):
            raise ForbiddenError(
                "would cancel a case with another reference, which needs the role operator",
                field="supersedes",
            )
    return header.id


def _take_reference(work: UnitOfWork, sender: Caller, case: Case, superseded: str | None) -> None:
    holder = cases.reserve_reference(work.connection, case)
    if holder == case.id:
        return
    if holder != superseded and not is_cancelled(work, sender, holder):
        raise ConflictError(
            f"case {holder} has the reference {quoted(case.reference)}; name it in supersedes "
            "to rework it",
            field="reference",
            case_id=holder,
        )
    cases.pass_reference(work.connection, case)


def _early_results(work: UnitOfWork, case: Case) -> list[inputs.Early]:
    """The messages that have waited for this case count before its first decision."""
    if case.reference is None:
        return []
    seconds = work.settings.hold_seconds
    rows = held.lock_waiting_for(work.connection, case.problem, case.reference, seconds)
    if not rows:
        return []
    handled = results.prepare(work, [parse(Incoming.from_held(row)) for row in rows])
    results.store(work, [each for each in handled if each.destination.case_id != case.id])
    holding.settle(work, handled)
    return [
        inputs.Early(
            actor=row.actor, received_at=instant(row.received_at), results=list(each.results)
        )
        for row, each in zip(rows, handled, strict=True)
        if each.results and each.destination.case_id == case.id
    ]

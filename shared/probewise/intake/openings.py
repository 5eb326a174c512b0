"""The steps for a message that opens a case: an opening, or a station's report."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from typing import NamedTuple

from probewise.cases import inputs
from probewise.cases.history.chain import instant
from probewise.cases.prospects import is_cancelled, is_opened_by_result
from probewise.cases.results.clocks import credible_time
from probewise.cases.state import Case
from probewise.deciding.model import Model
from probewise.errors import (
    ConflictError,
    ForbiddenError,
    InputError,
    NotFoundError,
    ProbewiseError,
)
from probewise.intake import capacity, holding, results
from probewise.intake.arms import Arms
from probewise.intake.messages import Opening, OpeningByResult
from probewise.intake.replaying import replayed
from probewise.intake.reported_terms import with_present_numbers
from probewise.intake.stages import UNUSABLE, Destination, Handled, Incoming, Parsed, parse
from probewise.intake.station_reports import StationReport
from probewise.store import cases, held, inbox, lots, outside_orders, problems, repeats
from probewise.store.access import Caller, Scope
from probewise.store.ids import as_case_id, digest, new_case_id
from probewise.store.inbox import NewInput
from probewise.store.repeats import Identity
from probewise.store.rows import HeldRow, ProblemRow
from probewise.store.unit_of_work import UnitOfWork
from probewise.store.writes import WriteBatch
from probewise.terms.problem import Problem
from probewise.terms.problem_checks import refuse_if_retired
from probewise.wording import quoted


class _Draft(NamedTuple):
    """An opening that has passed its checks so far. Its case is not stored yet."""

    incoming: Incoming
    message: Opening
    case: Case
    input: inputs.Open
    terms: Problem


def open_cases(work: UnitOfWork, openings: Sequence[Parsed]) -> list[Handled]:
    """Open cases with a few statements for all of them. No two may have the same reference."""
    find_problem = cache(partial(problems.get, work.connection))
    arms = Arms(work)
    drafts = [_draft(work, find_problem, arms, each) for each in openings]
    wanted = [each.case for each in drafts if isinstance(each, _Draft)]
    holders = cases.reserve_references(work.connection, wanted)
    drafts = [_with_reference(work, d, holders) if isinstance(d, _Draft) else d for d in drafts]
    _store(work, [each for each in drafts if isinstance(each, _Draft)])
    return [
        Handled(each.incoming, each.message, Destination.of(each.case), opened=each.case)
        if isinstance(each, _Draft)
        else each
        for each in drafts
    ]


def _draft(
    work: UnitOfWork, find_problem: Callable[[Scope, str], ProblemRow], arms: Arms, parsed: Parsed
) -> _Draft | Handled:
    incoming, message = parsed
    assert isinstance(message, Opening)
    try:
        active = find_problem(incoming.sender.scope, message.problem)
        work.check_backlog(active.name)
        case = Case(new_case_id(), active.name, message.reference, active.active_model)
        sender, earlier = incoming.sender, message.supersedes
        supersedes = None if earlier is None else _check_rework(work, sender, earlier, case)
        version, terms, arm = arms.assign(active, case.id, supersedes)
        refuse_if_retired(active.name, terms)
        ordered = [name for name in message.ordered if name not in terms.known]
        for test in ordered:
            terms.test(test, "ordered")
        opening = inputs.Open(results=message.results(terms), ordered=ordered, lot=message.lot)
    except UNUSABLE as error:
        return _refused(incoming, message, error)
    case.model_version, opening.arm, opening.supersedes = version, arm, supersedes
    if isinstance(message, OpeningByResult):
        opening.by_result = True
        opening.arm = inputs.Arm(shadow=True, rehearsal=True) if message.rehearsal else arm
    return _Draft(incoming, message, case, opening, terms)


def _with_reference(work: UnitOfWork, draft: _Draft, holders: dict[str, str]) -> _Draft | Handled:
    """Give a draft its reference, which passes on from a case that is reworked or cancelled."""
    incoming, message, case, opening, _ = draft
    holder = holders[case.reference] if case.reference else case.id
    if holder == case.id:
        return draft
    standing = None if holder == opening.supersedes else _state_and_inputs(work, holder)
    if standing is None or is_cancelled(*standing):
        cases.pass_reference(work.connection, case)
        return draft
    earlier, waiting = standing
    may_join = is_opened_by_result(earlier, waiting) and not opening.supersedes
    if may_join and is_recent(work, earlier) and (joined := _joined(work, draft, earlier)):
        return joined
    taken = ConflictError(
        f"case {holder} has the reference {quoted(case.reference)}; name it in supersedes "
        "to rework it",
        field="reference",
        case_id=holder,
    )
    return _refused(incoming, message, taken)


def is_recent(work: UnitOfWork, case: Case) -> bool:
    """Tell whether a case's results would still be waiting for an opening, had they no case."""
    oldest = datetime.now(UTC) - timedelta(seconds=work.settings.hold_seconds)
    return not case.opened_at or case.opened_at > instant(oldest)


def _joined(work: UnitOfWork, draft: _Draft, case: Case) -> Handled | None:
    """Give an opening's values to the case that a result has opened ahead of it.

    Returns None if the case has had its opening, since this one is then for another sample.
    """
    incoming, message, _, opening, _ = draft
    header = cases.headers_by_id(work.connection, [case.id])[case.id]
    terms = work.terms(case.problem, header.revision)
    try:
        news: list[inputs.Input] = [inputs.Results(results=message.results(terms))]
    except UNUSABLE as error:
        return _refused(incoming, message, error)
    if ordered := [test for test in opening.ordered if test in terms.tests]:
        news.insert(0, inputs.OutsideOrder(tests=ordered))
    if not all(capacity.reserve(work, [(header, len(opening.results) + 1)])):
        return _refused(incoming, message, capacity.case_is_full())
    once = Identity(digest("opening", case.id), digest(""))
    if not opening.by_result and repeats.register(work.connection, [once]) != ["new"]:
        return None
    if opening.results or ordered:
        with WriteBatch(work.connection) as batch:
            actor = incoming.sender.actor
            inbox.add(batch, (NewInput(case.id, case.problem, actor, each) for each in news))
    return Handled(incoming, message, Destination.of(case), opened=case)


def _refused(
    incoming: Incoming, message: Opening | StationReport, error: ProbewiseError
) -> Handled:
    destination = Destination.stated(incoming.sender, message.problem, message.reference)
    if holder := error.facts.get("case_id"):
        destination = destination._replace(case_id=str(holder))
    return Handled(incoming, message, destination, errors=(error,))


def _store(work: UnitOfWork, drafts: Sequence[_Draft]) -> None:
    opened = [each.case for each in drafts]
    _add_outside_orders(work, drafts)
    _note_who_gets_all_tests(work, drafts)
    waiting = held.lock_waiting_for(work.connection, opened, work.settings.hold_seconds)
    with WriteBatch(work.connection) as batch:
        if waiting:  # intake must be able to find their cases
            with WriteBatch(work.connection) as first:
                cases.create(first, opened)
            _add_early_results(work, drafts, waiting)
        else:
            cases.create(batch, opened)
        inbox.add(batch, (new for draft in drafts for new in _inputs_of(draft)))


def _add_outside_orders(work: UnitOfWork, drafts: Sequence[_Draft]) -> None:
    """Have each new reflex case wait for the tests that others have ordered for its sample."""
    reflex = [each for each in drafts if each.terms.is_reflex and not each.input.supersedes]
    if references := [each.case.reference for each in reflex if each.case.reference]:
        tests = outside_orders.recent(work.connection, references, work.settings.hold_seconds)
        for each in reflex:
            ordered = tests.get((each.case.problem, each.case.reference), [])
            each.input.ordered = [
                *each.input.ordered,
                *(t for t in ordered if t in each.terms.tests),
            ]


def _note_who_gets_all_tests(work: UnitOfWork, drafts: Sequence[_Draft]) -> None:
    """Lots are counted in the order of their names, so that two batches cannot deadlock."""
    for each in sorted(drafts, key=lambda draft: (draft.case.problem, draft.input.lot or "")):
        if (program := each.terms.program) and not each.input.arm.shadow:
            message, lot = each.message, each.input.lot
            count = (
                partial(lots.count_unit, work.connection, each.case.problem, lot) if lot else None
            )
            why = program.why_all_tests(message.program, message.program_revision, count)
            each.input.all_tests_because = why


def _inputs_of(draft: _Draft) -> Iterator[NewInput]:
    case, actor = draft.case, draft.incoming.sender.actor
    if superseded := draft.input.supersedes:  # first, since it withdraws the sample's label
        yield NewInput(superseded, case.problem, actor, inputs.Supersede(by=case.id))
    yield NewInput(case.id, case.problem, actor, draft.input)


def _add_early_results(work: UnitOfWork, drafts: Sequence[_Draft], rows: list[HeldRow]) -> None:
    """Have the messages that have waited for a case count before its first decision."""
    openings = {each.case.id: each.input for each in drafts}
    handled = results.prepare(work, [parse(Incoming.from_held(row)) for row in rows])
    results.store(work, [each for each in handled if each.destination.case_id not in openings])
    holding.settle(work, handled)
    for row, each in zip(rows, handled, strict=True):
        if opening := openings.get(each.destination.case_id or ""):
            early = inputs.Early(
                actor=row.actor,
                received_at=instant(row.received_at),
                results=[*each.results],
                held=[*each.unread],
                failed=each.failed,
            )
            opening.early = [*opening.early, early]


def open_reported_case(work: UnitOfWork, incoming: Incoming, message: StationReport) -> Handled:
    """Open the case of a station's report. A unit that is tested again is reworked.

    The later test stands, whichever is reported first. One that was given up replaces none.
    """
    sender = incoming.sender
    try:
        problem = problems.get(work.connection, sender.scope, message.problem).name
        work.check_backlog(problem)
        message = with_present_numbers(work, message)
        report = replayed(work, message, _model_of(work, sender, message))
    except UNUSABLE as error:
        return _refused(incoming, message, error)

    case = Case(new_case_id(), problem, message.reference, message.model_version)
    case.tested_at = report.tested_at
    holders = cases.reserve_references(work.connection, [case])
    with WriteBatch(work.connection) as batch:
        cases.create(batch, [case])
        inbox.add(batch, inputs_of_a_test(work, sender, case, report, holders))
    return Handled(incoming, message, Destination.of(case), opened=case)


def inputs_of_a_test(
    work: UnitOfWork,
    sender: Caller,
    case: Case,
    tested: inputs.Report | inputs.LoggedUnit,
    holders: dict[str, str],
) -> list[NewInput]:
    """List the inputs for a unit that has been tested, and for an earlier case of its reference."""
    own = NewInput(case.id, case.problem, sender.actor, tested)
    if not case.reference or (holder := holders[case.reference]) == case.id:
        return [own]
    earlier = _state_and_inputs(work, holder)
    is_interrupted = isinstance(tested, inputs.Report) and tested.interrupted
    if is_cancelled(*earlier) or not (is_interrupted or _began_later(*earlier, tested)):
        tested.supersedes = holder  # its withdrawal goes before the new label
        cases.pass_reference(work.connection, case)
        return [NewInput(holder, case.problem, sender.actor, inputs.Supersede(by=case.id)), own]
    superseded = NewInput(case.id, case.problem, sender.actor, inputs.Supersede(by=holder))
    return [own] if is_interrupted else [own, superseded]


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


def _state_and_inputs(work: UnitOfWork, case_id: str) -> tuple[Case, list[inputs.Input]]:
    return cases.states_and_inputs(work.connection, [case_id])[0]


def _began_later(
    case: Case, waiting: list[inputs.Input], report: inputs.Report | inputs.LoggedUnit
) -> bool:
    """Tell whether a case began after the reported test. A wrong clock leaves it to arrival."""
    now = instant(datetime.now(UTC))
    if case.tested_at is None:
        return case.opened_at > report.tested_at
    if began := credible_time(case.tested_at, case.opened_at or now):
        return began > report.tested_at
    # Two times by the same wrong clock still tell their order.
    reported_by = (
        each.station for each in waiting if isinstance(each, inputs.Report | inputs.LoggedUnit)
    )
    station = case.station or next(reported_by, None)
    is_same_clock = station == report.station and not credible_time(report.tested_at, now)
    return is_same_clock and case.tested_at > report.tested_at


def _check_rework(work: UnitOfWork, sender: Caller, case_id: str, rework: Case) -> str:
    """Return the id of the case to supersede. That cancels it, unless it is labelled.

    Its state is read only if need be, so that a case whose state is damaged can be reworked.
    """
    known = as_case_id(case_id)
    header = cases.headers_by_id(work.connection, [known]).get(known) if known else None
    if header is None or header.problem != rework.problem:
        message = f"there is no case {quoted(case_id)} in this problem"
        raise NotFoundError(message, field="supersedes")
    is_same_sample = rework.reference is not None and rework.reference == header.reference
    if not (is_same_sample or sender.may_cancel_cases):
        status = cases.get(work.connection, sender.scope, header.id).status
        if status not in ("labelled", "cancelled", "shadow"):
            raise ForbiddenError(
                "would cancel a case with another reference, which needs the role operator",
                field="supersedes",
            )
    return header.id

"""Applies inputs to cases."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, assert_never

from probewise.cases import decisions, inputs, orders, waiting
from probewise.cases.decisions import Deciding, DecisionError
from probewise.cases.events import (
    CaseCancelled,
    CaseOpened,
    CaseSuperseded,
    LabelNoted,
    OrderClaimed,
    OrderRefused,
    OutcomeRecorded,
    RequestIgnored,
    ValueConfirmed,
)
from probewise.cases.history.journal import Journal
from probewise.cases.outcomes import post_measured_outcome
from probewise.cases.results.recording import note_held, record_results
from probewise.cases.sampling import is_drawn_by
from probewise.cases.unit_records.folding import fold
from probewise.cases.verdicts import note_failure
from probewise.deciding.batch import Known
from probewise.deciding.decision import Decision

Decide = Callable[[Sequence[Known]], list[Decision]]


class Received(NamedTuple):
    input: inputs.Input
    actor: str
    received_at: str


@dataclass(frozen=True, slots=True)
class Work:
    """One case's waiting inputs, in order, and the model that decides for it."""

    journal: Journal
    inputs: Sequence[Received]
    decide: Decide


@dataclass(slots=True)
class _Question:
    """A case that has stopped in the middle of its inputs to wait for a decision."""

    work: Work
    rest: Deciding
    known: Known


def run(batch: Iterable[Work]) -> None:
    """Handle each case's inputs one at a time, asking each model about all its cases at once.

    So a case's history is the same wherever a batch ends, and whatever else is in it.
    If this raises, the journals are half written and must be dropped.
    """
    questions = [_resume(work, _handle_all(work), None) for work in batch]
    while any(questions):
        by_model: dict[Decide, list[_Question]] = defaultdict(list)
        for question in filter(None, questions):
            by_model[question.work.decide].append(question)
        questions = []
        for decide, asked in by_model.items():
            answers = _ask_model(decide, [question.known for question in asked])
            for question, answer in zip(asked, answers, strict=True):
                questions.append(_resume(question.work, question.rest, answer))


def _resume(
    work: Work, rest: Deciding, answer: Decision | DecisionError | None
) -> _Question | None:
    """Go on with a case until it needs the next decision. None once it needs no more."""
    try:
        if isinstance(answer, DecisionError):
            return _Question(work, rest, rest.throw(answer))
        return _Question(work, rest, next(rest) if answer is None else rest.send(answer))
    except StopIteration:
        return None


def _ask_model(decide: Decide, cases: list[Known]) -> Sequence[Decision | DecisionError]:
    """Ask the model about the cases.

    If it fails, halve the batch until those at fault are found.
    """
    try:
        return decide(cases)
    except Exception as error:
        if len(cases) == 1:
            return [DecisionError(f"{type(error).__name__}: {error}"[:300])]
        half = len(cases) // 2
        return [*_ask_model(decide, cases[:half]), *_ask_model(decide, cases[half:])]


def _handle_all(work: Work) -> Deciding:
    for received in work.inputs:
        yield from _handle(work.journal, received)
        yield from post_measured_outcome(work.journal)


def _handle(journal: Journal, received: Received) -> Deciding:
    given, actor, received_at = received
    match given:
        case inputs.Results():
            yield from _take_results(journal, given, received)
        case inputs.Open():
            _open(journal, given, received)
            yield from decisions.decide(journal)
        case inputs.Report():
            yield from _take_report(journal, given, received)
        case inputs.LoggedUnit():
            yield from _take_log(journal, given, received)
        case inputs.OutsideOrder():
            is_news = waiting.note_outside_order(journal, given, actor, received_at)
            if is_news and journal.case.status == "waiting":
                yield from decisions.decide(journal)
        case inputs.Check():
            yield from _check_orders(journal)
        case inputs.Claim(order_id=order_id, station=station, until=until):
            claimed = OrderClaimed(
                order_id=order_id, station=station, until=until, received_at=received_at
            )
            journal.write(claimed, actor)
        case inputs.Refusal():
            yield from _take_refusal(journal, given, received)
        case inputs.Outcome():
            journal.write(OutcomeRecorded(label=given.label, received_at=received_at), actor)
        case inputs.GivenLabel():
            _note_label(journal, given.label, received)
        case inputs.Supersede():
            superseded = CaseSuperseded(
                by=given.by, received_at=received_at, previous_label=journal.case.label
            )
            journal.write(superseded, actor)
            if journal.case.status in ("waiting", "referred"):
                _cancel(journal, f"Superseded by case {given.by}.", received)
        case inputs.Label() | inputs.AddOrder() | inputs.Confirm() | inputs.Cancel():
            yield from _carry_out_request(journal, given, received)
        case _:
            assert_never(given)


def _open(journal: Journal, given: inputs.Open, received: Received) -> None:
    opened = _opening(journal, journal.case.id, given, received)
    journal.write(replace(opened, by_result=given.by_result), received.actor)
    ordered = inputs.OutsideOrder(tests=given.ordered)
    waiting.note_outside_order(journal, ordered, received.actor, received.received_at)
    for early in given.early:
        record_results(journal, early.results, early.actor, early.received_at)
        waiting.note_pending(journal, early.results, early.actor, early.received_at)
    record_results(journal, given.results, received.actor, received.received_at)
    for early in given.early:
        note_held(journal, early.held, early.actor, early.received_at)
        note_failure(journal, early.failed, early.actor, early.received_at)


def _opening(journal: Journal, id: str, given: inputs.Opening, received: Received) -> CaseOpened:
    """Build the event that opens a case.

    `id` is the one that the draw goes by: the case's own, or that of a station's report.
    """
    case = journal.case
    is_drawn = is_drawn_by(journal.software, journal.problem, case.problem, id, case.reference)
    return CaseOpened(
        problem=case.problem,
        reference=case.reference,
        model_version=case.model_version,
        supersedes=given.supersedes,
        fully_tested=is_drawn and not given.arm.shadow,
        received_at=received.received_at,
        day=journal.local_day,
        lot=given.lot,
        all_tests_because=None if given.arm.shadow else given.all_tests_because,
        **dict(given.arm),
    )


def _note_label(
    journal: Journal, label: str | None, received: Received, reason: str | None = None
) -> None:
    case = journal.case
    if case.status == "shadow" and label not in (None, case.given_label):
        noted = LabelNoted(label=str(label), received_at=received.received_at, reason=reason)
        journal.write(noted, received.actor)


def _take_report(journal: Journal, report: inputs.Report, received: Received) -> Deciding:
    """Open a case from a station's report, and take it through the reported steps.

    The case goes the way that it would have gone here. Intake has checked that it does.
    """
    case = journal.case
    if not case.sequence:  # or else its record is being expanded
        opened = replace(
            _opening(journal, report.id, report, received),
            station=report.station,
            tested_at=report.tested_at,
            record=report.record,
        )
        journal.write(opened, received.actor)
    if report.record:
        journal.implied += fold(case, journal.events[-1], journal.problem)
        return
    journal.shared_by = {step.test: step.shared_by for step in report.steps if step.shared_by}
    record_results(journal, report.results, received.actor, received.received_at)
    yield from decisions.decide(journal)
    for step in report.steps:
        if case.shadow:
            record_results(journal, step.results, received.actor, received.received_at)
            continue
        order = next((each for each in case.open_orders if each.test == step.test), None)
        if order is None:
            raise ValueError(f"the station ran {step.test}, which the model has not ordered")
        results = [each.model_copy(update={"order_id": order.id}) for each in step.results]
        if step.decides:
            yield from _take_results(journal, inputs.Results(results=results), received)
        else:
            record_results(journal, results, received.actor, received.received_at)
            orders.end_those_with_nothing_to_wait_for(journal)
    if report.interrupted:
        _cancel(journal, f"The station was interrupted: {report.interrupted}", received)
    elif case.shadow:
        _note_label(journal, report.label, received)
    elif case.status == "waiting" or case.label != report.label:
        raise ValueError("the station has ended the case otherwise than the model does")


def _take_log(journal: Journal, unit: inputs.LoggedUnit, received: Received) -> Deciding:
    """Open a case from a tester's log, which answers each order or shows that it was not run."""
    case, logged, (_, actor, received_at) = journal.case, unit.results, received
    opened = replace(_opening(journal, case.id, unit, received), fully_tested=unit.fully_tested)
    opened = replace(opened, station=unit.station, tested_at=unit.tested_at, logged=unit.bins)
    journal.write(opened, actor)
    left = {result.attribute: result for result in logged.results}
    note_held(journal, logged.held, actor, received_at)
    note_failure(journal, logged.failed, actor, received_at, {n: r.value for n, r in left.items()})
    yield from decisions.decide(journal)
    while order := next(iter(case.open_orders), None):
        if left.keys().isdisjoint(order.attributes):
            refusal = inputs.Refusal(order_id=order.id, reason="The tester did not run it.")
            yield from _take_refusal(journal, refusal, received)
            continue
        results = [
            left.pop(name, inputs.Result(attribute=name, status="unobtainable"))
            for name in order.attributes
        ]
        held = [name for name in logged.held if name in order.attributes]
        yield from _take_results(journal, inputs.Results(results=results, held=held), received)
    if left:
        yield from _take_results(journal, inputs.Results(results=[*left.values()]), received)
    if case.shadow and (problem := journal.problem).has_spec_limits:
        has_failed = logged.failed is not None
        verdict = problem.fail_position if has_failed else 1 - problem.fail_position
        _note_label(journal, problem.labels[verdict], received)


def _take_results(journal: Journal, given: inputs.Results, received: Received) -> Deciding:
    case = journal.case
    values_before, open_before = dict(case.values), len(case.open_orders)
    held_before = [*case.held]
    has_unordered = record_results(journal, given.results, received.actor, received.received_at)
    orders.end_those_with_nothing_to_wait_for(journal)
    note_held(journal, given.held, received.actor, received.received_at)
    is_pending = waiting.note_pending(journal, given.results, received.actor, received.received_at)
    has_failed = note_failure(journal, given.failed, received.actor, received.received_at)
    changed = {name for name, _ in values_before.items() ^ case.values.items()}
    waits_otherwise = case.status == "waiting" and (
        is_pending or len(case.open_orders) < open_before
    )
    may_change_ending = case.held != held_before and (case.status != "waiting" or bool(case.wait))
    if has_failed:
        yield from decisions.heed_verdict(journal)
    elif changed or waits_otherwise or may_change_ending:
        yield from decisions.decide(journal, changed, after_unordered_value=has_unordered)


def _check_orders(journal: Journal) -> Deciding:
    sequence_before = journal.case.sequence
    orders.end_those_with_nothing_to_wait_for(journal)
    orders.cancel_unavailable(journal)
    orders.expire_overdue(journal)
    waiting.end_overdue_wait(journal)
    if journal.case.sequence > sequence_before and journal.case.status == "waiting":
        yield from decisions.decide(journal)


def _take_refusal(journal: Journal, refusal: inputs.Refusal, received: Received) -> Deciding:
    """End an order that the lab will not run. One that has ended meanwhile is left as it is."""
    order = journal.case.order(refusal.order_id)
    if order is None or order.status != "open":
        return
    refused = OrderRefused(
        order_id=order.id, test=order.test, reason=refusal.reason, received_at=received.received_at
    )
    journal.write(refused, received.actor)
    if journal.case.status == "waiting":
        yield from decisions.decide(journal)


def _carry_out_request(journal: Journal, request: inputs.Request, received: Received) -> Deciding:
    """Do what a person asked. The case may have moved on since they asked; then say so."""
    case, actor, received_at = journal.case, received.actor, received.received_at
    refusal = None
    if case.status == "cancelled":
        refusal = "The case is cancelled."
    elif isinstance(request, inputs.Cancel):
        _cancel(journal, request.reason, received)
    elif isinstance(request, inputs.Label) and case.shadow:
        _note_label(journal, request.label, received, request.reason)
    elif isinstance(request, inputs.Label):
        orders.cancel(journal, case.open_orders, "A person has given the label.", actor)
        decisions.give_label(
            journal,
            request.label,
            request.reason,
            automatic=False,
            actor=actor,
            received_at=received_at,
        )
    elif isinstance(request, inputs.Confirm):
        if request.value is not None and case.values.get(request.attribute) == request.value:
            said = request.model_dump(exclude={"kind"})
            journal.write(ValueConfirmed(**said, received_at=received_at), actor)
            if case.status == "referred":
                yield from decisions.decide(journal)
        else:
            refusal = "The value has changed."
    elif case.shadow:
        refusal = "Nothing is ordered in shadow."
    elif any(order.test == request.test for order in case.open_orders):
        refusal = "The test is already on order."
    elif step := orders.set_up_due_before(journal, request.test):
        refusal = f"The program must run {step} first."
    else:
        orders.place(
            journal,
            request.test,
            "person",
            actor=actor,
            reason=request.reason,
            received_at=received_at,
        )
    if refusal:
        ignored = RequestIgnored(
            request=request.model_dump(), reason=refusal, received_at=received_at
        )
        journal.write(ignored, actor)


def _cancel(journal: Journal, reason: str, received: Received) -> None:
    orders.cancel(journal, journal.case.open_orders, "The case is cancelled.", received.actor)
    cancelled = CaseCancelled(
        reason=reason,
        received_at=received.received_at,
        previous_label=journal.case.label,
        was_referred=journal.case.status == "referred",
    )
    journal.write(cancelled, received.actor)

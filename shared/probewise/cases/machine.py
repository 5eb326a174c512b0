"""Applies inputs to cases."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from probewise.cases import decisions, inputs, orders, results
from probewise.cases.decisions import Asking, DecisionError
from probewise.cases.journal import Journal
from probewise.learn.batch import Known
from probewise.learn.decision import Decision

Decide = Callable[[Sequence[Known]], list[Decision]]


@dataclass(slots=True)
class Received:
    input: inputs.Input
    actor: str
    received_at: str


@dataclass(slots=True)
class Work:
    """One case's waiting inputs, in order, and the model that decides for it."""

    journal: Journal
    inputs: Sequence[Received]
    decide: Decide
    fault: Exception | None = None  # if set, the journal is half written and must be dropped


def run(batch: Iterable[Work]) -> None:
    """Handle each case's inputs one at a time, asking each model about all its cases at once.

    So a case's history is the same wherever a batch ends, and whatever else is in it.
    """
    turns: list[tuple[Work, Asking, Decision | DecisionError | None]]
    turns = [(work, _handle_all(work), None) for work in batch]
    while turns:
        questions: dict[Decide, list[tuple[Work, Asking, Known]]] = defaultdict(list)
        for work, asking, answer in turns:
            try:
                if isinstance(answer, DecisionError):
                    known = asking.throw(answer)
                else:
                    known = next(asking) if answer is None else asking.send(answer)
                questions[work.decide].append((work, asking, known))
            except StopIteration:
                pass
            except Exception as error:  # one case's trouble must not stop the others
                work.fault = error
        turns = [
            (work, asking, answer)
            for decide, asked in questions.items()
            for (work, asking, _), answer in zip(
                asked, _answers(decide, [known for _, _, known in asked]), strict=True
            )
        ]


def _answers(decide: Decide, cases: list[Known]) -> Sequence[Decision | DecisionError]:
    """The model's steps. If it fails, halve the batch until the cases at fault are found."""
    try:
        return decide(cases)
    except Exception as error:
        if len(cases) == 1:
            return [DecisionError(f"{type(error).__name__}: {error}"[:300])]
        half = len(cases) // 2
        return [*_answers(decide, cases[:half]), *_answers(decide, cases[half:])]


def _handle_all(work: Work) -> Asking:
    for received in work.inputs:
        yield from _handle(work.journal, received)


def _handle(journal: Journal, received: Received) -> Asking:
    case, given, actor = journal.case, received.input, received.actor
    match given:
        case inputs.Open():
            _open(journal, given, received)
            yield from decisions.decide(journal)
        case inputs.Results():
            values, awaited = dict(case.values), len(case.open_orders)
            unordered = [
                results.record(journal, r, actor, received.received_at) for r in given.results
            ]
            orders.cancel_needless(journal)
            round_moved = case.status == "waiting" and len(case.open_orders) < awaited
            if case.values != values or round_moved:
                yield from decisions.decide(journal, after_unordered_value=any(unordered))
        case inputs.Check():
            if orders.check(journal) and case.status == "waiting":
                yield from decisions.decide(journal)
        case inputs.Claim():
            journal.write("order.claimed", given.model_dump(exclude={"kind"}), actor)
        case inputs.Outcome():
            journal.write("outcome", {"label": given.label}, actor)
        case inputs.Supersede():
            journal.write("superseded", {"by": given.by}, actor)
            if case.status in ("waiting", "referred"):
                _cancel(journal, f"Superseded by case {given.by}.", actor)
        case _:
            _obey(journal, given, actor)


def _open(journal: Journal, given: inputs.Open, received: Received) -> None:
    case = journal.case
    draw = hashlib.sha256(f"{case.problem}\n{case.reference or case.id}".encode()).digest()
    data = {
        "problem": case.problem,
        "reference": case.reference,
        "model_version": case.model_version,
        "supersedes": given.supersedes,
        "fully_tested": int.from_bytes(draw[:6]) / 2**48 < journal.problem.fully_tested_share,
        "received_at": received.received_at,
    }
    journal.write("opened", data, received.actor)
    for early in given.early:
        for result in early.results:
            results.record(journal, result, early.actor, early.received_at)
    for result in given.results:
        results.record(journal, result, received.actor, received.received_at)


def _obey(
    journal: Journal, given: inputs.Label | inputs.AddOrder | inputs.Cancel, actor: str
) -> None:
    """Do what a person asked. The case may have moved on since they asked; then say so."""
    case = journal.case
    refusal = None
    if case.status == "cancelled":
        refusal = "The case is cancelled."
    elif isinstance(given, inputs.Cancel):
        _cancel(journal, given.reason, actor)
    elif isinstance(given, inputs.Label):
        orders.cancel(journal, case.open_orders, "A person has given the label.", actor)
        decisions.label(journal, given.label, given.reason, person=actor)
    elif any(order.test == given.test for order in case.open_orders):
        refusal = "The test is already on order."
    else:
        orders.place(journal, given.test, "person", actor=actor, reason=given.reason)
    if refusal:
        journal.write("ignored", {"request": given.model_dump(), "reason": refusal}, actor)


def _cancel(journal: Journal, reason: str, actor: str) -> None:
    orders.cancel(journal, journal.case.open_orders, "The case is cancelled.", actor)
    journal.write("cancelled", {"reason": reason}, actor)

"""Asks the model about a case, and turns its answer into orders, a label or a referral.

These are generators: they yield what is known and are sent the model's step, so that whoever
drives them can put many cases to the model at once.
"""

from collections.abc import Generator
from importlib.metadata import version
from typing import Any

from probewise.cases import orders
from probewise.cases.events import SYSTEM
from probewise.cases.journal import Journal
from probewise.learn.batch import Known
from probewise.learn.decision import Decision
from probewise.learn.money import money_text

Asking = Generator[Known, Decision, None]
SOFTWARE = version("probewise")


class DecisionError(Exception):
    """Thrown into a generator in place of a step, when the model fails on its case."""


def decide(journal: Journal, *, after_unordered_value: bool = False) -> Asking:
    case = journal.case
    try:
        if case.status == "waiting":
            yield from _advance(journal, after_unordered_value)
        elif case.status == "referred" or case.automatic:
            yield from _reconsider(journal)
    except DecisionError as error:
        orders.cancel(journal, case.open_orders, "The case is set aside.")
        refer(journal, f"Set aside, because the decision failed: {error}", flagged=True)


def _advance(journal: Journal, after_unordered_value: bool) -> Asking:
    case = journal.case
    awaited = case.open_orders
    step = None
    if (
        after_unordered_value
        and awaited
        and all(o.by == "policy" and not o.charged for o in awaited)
    ):
        without = yield case.known(without_open_orders=True)
        step = without if without.finished else None
    disregarded = step is not None
    if step is None:
        if awaited and not journal.problem.rules:
            return  # the policy runs once the round has closed
        step = yield case.known()
    if not (step.order or step.finished):
        return
    _record(journal, step, disregarded)
    if step.finished:
        orders.cancel(journal, awaited, "The case needs no more tests.")
    if step.finished and case.fully_tested and case.policy_answer is None:
        journal.write("policy_label", {"label": step.label, "spent": money_text(case.spent)})
        yield from _advance(journal, after_unordered_value=False)
    elif step.referred:
        refer(journal, step.reasons["summary"], flagged=False)
    elif step.label is not None:
        label(journal, step.label, step.reasons["summary"])
    else:
        for test in step.order:
            orders.place(journal, test, step.reasons["by"])


def _reconsider(journal: Journal) -> Asking:
    """A finished case never orders by itself, since the unit may have shipped."""
    case = journal.case
    step = yield case.known(without_open_orders=True)
    _record(journal, step, without_open_orders=True)
    if case.status == "referred" or step.label == case.label:
        return
    if step.label is not None:
        label(journal, step.label, f"A result has changed. {step.reasons['summary']}", flagged=True)
    else:
        wish = f"would order {', '.join(step.order)}" if step.order else "would refer the case"
        refer(journal, f"A result has changed, and the model now {wish}.", flagged=True)


def answer_of(step: Decision) -> dict[str, Any]:
    """The part of a decision event that a replay must reproduce."""
    return {
        "order": list(step.order),
        "label": step.label,
        "referred": step.referred,
        "probabilities": step.probabilities,
        "reasons": step.reasons,
    }


def _record(journal: Journal, step: Decision, without_open_orders: bool) -> None:
    basis = {
        "model_version": journal.case.model_version,
        "revision": journal.revision,
        "software": SOFTWARE,
        "without_open_orders": without_open_orders,
    }
    journal.write("decision", answer_of(step) | basis)


def label(
    journal: Journal, given: str, reason: str, *, person: str | None = None, flagged: bool = False
) -> None:
    case = journal.case
    data = {
        "label": given,
        "previous_label": case.label,
        "automatic": person is None,
        "flagged": flagged,
        "reason": reason,
        "probabilities": case.probabilities,
        "spent": money_text(case.spent),
    }
    journal.write("label", data, person or SYSTEM)


def refer(journal: Journal, reason: str, *, flagged: bool) -> None:
    data = {"reason": reason, "previous_label": journal.case.label, "flagged": flagged}
    journal.write("referral", data)

"""Asks the model about a case, and turns its decision into orders, a label or a referral.

These are generators: they yield what is known and are sent the model's decision, so that whoever
drives them can put many cases to the model at once.
"""

from collections.abc import Collection, Generator, Mapping
from decimal import Decimal
from typing import Any

from probewise.cases import orders, waiting
from probewise.cases.events import CaseResumed, DecisionMade, Labelled, PolicyLabelled, Referred
from probewise.cases.history.chain import SYSTEM
from probewise.cases.history.journal import Journal
from probewise.cases.history.story import failure_text
from probewise.cases.verdicts import is_failure
from probewise.deciding.basis import Basis
from probewise.deciding.batch import Known
from probewise.deciding.decision import Decision
from probewise.deciding.referral_causes import ReferralCause
from probewise.deciding.rules import rules_met

Deciding = Generator[Known, Decision, None]


class DecisionError(Exception):
    """An error that is thrown into a generator when the model fails to decide its case."""


def decide(
    journal: Journal, changed: Collection[str] = (), *, after_unordered_value: bool = False
) -> Deciding:
    """Decide a case again, as far as its status calls for that.

    `changed` are the attributes whose values have just changed.
    """
    case = journal.case
    if case.shadow:
        return
    try:
        if (yield from _would_pass_a_failed_unit(journal)):
            _uphold_failure(journal)
        elif case.status == "waiting":
            yield from _decide_waiting(journal, after_unordered_value)
        elif case.status == "referred":
            yield from _decide_referred(journal)
        elif case.status == "labelled" and case.automatic:
            yield from _decide_labelled(journal, changed)
        elif case.status == "labelled":
            _flag_if_a_rule_forces_another_label(journal, changed)
    except DecisionError as error:
        orders.cancel(journal, case.open_orders, "The case is set aside.")
        _refer(journal, f"Set aside, because the decision failed: {error}", "error", flagged=True)


def heed_verdict(journal: Journal) -> Deciding:
    """Act on a tester's failure that has just been noted. A person's label stands, with a flag."""
    case = journal.case
    if case.label is None or case.automatic:
        yield from decide(journal)
    elif not is_failure(journal.problem, case.label):
        reason = failure_text(case.unexplained_failure or [])
        give_label(journal, case.label, reason, automatic=False, flagged=True)


def replayed_fields(decision: Decision) -> dict[str, Any]:
    """Return the fields of a decision event that a replay must reproduce."""
    return {
        "order": list(decision.order),
        "label": decision.label,
        "referred": decision.referred,
        "probabilities": decision.probabilities,
        "reasons": decision.reasons,
    }


def give_label(
    journal: Journal,
    label: str,
    reason: str,
    *,
    automatic: bool = True,
    flagged: bool = False,
    actor: str = SYSTEM,
    received_at: str | None = None,
    basis: Basis | None = None,
    bins: Mapping[str, int] | None = None,
) -> None:
    case = journal.case
    labelled = Labelled(
        label=label,
        previous_label=case.label,
        automatic=automatic,
        flagged=flagged,
        reason=reason,
        probabilities=case.probabilities,
        spent=case.spent,
        received_at=received_at,
        basis=basis,
        bin=(bins or {}).get("bin"),
        soft_bin=(bins or {}).get("soft_bin"),
    )
    journal.write(labelled, actor)


def _would_pass_a_failed_unit(journal: Journal) -> Generator[Known, Decision, bool]:
    """Tell whether the tester has failed the unit, and the model, whose case it is, would not."""
    case = journal.case
    if not case.has_unexplained_failure or case.automatic is False or case.status == "cancelled":
        return False
    decision = yield case.known(without_open_orders=True)
    return not is_failure(journal.problem, decision.label)


def _uphold_failure(journal: Journal) -> None:
    case = journal.case
    if not (case.referral and case.referral.cause == "verdict"):
        orders.cancel(journal, case.open_orders, "The tester has failed the unit.")
        _refer(journal, failure_text(case.unexplained_failure or []), "verdict", flagged=True)


def _decide_waiting(journal: Journal, after_unordered_value: bool) -> Deciding:
    case = journal.case
    awaited = case.open_orders
    can_be_taken_back = all(order.by == "policy" and not order.charged for order in awaited)
    if after_unordered_value and awaited and can_be_taken_back:
        decision = yield case.known(without_open_orders=True)
        if decision.finished:
            yield from _carry_out(journal, decision, without_open_orders=True)
            return
    if awaited and not journal.problem.decides_within_rounds:
        return  # the policy runs once the round has closed
    decision = yield case.known()
    if decision.order or decision.finished:
        yield from _carry_out(journal, decision, without_open_orders=False)
    elif not awaited:
        waiting.wait_for(journal, decision.reasons["awaited"])


def _carry_out(journal: Journal, decision: Decision, *, without_open_orders: bool) -> Deciding:
    case = journal.case
    _record(journal, decision, without_open_orders)
    if not decision.finished:
        for test in decision.order:
            orders.place(journal, test, decision.reasons["by"])
        return
    orders.cancel(journal, case.open_orders, "The case needs no more tests.")
    if case.fully_tested and case.policy_answer is None:
        own = decision.reasons.get("policy_answer", {"label": decision.label, "spent": case.spent})
        afterwards = True if journal.problem.program else None
        spent = Decimal(own["spent"])
        journal.write(PolicyLabelled(label=own["label"], spent=spent, afterwards=afterwards))
        yield from _decide_waiting(journal, after_unordered_value=False)
    elif decision.referred:
        _refer(journal, decision.reasons["summary"], _cause_of(decision), flagged=False)
    else:
        had_a_label = case.finished_at is not None
        _label_as_decided(journal, decision, flagged=had_a_label)


def _decide_referred(journal: Journal) -> Deciding:
    """Leave the case to a person, unless its label is forced or measured, or the cause has gone."""
    case = journal.case
    decision = yield case.known(without_open_orders=True)
    is_forced = decision.label is not None and decision.reasons["by"] == "rule"
    can_go_on = case.may_order or not (decision.order or case.open_orders or _is_measured(decision))
    if case.referral and case.may_resume and can_go_on and not (decision.referred or is_forced):
        journal.write(CaseResumed(cause=case.referral.cause))
        yield from _decide_waiting(journal, after_unordered_value=False)
        return
    _record(journal, decision, without_open_orders=True)
    if is_forced or _is_measured(decision):
        _change_label(journal, decision)


def _decide_labelled(journal: Journal, changed: Collection[str]) -> Deciding:
    """Decide a labelled case again, after its values have changed.

    A finished case never orders by itself, since the unit may have shipped.
    """
    decision = yield journal.case.known(without_open_orders=True)
    _record(journal, decision, without_open_orders=True)
    wanted = list(decision.order)
    if any(name not in journal.case.values for name in changed):
        # The label has lost a value that it rested on, and a ruled-out test must not hide that.
        wanted += (each["test"] for each in decision.reasons.get("ruled_out", ()))
    if decision.referred:
        reason = f"A result has changed. {decision.reasons['summary']}"
        _refer(journal, reason, _cause_of(decision), flagged=True)
    elif wanted:
        reason = f"A result has changed, and the model now would order {', '.join(wanted)}."
        _refer(journal, reason, "changed-result", flagged=True)
    elif decision.label != journal.case.label or _bins(journal, decision) != journal.case.bins:
        _change_label(journal, decision)
    elif decision.reasons.get("basis") != journal.case.basis:
        _label_as_decided(
            journal, decision, flagged=journal.case.flagged or not _is_measured(decision)
        )


def _flag_if_a_rule_forces_another_label(journal: Journal, changed: Collection[str]) -> None:
    """Flag a person's label if a new value forces or defines another label.

    A person's label stands, but they have not seen the value that has just come.
    """
    case, problem = journal.case, journal.problem
    assert case.label is not None
    forcing_rules = [rule for rule in problem.all_rules if rule.label is not None]
    for rule in rules_met(problem, [*problem.defining_rules, *forcing_rules], case.values):
        is_new = any(condition.attribute in changed for condition in rule.when)
        if is_new and problem.label(rule.label) != case.label:
            reason = f"A result has changed, and the rule {rule.name} now requires {rule.label}."
            give_label(journal, case.label, reason, automatic=False, flagged=True)
            return


def _change_label(journal: Journal, decision: Decision) -> None:
    _label_as_decided(journal, decision, "A result has changed. ", flagged=True)


def _label_as_decided(
    journal: Journal, decision: Decision, preface: str = "", *, flagged: bool
) -> None:
    reason, basis = preface + decision.reasons["summary"], decision.reasons.get("basis")
    give_label(
        journal, decision.label, reason, flagged=flagged, basis=basis, bins=_bins(journal, decision)
    )


def _bins(journal: Journal, decision: Decision) -> dict[str, int]:
    return journal.case.bins_under(decision.label, decision.reasons, journal.problem)


def _is_measured(decision: Decision) -> bool:
    return decision.label is not None and decision.reasons["by"] == "measurement"


def _cause_of(referral: Decision) -> ReferralCause:
    cause: ReferralCause = referral.reasons["referral"]["cause"]
    return cause


def _refer(journal: Journal, reason: str, cause: ReferralCause, *, flagged: bool) -> None:
    case = journal.case
    journal.write(Referred(reason=reason, previous_label=case.label, flagged=flagged, cause=cause))


def _record(journal: Journal, decision: Decision, without_open_orders: bool) -> None:
    made = DecisionMade(
        **replayed_fields(decision),
        model_version=journal.case.model_version,
        revision=journal.revision,
        software=journal.software,
        without_open_orders=without_open_orders,
        mode=journal.mode,
    )
    journal.write(made)

"""Why each case of a batch was decided as it was, in words and figures."""

from collections.abc import Callable
from functools import cached_property
from itertools import compress
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np

from probewise.deciding.arrays import Flags
from probewise.deciding.basis import waiting_text
from probewise.deciding.batch import Batch
from probewise.deciding.batch_decisions import BatchDecisions, DecidedBy
from probewise.deciding.decision import Decision
from probewise.deciding.domain import Domain
from probewise.deciding.protocol import PathStep
from probewise.deciding.referral import covered_text, doubt_text, referral_of, value_text
from probewise.deciding.tariff import Tariff
from probewise.terms.money import PLACES, mean_text, money_text
from probewise.terms.program import Bin
from probewise.wording import listed

_MOST_CANDIDATES = 5
_MOST_RULED_OUT_IN_SUMMARY = 3
_DECIDED_BY = {
    DecidedBy.POLICY: "policy",
    DecidedBy.RULE: "rule",
    DecidedBy.BLOCKED_RULE: "rule",
    DecidedBy.SWITCH: "switch",
    DecidedBy.SAMPLE: "sample",
    DecidedBy.MEASUREMENT: "measurement",
}

Cause = Literal["unavailable", "rounds", "budget", "later tests"]
_CAUSES: dict[Cause, str] = {
    "unavailable": "it is unavailable",
    "rounds": "it is past the last round",
    "budget": "it is over the budget",
    "later tests": "it pays only with later tests, which cannot be had",
}


class RuledOut(TypedDict):
    """A test that the policy would have ordered in place of stopping."""

    test: str
    cause: Cause
    price: str
    expected_saving: float | None


class WhatIf(NamedTuple):
    """What a model would do otherwise."""

    unconstrained: Callable[[Batch], BatchDecisions]  # with no test down, no budget and no cap
    not_drawn: Callable[..., dict[str, str | None]]  # as `simulation.policy_answer`


def only_who_decided(decided_by: int, _: Decision) -> dict[str, Any]:
    return {"by": _DECIDED_BY[DecidedBy(decided_by)]}


class Reasons:
    """The reasons for a batch of decisions.

    They are mostly read together, so their array work is done once for all.
    """

    def __init__(
        self,
        decisions: BatchDecisions,
        policy: str,
        tariff: Tariff,
        domain: Domain | None,
        what_if: WhatIf,
    ) -> None:
        self._decisions, self._policy, self._tariff = decisions, policy, tariff
        self._domain, self._what_if = domain, what_if

    def explain(self, row: int, decision: Decision) -> dict[str, Any]:
        decided_by = DecidedBy(self._decided_by[row])
        all_rules = self._tariff.problem.all_rules
        rules = [all_rules[index].name for index in self._decisions.rules[row].nonzero()[0]]
        ruled_out = self._ruled_out.get(row, []) if decision.finished else []
        path_of = self._decisions.by_policy.path
        path = path_of(row) if path_of else None
        reasons: dict[str, Any] = {
            "summary": self._summary(row, decision, rules, ruled_out, path),
            "by": _DECIDED_BY[decided_by],
            "policy": self._policy,
            "rules": rules,
            "expected_cost_of_stopping": self._stop_costs[row],
            "candidates": self._candidates(row),
            "notes": self._notes.get(row, []),
        }
        if path is not None:
            reasons["path"] = path
        if ruled_out:
            reasons["ruled_out"] = ruled_out
        if awaited := self._awaited(row, decision):
            reasons["awaited"] = awaited
        if decision.label is not None and self._tariff.problem.label_from:
            reasons["basis"] = "measured" if decided_by == DecidedBy.MEASUREMENT else "predicted"
        if decision.referred:
            reasons["referral"] = referral_of(self._decisions, row, self._tariff.problem)
        if self._tariff.problem.program and decision.finished:
            reasons |= self._of_a_program(row, decision)
        return reasons

    def _of_a_program(self, row: int, decision: Decision) -> dict[str, Any]:
        """Give a failed unit's bin, and the policy's own answer for a unit that was drawn."""
        problem, cases, found = self._tariff.problem, self._decisions.cases, dict[str, Any]()
        assert problem.program
        broken = self._decisions.rules[row, : len(problem.spec_limit_rules)].nonzero()[0]
        if broken.size and decision.label is not None:
            attribute = problem.spec_limit_rules[broken[0]].when[0].attribute
            found |= problem.program.bins.get(attribute, Bin()).numbers
        if cases.is_drawn[row]:
            case, is_labelled = cases.take(np.array([row])), decision.label is not None
            found["policy_answer"] = self._what_if.not_drawn(case, is_labelled=is_labelled)
        return found

    def _awaited(self, row: int, decision: Decision) -> list[str]:
        if decision.finished or not self._awaits_values[row]:
            return []
        return list(compress(self._tariff.problem.attributes, self._decisions.cases.awaited[row]))

    @cached_property
    def _awaits_values(self) -> list[bool]:
        awaits: list[bool] = (~self._decisions.cases.may_order).tolist()
        return awaits

    def _summary(
        self,
        row: int,
        decision: Decision,
        rules: list[str],
        ruled_out: list[RuledOut],
        path: list[PathStep] | None,
    ) -> str:
        if decision.order:
            action = f"Order {', '.join(decision.order)}."
        elif decision.referred:
            action = "Refer to a person."
        elif awaited := self._awaited(row, decision):
            return waiting_text(awaited)
        elif decision.label is None:
            return "Wait for the open orders."
        else:
            action = f"Label {decision.label}."
        all_tests_because = self._decisions.cases.all_tests_because[row]
        if self._domain and (doubt := doubt_text(self._decisions, row, self._tariff, self._domain)):
            return " ".join(filter(None, [action, all_tests_because, doubt]))
        by_policy, decided_by = self._decisions.by_policy, DecidedBy(self._decided_by[row])
        problem, defining = self._tariff.problem, self._tariff.problem.defining_attribute
        by_chart = path is not None and decided_by == DecidedBy.POLICY
        if by_chart:
            action = _path_text(path or [], decision)
        if (
            decision.label is not None
            and problem.label_from
            and decided_by != DecidedBy.MEASUREMENT
        ):
            action += f" It is predicted, not measured: there is no result for {defining}."
        if decision.referred and self._decisions.cause(row) in ("policy", "risk"):
            decided_by = DecidedBy.POLICY  # also where every test was ordered
        match decided_by:
            case DecidedBy.POLICY if decision.order and self._is_owed_at_a_loss[row]:
                why = "The model never skips such a test, however little it saves."
            case DecidedBy.POLICY if decision.order or by_chart:
                return action
            case DecidedBy.POLICY if by_policy.refer is not None and by_policy.refer[row]:
                why = by_policy.why_refer
            case DecidedBy.POLICY if ruled_out:
                why = " ".join(map(_ruled_out_text, ruled_out[:_MOST_RULED_OUT_IN_SUMMARY]))
            case DecidedBy.POLICY if decision.referred:
                why = "That costs less than the risk of a wrong label."
            case DecidedBy.POLICY:
                why = self._covered_failures(row) or by_policy.why_stop
            case DecidedBy.RULE:
                why = f"Required by rule: {', '.join(rules)}."
            case DecidedBy.BLOCKED_RULE:
                why = f"A test that cannot be had is required by rule: {', '.join(rules)}."
                if problem.program:
                    why += f" It is {listed(referral_of(self._decisions, row, problem)['tests'])}."
            case DecidedBy.SWITCH:
                why = f"The problem is switched to {problem.mode}."
                why = why if problem.off_switch else all_tests_because
            case DecidedBy.SAMPLE:
                why = "This case is in the share that gets every test."
            case DecidedBy.MEASUREMENT:
                value = value_text(problem, self._decisions.cases, row, str(defining))
                why = f"It is measured: {defining} is {value}."
        return f"{action} {why}"

    def _covered_failures(self, row: int) -> str:
        if self._domain is None:
            return ""
        return covered_text(self._decisions.cases, row, self._tariff.problem, self._domain)

    def _candidates(self, row: int) -> list[dict[str, Any]]:
        tests, costs, savings, are_listed = (column[row] for column in self._shortlist)
        return [
            {"test": self._tariff.tests[test], "price": money_text(cost), "expected_saving": saving}
            for test, cost, saving, is_listed in zip(tests, costs, savings, are_listed, strict=True)
            if is_listed
        ]

    @cached_property
    def _decided_by(self) -> list[int]:
        decided_by: list[int] = self._decisions.decided_by.tolist()
        return decided_by

    @cached_property
    def _is_owed_at_a_loss(self) -> Flags:
        """The (n,) cases that order only tests which every unit is owed, and which do not pay."""
        decisions, savings = self._decisions, self._decisions.by_policy.savings
        if decisions.owed is None or savings is None:
            return np.zeros(len(decisions.order), bool)
        at_a_loss = decisions.owed & (savings < decisions.offer.cost)
        return np.asarray((at_a_loss | ~decisions.order).all(axis=1))

    @cached_property
    def _stop_costs(self) -> list[float]:
        stop_cost = self._decisions.by_policy.stop_cost
        if stop_cost is None:
            stop_cost = self._decisions.risk
        costs: list[float] = np.minimum(stop_cost, self._tariff.referral_cost).round(4).tolist()
        return costs

    @cached_property
    def _shortlist(self) -> tuple[list[list[Any]], ...]:
        """Per case, the ordered tests and then the best others: (test, cost, saving, listed)."""
        order, offer = self._decisions.order, self._decisions.offer
        savings, by_name = self._decisions.by_policy.savings, self._tariff.by_name
        listed = order if savings is None else offer.open | order
        merit = np.zeros(listed.shape) if savings is None else (savings - offer.cost).round(PLACES)
        rank = np.where(listed, np.where(order, -np.inf, -merit), np.inf)
        tests = by_name[rank[:, by_name].argsort(axis=1, kind="stable")[:, :_MOST_CANDIDATES]]
        at = np.arange(len(tests))[:, None], tests
        gains = np.full(tests.shape, None) if savings is None else savings[at].round(4) + 0.0
        return tests.tolist(), offer.cost[at].tolist(), gains.tolist(), listed[at].tolist()

    @cached_property
    def _ruled_out(self) -> dict[int, list[RuledOut]]:
        """The tests ruled out, by row, where the policy stopped only because they were barred."""
        decisions, offer = self._decisions, self._decisions.offer
        barred = ~offer.done & ~offer.open
        if offer.is_past is not None:
            barred &= ~offer.is_past
        stopped = decisions.finished & (decisions.decided_by == DecidedBy.POLICY)
        rows = np.flatnonzero(stopped & barred.any(axis=1))
        if not rows.size:
            return {}
        unconstrained = self._what_if.unconstrained(decisions.cases.take(rows))
        costs, savings = unconstrained.offer.cost, unconstrained.by_policy.savings
        ruled_out: dict[int, list[RuledOut]] = {}
        for at, row in enumerate(rows.tolist()):
            wanted = unconstrained.by_policy.order[at] & unconstrained.offer.open[at]
            if (wanted & barred[row]).any():
                wanted &= barred[row]
            elif wanted.any() and savings is not None:
                # The wanted test is on offer, and was only a step on the way to a barred one.
                worth_their_price = barred[row] & (savings[at] > costs[at])
                wanted = worth_their_price if worth_their_price.any() else wanted
            ruled_out[row] = [
                RuledOut(
                    test=self._tariff.tests[test],
                    cause=self._cause(row, test),
                    price=money_text(costs[at, test]),
                    expected_saving=None if savings is None else round(float(savings[at, test]), 4),
                )
                for test in np.flatnonzero(wanted).tolist()
            ]
        return ruled_out

    def _cause(self, row: int, test: int) -> Cause:
        offer = self._decisions.offer
        if offer.open[row, test]:
            return "later tests"
        if not offer.possible[row, test]:
            return "unavailable"
        is_over_budget = offer.cost[row, test] > offer.budget_left[row]
        return "budget" if is_over_budget and offer.rounds_left[row] > 0 else "rounds"

    @cached_property
    def _notes(self) -> dict[int, list[str]]:
        decisions, tariff = self._decisions, self._tariff
        remarks = dict(decisions.by_policy.notes)
        unusable = decisions.cases.closed & np.isnan(decisions.cases.values)
        if unusable.any():
            for column, name in enumerate(tariff.problem.attributes):
                remarks[f"{name} has no usable value, and counts as unknown."] = unusable[:, column]
        if tariff.budget < np.inf or tariff.max_rounds < np.inf:
            offer = decisions.offer
            is_constrained = (offer.possible & ~offer.open).any(axis=1) & ~decisions.waiting
            remarks["The budget or the cap on rounds rules out some tests."] = is_constrained
        notes: dict[int, list[str]] = {}
        for remark, rows in remarks.items():
            for row in rows.nonzero()[0].tolist():
                notes.setdefault(row, []).append(remark)
        return notes


def _path_text(path: list[PathStep], decision: Decision) -> str:
    """Give a path as the reason: "Hb is below 12.5, and MCV is at least 84, so run ferritin."."""
    if decision.order:
        action = f"run {', '.join(decision.order)}"
    else:
        action = "refer to a person" if decision.referred else f"label {decision.label}"
    if not path:
        return f"The chart starts here: {action}."
    *earlier, last = {step["attribute"]: step["text"] for step in path}.values()
    return f"{', '.join([*earlier, f'and {last}']) if earlier else last}, so {action}."


def _ruled_out_text(test: RuledOut) -> str:
    text = f"The model would order {test['test']}, but {_CAUSES[test['cause']]}."
    if test["expected_saving"] is None:
        return text
    return f"{text} It would have saved {mean_text(test['expected_saving'])} for {test['price']}."

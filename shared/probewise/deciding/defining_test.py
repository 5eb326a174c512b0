"""A test whose result defines the label. It is final, and running it ends all doubt.

A policy never sees that result, neither in training nor later: it would learn nothing else. It
predicts from the other values, and plans with the test as one more way to end a case (see
`Tariff.endings`). Once it stops, the test is ordered if it costs less than the risk that is left.
"""

from dataclasses import replace

import numpy as np

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.batch import Batch
from probewise.deciding.protocol import AskPolicy, Measuring, PolicyDecisions
from probewise.deciding.rules import RuleTable, rules_met
from probewise.deciding.tariff import Offer, Tariff
from probewise.terms.money import PLACES
from probewise.terms.problem import Problem
from probewise.terms.values import Value

NOT_MEASURED = -1


class Definition:
    """The labels that the results of the defining attribute give."""

    def __init__(self, problem: Problem) -> None:
        self._rules = RuleTable(problem, problem.defining_rules)

    def labels(self, cases: Batch) -> Indices:
        """Return the (n,) measured labels, with `NOT_MEASURED` where no result settles one."""
        labels = np.full(len(cases), NOT_MEASURED)
        rows, rules = self._rules.first_forcing_a_label(self._rules.applying(cases))
        labels[rows] = self._rules.labels[rules]
        return labels


def measured_label(problem: Problem, value: Value) -> str | None:
    """Return the label that one value of the defining attribute gives, if it settles one."""
    met = rules_met(problem, problem.defining_rules, {str(problem.defining_attribute): value})
    return problem.label(met[0].label) if met else None


class DefiningTest:
    """The use of a defining test under one tariff, for a policy that `measures` so."""

    def __init__(self, tariff: Tariff, measures: Measuring) -> None:
        self.definition = Definition(tariff.problem)
        self._tariff, self._measures = tariff, measures

    def decide(self, ask_policy: AskPolicy, cases: Batch, offer: Offer) -> PolicyDecisions:
        """Ask the policy about the other tests, and add the defining test or its result."""
        tariff, measured = self._tariff, self.definition.labels(cases)
        is_measured = measured != NOT_MEASURED
        offer = replace(offer, open=offer.open & ~is_measured[:, None])
        test = tariff.best(-offer.cost, offer.open & tariff.is_defining)
        hidden = replace(cases, values=np.where(tariff.comes_with_the_label, np.nan, cases.values))
        decisions = ask_policy(hidden, self._other_tests(offer, test))

        risk = tariff.risk(decisions.probabilities, decisions.label)
        is_wanted = self._is_wanted(decisions, risk, (offer.cost * test).sum(axis=1))
        decisions.order = decisions.order | (test & is_wanted[:, None])
        decisions.stop_cost = None  # the policy's own figure takes running the test for stopping
        if decisions.savings is not None:
            decisions.savings = np.where(tariff.is_defining, risk[:, None], decisions.savings)
            decisions.savings[is_measured] = 0
        decisions.label = np.where(is_measured, measured, decisions.label)
        certain = np.eye(len(tariff.loss))[measured]
        decisions.probabilities = np.where(is_measured[:, None], certain, decisions.probabilities)
        return decisions

    def _other_tests(self, offer: Offer, test: Flags) -> Offer:
        """Make the policy's offer. It leaves the money and a round for the (n, T) `test`."""
        others = offer.open & ~self._tariff.is_defining
        if self._measures == "always":  # all go into one round
            return replace(offer, open=others)
        budget_left = (offer.budget_left - (offer.cost * test).sum(axis=1)).round(PLACES)
        rounds_left = offer.rounds_left - test.any(axis=1)
        others &= (offer.cost <= budget_left[:, None]) & (rounds_left[:, None] > 0)
        return replace(offer, open=others, budget_left=budget_left, rounds_left=rounds_left)

    def _is_wanted(self, decisions: PolicyDecisions, risk: Floats, price: Floats) -> Flags:
        """Find the (n,) cases that get the defining test now."""
        tariff = self._tariff
        if self._measures == "always":
            return np.ones(len(risk), bool)
        if decisions.needs is not None:
            return np.asarray((decisions.needs & tariff.comes_with_the_label).any(axis=1))
        is_wanted: Flags = tariff.needs_confirming[decisions.label]
        if self._measures == "where it pays":
            is_wanted |= price + tariff.round_cost < np.minimum(risk, tariff.referral_cost)
        return is_wanted & ~decisions.order.any(axis=1)

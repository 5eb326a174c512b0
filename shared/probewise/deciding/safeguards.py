"""Refers the cases whose label the training does not cover.

docs/reference/referrals.md has the rules.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.batch import Batch
from probewise.deciding.batch_decisions import BatchDecisions, DecidedBy, Doubts
from probewise.deciding.domain import Domain, outside, possible_ranges
from probewise.deciding.incidence import Incidence
from probewise.deciding.protocol import AskPolicy
from probewise.deciding.tariff import Tariff
from probewise.terms.problem import PATIENT_AGE, PATIENT_SEX, Problem

_BEYOND_THRESHOLD = 5  # a rule's author expects values up to this many times its threshold


class Safeguards:
    """The checks that refer a case whose label would be in doubt.

    `tariff` is that of the model with no test down, and `down` is (T,).
    """

    def __init__(self, domain: Domain, tariff: Tariff, down: Flags) -> None:
        self._domain, self._tariff, self._down = domain, tariff, down
        self._problem = tariff.problem
        self._possible = possible_ranges(tariff.problem)
        self._never_varied = domain.never_varied(tariff.problem)

    def apply(self, decisions: BatchDecisions, ask_policy: AskPolicy) -> None:
        """Refer each finished case whose label would rest on a doubtful value or a missing test.

        `ask_policy` decides as if no test were down.
        """
        ends = decisions.finished & (decisions.decided_by != DecidedBy.BLOCKED_RULE)
        if decisions.is_switched_off:
            ends &= ~decisions.refer  # a forced or a measured label still needs its checks
        if not ends.any():
            return
        cases, by_rule = decisions.cases, decisions.decided_by == DecidedBy.RULE
        invalid = cases.refused | outside(self._possible, cases.values, cases.sides)
        unusual = self._domain.unusual(cases.values, cases.sides)
        is_measured = decisions.decided_by == DecidedBy.MEASUREMENT
        matters = np.repeat(ends[:, None], invalid.shape[1], axis=1)
        if by_rule.any():
            matters[by_rule] &= decisions.rules[by_rule] @ self._read_by_rules > 0
        if (is_given := by_rule | is_measured).any():
            matters[is_measured] &= self._is_defining
            unexpected = outside(self._expected_by_rules, cases.values, cases.sides)
            unusual[is_given] &= unexpected[is_given]
        held, unchecked = cases.held & matters, matters & ~cases.confirmed
        held |= cases.held & cases.closed & self._is_about_the_patient & ends[:, None]  # a mix-up
        invalid, unusual = invalid & unchecked, unusual & unchecked

        has_doubtful_value = (held | invalid | unusual).any(axis=1)
        would_guess = ends & ~by_rule & ~is_measured & ~has_doubtful_value
        needs = decisions.by_policy.needs
        unanswered = None if needs is None else needs & would_guess[:, None]
        if decisions.by_policy.refer is not None:  # it has a reason of its own
            would_guess &= ~decisions.by_policy.refer
        missing, savings = self._missing_tests(decisions, would_guess & cases.may_order, ask_policy)
        lacking = self._lacking_values(decisions, would_guess, ask_policy)
        if unanswered is not None and unanswered.any():
            no_test_helps = self._tariff.in_hand | ~np.isnan(cases.values)
            lacking |= unanswered & no_test_helps
            missing |= (unanswered & ~no_test_helps) @ self._tariff.yielding.T > 0
        is_doubtful = has_doubtful_value | lacking.any(axis=1) | missing.any(axis=1)
        if is_doubtful.any():
            decisions.refer |= is_doubtful
            decisions.doubts = Doubts(held, invalid, unusual, lacking, missing, savings)

    @cached_property
    def _is_defining(self) -> Flags:
        """The (A,) flags in which only the attribute that defines the label is set, if any."""
        defining = self._problem.defining_attribute
        return np.array([name == defining for name in self._problem.attributes])

    @cached_property
    def _is_about_the_patient(self) -> Flags:
        """The (A,) flags of the attributes that come from a message's patient."""
        names = {self._problem.attribute_coded(code) for code in (PATIENT_AGE, PATIENT_SEX)}
        return np.array([name in names for name in self._problem.attributes])

    @cached_property
    def _read_by_rules(self) -> Incidence:
        """The (rules, A) attributes that each rule's label rests on.

        A broken spec limit needs no confirming.
        """
        problem = self._problem
        rules = problem.all_rules[len(problem.spec_limit_rules) :]
        read = [[each.attribute for each in rule.when] for rule in rules]
        return Incidence.of([*([] for _ in problem.spec_limit_rules), *read], problem.attributes)

    @cached_property
    def _expected_by_rules(self) -> Floats:
        return expected_by_rules(self._domain, self._problem)

    def _lacking_values(
        self, decisions: BatchDecisions, among: Flags, ask_policy: AskPolicy
    ) -> Flags:
        """Find the (n, A) values that a predicted label would need, and that no test can bring.

        They are values in hand that never came, or that have failed and could change the label or
        say whom the model is for; and a defining result that settles nothing.
        """
        cases, is_blank = decisions.cases, np.isnan(decisions.cases.values)
        lacking: Flags = among[:, None] & ((self._is_defining & ~is_blank) | cases.awaited)
        if not self._problem.known:
            return lacking
        absent = among[:, None] & self._tariff.in_hand & is_blank & ~self._domain.often_fails
        absent &= cases.may_order[:, None]
        lacking |= absent & self._never_varied
        rows = np.flatnonzero(absent.any(axis=1))
        if rows.size and decisions.by_policy.needs is None:
            reopened = self._reopened(cases.take(rows), absent[rows], cases.fees_paid[rows])
            labels = decisions.label[rows]
            matter = self._could_change_label(reopened, absent[rows], labels, ask_policy)
            lacking[rows] |= absent[rows] & matter[:, None]
        return lacking

    def _missing_tests(
        self, decisions: BatchDecisions, among: Flags, ask_policy: AskPolicy
    ) -> tuple[Flags, Floats]:
        """Find the (n, T) tests that cannot be had, though the policy or a rule wants them.

        Returns them, and what each would save; that is NaN where the policy gives no estimate.
        """
        cases, offer = decisions.cases, decisions.offer
        missing, savings = np.zeros_like(offer.open), np.full(offer.cost.shape, np.nan)
        blank = cases.closed & np.isnan(cases.values)
        if blank.any():
            missing = decisions.required & among[:, None] & (blank @ self._tariff.yielding.T > 0)
            if decisions.by_policy.does_not_apply is not None:
                missing &= ~decisions.by_policy.does_not_apply
        if decisions.owed is not None:
            missing |= decisions.owed & among[:, None]
        if self._problem.confirm:
            is_unconfirmed = among & self._tariff.needs_confirming[decisions.label]
            missing |= is_unconfirmed[:, None] & self._tariff.is_defining
        if decisions.by_policy.needs is not None:  # the policy says itself what it lacks
            return missing, savings
        failed = blank & ~self._domain.often_fails & ~self._tariff.in_hand
        declined = cases.unavailable & ~self._tariff.is_conditional
        out_of_reach = (declined | self._down) & ~offer.done
        rows = np.flatnonzero(among & (failed.any(axis=1) | out_of_reach.any(axis=1)))
        if not rows.size:
            return missing, savings

        reopened = self._reopened(cases.take(rows), failed[rows], ~offer.fees_due[rows])
        again = self._tariff.offer(reopened)
        lost = again.open & ~offer.possible[rows]
        if offer.is_past is not None:  # a test that was skipped in its turn is not lost
            lost &= out_of_reach[rows] | (failed[rows] @ self._tariff.yielding.T > 0)
        again.open &= lost | offer.open[rows]  # what only the budget bars stays barred
        # Policies take whatever is free, so a free test must be worth a small price.
        again.cost = np.where(lost & (again.cost == 0), self._tariff.small_price, again.cost)
        asked = ask_policy(reopened, again)
        wanted = asked.order & again.open
        if asked.savings is None:
            labels, unknown = decisions.label[rows], lost @ self._tariff.yielding > 0
            wanted &= self._could_change_label(reopened, unknown, labels, ask_policy)[:, None]
        else:
            savings[rows] = asked.savings
        # A test that is on offer, and is wanted only now, pays together with a lost one.
        wants_a_lost_one = (wanted & lost).any(axis=1, keepdims=True)
        named = np.where(wants_a_lost_one, wanted, wanted.any(axis=1, keepdims=True))
        missing[rows] |= lost & named
        return missing, savings

    def _reopened(self, cases: Batch, failed: Flags, fees_paid: Flags) -> Batch:
        """Undo the failures and the expired orders, and give back the budget, rounds and turns."""
        return replace(
            cases,
            arrival=np.where(failed, 0, cases.arrival),
            free_blanks=cases.free_blanks & ~failed,
            ordered=cases.ordered & (failed @ self._tariff.yielding.T == 0),
            unavailable=np.zeros_like(cases.unavailable),
            out_of_turn=np.ones_like(cases.out_of_turn),
            fees_paid=fees_paid,
            spent=np.zeros(len(cases)),
            rounds=np.zeros(len(cases), np.intp),
            memo=cases.memo[:, :0],
        )

    def _could_change_label(
        self, cases: Batch, attributes: Flags, labels: Indices, ask_policy: AskPolicy
    ) -> Flags:
        """Find the (n,) cases whose label some values of (n, A) `attributes` would change.

        This stands in for the worth of a test under a policy that estimates none. One attribute
        after another is given the result that speaks most against the label.
        """
        unknown = attributes & ~cases.closed
        cases, changes = cases.take(np.arange(len(cases))), np.zeros(len(cases), bool)
        for column in np.flatnonzero(unknown.any(axis=0)).tolist():
            rows = np.flatnonzero(unknown[:, column] & ~changes)
            if not rows.size:
                continue
            results = self._domain.results_to_try(self._problem, column)
            cases.arrival[rows, column] = cases.arrival[rows].max(axis=1) + 1
            tried = cases.take(rows.repeat(len(results)))
            tried.values[:, column] = np.tile(results, len(rows))
            nothing = self._tariff.offer(tried)
            nothing.open[:] = False
            believed, own = ask_policy(tried, nothing), labels[rows].repeat(len(results))
            changes[rows] = (believed.label != own).reshape(len(rows), -1).any(axis=1)
            support = believed.probabilities[np.arange(len(own)), own].reshape(len(rows), -1)
            cases.values[rows, column] = results[support.round(9).argmin(axis=1)]
        return changes


def expected_by_rules(domain: Domain, problem: Problem) -> Floats:
    """Return the (2, A) usual ranges, widened for forcing rules and for a defining test."""
    ranges = domain.usual.copy()
    forcing_rules = (rule for rule in problem.rules if rule.label is not None)
    rules = [*forcing_rules, *problem.defining_rules]
    for condition in (each for rule in rules for each in rule.when):
        column = problem.columns[condition.attribute]
        ends = ranges[:, column].tolist()
        for at in (condition.above, condition.at_least, condition.below, condition.at_most):
            if at is not None:
                ends += [at / _BEYOND_THRESHOLD, at * _BEYOND_THRESHOLD]
        ranges[:, column] = min(ends), max(ends)
    is_defining = np.array([name == problem.defining_attribute for name in problem.attributes])
    for column in np.flatnonzero(is_defining & (domain.seen[0] > 0)).tolist():
        # A result such as a ferritin has a long tail, and is final: allow half its span of
        # logarithms again at each end.
        low, high = domain.seen[:, column]
        factor = np.sqrt(high / low)
        ends = [*ranges[:, column], low / factor, high * factor]
        ranges[:, column] = min(ends), max(ends)
    return ranges

"""Holds any policy to a test program: its order, and the tests that may not be skipped.

The policy, the rules and the off switch only say which tests they want. The earliest of those runs
next, and the tariff takes all that come before it off the offer.
"""

import numpy as np

from probewise.deciding.arrays import Arrays, Flags
from probewise.deciding.batch_decisions import BatchDecisions, DecidedBy
from probewise.deciding.domain import Domain
from probewise.deciding.tariff import Tariff

MAY_SKIP = "may_skip"
"""A trained model's (T,) skips, as they are listed and accepted. No amendment adds to them."""
PLAN_SKIPS, FOLLOWS_PLAN = "plan_skips", "follows_plan"
"""The (T,) skips of a model's fixed plan, and a mark that it decides by that plan."""

MOST_TESTS_IN_TURN = 200  # a longer program is ordered in growing rounds
ROUND_GROWTH = 0.5  # the size of such a round, as a share of the tests that the unit has had


class ProgramOrder:
    def __init__(self, tariff: Tariff, arrays: Arrays, domain: Domain | None) -> None:
        self._tariff = tariff
        self._always_read = True if domain is None else ~domain.often_fails
        self.never_skipped = tariff.never_skipped | ~np.asarray(arrays.get(MAY_SKIP, True))

    def add_owed_tests(self, decisions: BatchDecisions) -> None:
        """Add the tests that no case may skip to those that the policy wants."""
        tariff, cases, offer = self._tariff, decisions.cases, decisions.offer
        sure, does_not_apply = decisions.by_policy.sure, decisions.by_policy.does_not_apply
        owed = self.never_skipped | cases.all_tests_because.astype(bool)[:, None]
        owed = (owed if sure is None else owed | sure) & ~offer.done
        if does_not_apply is not None:
            owed &= ~does_not_apply
        decisions.order |= tariff.ready(owed & offer.possible, offer)
        decisions.owed = owed & ~(tariff.is_conditional & cases.unavailable)

    def keep_the_next(self, decisions: BatchDecisions) -> None:
        """Cut all the wanted tests down to those of the next round."""
        tariff, cases = self._tariff, decisions.cases
        stops = self._stop_at_a_lost_step(decisions)
        wanted = decisions.order & (~decisions.waiting & cases.may_order)[:, None]
        if not tariff.rounds_matter:  # a branch waits for the reading that tells if it applies
            for test, teller in decisions.by_policy.told_by.items():
                stops[:, test] |= wanted[:, test] & wanted[:, teller]
        wanted = wanted[:, tariff.in_order] & ~stops[:, tariff.in_order].cumsum(axis=1).astype(bool)
        if not tariff.rounds_matter:
            growth = ROUND_GROWTH if len(tariff.tests) > MOST_TESTS_IN_TURN else 0
            sizes = np.maximum(growth * cases.ordered.sum(axis=1, keepdims=True), 1)
            wanted &= wanted.cumsum(axis=1) <= sizes
        decisions.order = wanted[:, tariff.places]
        self._credit_the_policy(decisions, wanted.any(axis=1))

    def _stop_at_a_lost_step(self, decisions: BatchDecisions) -> Flags:
        """Find the (n, T) set-up steps that cannot run, or have given no result.

        What follows one may be unsafe without it. So the unit owes that step and nothing after it,
        and waits for no later test of the same round.
        """
        assert decisions.owed is not None
        tariff, cases = self._tariff, decisions.cases
        stops = decisions.owed & ~decisions.offer.possible & ~cases.pending
        if (blank := cases.closed & np.isnan(cases.values) & ~cases.never_run).any():
            stops |= (blank & self._always_read) @ tariff.yielding.T > 0
            stops |= (~blank @ tariff.yielding.T == 0) & ~tariff.is_conditional
        stops &= tariff.never_skipped
        if stops.any():
            first = np.where(stops, tariff.places, np.inf).min(axis=1, keepdims=True)
            decisions.owed = (decisions.owed | stops) & (tariff.places <= first)
            waits_before = (cases.pending & (tariff.places < first)).any(axis=1)
            decisions.waiting = decisions.waiting & (waits_before | ~stops.any(axis=1))
        return stops

    @staticmethod
    def _credit_the_policy(decisions: BatchDecisions, orders: Flags) -> None:
        """Name no rule as the reason for an order, while the rule's own tests are yet to come."""
        is_early = orders & ~(decisions.order & decisions.required).any(axis=1)
        decisions.rules[is_early] = False
        decisions.decided_by[is_early & (decisions.decided_by == DecidedBy.RULE)] = DecidedBy.POLICY

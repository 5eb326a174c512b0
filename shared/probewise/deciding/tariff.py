"""A problem's prices and constraints as arrays: what may be ordered for a case, at what cost."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.batch import Batch, incidence
from probewise.deciding.incidence import Incidence
from probewise.terms.money import PLACES
from probewise.terms.problem import Problem


@dataclass(slots=True)
class Offer:
    """The tests that a policy may choose from, for n cases."""

    open: Flags  # (n, T) would yield something new, and fits the budget and the rounds left
    cost: Floats  # (n, T) price, with the fees still due and the tests that must come first
    done: Flags  # (n, T) run already, or with nothing left to yield
    possible: Flags  # (n, T) as `open`, but regardless of budget and rounds
    fees_due: Flags  # (n, F)
    budget_left: Floats  # (n,) infinite without a budget
    rounds_left: Floats  # (n,) infinite without a cap
    needs: dict[int, Flags]  # test -> (n, T): itself and the tests that must still precede it
    is_past: Flags | None = None  # (n, T) the program has gone beyond them


class Tariff:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.tests = tuple(problem.tests)
        tests = list(problem.tests.values())
        column = {name: index for index, name in enumerate(self.tests)}
        self.prices: Floats = np.array([float(problem.unit_price(name)) for name in self.tests])
        self.fees: Floats = np.array([float(fee) for fee in problem.fees.values()])
        self.yielding = Incidence.of(
            [test.attributes for test in tests], problem.attributes
        )  # (T, A)
        self.incurs = incidence([test.fees for test in tests], problem.fees)  # (T, F)
        implied = [problem.implied_fees.get(name, ()) for name in problem.attributes]
        self._implies = incidence(implied, problem.fees)  # (A, F)
        self.requires = {
            column[name]: [column[first] for first in problem.tests[name].requires]
            for name in problem.tests_in_turn
            if problem.tests[name].requires
        }
        self.loss: Floats = np.array(  # (true, given)
            [[float(problem.error_cost(t, g)) for g in problem.labels] for t in problem.labels]
        )
        self.budget = np.inf if problem.budget is None else float(problem.budget)
        self.max_rounds = np.inf if problem.max_rounds is None else float(problem.max_rounds)
        self.round_cost = float(problem.round_cost)
        self.rounds_matter = self.round_cost > 0 or self.max_rounds < np.inf
        # A price of this size is small beside an error.
        self.small_price = float(self.loss.max()) / 200 or 1.0
        self.referral_cost = (
            np.inf if problem.referral_cost is None else float(problem.referral_cost)
        )
        self.by_name: Indices = np.array([column[name] for name in sorted(self.tests)], np.intp)
        self.has_panels = any(len(test.attributes) > 1 for test in tests)
        self._unavailable = self.marked(problem.unavailable)
        self.in_hand: Flags = np.isin(list(problem.attributes), problem.known)  # (A,)
        defining = problem.defining_attribute
        self.is_defining: Flags = np.array([defining in t.attributes for t in tests], bool)  # (T,)
        confirmed = [problem.label(label) for label in problem.confirm]
        self.needs_confirming: Flags = np.isin(problem.labels, confirmed)  # (C,)
        self.in_order: Indices = np.array([column[name] for name in problem.test_order], np.intp)
        self.places: Indices = self.in_order.argsort()  # (T,) in that order
        self.never_skipped = self.marked(problem.never_skipped)
        self.is_conditional = self.marked(problem.conditional_tests)

    def marked(self, tests: Iterable[str]) -> Flags:
        """Return (T,) flags in which these tests are set."""
        chosen = set(tests)
        return np.array([name in chosen for name in self.tests], bool)

    @cached_property
    def comes_with_the_label(self) -> Flags:
        """The (A,) attributes that only a defining test yields. No prediction can use them."""
        hidden: Flags = ~self.in_hand & (~self.is_defining @ self.yielding == 0)
        if defining := self.problem.defining_attribute:
            hidden[self.problem.columns[defining]] = True
        return hidden

    @cached_property
    def cost_of_measuring(self) -> float:
        """The price of the cheapest defining test, or infinity if none can be run."""
        if not self.is_defining.any():
            return np.inf
        offer = self.offer(Batch.blank(self.problem, 1))
        return float(offer.cost[0, self.is_defining & offer.open[0]].min(initial=np.inf))

    @cached_property
    def endings(self) -> Floats:
        """A row for each way to end a case, with its cost by the true label.

        They are the labels that may be predicted, a referral, and running the defining test.
        """
        measuring = self.cost_of_measuring
        labels = self.loss.T[~self.needs_confirming] if measuring < np.inf else self.loss.T
        costs = (self.referral_cost, measuring + self.round_cost)
        certain = [np.full(len(self.loss), cost) for cost in costs if cost < np.inf]
        return np.vstack([labels, *certain]) if certain else self.loss.T

    @property
    def yields(self) -> Floats:
        """The (T, A) matrix with a 1 where a test yields an attribute.

        Code that must serve thousands of tests multiplies by `yielding` instead, which is sparse.
        """
        return self.yielding.dense

    def offer(self, cases: Batch) -> Offer:
        closed = cases.closed
        done = cases.ordered | (~closed @ self.yielding.T == 0)
        possible = ~(done | cases.pending | cases.unavailable | self._unavailable)
        is_past = self._gone_past(cases) if self.problem.program else None
        if is_past is not None:
            possible &= ~is_past
        fees_due = ~cases.fees_paid
        if self.fees.size:
            set_up_for_values = (closed & ~cases.free_blanks) @ self._implies
            set_up_for_orders = (cases.ordered | cases.pending) @ self.incurs
            fees_due &= set_up_for_values + set_up_for_orders == 0
        cost = self.prices + (fees_due * self.fees) @ self.incurs.T
        budget_left = np.round(self.budget - cases.spent, PLACES)
        rounds_left = self.max_rounds - cases.rounds.astype(float)
        rounds_needed = np.ones(done.shape) if self.requires else np.ones((1, 1))
        needs: dict[int, Flags] = {}
        for test, firsts in self.requires.items():
            need = np.zeros_like(done)
            need[:, test] = True
            for first in firsts:
                missing = ~done[:, first]
                need[:, first] |= missing
                if first in needs:
                    need |= needs[first] & missing[:, None]
                possible[:, test] &= ~missing | possible[:, first] | cases.pending[:, first]
                after = 1 + missing * rounds_needed[:, first]
                rounds_needed[:, test] = np.maximum(rounds_needed[:, test], after)
            needs[test] = need
            cost[:, test] = self.bill(need, fees_due)
        cost = cost.round(PLACES)
        fits = (cost <= budget_left[:, None]) & (rounds_needed <= rounds_left[:, None])
        return Offer(
            possible & fits,
            cost,
            done,
            possible,
            fees_due,
            budget_left,
            rounds_left,
            needs,
            is_past,
        )

    def _gone_past(self, cases: Batch) -> Flags:
        """Find the (n, T) tests that come before the last one which the program has ordered."""
        in_turn = (cases.ordered | cases.pending) & ~cases.out_of_turn
        is_past: Flags = self.places < (in_turn * self.places).max(axis=1, keepdims=True)
        return is_past

    def offer_beside(self, cases: Batch, offer: Offer, order: Flags) -> Offer:
        """Work out what could still be added to a round that holds `order`."""
        spent = cases.spent + self.bill(order, offer.fees_due)
        beside = self.offer(replace(cases, pending=cases.pending | order, spent=spent))
        beside.open &= offer.open
        return beside

    def bill(self, order: Flags, fees_due: Flags) -> Floats:
        """Return the (n,) price of running the tests in `order`, with each due fee once."""
        fees = ((order @ self.incurs > 0) & fees_due) @ self.fees
        return np.round(order @ self.prices + fees, PLACES)

    def bill_afresh(self, order: Flags) -> Floats:
        """Return the (n,) price of `order` for cases that have paid no fee yet."""
        return self.bill(order, np.ones((1, len(self.fees)), bool))

    def ready(self, wanted: Flags, offer: Offer) -> Flags:
        """Find the (n, T) tests to order now on the way to `wanted`, prerequisites first."""
        if not self.requires:
            return wanted
        order = wanted.copy()
        for test, need in offer.needs.items():
            order |= need & wanted[:, [test]]
        if self.problem.program:  # its order puts them first
            return order & offer.possible
        for test, need in offer.needs.items():
            order[:, test] &= need.sum(axis=1) == 1
        return order & offer.possible

    def within_budget(self, order: Flags, offer: Offer) -> Flags:
        """Return `order` or, where it passes the budget, as many of its cheapest tests as fit."""
        if self.budget == np.inf:
            return order
        order = order.copy()
        while (
            over := order.any(axis=1) & (self.bill(order, offer.fees_due) > offer.budget_left)
        ).any():
            order &= ~self.best(offer.cost, order & over[:, None])
        return order

    def best(self, merit: Floats, among: Flags) -> Flags:
        """Mark, in (n, T), the one test of highest merit in each row of `among`.

        An empty row gets none.

        Merit is rounded and ties go to the first name, so that the last bits of a sum, which
        depend on the size of the batch, never choose a test.
        """
        ranked = np.where(among, merit.round(PLACES), -np.inf)[:, self.by_name]
        chosen = np.zeros(among.shape, bool)
        chosen[np.arange(len(among)), self.by_name[ranked.argmax(axis=1)]] = True
        return chosen & among

    def best_few(self, merit: Floats, among: Flags, counts: Indices) -> Flags:
        """Mark, as `best` does, the (n,) `counts` tests of highest merit in each row of `among`."""
        ranked = np.where(among, merit.round(PLACES), -np.inf)[:, self.by_name]
        last = len(self.tests) - counts.clip(1, len(self.tests))
        least = np.take_along_axis(np.sort(ranked, axis=1), last[:, None], axis=1)
        is_better, is_tied = ranked > least, ranked == least
        room = (counts - is_better.sum(axis=1))[:, None]
        chosen = np.empty(among.shape, bool)
        chosen[:, self.by_name] = is_better | (is_tied & (is_tied.cumsum(axis=1) <= room))
        return chosen & among

    def cover(self, closed: Flags, among: Flags) -> Flags:
        """Choose greedily a cheap (n, T) set of the tests in `among` that yields all they can."""
        if not self.problem.has_overlapping_tests:
            return among
        chosen, wanted = np.zeros_like(among), ~closed
        while (useful := among & ((new := wanted @ self.yielding.T) > 0)).any():
            picked = self.best(-self.prices / np.maximum(new, 1), useful)
            chosen |= picked
            wanted = wanted & (picked @ self.yielding == 0)
        return chosen

    def with_free_tests(self, order: Flags, offer: Offer) -> Flags:
        """Put the free tests into `order`, or ahead of it.

        What is free can only help, so it comes first; but it takes no round that is not free.
        """
        free = offer.open & (offer.cost == 0)
        if not free.any():
            return order
        if self.rounds_matter:
            return np.where(order.any(axis=1, keepdims=True), order | free, order)
        return np.where(free.any(axis=1, keepdims=True), free, order)

    def stop_cost(self, probabilities: Floats) -> Floats:
        """Return the (n,) expected cost of the cheapest of the `endings`."""
        cost: Floats = (probabilities @ self.endings.T).min(axis=1)
        return cost

    def cheapest_ending(self, probabilities: Floats) -> Indices:
        """Return the (n,) rows of `endings` of least expected cost."""
        rows: Indices = (probabilities @ self.endings.T).round(PLACES).argmin(axis=1)
        return rows

    def risk(self, probabilities: Floats, labels: Indices) -> Floats:
        """Return the (n,) expected error cost of giving these labels."""
        risk: Floats = (probabilities * self.loss.T[labels]).sum(axis=1).round(PLACES)
        return risk

    def error_cost(self, truth: Indices, labels: Indices, referred: Flags) -> Floats:
        """Return the (n,) cost of each label, or of the referral that took its place.

        A referral that has no stated cost counts as its label would, so that it is never a saving.
        """
        has_own_cost = referred & (self.referral_cost < np.inf)
        return np.where(has_own_cost, self.referral_cost, self.loss[truth, labels])

    def cheapest_label(self, probabilities: Floats) -> Indices:
        """Return the (n,) labels of least expected error cost."""
        labels: Indices = (probabilities @ self.loss).round(PLACES).argmin(axis=1)
        return labels

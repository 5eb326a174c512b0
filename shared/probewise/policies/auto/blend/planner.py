"""Orders the test that removes most doubt for its price, while that is worth the price."""

from functools import partial
from typing import NamedTuple

import numpy as np

from probewise.deciding.arrays import Arrays, Flags, Floats, Indices
from probewise.deciding.batch import Batch
from probewise.deciding.protocol import PolicyDecisions
from probewise.deciding.tariff import Offer, Tariff
from probewise.policies.auto import constants
from probewise.policies.auto.blend.belief import Belief, Blend
from probewise.policies.auto.possible_results import PossibleResults, least_cost, together
from probewise.policies.auto.rounds import Forecast, filled_round
from probewise.terms.money import PLACES

_CELLS_AT_ONCE = 250_000  # cases times labels times outcomes


class Appraisal(NamedTuple):
    """An appraisal of n cases and T tests, before the stopping rule has its say."""

    belief: Belief
    stop_cost: Floats  # (n,)
    partners: Floats  # (n, A) how much of the other attributes' importance is within reach
    gains: Floats  # (n, T)
    prices: Floats  # (n, T) with a share of each fee that other useful tests would bear too
    best: Flags  # (n, T) the test of most gain for its price, if any could pay at all


def gain_value(stopping: Floats, known: Indices) -> Floats:
    """Return what a unit of gain is worth in money, by Equation 14. `stopping` is (2, ...)."""
    eagerness, redundancy = stopping
    value: Floats = np.maximum(eagerness / (1 + redundancy * known), constants.LEAST_GAIN_VALUE)
    return value


class GreedyPlanner:
    def __init__(self, arrays: Arrays, tariff: Tariff, blend: Blend | None = None) -> None:
        self._arrays, self._blend, self._tariff = arrays, blend or Blend(arrays), tariff
        self._stopping, self._obtainable = arrays["stopping"], 1 - arrays["unobtainable"]
        self._myopic_share, self._importance_share = arrays["gain_shares"].tolist()
        self._blind_cost = tariff.stop_cost(arrays["prior"][None])
        self._stakes = tariff.loss.max(axis=1)

    def under(self, tariff: Tariff) -> "GreedyPlanner":
        return GreedyPlanner(self._arrays, tariff, self._blend)

    @property
    def work(self) -> int:
        """The rough number of multiplications that take as long as appraising one case."""
        components, outcomes = self._blend.outcomes.table.shape
        return int(components + 200 * len(self._stakes)) * int(outcomes + 400)

    def decide(self, cases: Batch, offer: Offer) -> PolicyDecisions:
        tariff = self._tariff
        if not offer.open.any():
            chances = self._blend.belief(cases).probabilities
            nothing = np.zeros(offer.cost.shape)
            label, stop_cost = tariff.cheapest_label(chances), tariff.stop_cost(chances)
            return PolicyDecisions(nothing > 0, label, chances, stop_cost, nothing)
        belief, stop_cost, partners, gains, prices, order = self.appraise(cases, offer)
        savings = gains * gain_value(self._stopping, belief.votes.known)[:, None]
        merit = ((savings - prices) * order).sum(axis=1)
        if tariff.rounds_matter:
            could_pay = order.any(axis=1) & (merit > 0) & (stop_cost > tariff.round_cost)
            for row in np.flatnonzero(could_pay).tolist():
                forecast = self._forecast(belief, row, cases.closed[row], partners[row])
                order[row], gained = filled_round(
                    order[row], savings[row], forecast, tariff, offer, row
                )
                merit[row] += gained
            merit = np.minimum(merit, stop_cost) - tariff.round_cost
        order &= (merit.round(PLACES) > 0)[:, None]
        return PolicyDecisions(
            order=tariff.with_free_tests(order, offer),
            label=tariff.cheapest_label(belief.probabilities),
            probabilities=belief.probabilities,
            stop_cost=stop_cost,
            savings=np.minimum(savings, stop_cost[:, None]) + offer.cost - prices,
        )

    def appraise(self, cases: Batch, offer: Offer) -> Appraisal:
        tariff, blend = self._tariff, self._blend
        belief = blend.belief(cases)
        importance = belief.weights @ blend.importance
        partners = self._partners(importance, cases, offer)
        importance *= partners
        gains, doubt = np.empty(cases.values.shape), np.empty(len(cases))
        size = _CELLS_AT_ONCE // (len(self._stakes) * blend.outcomes.table.shape[1]) + 1
        for rows in (slice(at, at + size) for at in range(0, len(cases), size)):
            gains[rows], doubt[rows] = self._gains(
                belief.weights[rows], blend.outcomes, importance[rows]
            )
        gains *= ~cases.closed
        gains = together(gains, doubt, tariff.yields, tariff.has_panels) * offer.open
        stop_cost, prices = tariff.stop_cost(belief.probabilities), self._prices(gains, offer)
        could_pay = offer.open & ((stop_cost[:, None] - offer.cost).round(PLACES) > 0)
        best = tariff.best(np.log((gains + 1e-9) / (prices + 1e-9)), could_pay)
        return Appraisal(belief, stop_cost, partners, gains, prices, best)

    def _partners(self, importance: Floats, cases: Batch, offer: Offer) -> Floats:
        """Find the share of the other attributes' importance that is still within reach.

        A gate is worth nothing if what lies behind it is unavailable, or dearer than a guess.
        """
        is_affordable = offer.open & (offer.cost < self._blind_cost)
        beyond = importance * ~(cases.closed | (is_affordable @ self._tariff.yields > 0))
        others = importance.sum(axis=1, keepdims=True) - importance
        share: Floats = 1 - (beyond.sum(axis=1, keepdims=True) - beyond) / (others + 1e-12)
        return share

    def _gains(
        self, weights: Floats, outcomes: PossibleResults, importance: Floats
    ) -> tuple[Floats, Floats]:
        """(n, P) the gain from each attribute, by Equation 13, and the (n,) doubt before it."""
        tariff, joint = self._tariff, outcomes.joint(weights)
        chances = outcomes.by_label(joint)
        stop_cost, doubt = tariff.stop_cost(chances), self._doubt(chances.T)
        saved = stop_cost[:, None] - outcomes.by_part(least_cost(tariff.endings, joint))
        learned = doubt[:, None] - outcomes.by_part(self._doubt(joint))
        if tariff.referral_cost < np.inf or tariff.is_defining.any():
            # Either takes the place of an error, so less is at stake.
            share = stop_cost / ((chances @ tariff.loss).min(axis=1) + 1e-12)
            learned, doubt = learned * share[:, None], doubt * share
        direct = self._myopic_share * saved + (1 - self._myopic_share) * learned
        indirect = doubt[:, None] * importance
        gains = np.maximum(direct + self._importance_share * (indirect - direct), 0)
        return gains * self._obtainable[outcomes.parts], doubt

    def _doubt(self, chances: Floats) -> Floats:
        """The entropy of the labels, weighted by their stakes. The label is the first axis."""
        staked = (chances.T * self._stakes).T + 1e-100
        total = staked.sum(axis=0)
        doubt: Floats = total * np.log(total) - (staked * np.log(staked)).sum(axis=0)
        return doubt

    def _prices(self, gains: Floats, offer: Offer) -> Floats:
        """Price the tests for planning.

        A fee is shared among the tests that incur it, in proportion to their gains.
        """
        tariff, prices = self._tariff, offer.cost.copy()
        for fee in np.flatnonzero(offer.fees_due.any(axis=0)).tolist():
            tests = tariff.incurs[:, fee] > 0
            share = gains[:, tests] / (gains[:, tests].sum(axis=1, keepdims=True) + 1e-12)
            borne_by_others = 1 - np.maximum(share, 1 / constants.MOST_SHARING_A_FEE)
            prices[:, tests] -= borne_by_others * tariff.fees[fee] * offer.fees_due[:, [fee]]
        return prices

    def _forecast(self, belief: Belief, row: int, closed: Flags, partners: Floats) -> Forecast:
        savings = partial(self._savings, belief.votes.known[row], partners)
        reveals = self._tariff.yields * ~closed
        return Forecast(belief.weights[row], self._blend.outcomes, reveals, savings)

    def _savings(
        self,
        known: Indices,
        partners: Floats,
        weights: Floats,
        outcomes: PossibleResults,
        seen: int,
    ) -> tuple[Floats, Floats]:
        importance = self._blend.importance[outcomes.components[:, None], outcomes.parts]
        importance = weights @ importance * partners[outcomes.parts]
        gains, doubt = self._gains(weights, outcomes, importance)
        value = gain_value(self._stopping, known + seen)
        return gains * value, doubt * value

"""The planner for many tests: it orders the one that removes most doubt for its price."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from probewise.deciding.arrays import Arrays, Flags, Floats, Indices
from probewise.deciding.batch import Batch
from probewise.deciding.protocol import PolicyDecisions
from probewise.deciding.tariff import Offer, Tariff
from probewise.policies.auto import constants
from probewise.policies.auto.belief import Belief, Believer
from probewise.policies.auto.possible_results import PossibleResults, least_cost, together
from probewise.policies.auto.rounds import Forecast, filled_round
from probewise.terms.money import PLACES

_CELLS_AT_ONCE = 250_000  # cases times labels times outcomes
_NO_MONEY = 0.5 / 10**PLACES  # the most that rounds to nothing


class Appraisal(NamedTuple):
    """What A attributes would bring n cases."""

    gains: Floats  # (n, A) by Equation 13
    doubt: Floats  # (n,)
    of_mixture: Floats  # (n, A) the gains before they were corrected


class Standing(NamedTuple):
    """Where n cases stand before a test."""

    stop_cost: Floats  # (n, 1)
    doubt: Floats  # (n, 1) as far as it counts
    share: Floats  # (n, 1) how far that is
    importance: Floats  # (n, P)


class Ranking(NamedTuple):
    """What T tests would bring n cases, and the best of them for its price."""

    best: Flags  # (n, T) none, if no test costs less than stopping
    savings: Floats  # (n, T) by Equation 14
    prices: Floats  # (n, T) with each test's share of the fees
    bought: Indices  # (n,)
    partners: Floats  # (n, A)
    appraisal: Appraisal


@dataclass(kw_only=True)
class GreedyDecisions(PolicyDecisions):
    ranking: Ranking


class GreedyPlanner:
    _markup = constants.MARKUP  # see `Forecast`

    def __init__(self, arrays: Arrays, tariff: Tariff, model: Believer) -> None:
        self._arrays, self._model, self._tariff = arrays, model, tariff
        self._eagerness, self._redundancy = arrays["stopping"].tolist()
        self._obtainable = 1 - arrays["unobtainable"]
        self._blind_cost = tariff.stop_cost(arrays["prior"][None])
        self._stakes = tariff.loss.max(axis=1)
        self._is_priced, self._sizes = tariff.prices > 0, tariff.yields.sum(axis=1)
        self._has_other_endings = tariff.referral_cost < np.inf or tariff.is_defining.any()
        self._myopic_share, self._importance_share = self._gain_shares().tolist()

    def under(self, tariff: Tariff) -> Self:
        return type(self)(self._arrays, tariff, self._model)

    def decide(self, cases: Batch, offer: Offer) -> PolicyDecisions:
        tariff, belief = self._tariff, self._model.belief(cases)
        chances = belief.probabilities
        label, stop_cost = tariff.cheapest_label(chances), tariff.stop_cost(chances)
        if not offer.open.any():
            nothing = np.zeros(offer.cost.shape)
            return PolicyDecisions(nothing > 0, label, chances, stop_cost, nothing)
        ranking = self._ranking(cases, offer, belief, stop_cost)
        best, savings, prices, bought, partners, appraisal = ranking
        order = best.copy()
        merit = ((savings - prices) * order).sum(axis=1)
        if tariff.rounds_matter:
            factors = (appraisal.gains + 1e-9) / (appraisal.of_mixture + 1e-9)
            corrections = np.minimum(factors, constants.MOST_CORRECTION)
            goes_on = order.any(axis=1) & (merit > 0) & (stop_cost > tariff.round_cost)
            for row in np.flatnonzero(goes_on & self._minds_rounds(offer)).tolist():
                forecast = Forecast(
                    belief.weights[row],
                    self._model.possible_results,
                    tariff.yields * ~cases.closed[row],
                    partial(self._savings, bought[row], partners[row], corrections[row]),
                    self._markup,
                )
                order[row], gained = filled_round(
                    order[row], savings[row], forecast, tariff, offer, row
                )
                merit[row] += gained
            merit = np.minimum(merit, stop_cost) - tariff.round_cost
        order &= (merit > _NO_MONEY)[:, None]
        return GreedyDecisions(
            order=tariff.with_free_tests(order, offer),
            label=label,
            probabilities=chances,
            stop_cost=stop_cost,
            savings=np.minimum(savings, stop_cost[:, None]) + offer.cost - prices,
            ranking=ranking,
        )

    def _minds_rounds(self, offer: Offer) -> Flags:
        """Find the (n,) cases that may gain from running several tests at once."""
        minds: Flags = (offer.rounds_left < offer.open.sum(axis=1)) | (self._tariff.round_cost > 0)
        return minds

    def _ranking(self, cases: Batch, offer: Offer, belief: Belief, stop_cost: Floats) -> Ranking:
        """Find each test's expected saving, whether or not that is more than its price."""
        tariff, closed = self._tariff, cases.closed
        could_pay = offer.open & (offer.cost < stop_cost[:, None] - _NO_MONEY)
        importance = belief.weights @ self._model.importance
        partners = self._partners(importance, closed, offer)
        appraisal = self._appraise(
            belief,
            stop_cost,
            importance * partners,
            self._attribute_prices(closed, offer, could_pay),
        )
        gains = offer.open * together(
            appraisal.gains * ~closed, appraisal.doubt, tariff.yields, tariff.has_panels
        )
        prices, bought = self._prices(gains, offer), self._bought(belief, offer)
        best = tariff.best(np.log((gains + 1e-9) / (prices + 1e-9)), could_pay)
        savings = gains * self._gain_value(bought)[:, None]
        return Ranking(best, savings, prices, bought, partners, appraisal)

    def _appraise(
        self, belief: Belief, stop_cost: Floats, importance: Floats, prices: Floats
    ) -> Appraisal:
        """Appraise the attributes, a few cases at a time. The last two arrays are (n, A)."""
        outcomes = self._model.possible_results
        size = _CELLS_AT_ONCE // (len(self._stakes) * outcomes.table.shape[1]) + 1
        if len(prices) > size:
            runs = (slice(at, at + size) for at in range(0, len(prices), size))
            parts = [
                self._appraise(belief.take(rows), stop_cost[rows], importance[rows], prices[rows])
                for rows in runs
            ]
            return Appraisal(*map(np.concatenate, zip(*parts, strict=True)))
        joint = outcomes.joint(belief.weights)
        now = self._standing(belief.probabilities, stop_cost, importance)
        gains = self._gains(joint, outcomes, now)
        return Appraisal(self._corrected(belief, joint, gains, now, prices), now.doubt[:, 0], gains)

    def _corrected(
        self, belief: Belief, joint: Floats, gains: Floats, now: Standing, prices: Floats
    ) -> Floats:
        """Correct the mixture's (n, A) gains by a better model. Here there is none."""
        return gains

    def _standing(self, chances: Floats, stop_cost: Floats, importance: Floats) -> Standing:
        share = np.ones(len(chances))
        if self._has_other_endings:
            # A referral or a defining test takes the place of an error, so less is at stake.
            share = stop_cost / ((chances @ self._tariff.loss).min(axis=1) + 1e-12)
        doubt = self._doubt(chances.T) * share
        return Standing(stop_cost[:, None], doubt[:, None], share[:, None], importance)

    def _gains(self, joint: Floats, outcomes: PossibleResults, now: Standing) -> Floats:
        """Find the (n, P) gain from each attribute under the mixture."""
        cost_left = outcomes.by_part(least_cost(self._tariff.endings, joint))
        gains = self._weighed(now, cost_left, outcomes.by_part(self._doubt(joint)))
        gains *= self._obtainable[outcomes.parts]
        return gains

    def _weighed(self, now: Standing, cost_left: Floats, doubt_left: Floats) -> Floats:
        """Turn what (n, P) attributes would leave into their gains, by Equation 13."""
        saved, learned = now.stop_cost - cost_left, now.doubt - now.share * doubt_left
        direct = self._myopic_share * saved + (1 - self._myopic_share) * learned
        gains: Floats = direct + self._importance_share * (now.doubt * now.importance - direct)
        return np.maximum(gains, 0)

    def _doubt(self, chances: Floats) -> Floats:
        """The entropy of the labels, weighted by their stakes. The label is the first axis."""
        staked = (chances.T * self._stakes).T + 1e-100
        total = staked.sum(axis=0)
        doubt: Floats = total * np.log(total) - (staked * np.log(staked)).sum(axis=0)
        return doubt

    def _gain_shares(self) -> Floats:
        """Choose the two shares of Equation 13, by how many tests a guess is worth.

        A test that only lessens doubt pays through later ones, and few of those follow where tests
        are dear.
        """
        if_dear, if_cheap = self._arrays["gain_shares"]
        prices = self._tariff.prices[self._is_priced & ~self._tariff.is_defining]
        tests = self._blind_cost[0] / np.median(prices) if prices.size else 0
        shares: Floats = if_dear + (if_cheap - if_dear) * tests / (tests + constants.MANY_TESTS)
        return shares

    def _bought(self, belief: Belief, offer: Offer) -> Indices:
        """Count the (n,) tests that the cases have paid for, or whose values they came with."""
        counts: Indices = (offer.done & self._is_priced).sum(axis=1)
        return counts

    def _gain_value(self, bought: Indices) -> Floats:
        """Return what a unit of gain is worth in money, by Equation 14."""
        value: Floats = self._eagerness / (1 + self._redundancy * bought)
        return np.maximum(value, constants.LEAST_GAIN_VALUE)

    def _partners(self, importance: Floats, closed: Flags, offer: Offer) -> Floats:
        """Find the share of the other attributes' importance that is still within reach.

        A gate is worth nothing if what lies behind it is unavailable, or dearer than a guess.
        """
        is_affordable = offer.open & (offer.cost < self._blind_cost)
        is_within_reach = closed | (is_affordable @ self._tariff.yields > 0)
        if is_within_reach.all():
            return np.ones(importance.shape)
        beyond = importance * ~is_within_reach
        others = importance.sum(axis=1, keepdims=True) - importance
        share: Floats = 1 - (beyond.sum(axis=1, keepdims=True) - beyond) / (others + 1e-12)
        return share

    def _attribute_prices(self, closed: Flags, offer: Offer, among: Flags) -> Floats:
        """Find the (n, A) price of each attribute, or infinity if no test `among` these yields it.

        A panel's price is shared among its attributes.
        """
        per_money = (among * self._sizes / (offer.cost + 1e-9)) @ self._tariff.yields
        return np.where((per_money > 0) & ~closed, 1 / (per_money + 1e-300), np.inf)

    def _prices(self, gains: Floats, offer: Offer) -> Floats:
        """Price the tests for planning.

        A fee is shared among the tests that incur it, in proportion to their gains.
        """
        if not self._tariff.fees.size:
            return offer.cost
        tariff, prices = self._tariff, offer.cost.copy()
        for fee in np.flatnonzero(offer.fees_due.any(axis=0)).tolist():
            tests = tariff.incurs[:, fee] > 0
            share = gains[:, tests] / (gains[:, tests].sum(axis=1, keepdims=True) + 1e-12)
            borne_by_others = 1 - np.maximum(share, 1 / constants.MOST_SHARING_A_FEE)
            prices[:, tests] -= borne_by_others * tariff.fees[fee] * offer.fees_due[:, [fee]]
        return prices

    def _savings(
        self,
        bought: Indices,
        partners: Floats,
        corrections: Floats,
        weights: Floats,
        outcomes: PossibleResults,
        seen: int,
    ) -> tuple[Floats, Floats]:
        """Give one case's savings in the futures of its round, as `rounds.Savings` says."""
        importance = self._model.importance[outcomes.components[:, None], outcomes.parts]
        importance = weights @ importance * partners[outcomes.parts]
        joint = outcomes.joint(weights)
        chances = outcomes.by_label(joint)
        now = self._standing(chances, self._tariff.stop_cost(chances), importance)
        gains, doubt = self._gains(joint, outcomes, now), now.doubt[:, 0]
        value = self._gain_value(bought + seen)
        return gains * corrections[outcomes.parts] * value, doubt * value

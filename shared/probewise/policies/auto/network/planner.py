"""The greedy planner for a model with a network, which it asks about its best candidates."""

from functools import partial

import numpy as np

from probewise.deciding.arrays import Flags, Floats
from probewise.policies.auto import constants
from probewise.policies.auto.belief import Belief
from probewise.policies.auto.greedy import GreedyPlanner, Standing
from probewise.policies.auto.network.belief import MixtureWithNetwork
from probewise.policies.auto.possible_results import least_cost
from probewise.terms.money import PLACES


class AskingPlanner(GreedyPlanner):
    _model: MixtureWithNetwork

    def _corrected(
        self, belief: Belief, joint: Floats, gains: Floats, now: Standing, prices: Floats
    ) -> Floats:
        """Find the gains of the most promising attributes again, with the network.

        The mixture overrates a reading that repeats earlier ones, and blurs a sharp rule. The
        other attributes' gains are lowered by as much as those of the promising ones were.
        """
        price_of_gain = np.log((prices + 1e-9) / (gains + 1e-9)).round(PLACES)
        best = price_of_gain.argsort(axis=1, kind="stable")[:, : constants.ASKED_ABOUT]
        is_asked = np.zeros(gains.shape, bool)
        is_asked[np.arange(len(best))[:, None], best] = True
        is_asked &= prices < np.inf
        if not is_asked.any():
            return gains
        asked = np.zeros(gains.shape)
        asked[is_asked] = self._asked(belief, joint, is_asked, now)
        factor = (asked.sum(axis=1) + 1e-9) / ((gains * is_asked).sum(axis=1) + 1e-9)
        return np.where(is_asked, asked, gains * np.minimum(factor, 1)[:, None])

    def _asked(self, belief: Belief, joint: Floats, is_asked: Flags, now: Standing) -> Floats:
        """Find the gain for each pair of a case and an attribute in the (n, A) `is_asked`."""
        cases, attributes = is_asked.nonzero()
        part_sizes, chances = self._model.possible_results.part_sizes, belief.probabilities[cases]
        # The outcomes of all the pairs stand in one row.
        rows, outcomes = is_asked.repeat(part_sizes, axis=1).nonzero()
        sizes = part_sizes[attributes]
        by_pair = partial(np.add.reduceat, indices=sizes.cumsum() - sizes, axis=-1)
        after = self._model.after(belief, rows, outcomes, joint[:, rows, outcomes])
        # Averaged over a test's outcomes, the labels must be as likely as they are now.
        after *= (chances.T / (by_pair(after) + 1e-300)).repeat(sizes, axis=1)
        cost_left = by_pair(least_cost(self._tariff.endings, after))
        doubt_left = by_pair(self._doubt(after))
        importance = now.importance[cases, attributes, None]
        of_pairs = Standing(now.stop_cost[cases], now.doubt[cases], now.share[cases], importance)
        own = self._weighed(of_pairs, cost_left[:, None], doubt_left[:, None])
        gains: Floats = own[:, 0] * self._obtainable[attributes]
        return gains

"""The planner of release 0.1.0's models. It differs only in how it fills a round, far slower."""

import numpy as np

from probewise.deciding.arrays import Flags
from probewise.deciding.batch import Batch
from probewise.deciding.tariff import Offer
from probewise.policies.auto.lookahead.planner import Lookahead, LookaheadPlanner, RoundStart
from probewise.policies.auto.mixture.belief import draw_outcomes

_FUTURES = 128


class FirstLookaheadPlanner(LookaheadPlanner):
    def _filled_round(
        self, lookahead: Lookahead, cases: Batch, offer: Offer, start: RoundStart
    ) -> tuple[Flags, float]:
        """Fill a round by simulation.

        The round's results are imagined many times over, with the same draws at every call.
        """
        row, weights, first, _ = start
        tariff, prospects, case = self._tariff, lookahead.prospects, cases.take(slice(row, row + 1))
        offer = tariff.offer(case)
        rng, count = np.random.default_rng(0), _FUTURES
        sources = draw_outcomes(
            weights[None],
            (np.arange(count) + 0.5) / count,
        )
        futures, order, gained = (
            np.tile(weights, (count, 1)),
            first[None].copy(),
            0.0,
        )
        added = order
        while added.any():
            for test in added.nonzero()[1]:
                table = prospects.tables[test]
                futures *= table.T[draw_outcomes(table[sources], rng.random(count))] + 1e-300
                futures /= futures.sum(axis=1, keepdims=True)
            beside = tariff.offer_beside(case, offer, order)
            now = tariff.stop_cost(self._mixture.by_label(futures))
            after = lookahead.outcomes.by_part(self._stopping(futures, lookahead.outcomes.table)[1])
            net = now[:, None] - after - beside.cost
            later = np.maximum(net - tariff.round_cost, 0).mean(axis=0) * (offer.rounds_left > 1)
            merit = (net.mean(axis=0) - later).round(6)[None]
            repeats = (order @ tariff.yields) @ tariff.yields.T > 0
            added = tariff.best(
                merit, tariff.ready(beside.open, beside) & beside.open & ~repeats & (merit > 0)
            )
            order, gained = order | added, gained + float((merit * added).sum())
        return order[0], gained

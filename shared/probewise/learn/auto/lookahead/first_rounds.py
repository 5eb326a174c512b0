"""Adds tests to a round while running them now costs less than waiting to see."""

from collections.abc import Callable

import numpy as np

from probewise.learn.auto import constants
from probewise.learn.auto.lookahead.prospects import Prospects
from probewise.learn.auto.mixture.belief import draw_outcomes
from probewise.learn.batch import Batch, Flags, Floats
from probewise.learn.tariff import Offer, Tariff

Savings = Callable[[Floats, Prospects], Floats]
"""From (n, K) weights to the (n, T) fall in expected error cost that each test alone brings."""


def filled_round(
    case: Batch,
    weights: Floats,
    order: Flags,
    prospects: Prospects,
    tariff: Tariff,
    savings: Savings,
) -> tuple[Flags, float]:
    """For one case: the larger round, and what the additions save beyond their price.

    The round's results are imagined many times over, with draws that are the same at every call.
    """
    offer: Offer = tariff.offer(case)
    rng = np.random.default_rng(0)
    sources = draw_outcomes(
        weights[None],
        (np.arange(constants.FIRST_VERSION_FUTURES) + 0.5) / constants.FIRST_VERSION_FUTURES,
    )
    futures, order, gained = (
        np.tile(weights, (constants.FIRST_VERSION_FUTURES, 1)),
        order[None].copy(),
        0.0,
    )
    added = order
    while added.any():
        for test in added.nonzero()[1]:
            table = prospects.tables[test]
            futures *= (
                table.T[draw_outcomes(table[sources], rng.random(constants.FIRST_VERSION_FUTURES))]
                + 1e-300
            )
            futures /= futures.sum(axis=1, keepdims=True)
        beside = tariff.offer_beside(case, offer, order)
        net = savings(futures, prospects) - beside.cost
        later = np.maximum(net - tariff.round_cost, 0).mean(axis=0) * (offer.rounds_left > 1)
        merit = (net.mean(axis=0) - later).round(6)[None]
        repeats = (order @ tariff.yields) @ tariff.yields.T > 0
        added = tariff.best(
            merit, tariff.ready(beside.open, beside) & beside.open & ~repeats & (merit > 0)
        )
        order, gained = order | added, gained + float((merit * added).sum())
    return order[0], gained

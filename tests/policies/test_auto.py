"""`auto` against the best possible strategy, found by dynamic programming on the true model."""

from functools import cache
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

from probewise.learn import AcquisitionClassifier
from probewise.learn.evaluation.figures import calibration
from tests.support.samples import ERROR_COSTS, clinic, fit, trained

COSTS = {0: 200, 1: 600}


class Truth:
    """Bits and a label with the joint chance `chance(bits, label)`, up to a factor."""

    def __init__(self, bits, chance, tests, fees=None, **terms):
        self.names = [f"x{j}" for j in range(bits)]
        cells = np.array(list(product([0, 1], repeat=bits + 1)))
        self.X, self.y = pd.DataFrame(cells[:, :-1], columns=self.names), cells[:, -1]
        self.p = np.array([chance(cell[:-1], cell[-1]) for cell in cells], float)
        self.p /= self.p.sum()
        self.prices, self.terms = {"tests": tests, "fees": fees or {}}, terms

    def regret(self, seed):
        rows = np.random.default_rng(seed).choice(len(self.p), 5000, p=self.p)
        model = AcquisitionClassifier(self.prices, COSTS, random_state=seed, **self.terms)
        model.fit(self.X.iloc[rows], self.y[rows])
        return (
            self.p @ model.simulate(self.X, self.y).total_cost / self.optimum(model._model.problem)
            - 1
        )

    def optimum(self, problem):
        columns = {name: self.X[name].to_numpy() for name in self.names}
        together = len(problem.tests) if problem.round_cost or problem.max_rounds else 1

        @cache
        def least(done, seen, rounds):
            p = self.p * np.all(
                [columns[name] == bit for name, bit in seen] + [self.p >= 0], axis=0
            )
            endings = [600 * p[self.y == 1].sum(), 200 * p[self.y == 0].sum()]
            endings += [float(problem.referral_cost) * p.sum()] if problem.referral_cost else []
            best = min(endings) + float(problem.price_of(done)) * p.sum()
            ready = [
                t
                for t, test in problem.tests.items()
                if t not in done and done >= set(test.requires)
            ]
            for order in (
                (o for size in range(1, together + 1) for o in combinations(ready, size))
                if rounds
                else ()
            ):
                if problem.budget is None or problem.price_of(done | set(order)) <= problem.budget:
                    new = sorted(
                        {a for t in order for a in problem.tests[t].attributes} - dict(seen).keys()
                    )
                    results = (
                        frozenset(zip(new, bits, strict=True))
                        for bits in product([0, 1], repeat=len(new))
                    )
                    after = sum(
                        least(done | set(order), seen | result, rounds - bool(problem.max_rounds))
                        for result in results
                    )
                    best = min(best, after + float(problem.round_cost) * p.sum())
            return best

        return least(frozenset(), frozenset(), problem.max_rounds or 1)


def noisy(agrees, reliability):
    return reliability if agrees else 1 - reliability


def witnesses(*reliabilities):
    return lambda x, y: (
        noisy(y, 0.3)
        * np.prod([noisy(bit == y, r) for bit, r in zip(x, reliabilities, strict=True)])
    )


def priced(*prices, **more):
    return {f"x{j}": {"price": price, **more} for j, price in enumerate(prices)}


FIVE = witnesses(0.75, 0.8, 0.85, 0.9, 0.7)
PROBLEMS = {
    "useless alone, decisive together": Truth(
        6, lambda x, y: noisy(y == x[0] ^ x[1], 0.97), priced(10, 10, 3, 3, 3, 3)
    ),
    "three that decide only together": Truth(
        5, lambda x, y: noisy(y == x[0] ^ x[1] ^ x[2], 0.97), priced(8, 8, 8, 3, 3)
    ),
    "a cheap test tells which dear one": Truth(
        5, lambda x, y: noisy(y == x[1 + x[0]], 0.98), priced(2, 40, 40, 5, 5)
    ),
    "a fee that no one test justifies": Truth(
        5, witnesses(*[0.8] * 5), priced(*[2] * 5, fees=["draw"]), {"draw": 72}
    ),
    "plain witnesses": Truth(5, FIVE, priced(4, 8, 12, 25, 2)),
    "a budget": Truth(5, FIVE, priced(4, 8, 12, 25, 2), budget=26),
    "a cost per round": Truth(5, FIVE, priced(4, 8, 12, 25, 2), round_cost=15),
    "two rounds at most": Truth(5, FIVE, priced(4, 8, 12, 25, 2), max_rounds=2),
    "referral": Truth(5, FIVE, priced(4, 8, 12, 25, 2), referral_cost=45),
    "a test that requires a useless one": Truth(
        4,
        witnesses(0.5, 0.97, 0.7, 0.7),
        priced(15, 0, 9, 9) | {"x1": {"price": 10, "requires": ["x0"]}},
    ),
    "panels that overlap": Truth(
        5,
        FIVE,
        {
            "a": {"price": 9, "attributes": ["x0", "x1"]},
            "b": {"price": 15, "attributes": ["x1", "x2", "x4"]},
            "c": {"price": 24, "attributes": ["x2", "x3"]},
        },
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("truth", PROBLEMS.values(), ids=PROBLEMS)
def test_its_expected_cost_is_within_three_percent_of_the_optimum(truth, seed):
    assert -1e-9 <= truth.regret(seed) <= 0.03


@pytest.mark.slow
def test_it_finds_a_decisive_pair_among_many_numbers():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(3000, 30))
    labels = (table[:, 7] * table[:, 21] > 0).astype(int)
    run = (
        AcquisitionClassifier([5] * 30, COSTS, random_state=0)
        .fit(table[:2000], labels[:2000])
        .simulate(table[2000:], labels[2000:])
    )
    assert {test for order in run.orders for test in order[:2]} == {"x7", "x21"}
    assert run.mean_total_cost < 40


def test_a_single_round_takes_more_tests_than_it_looks_ahead():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=300)
    table = rng.normal(size=(300, 14)) + 0.9 * labels[:, None]
    model = AcquisitionClassifier([1] * 14, COSTS, max_rounds=1, random_state=0).fit(table, labels)
    assert len(model.decide({}).order) > 6


@pytest.mark.slow
def test_a_large_panel_is_bought_when_it_is_the_better_deal():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=400)
    table = rng.normal(size=(400, 10)) + labels[:, None]
    for price, bought in ((12, True), (150, False)):
        tests = priced(*[9] * 10) | {
            "panel": {"price": price, "attributes": [f"x{j}" for j in range(10)]}
        }
        assert (
            AcquisitionClassifier({"tests": tests}, COSTS, random_state=0)
            .fit(table, labels)
            .decide({})
            .order
            == ("panel",)
        ) == bought


@pytest.mark.slow
def test_its_probability_at_the_stop_is_calibrated_also_with_many_empty_cells():
    model = AcquisitionClassifier(trained().prices, ERROR_COSTS, random_state=0).fit(
        *clinic(2000, blanks=0.4)
    )
    X, y = clinic(4000, seed=1)
    assert (
        calibration(model.simulate(X, y).probabilities, (y == "well").astype(int), np.ones(len(y)))[
            "error"
        ]
        < 0.04
    )


def test_a_stated_prevalence_sets_the_prior():
    assert fit("auto", prevalence={"sick": 0.01}).decide({}).probabilities["sick"] == pytest.approx(
        0.01
    )


def test_a_bound_counts_as_every_value_that_it_allows():
    def sick(value):
        return trained("auto").decide({"scan": value}).probabilities["sick"]

    assert sick(-1) < sick("<1.2") < sick(1.2) < sick(">1.2") < sick(4)
    assert sick("<1000") == pytest.approx(trained("auto").decide({}).probabilities["sick"])


def test_free_attributes_come_first():
    assert trained("auto").amend(prices={"age": 0, "colour": 0}).decide({}).order == (
        "age",
        "colour",
    )


def test_dearer_errors_buy_more_tests_without_retraining():
    X, y = clinic(200, seed=1)
    spends = [
        trained("auto")
        .amend(error_costs={"sick": 600 * k, "well": 200 * k})
        .simulate(X, y)
        .mean_spend
        for k in (0.01, 1, 100)
    ]
    assert spends[0] < spends[1] < spends[2]


def test_the_reasons_weigh_stopping_against_the_best_candidates():
    step = trained("auto").decide({"age": 55})
    p, candidates = step.probabilities, step.reasons["candidates"]
    assert step.reasons["expected_cost_of_stopping"] == pytest.approx(
        min(600 * p["sick"], 200 * p["well"]), abs=1e-3
    )
    net = [c["expected_saving"] - float(c["price"]) for c in candidates]
    assert (net, (candidates[0]["test"],)) == (sorted(net, reverse=True), step.order)


def test_a_hard_limit_fails_no_good_case_even_when_misses_are_far_dearer():
    rng = np.random.default_rng(0)
    fails = np.arange(1200) % 4 == 0
    table = np.column_stack([rng.normal(20 + 40 * fails, 3), rng.normal(size=1200)])
    model = AcquisitionClassifier([1, 5], {True: 500, False: 50}, random_state=0)
    run = model.fit(table[:200], fails[:200]).simulate(table[200:], fails[200:])
    assert run.mean_total_cost == 1

"""Kletenik and Hellerstein's policies, against answers found another way."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from probewise.learn import AcquisitionClassifier, Adg, CheapestFirst, IndexOrder, WeightPerCost
from tests.support.samples import fit, trained

KINDS = (Adg, IndexOrder, CheapestFirst, WeightPerCost)


def threshold_function(weights, bias):
    function = LogisticRegression()
    function.coef_, function.intercept_ = np.atleast_2d(weights) * 1.0, np.atleast_1d(bias) * 1.0
    function.classes_ = np.arange(max(2, len(function.coef_)))
    return function


def on_bits(kind, function, prices, ones, rows=100):
    """Trained on a table in which column j has exactly `ones[j]` ones."""
    table = (np.arange(rows)[:, None] < np.array(ones)).astype(float)
    labels = np.resize(function.classes_, rows)
    costs = dict.fromkeys(function.classes_.tolist(), 1)
    return AcquisitionClassifier(
        list(prices), costs, kind(classifier=function), random_state=0
    ).fit(table, labels)


def cheapest_strategy(function, prices, chances):
    """The least expected price of settling the label, by dynamic programming."""
    weights, bias = function.coef_[0], function.intercept_[0]

    @cache
    def cost(state):
        unknown = [j for j, bit in enumerate(state) if bit is None]
        score = bias + sum(w * bit for w, bit in zip(weights, state, strict=True) if bit)
        if (
            score + np.minimum(weights[unknown], 0).sum() > 0
            or score + np.maximum(weights[unknown], 0).sum() <= 0
        ):
            return 0
        after = lambda j, bit: cost((*state[:j], bit, *state[j + 1 :]))  # noqa: E731
        return min(
            prices[j] + chances[j] * after(j, 1) + (1 - chances[j]) * after(j, 0) for j in unknown
        )

    return cost((None,) * len(prices))


@pytest.mark.parametrize("seed", range(25))
def test_adg_gives_the_full_models_label_for_at_most_three_times_the_least_cost(seed):
    rng = np.random.default_rng(seed)
    weights = rng.integers(-6, 7, 6) if seed % 2 else rng.normal(size=6)
    function = threshold_function(weights, -round(weights.sum() / 2))
    prices, ones = rng.integers(1, 30, 6), rng.integers(3, 98, 6)
    cases = np.array(list(product([0.0, 1.0], repeat=6)))
    run = on_bits(Adg, function, prices, ones).simulate(cases, function.predict(cases))
    assert (run.labels == function.predict(cases)).all()
    expected = np.where(cases, ones / 100, 1 - ones / 100).prod(axis=1) @ run.spend
    least = cheapest_strategy(function, prices, ones / 100)
    assert least - 1e-9 <= expected <= 3 * least


def test_the_papers_or_example_costs_adg_one_test_and_the_heuristics_all():
    function, case = threshold_function([1] * 8, 0), np.array([[0.0] * 7 + [1.0]])
    spend = [
        on_bits(kind, function, [1] * 8, [1] * 7 + [9999], 10_000).simulate(case, [1]).mean_spend
        for kind in (Adg, IndexOrder, CheapestFirst)
    ]
    assert spend == [1, 8, 8]


def test_each_order_on_a_case_worked_out_on_paper():
    # f = x0 + 2 x1 + 6 x2 - 8.5 needs every bit. Weight per price is 1/2, 2/1 and 6/4.
    function, case = threshold_function([1, 2, 6], -8.5), np.ones((1, 3))
    orders = [
        on_bits(kind, function, [2, 1, 4], [50] * 3).simulate(case, [1]).orders[0]
        for kind in KINDS[1:]
    ]
    assert orders == [("x0", "x1", "x2"), ("x1", "x0", "x2"), ("x1", "x2", "x0")]


def test_adg_counts_what_earlier_rounds_have_paid():
    # f = x0 + x1 + 2 x2 - 1.5 on fair bits: the missing utility is 1.5 * 2.5, and the gains are
    # 2, 2 and 3.375. At prices 2, 3 and 4 the ratios are 1, 1.5 and 1.19, so x0 is first, and pays
    # 2 toward x1 and 3.375 toward x2. After x0 = 1 the utility is 0.5 * 2.5, and the gains are
    # 0.875 and 1.125: by price alone x1 wins (3.43 against 3.56), by unpaid price x2 (0.56
    # against 1.14).
    model = on_bits(Adg, threshold_function([1, 1, 2], -1.5), [2, 3, 4], [50] * 3)
    assert model.decide({}).order == ("x0",)
    assert model.decide({"x0": 1}).order == ("x2",)


@pytest.mark.parametrize("kind", KINDS)
def test_with_more_labels_it_still_gives_the_full_models_label_for_less(kind):
    rng = np.random.default_rng(0)
    function = threshold_function(rng.normal(size=(4, 7)) * 2.0 ** -np.arange(7), np.zeros(4))
    cases = np.array(list(product([0.0, 1.0], repeat=7)))
    run = on_bits(kind, function, [1] * 7, [50] * 7).simulate(cases, function.predict(cases))
    assert (run.labels == function.predict(cases)).all()
    assert run.mean_spend < 6


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        ({"age": 500}, {}, "age is outside its assumed range"),
        ({"age": None}, {}, "age has no exact value"),
        ({}, {"unavailable": ["age", "colour", "glucose", "iron", "scan"]}, "cannot be had"),
    ],
)
def test_the_reasons_say_when_the_guarantee_no_longer_holds(values, options, cause):
    notes = trained("adg").decide(values, **options).reasons["notes"]
    assert any(cause in note and "no longer covers" in note for note in notes)


def test_a_declared_range_replaces_the_training_range():
    wide = fit("adg", problem={"attributes": {"age": {"range": [0, 100_000]}}})
    clear = {"scan": 4.5, "glucose": 140, "iron": 9, "colour": "red"}
    assert trained("adg").decide(clear).label == "sick"
    assert wide.decide({"age": 500}).reasons["notes"] == []
    assert wide.decide({**clear, "scan": -2, "glucose": 70}).order == ("age",)

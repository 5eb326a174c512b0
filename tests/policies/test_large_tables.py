"""`auto` on tables that are large enough for a network, against costs that are known exactly."""

import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier, Auto
from probewise.learn.evaluation.figures import calibration
from tests.support.samples import clinic, fit

pytestmark = pytest.mark.slow
COSTS = {0: 400, 1: 400}
READINGS = [f"x{j}" for j in range(12)]


def gated(size, seed):
    """The variant says which three readings tell the label, and which way. Nothing tells alone."""
    rng = np.random.default_rng(seed)
    variant, y = rng.integers(4, size=size), rng.integers(2, size=size)
    shift = np.where(y == variant % 2, 1, -1)[:, None] * (
        np.arange(12) // 3 == variant[:, None] // 2
    )
    X = pd.DataFrame(rng.normal(size=(size, 12)) + shift, columns=READINGS)
    return X.assign(variant=np.array(list("ABCD"))[variant]), y


X, y = gated(2000, seed=1)
# Whoever knows the truth can buy the variant, and then its three readings.
ERROR_OF_THE_TRUTH = 400 * norm.cdf(-np.sqrt(3))
TESTS = dict.fromkeys(READINGS, 1) | {"variant": 5}


@cache
def model():
    return AcquisitionClassifier(TESTS, COSTS, random_state=0).fit(*gated(2500, seed=0))


@cache
def run():
    return model().simulate(X, y)


def test_it_finds_the_gate_and_nearly_reaches_the_truths_cost():
    assert run().mean_total_cost < 1.15 * (5 + 3 + ERROR_OF_THE_TRUTH)
    assert {model().decide({"variant": v}).order[0] for v in "AB"} <= {"x0", "x1", "x2"}
    assert {model().decide({"variant": v}).order[0] for v in "CD"} <= {"x3", "x4", "x5"}


def test_its_probability_at_the_stop_is_calibrated():
    assert calibration(run().probabilities, y, np.ones(len(y)))["error"] < 0.03


def test_it_follows_new_prices_without_retraining():
    def cost(**prices):
        return model().amend(prices=prices).simulate(X[:600], y[:600])

    without_two = cost(x0=500, x3=500)
    assert not {"x0", "x3"} & {test for order in without_two.orders for test in order}
    assert without_two.mean_total_cost < 1.25 * (5 + 2 + 400 * norm.cdf(-np.sqrt(2)))
    dear = cost(**dict.fromkeys(READINGS, 20), variant=20)
    assert dear.mean_total_cost < 1.1 * (20 + 2 * 20 + 400 * norm.cdf(-np.sqrt(2)))


@pytest.mark.parametrize(
    "terms", [{"prices": dict.fromkeys(READINGS, 300)}, {"unavailable": READINGS}]
)
def test_a_gate_is_not_bought_when_nothing_behind_it_is_within_reach(terms):
    assert model().amend(**terms).decide({}).order == ()


@pytest.mark.parametrize(
    ("terms", "of_the_truth"),
    [
        ({"max_rounds": 1}, 5 + 6),
        ({"max_rounds": 2}, 5 + 3),
        ({"round_cost": 10}, 5 + 6 + 10),
        ({"budget": 8}, 5 + 3),
    ],
    ids=str,
)
def test_it_plans_for_new_limits_without_retraining(terms, of_the_truth):
    cost = model().amend(**terms).simulate(X[:600], y[:600]).mean_total_cost
    assert cost < 1.3 * (of_the_truth + ERROR_OF_THE_TRUTH)


@pytest.mark.parametrize("terms", [{"max_rounds": 13}, {"round_cost": 0.01}], ids=str)
def test_rounds_that_hardly_matter_do_not_make_it_order_more(terms):
    spend = model().amend(**terms).simulate(X[:300], y[:300]).mean_spend
    assert spend < 1.02 * run().spend[:300].mean()


def test_it_refers_the_cases_that_stay_in_doubt():
    referring = model().amend(referral_cost=60).simulate(X[:600], y[:600])
    assert 0.02 < referring.referred.mean() < 0.3
    assert referring.mean_total_cost < run().total_cost[:600].mean()


def test_a_bound_counts_as_every_value_that_it_allows():
    def chance(value):
        return model().decide({"variant": "B", "x0": value}).probabilities[1]

    assert chance("<0") < 0.3 < chance(0) < 0.7 < chance(">0")
    assert chance(">-99") == pytest.approx(chance(None), abs=1e-6)


def test_it_decides_without_scikit_learn_or_scipy(tmp_path):
    model().amend(round_cost=2).save(tmp_path / "model")
    script = (
        "import sys, pathlib; from probewise.policies.model_file import read_model; "
        "read_model(pathlib.Path(sys.argv[1])); print(*sys.modules)"  # which decides one case
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model"], text=True)
    assert not {"sklearn", "scipy"} & set(loaded.split())


def test_it_pays_a_fee_that_no_one_test_justifies_and_takes_a_panel_that_is_the_better_deal():
    def table(size, seed):
        rng = np.random.default_rng(seed)
        labels = rng.integers(2, size=size)
        return rng.normal(size=(size, 10)) + 0.8 * labels[:, None], labels

    names = [f"x{j}" for j in range(10)]
    tests = {name: {"price": 1, "fees": ["draw"]} for name in names}
    prices = {"tests": tests | {"panel": {"price": 300, "attributes": names}}, "fees": {"draw": 90}}
    fitted = AcquisitionClassifier(prices, COSTS, Auto("blend"), random_state=0).fit(
        *table(1000, 0)
    )
    with_all = 400 * norm.cdf(-0.4 * np.sqrt(10))
    # One test saves 200 - 400 * norm.cdf(-0.4), which is 62.
    assert fitted.simulate(*table(1000, 1)).mean_total_cost < 1.1 * (90 + 10 + with_all)
    assert fitted.amend(prices={"panel": 30}).decide({}).order == ("panel",)


def test_it_learns_a_label_that_only_four_categories_together_tell():
    codes = np.random.default_rng(0).integers(3, size=(3500, 7))
    table = pd.DataFrame(codes.astype(str)).add_prefix("c").astype("category")
    labels = (codes[:, 0] == codes[:, 1]) ^ (codes[:, 2] > codes[:, 3])
    fitted = AcquisitionClassifier([1] * 7, {False: 400, True: 400}, random_state=0)
    worked_up = fitted.fit(table[:3000], labels[:3000]).simulate(table[3000:], labels[3000:])
    assert worked_up.mean_total_cost < 4 + 2


def test_it_starts_on_a_rule_whose_first_condition_alone_would_not_pay():
    """All three must be high. Knowing one changes no label, and lessens the doubt by little."""
    table = np.random.default_rng(0).normal(size=(5000, 14))
    labels = (table[:, :3] > 0).all(axis=1).astype(int)
    fitted = AcquisitionClassifier([20] * 14, COSTS, random_state=0).fit(
        table[:3000], labels[:3000]
    )
    # Stopping at the first low reading takes 1.75 tests, and a guess costs 50.
    assert fitted.simulate(table[3000:], labels[3000:]).mean_total_cost < 1.75 * 20 + 7


def test_a_stated_prevalence_sets_the_networks_prior():
    rare = fit(Auto("blend"), prevalence={"sick": 0.01})
    assert rare.decide({}).probabilities["sick"] == pytest.approx(0.01)


def test_an_unknown_method_is_refused():
    with pytest.raises(InputError, match="unknown method 'blended'; did you mean 'blend'"):
        AcquisitionClassifier([1] * 5, {"sick": 1, "well": 1}, Auto("blended")).fit(*clinic(50))


def test_where_a_miss_is_dear_it_runs_a_test_that_seldom_fails_but_settles_the_label():
    """Two readings fail 2% of the units each, and a third 15%. A rare failure risks 100 a unit."""
    table = np.random.default_rng(0).random((5000, 7))
    labels = (table[:, :3] > [0.85, 0.98, 0.98]).any(axis=1).astype(int)
    estimator = AcquisitionClassifier([2] + [60] * 6, {0: 600, 1: 5000}, random_state=0)
    run = estimator.fit(table[:2000], labels[:2000]).simulate(table[2000:], labels[2000:])
    assert (run.round_ordered[labels[2000:] == 0, :3] > 0).mean() > 0.95

"""What teaches `auto`'s network: the held-out rows, the clusters and the blend."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import norm
from sklearn.ensemble import HistGradientBoostingClassifier

from probewise.deciding.training_set import Training
from probewise.learn import AcquisitionClassifier, Auto
from probewise.learn.estimator import model_of
from probewise.policies.auto.blend.clusters import Clusters
from probewise.policies.auto.blend.rows import Rows
from probewise.policies.auto.network.coding import Coding
from probewise.policies.auto.teaching import needs_network

COSTS = {0: 200, 1: 600}


def training_of(values, labels, known=None, **parts):
    estimator = AcquisitionClassifier(None, COSTS, "none", price_each=1, known=known)
    problem = model_of(estimator.fit(values[:80], np.arange(80) % 2)).problem
    return Training(problem, values, labels, 0, values, **parts)


def noise(rows, attributes=3):
    rng = np.random.default_rng(0)
    return rng.normal(size=(rows, attributes)), rng.integers(2, size=rows)


def test_the_latest_rows_are_held_out_if_there_are_times():
    times = np.random.default_rng(1).permutation(500).astype(float)
    assert set(times[Rows.of(training_of(*noise(500), times=times)).is_held]) == {*range(400, 500)}


@pytest.mark.parametrize("times", [None, np.arange(500.0)], ids=["at random", "by time"])
def test_no_group_is_both_held_out_and_fitted(times):
    groups = np.arange(500) // 7
    is_held = Rows.of(training_of(*noise(500), groups=groups, times=times)).is_held
    assert 90 <= is_held.sum() <= 105
    assert not {*groups[is_held]} & {*groups[~is_held]}


@pytest.mark.parametrize(
    "parts",
    [
        {"times": np.arange(500.0) // 250},
        {"groups": np.arange(500) % 50},
        {"groups": np.zeros(500, int)},
    ],
    ids=["two times", "groups that all began early", "one group"],
)
def test_rows_are_held_out_even_if_no_late_ones_can_be(parts):
    training = training_of(*noise(500), **{"times": np.arange(500.0), **parts})
    assert 90 <= Rows.of(training).is_held.sum() <= 105


def test_a_label_that_only_the_latest_rows_have_is_still_learned():
    values, labels = noise(500)[0], (np.arange(500) >= 490).astype(int)
    is_held = Rows.of(training_of(values, labels, times=np.arange(500.0))).is_held
    assert np.flatnonzero(is_held).tolist() == [*range(400, 490)]


def test_a_policy_gets_the_times_and_groups_of_its_own_rows():
    seen = []

    class Watched(Auto):
        def fit(self, training):
            seen.append(training)
            return super().fit(training)

    values, labels = noise(200)
    table = pd.DataFrame(values).add_prefix("x").assign(place=np.arange(200.0))
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(200)[::-1], "D")
    estimator = AcquisitionClassifier(None, COSTS, Watched(), price_each=1)
    estimator.fit(table, labels, time=days, groups=np.arange(200) // 2)
    some = seen[0].take(np.array([150, 151, 3]))
    assert some.values[:, -1].tolist() == [150, 151, 3]
    assert some.times.argsort().tolist() == [1, 0, 2]
    assert some.groups[0] == some.groups[1] != some.groups[2]


def test_the_tested_rows_of_a_history_keep_their_own_values_and_speak_for_the_untested():
    values, labels = noise(4000, 5)
    is_tested = (values[:, 0] > 0) | (np.random.default_rng(1).random(4000) < 0.2)
    not_ordered = ~is_tested[:, None] & (np.arange(5) > 0)
    history = np.where(not_ordered, np.nan, values)
    rows = Rows.of(replace(training_of(values, labels), values=history, not_ordered=not_ordered))
    assert np.array_equal(rows.tested.values, values[is_tested])
    assert np.array_equal(rows.own_values, history, equal_nan=True)
    assert np.average(values[:, 0] > 0, weights=rows.weights) == pytest.approx(0.5, abs=0.04)


def test_drawn_cases_are_new_and_keep_each_labels_correlation_and_the_empty_cells():
    values, labels = noise(1000)
    values[:, 1] = np.where(labels, 0.8, -0.8) * values[:, 0] + 0.6 * values[:, 1]
    values[::10, 2] = np.nan
    training = training_of(values, labels)
    clusters = Clusters(Coding(training, np.ones(3, bool)), training)
    drawn, sources = clusters.draw(5000, np.ones(1000), np.random.default_rng(0))
    of_drawn = np.array([each.label for each in clusters.each])[sources]
    found = [np.corrcoef(drawn[of_drawn == label, :2].T)[0, 1] for label in (0, 1)]
    assert found == pytest.approx([-0.8, 0.8], abs=0.07)
    assert np.isnan(drawn).mean(axis=0) == pytest.approx([0, 0, 0.1], abs=0.02)
    assert len({*map(tuple, drawn[:, :2])} & {*map(tuple, values[:, :2])}) < 200


@pytest.mark.parametrize(
    ("rows", "attributes", "in_hand", "expected"),
    [(50_000, 2, 0, False), (300, 5, 0, False), (300, 30, 0, True), (100, 6, 5, True)],
)
def test_only_a_table_with_enough_in_it_gets_a_network(rows, attributes, in_hand, expected):
    known = [f"x{j}" for j in range(in_hand)]
    assert needs_network(training_of(*noise(rows, attributes), known=known)) == expected


@pytest.mark.slow
def test_with_many_values_in_hand_a_rare_labels_chance_is_truer_than_by_boosted_trees():
    def cases(size, seed):
        rng = np.random.default_rng(seed)
        hidden = rng.normal(size=(size, 2))
        table = hidden.repeat(5, axis=1) + 0.3 * rng.normal(size=(size, 10))
        chance = expit(-3.5 + table[:, :5].mean(axis=1) + table[:, 5:].mean(axis=1))
        return pd.DataFrame(table).add_prefix("x"), (rng.random(size) < chance).astype(int), chance

    (X, y, _), (X_new, y_new, chance) = cases(4000, 0), cases(2000, 1)
    estimator = AcquisitionClassifier({"dear": 999}, COSTS, known=list(X), random_state=0)
    estimator.fit(X.assign(dear=np.arange(4000) % 7), y)
    stated = estimator.simulate(X_new.assign(dear=1), y_new).probabilities[:, 1]
    near = (chance > 0.02) & (chance < 0.1)
    trees = HistGradientBoostingClassifier(max_depth=3, learning_rate=0.05, random_state=0)
    by_trees = trees.fit(X, y).predict_proba(X_new)[:, 1]
    assert stated[near].mean() == pytest.approx(chance[near].mean(), rel=0.2)
    assert np.std(np.log(stated / chance)[near]) < np.std(np.log(by_trees / chance)[near])


@pytest.mark.slow
def test_the_chances_are_true_where_the_sick_were_tested_far_more_often():
    def cases(size, seed):
        rng = np.random.default_rng(seed)
        labels = (rng.random(size) < 0.15).astype(int)
        return rng.normal(size=(size, 6)) + 0.6 * labels[:, None], labels

    values, labels = cases(2000, 0)
    is_tested = np.random.default_rng(2).random(2000) < np.where(labels, 0.9, 0.15)
    values[~is_tested, 1:] = np.nan
    estimator = AcquisitionClassifier([1] * 6, COSTS, random_state=0).fit(values, labels)
    assert estimator.predict_proba(cases(2000, 1)[0])[:, 1].mean() == pytest.approx(0.15, abs=0.035)


@pytest.mark.slow
def test_free_noise_does_not_push_a_dear_test_out_of_the_network():
    values, labels = noise(1300, 71)
    values[:, -1] += 3 * labels
    X = pd.DataFrame(values).add_prefix("x")
    estimator = AcquisitionClassifier(
        {"x70": 40}, {0: 200, 1: 200}, known=list(X)[:-1], random_state=0
    )
    estimator.fit(X[:600], labels[:600])
    assert estimator.simulate(X[600:], labels[600:]).mean_total_cost < 40 + 2 * 200 * norm.cdf(-1.5)


ODD = {
    "only categories": lambda X, y: ((X > 0).astype(str), y),
    "a label of one row": lambda X, y: (X, np.where(np.arange(len(y)) == 5, 2, y)),
    "all labels rare": lambda X, y: (X[:6], np.arange(6) % 3),
    "an attribute that never varies": lambda X, y: (X.assign(x0=1.0), y),
    "no attribute that varies": lambda X, y: (X * 0, y),
    "a value in one row only": lambda X, y: (X.assign(x0=X["x0"].where(X.index == 3)), y),
    "a value in two rows only": lambda X, y: (X.assign(x0=X["x0"].where(X.index % 60 == 0)), y),
    "huge numbers": lambda X, y: (X * 1e25, y),
    "copies of two rows": lambda X, y: (X.iloc[y].reset_index(drop=True), y),
}


@pytest.mark.slow
@pytest.mark.parametrize("blank", ["not-ordered", "unobtainable"])
@pytest.mark.parametrize("change", ODD.values(), ids=ODD)
def test_a_network_can_be_trained_on_an_odd_table(change, blank):
    values, labels = noise(120)
    X, y = change(pd.DataFrame(values).add_prefix("x"), labels)
    if blank == "unobtainable" and X.notna().all(axis=None):
        X = X.mask(np.eye(*X.shape, dtype=bool))
    costs = dict.fromkeys(y.tolist(), 400)
    estimator = AcquisitionClassifier(None, costs, Auto("blend"), price_each=1, blank=blank)
    run = estimator.fit(X, y).simulate(X, y)
    assert run.probabilities.sum(axis=1) == pytest.approx(1)

"""Training on a table whose blanks are tests that nobody ordered."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier, Auto
from probewise.tables.table import TableWarning
from tests.support.samples import ERROR_COSTS, PRICES, clinic

RELEASED = Path(__file__).parents[1] / "released/0.1.0/models"
COSTS = {0: 100, 1: 1000}
MIXTURE = Auto("mixture")  # which trains quickly


def screening(size, seed=0):
    """A dear test that finds the tenth who are sick, beside a free one that says nothing."""
    rng = np.random.default_rng(seed)
    y = (rng.random(size) < 0.1).astype(int)
    return pd.DataFrame({"age": rng.normal(50, 9, size), "marker": rng.normal(2.5 * y, 1)}), y


def trained(X, y, policy="auto", prices=(0, 25), **options):
    return AcquisitionClassifier(list(prices), COSTS, policy, random_state=0, **options).fit(X, y)


@pytest.mark.parametrize("policy", ["auto", "fixed-panel", "svm-linear"])
def test_cases_that_were_never_tested_do_not_spoil_the_policy(policy):
    X, y = screening(3000)
    untested = X.assign(marker=X["marker"].where(X.index < 750))
    tested_only, with_untested = (
        trained(*table, policy).simulate(*screening(4000, seed=1)).mean_total_cost
        for table in ((X[:750], y[:750]), (untested, y))
    )
    assert with_untested == pytest.approx(tested_only, rel=0.1)
    assert with_untested < 65  # calling everyone sick costs 90


@pytest.mark.slow
def test_a_test_that_mostly_fails_is_not_worth_its_price():
    X, y = screening(3000)
    is_kept = X.index < 750
    blank = X.assign(marker=X["marker"].where(is_kept))
    failed = X.assign(marker=X["marker"].astype(object).where(is_kept, "QNS"))
    models = trained(blank, y), trained(blank, y, MIXTURE, blank="unobtainable"), trained(failed, y)
    assert [model.decide({"age": 50}).order for model in models] == [("marker",), (), ()]


@pytest.mark.parametrize("policy", ["auto", "adg", "svm-linear", "fixed-panel"])
def test_the_old_reading_of_blanks_trains_the_first_releases_model(policy):
    model = AcquisitionClassifier(PRICES, ERROR_COSTS, policy, blank="unobtainable", random_state=0)
    now = model.fit(*clinic(160, blanks=0.08))._model.arrays
    then = AcquisitionClassifier.load(RELEASED / f"{policy}.probewise")._model.arrays
    for name, array in then.items():
        assert now[name] == pytest.approx(array, rel=1e-4, abs=1e-7, nan_ok=True), name


@pytest.mark.slow
def test_values_that_were_seen_mostly_on_suspects_are_learned_as_they_are_in_everyone():
    """The second test goes with the first, so the well who get it look sicker than the well are."""
    rng, size = np.random.default_rng(0), 8000
    y, shared = (rng.random(size) < 0.3).astype(int), rng.normal(size=size)
    first, second = (0.9 * shared + 0.436 * rng.normal(size=size) + gap * y for gap in (1, 1.5))
    got_second = (first > np.quantile(first, 0.7)) | (rng.random(size) < 0.05)
    X = pd.DataFrame({"first": first, "second": np.where(got_second, second, np.nan)})
    # Over ranges, since the probability at one value depends on where it lies in its bin.
    edges = np.arange(-1, 4)
    sick, well = 0.3 * np.diff(norm.cdf(edges, 1.5)), 0.7 * np.diff(norm.cdf(edges))
    alone = pd.DataFrame({"first": np.nan, "second": second})

    def worst_gap(model):
        stated = pd.Series(model.predict_proba(alone)[:, 1]).groupby(pd.cut(second, edges)).mean()
        return np.abs(stated.to_numpy() - sick / (sick + well)).max()

    assert worst_gap(trained(X, y)) < 0.06
    assert worst_gap(trained(X, y, MIXTURE, blank="unobtainable")) > 0.15


def test_a_blank_in_a_panel_that_was_run_is_a_failure_and_in_a_sampled_case_too():
    X, y = clinic(200)
    X.loc[:49, "iron"] = X.loc[100:, "scan"] = np.nan
    tests = dict.fromkeys(("age", "colour", "scan"), 1)
    prices = {"tests": tests | {"bloods": {"price": 5, "attributes": ["glucose", "iron"]}}}
    model = AcquisitionClassifier(prices, ERROR_COSTS, random_state=0)
    failing = model.fit(X, y, sampled=X.index >= 175)._model.arrays["unobtainable"]
    assert failing.tolist() == pytest.approx([0, 0, 0, 50 / 200, 25 / 125])


def test_a_users_classifier_is_kept_exactly_though_the_table_has_blanks():
    from sklearn.linear_model import LogisticRegression

    from probewise.learn import Adg

    X, y = screening(400)
    classifier = LogisticRegression().fit(X, y)
    model = trained(
        X.assign(marker=X["marker"].where(X.index % 3 > 0)), y, Adg(classifier=classifier)
    )
    assert (model.predict(X) == classifier.predict(X)).all()


def test_an_impossible_value_is_flagged_and_left_out_only_if_a_range_says_so():
    X, y = screening(400)
    X.loc[[7, 9], "age"] = 455, -999
    with pytest.warns(TableWarning, match=r"'age' has 455 \(row 7\), -999 \(row 9\), far"):
        assert trained(X, y)._model.arrays["unobtainable"][0] == 0
    with pytest.warns(TableWarning, match="outside its range of 0 to 120"):
        model = trained(X, y, problem={"attributes": {"age": {"range": [0, 120]}}})
    assert model._model.arrays["unobtainable"][0] == pytest.approx(2 / 400)


@pytest.mark.filterwarnings("error")
def test_a_long_tail_is_not_flagged():
    X, y = screening(2000)
    assert trained(X.assign(marker=np.exp(1.5 * X["marker"])), y, "none").n_features_in_ == 2


@pytest.mark.parametrize(
    ("options", "about", "cause"),
    [
        ({"blank": "missing"}, {}, "blank: must be not-ordered or unobtainable"),
        ({}, {"sampled": ["maybe"] * 40}, "'maybe' is neither yes nor no"),
        ({}, {"sampled": [True]}, "one entry for each of the 40 rows"),
        ({}, {"given": [7] * 40}, "unknown label '7'"),
    ],
)
def test_what_describes_the_cases_is_checked(options, about, cause):
    with pytest.raises(InputError, match=cause):
        AcquisitionClassifier([0, 25], COSTS, "none", **options).fit(*screening(40), **about)

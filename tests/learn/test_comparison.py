"""Comparing two models on live cases, and joining such cases into a table to train on."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.live import live_cases
from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier
from probewise.learn.comparison.table import comparison_rows
from probewise.learn.comparison.verdict import compare
from probewise.learn.estimator import model_of
from probewise.learn.retraining import without_stale
from probewise.tables.past_cases import PastCases
from probewise.training.retraining.history import History
from probewise.training.retraining.staleness import Staleness
from probewise.training.retraining.table import retraining_table
from tests.support.samples import PRICES, clinic, fit, trained, with_limit

X, y = clinic(6000, seed=5)
CHEAP = fit(budget=10)


def compared(old, new, share=0.2, rows=slice(1500), seed=0):
    cases = live_cases(old, X[rows], y[rows], share, np.random.default_rng(seed))
    return compare(model_of(old), model_of(new), cases)


def test_with_every_test_the_difference_is_that_of_the_two_simulations():
    old, new = (model.simulate(X[:500], y[:500]) for model in (CHEAP, trained()))
    found = compared(CHEAP, trained(), share=1, rows=slice(500))
    assert (found.spend.old, found.spend.new) == pytest.approx((old.mean_spend, new.mean_spend))
    expected = new.mean_total_cost - old.mean_total_cost
    assert found.total_cost.difference.mean == pytest.approx(expected)
    assert found.verdict == "better"
    assert compared(trained(), CHEAP).verdict == "worse"


@pytest.mark.parametrize("cases", [1, 3, 10, 30])
def test_a_handful_of_cases_give_figures_and_no_verdict(cases):
    found = compared(CHEAP, trained(), share=1, rows=slice(cases))
    differences = [row[-1] for row in comparison_rows(found.model_dump())]
    assert found.verdict == "too few cases to tell"
    assert {"too few cases for an interval" in each for each in differences} == {cases < 30}
    ends = [end for each in found.misses for end in (each.difference.low, each.difference.high)]
    assert all(abs(end) <= 1 for end in ends if end is not None)


def test_a_model_that_refers_its_cases_is_not_cheaper_for_that():
    refers_most = trained().amend(rules=[{"name": "always", "order": ["age"]}])
    rows = X[:500].assign(age=26123002)
    cases = live_cases(trained(), rows, y[:500], 1, np.random.default_rng(0))
    found = compare(model_of(trained("none")), model_of(refers_most), cases)
    assert refers_most.simulate(rows, y[:500]).referred.all()
    assert found.error_cost.new > 0


@pytest.mark.slow
def test_the_intervals_cover_the_truth_although_most_cases_lack_the_new_models_tests():
    old, new = (model.simulate(X, y).mean_total_cost for model in (CHEAP, trained("all")))
    rng, found = np.random.default_rng(0), []
    for seed in range(40):
        rows = np.isin(np.arange(len(X)), rng.choice(len(X), 600, replace=False))
        found.append(compared(CHEAP, trained("all"), rows=rows, seed=seed).total_cost.difference)
    assert sum(each.low <= new - old <= each.high for each in found) >= 36
    assert np.mean([each.mean for each in found]) == pytest.approx(new - old, abs=5)


def test_without_fully_tested_cases_only_a_model_that_needs_no_more_tests_can_be_told():
    assert "set a fully tested share" in compared(CHEAP, trained("all"), share=0).reason
    assert compared(trained("all"), trained("none"), share=0).verdict == "worse"


def test_a_few_cases_tell_nothing():
    assert compared(trained("all"), CHEAP, rows=slice(15)).verdict == "too few cases to tell"


def test_a_model_is_not_judged_on_its_own_training_rows():
    old = trained("all")
    cases = live_cases(old, *clinic(), 1, np.random.default_rng(0))
    assert compare(model_of(old), model_of(trained("none")), cases).cases == 0


def test_a_model_is_not_better_for_assuming_lower_prices():
    old = trained("all")
    found = compared(old, old.amend(prices={"scan": 1}))
    assert (found.spend.difference.mean, found.verdict) == (0, "too few cases to tell")


def test_a_limit_on_misses_comes_before_the_cost():
    costs = {"sick": 60, "well": 60}
    loose, strict = (
        AcquisitionClassifier(PRICES, costs, "all", max_miss=limit, random_state=0).fit(
            *clinic(1500)
        )
        for limit in (None, {"sick": 0.02})
    )
    forth, back = compared(loose, strict), compared(strict, loose)
    assert forth.total_cost.difference.low > 0
    assert (forth.verdict, back.verdict) == ("better", "worse")


def test_models_of_other_labels_get_no_verdict():
    other = AcquisitionClassifier(PRICES, {"a": 1, "b": 1}, "none")
    assert compared(CHEAP, other.fit(X[:50], ["a", "b"] * 25)).verdict is None


def test_the_table_says_why_each_cell_is_blank_and_which_cases_may_show_a_limit():
    problem = model_of(with_limit()).problem
    routine, sampled, short, selective = live_cases(
        CHEAP, X[:4], y[:4], 1, np.random.default_rng(0)
    )
    routine.fully_tested, routine.values = False, {"age": 50.0, "iron": None}
    del short.values["scan"]
    selective.left_out = "selective"
    history = PastCases(X[4:6].assign(scan=np.nan), pd.Series(["SICK", "well"], [4, 5]), {}, [])
    past = retraining_table(
        problem,
        [selective, short, sampled, routine],
        History.of(problem, history, blank="unobtainable"),
    )
    assert list(past.y) == ["sick", "well", *y[:3]]
    assert list(past.X["scan"].fillna("-")) == [*["unobtainable"] * 2, "-", X["scan"][1], "-"]
    assert past.X["iron"].iloc[2] == "unobtainable"
    assert list(past.about["sampled"]) == [False, False, False, True, False]
    assert list(past.about["fit_only"]) == [False, False, True, False, False]
    assert past.about["time"].iloc[:2].max() < past.about["time"].iloc[2:].min()
    assert past.X.attrs == {"last_case": short.case_id}
    assert "1 of the service's cases are left out" in past.notes[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shift", "has_limit", "rows", "note"),
    [(0, False, 1500, ""), (2.5, False, 600, "--keep-stale"), (2.5, True, 1500, "give --since")],
)
def test_a_history_is_stale_only_if_a_test_has_changed_since(shift, has_limit, rows, note):
    history = PastCases(X[:900].assign(scan=X["scan"] + shift), pd.Series(y[:900]), {}, [])
    cases = live_cases(CHEAP, X[900:1500], y[900:1500], 0.25, np.random.default_rng(0))
    problem = model_of(CHEAP).problem
    past = retraining_table(problem, cases, History.of(problem, history))
    check = Staleness(problem, past, 0)
    stale = check.best([check.loss(*trial) for trial in check.trials])
    kept = without_stale(stale, past, cases, has_max_miss=has_limit)
    assert (len(kept.X), kept.X.attrs) == (rows, past.X.attrs)
    assert ["'scan'" in each and note in each for each in kept.notes] == [True] * bool(note)


def test_a_history_is_sent_without_other_columns_and_without_the_names_of_its_groups():
    names = pd.Series(["A. Person", "B. Person", "A. Person"])
    past = PastCases(X[:3].assign(patient=names), pd.Series(y[:3]), {"group": names}, [])
    sent = History.of(model_of(CHEAP).problem, past).model_dump_json()
    assert "Person" not in sent
    assert History.read(sent.encode()).about["group"] == [0, 1, 0]


def test_a_history_that_lacks_an_attribute_is_refused_by_its_name():
    past = PastCases(X[:3].drop(columns="colour"), pd.Series(y[:3]), {}, [])
    with pytest.raises(InputError, match="--history: has no column 'colour'"):
        History.of(model_of(CHEAP).problem, past)

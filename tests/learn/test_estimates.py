"""What an evaluation claims, against what is known to be true."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier, All, evaluate
from probewise.learn.evaluation.report import render_report
from tests.support.samples import ERROR_COSTS, PRICES, clinic, taking_blanks_for_failures, trained

pytestmark = pytest.mark.slow
ESTIMATOR = AcquisitionClassifier(PRICES, ERROR_COSTS, random_state=0)
LATER = ["colour", "glucose", "scan"]


def scored(model, X, y, **about):
    return evaluate(model, X, y, prefit=True, **about)["policies"][0]


def holds(interval, truth):
    return interval["low"] <= truth <= interval["high"]


@pytest.fixture(scope="module")
def truth():
    return trained("all").simulate(*clinic(40_000, seed=99))


def reflex(seed, share=0.1, size=1500):
    """Everyone gets age and iron. Low iron, or being sampled, gets the rest."""
    X, y = clinic(size, seed)
    sampled = np.random.default_rng([seed, 1]).random(size) < share
    X.loc[(X["iron"] > 12) & ~sampled, LATER] = np.nan
    return X, y, sampled


@pytest.mark.parametrize("marked", [False, True])
def test_intervals_from_a_reflex_history_cover_the_truth_and_the_mean_is_near(truth, marked):
    rows = [
        scored(trained("all"), X, y, sampled=sampled if marked else None)
        for X, y, sampled in map(reflex, range(20))
    ]
    assert sum(holds(row["error_cost"], truth.mean_error_cost) for row in rows) >= 18
    errors = [row["error_cost"] for row in rows]
    assert np.mean([e["mean"] for e in errors]) == pytest.approx(truth.mean_error_cost, rel=0.15)
    assert np.median([e["high"] - e["low"] for e in errors]) < 1.5 * truth.mean_error_cost
    X, y, _ = reflex(0)
    naive = taking_blanks_for_failures(trained("all")).simulate(X, y)
    assert naive.mean_error_cost > 2 * truth.mean_error_cost


def test_simulating_and_scoring_take_a_blank_for_a_test_that_was_not_ordered(truth):
    X, y, _ = reflex(0)
    run, row = trained("all").simulate(X, y), scored(trained("all"), X, y)
    assert (run.blocked == X.isna().any(axis=1)).all()
    assert run.mean_error_cost == pytest.approx(truth.mean_error_cost, rel=0.3)
    assert trained("all").score(X, y) == pytest.approx(-row["total_cost"]["mean"])


def test_sampled_cases_keep_it_true_when_tests_went_by_a_hunch_that_the_table_does_not_show(truth):
    X, y = clinic(6000, seed=1)
    sampled = np.random.default_rng(2).random(len(y)) < 0.1
    is_plain = (X["scan"] > 1.25) == (y == "sick")
    X.loc[~(is_plain & (X.index % 2 == 0)) & ~sampled, LATER] = np.nan
    marked, unmarked = (scored(trained("all"), X, y, sampled=marks) for marks in (sampled, None))
    assert holds(marked["error_cost"], truth.mean_error_cost)
    assert unmarked["error_cost"]["high"] < truth.mean_error_cost


def test_a_test_that_such_cases_never_got_gives_bounds_its_name_and_a_way_to_settle_it(truth):
    X, y = clinic(1500, seed=1)
    never = X["iron"] > 12
    figures = evaluate(trained("all"), X.assign(scan=X["scan"].mask(never)), y, prefit=True)
    (row,) = figures["policies"]
    assert row["cannot_tell"]["tests"] == {"scan": pytest.approx(never.mean(), abs=1e-5)}
    worst = np.where(y == "sick", 600, 200)[never].sum() / len(y)
    assert row["error_cost"]["low"] < truth.mean_error_cost < worst < row["error_cost"]["high"]
    assert row["accuracy_by_label"]["well"]["sensitivity"]["low"] < 1 - never[y == "well"].mean()
    assert row["spend"] == {"mean": 43.37, "low": 43.37, "high": 43.37}
    needed = row["cannot_tell"]["fully_tested_cases_needed"]
    assert "orders scan, which such cases never got" in (page := render_report(figures, "t"))
    assert f"Testing about {needed:,} such cases fully" in page


def line(size, seed):
    """Units fail on a limit of any of four tests that go together, and most often on the last."""
    rng = np.random.default_rng(seed)
    readings = 0.75 * rng.normal(size=(size, 1)) + 0.66 * rng.normal(size=(size, 4))
    X = pd.DataFrame(readings, columns=list("abcd"))
    broken = X.gt([1.5, 2.1, 2.1, 1.2])
    after_a_failure = broken.cumsum(axis=1).shift(axis=1, fill_value=0) > 0
    return X, X.mask(after_a_failure), np.where(broken.any(axis=1), "FAIL", "PASS")


def test_stop_on_first_fail_does_not_flatter_the_misses():
    """Live, a good reading of d lets a unit go. In the table, one that failed earlier has no d."""
    X, _, y = line(3000, 0)
    prices, costs = {"a": 6, "b": 6, "c": 6, "d": 1}, {"FAIL": 100, "PASS": 100}
    model = AcquisitionClassifier(prices, costs, random_state=0).fit(X, y)
    X, stopped, y = line(3000, 1)
    true_errors, row = model.simulate(X, y).mean_error_cost, scored(model, stopped, y)
    naive = taking_blanks_for_failures(model).simulate(stopped, y)
    assert naive.mean_error_cost < 0.9 * true_errors
    assert row["error_cost"]["low"] < true_errors < row["error_cost"]["mean"]
    assert list(row["cannot_tell"]["tests"]) == ["d"]


def test_sensitivity_and_specificity_have_exact_intervals():
    X, y = clinic(200, seed=1)
    given, row = trained().simulate(X, y).labels, scored(trained(), X, y)
    for name, among in (("sensitivity", y == "sick"), ("specificity", y == "well")):
        exact = binomtest(int((given == y)[among].sum()), int(among.sum()))
        expected = [exact.statistic, *exact.proportion_ci(method="exact")]
        assert list(row["accuracy_by_label"]["sick"][name].values()) == pytest.approx(
            expected, abs=1e-6
        )


def test_a_label_that_is_never_missed_has_an_interval_with_groups_too():
    X, y = clinic(200, seed=1)
    for size in range(190, 200):  # whether the shares add up to exactly 1 depends on the size
        row = scored(trained("none"), X[:size], y[:size], groups=X.index[:size] // 20)
        sick = int((y[:size] == "sick").sum())
        expected = [1, 0.025 ** (1 / sick), 1]
        found = row["accuracy_by_label"]["sick"]["sensitivity"]
        assert list(found.values()) == pytest.approx(expected, abs=1e-6)


def test_today_is_what_the_filled_cells_cost_with_each_fee_once_and_the_labels_then_given():
    cells = {
        "age": [60, 50, 40, 70],
        "colour": [None] * 4,
        "glucose": [131, None, "QNS", None],
        "iron": [11, 15, None, None],
        "scan": [None, None, None, 2.9],
    }
    y, given = ["sick", "well", "well", "sick"], ["well", "well", "sick", "sick"]
    figures = evaluate(trained("all"), pd.DataFrame(cells), y, given=given, prefit=True)
    today = figures["today"]
    spend = (4 * 1 + 2 * 5.17 + 2 * 3.10 + 3 * 2.10 + 30) / 4
    assert (today["spend"]["mean"], today["error_cost"]["mean"]) == (pytest.approx(spend), 200)
    assert today["total_cost"]["mean"] == pytest.approx(spend + 200)
    assert today["errors_by_label"]["sick"] == {"cases": 2, "wrong": 1, "referred": 0}
    assert figures["policies"][0]["spend_saved"]["mean"] == pytest.approx(spend - 43.37)


def test_of_overlapping_tests_today_takes_the_cheap_ones_and_the_model_file_keeps_it(tmp_path):
    X, y = clinic(100)
    X = X[["glucose", "iron"]].assign(iron=X["iron"].where(X.index < 40))
    tests = {"glucose": 5, "iron": 4, "both": {"price": 6, "attributes": ["glucose", "iron"]}}
    AcquisitionClassifier({"tests": tests}, ERROR_COSTS, "none").fit(X, y).save(tmp_path / "model")
    model = AcquisitionClassifier.load(tmp_path / "model").amend(prices={"both": 16})._model
    assert model.baseline.spend.mean == pytest.approx(0.4 * 6 + 0.6 * 5)
    assert float(model.baseline.spend_at(model.problem, {})) == pytest.approx(0.4 * 16 + 0.6 * 5)


def test_every_report_says_how_blank_the_table_is_and_whether_blanks_go_with_the_label():
    X, y = clinic(400)
    tables = (
        X,
        X.assign(scan=X["scan"].where(X.index % 2 > 0)),
        X.assign(scan=X["scan"].where(y == "sick")),
    )
    pages = [render_report(evaluate(trained("none"), t, y, prefit=True), "t") for t in tables]
    assert "no blank cells" in pages[0]
    assert "10% of the table&#39;s cells are blank" in pages[1]
    assert "do not go with the label" in pages[1]
    assert "scan is blank for 100% of well cases, and 0% of sick" in pages[2]


def test_buying_the_same_tests_saves_nothing_however_well_a_policy_labels():
    X, y = clinic(200)
    free = AcquisitionClassifier(dict.fromkeys(X, 0) | {"scan": 1}, ERROR_COSTS, "all").fit(X, y)
    page = render_report(evaluate(free, X, y, policies=["all", "none"]), "t")
    assert "Today&#39;s spend is 1.00 a case. all would spend 1.00: the same." in page


def test_a_models_report_is_about_that_model_and_warns_if_it_loses_money():
    X, y = clinic(200)
    dear = trained("all").amend(prices={"scan": 300})
    figures = evaluate(dear, X, y, policies=["all", "none"])
    assert (figures["best"], figures["described"]) == ("none", "all")
    assert [view["policy"] for view in figures["charts"]] == ["all"]
    assert "all loses money" in render_report(figures, "t")
    about_another = render_report(figures, "t", "none")
    assert "Confusion matrix of none" in about_another
    assert "loses money" not in about_another


def rows_trained_on(X, y, **about):
    seen = []

    @dataclass
    class Spy(All):
        def fit(self, training):
            seen.append(set(training.source.index))
            return super().fit(training)

    figures = evaluate(ESTIMATOR, X, y, policies=[Spy()], **about)
    return seen[: figures["folds"]], figures


def test_with_times_only_earlier_cases_train_and_the_later_half_is_scored():
    X, y = clinic(200)
    days = np.random.default_rng(0).permutation(200) // 2
    times = pd.Timestamp("2011-01-01") + pd.to_timedelta(days, "D")
    seen, figures = rows_trained_on(X, y, time=times.strftime("%d/%m/%Y"))
    assert seen == [set(np.flatnonzero(days < start)) for start in (50, 60, 70, 80, 90)]
    assert figures["validation"]["scored_period"] == ["20/02/2011", "10/04/2011"]
    assert figures["today"]["spend"]["mean"] == 43.37
    assert sum(map(sum, figures["policies"][0]["confusion"])) == 100


def test_a_group_never_trains_the_model_that_scores_it():
    X, y = clinic(200)
    lots = X.index // 20
    seen, _ = rows_trained_on(X, y, groups=lots)
    held_out = [set(lots) - set(lots[list(rows)]) for rows in seen]
    assert [len(rows) for rows in seen] == [200 - 20 * len(held) for held in held_out]
    assert sorted(lot for held in held_out for lot in held) == list(range(10))
    seen, _ = rows_trained_on(X, y, groups=X.index // 30, time=X.index, folds=2)
    assert seen == [set(range(90)), set(range(150))]


def test_lots_that_differ_widen_the_intervals():
    X, y = clinic(1200, seed=1)
    lots = X.index // 150
    X["scan"] += np.where(lots % 2, 1.5, 0)
    plain, by_lot = (scored(trained("all"), X, y, groups=groups) for groups in (None, lots))

    def widths(row):
        intervals = row["error_cost"], row["accuracy_by_label"]["sick"]["specificity"]
        return np.array([each["high"] - each["low"] for each in intervals])

    assert (widths(by_lot) > 1.5 * widths(plain)).all()


@pytest.mark.parametrize(
    ("about", "cause"),
    [
        ({"time": [1] * 40}, "all cases have the same time"),
        ({"groups": ["lot"] * 40}, "all cases are in one group"),
        ({"groups": [None] + ["lot"] * 39}, "row 0, column 'groups': has no group"),
        ({"time": range(40)}, "the earlier cases hold no case of 'well'"),
        ({"groups": ["a"] * 20 + ["b"] * 20}, "other groups hold no case of"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(about, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(ESTIMATOR, clinic(40)[0], ["sick"] * 20 + ["well"] * 20, **about)


def test_other_processes_give_the_same_figures_and_progress_only_rises(monkeypatch):
    X, y, _ = reflex(0, size=300)
    shares = []
    alone = evaluate(ESTIMATOR, X, y, policies=["all"], folds=2, progress=shares.append)
    assert shares == sorted(shares)
    assert (shares[-1], shares[-2] < 1, len(set(shares)) > 10) == (1, True, True)
    monkeypatch.setattr("probewise.learn.evaluation.trials._CELLS_WORTH_PROCESSES", 0)
    assert evaluate(ESTIMATOR, X, y, policies=["all"], folds=2) == alone

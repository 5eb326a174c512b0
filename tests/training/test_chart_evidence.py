"""A chart's figures and its maximum miss rate rest on rows that did not shape it."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest

from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier, Chart, evaluate
from tests.support import reflex
from tests.support.charts import BY_HAND, by_hand, by_hand_label, exported, model_from
from tests.support.samples import clinic, estimator, records, trained

LIMIT = {"max_miss": {"sick": 0.1}}
TABLE = clinic(1000, seed=4)


@cache
def within_limit():
    return estimator("chart", **LIMIT).fit(*TABLE)


def counts_of(model):
    """The cases and the wrong ones at each end, as the chart file's remarks give them."""
    found = re.findall(r"# (\d+) cases?(?:, (\d+) wrong)?", exported(model, "toml"))
    return np.array([(int(cases), int(wrong or 0)) for cases, wrong in found])


def test_the_ends_of_a_chart_of_noise_are_wrong_half_the_time():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.normal(size=(500, 20))).add_prefix("x"), rng.integers(2, size=500)
    model = AcquisitionClassifier(None, 100, Chart(32), price_each=0, random_state=0).fit(X, y)
    cases, wrong = counts_of(model).sum(axis=0)
    assert cases == 100
    assert wrong >= 40 > 100 * np.mean(model.predict(X) != y)


def test_a_chart_that_was_written_by_hand_is_counted_on_every_row():
    X, y = clinic()
    given = np.array([by_hand_label(row) for row in records(X)])
    counts = counts_of(by_hand())
    assert counts.sum(axis=0).tolist() == [
        300,
        sum(g not in (None, t) for g, t in zip(given, y, strict=True)),
    ]
    assert counts[0].tolist() == [sum(X["glucose"] < 95), sum((X["glucose"] < 95) & (y == "sick"))]


def test_a_grown_chart_keeps_its_maximum_miss_rate_on_new_cases_and_as_a_file():
    X, y = clinic(4000, seed=9)
    run = within_limit().simulate(X, y)
    assert within_limit().miss_limit_["labels"]["sick"]["bound"] <= 0.1
    assert np.mean(run.labels[y == "sick"] == "well") <= 0.1
    assert np.mean(run.labels[y == "well"] == "sick") <= 0.4
    again = model_from(exported(within_limit(), "toml"), TABLE, **LIMIT)
    own, grown = (each.miss_limit_["labels"]["sick"] for each in (again, within_limit()))
    assert all(own[figure] == grown[figure] for figure in ("cases", "missed", "bound"))


def test_a_users_chart_shows_a_limit_on_all_its_cases_or_is_refused():
    X, y = TABLE
    missed = sum(by_hand_label(row) == "well" for row in records(X[y == "sick"]))
    shown = model_from(BY_HAND, TABLE, max_miss={"sick": 0.3}).miss_limit_["labels"]["sick"]
    assert (shown["cases"], shown["missed"]) == (sum(y == "sick"), missed)
    with pytest.raises(InputError, match=f"{missed} of {sum(y == 'sick')} held-out cases"):
        model_from(BY_HAND, TABLE, **LIMIT)


def test_an_exported_chart_is_not_judged_on_the_rows_that_shaped_it():
    text = exported(trained("chart"), "toml")
    with pytest.raises(InputError, match="grown on these same cases"):
        model_from(text, max_miss={"sick": 0.3})
    assert "of the table that shaped this chart" in exported(model_from(text), "svg")
    (X, y), (more, later) = clinic(), clinic(120, seed=8)
    longer = pd.concat([X, more], ignore_index=True), np.concatenate([y, later])
    assert counts_of(model_from(text, longer))[:, 0].sum() == 120


def test_an_evaluation_gives_each_size_and_sets_a_users_chart_beside_ours(tmp_path):
    X, y = clinic()
    (tmp_path / "ours.toml").write_text(BY_HAND)
    (tmp_path / "grown.toml").write_text(exported(trained("chart"), "toml"))
    files = [tmp_path / "ours.toml", tmp_path / "grown.toml"]
    figures = evaluate(estimator(None), X, y, policies=["chart"], compare=files, folds=2)
    totals = {row["policy"]: row["total_cost"]["mean"] for row in figures["policies"]}
    sizes = {size["max_ends"]: size["total_cost"]["mean"] for size in figures["chart_sizes"]}
    assert (list(sizes), sizes[16], figures["described"]) == (
        [4, 8, 16, 32],
        totals["chart"],
        "chart",
    )
    assert totals["ours.toml"] == pytest.approx(by_hand().simulate(X, y).mean_total_cost)
    ours, grown = figures["compared"]
    assert ours["total_cost_change"]["mean"] == pytest.approx(
        totals["ours.toml"] - totals["chart"], abs=1e-5
    )
    assert (ours["shaped_it"], grown["shaped_it"]) == (0, 300)
    assert [view["counts"]["basis"] for view in figures["charts"]] == [
        "cross-validated",
        "held out",
        "shaped it",
    ]


def test_the_nearest_chart_is_the_policy_itself_where_that_is_one_question():
    X, y = clinic()
    X = X.assign(scan=np.where(X["scan"] > 1.2, "high", "low"))[["age", "scan"]]
    figures = evaluate(estimator(None, {"age": 90, "scan": 5}), X, y, policies=["auto"], folds=2)
    [view] = figures["charts"]
    assert [(step["ask"], step["run"]) for step in view["chart"]["step"].values()] == [
        ("scan", ["scan"])
    ]
    assert view["agreement"] == {"ending": 1, "tests": 1}


def test_the_same_table_less_one_row_cannot_vouch_for_an_exported_chart():
    text, (X, y) = exported(trained("chart"), "toml"), clinic()
    cut = X[1:], y[1:]
    with pytest.raises(InputError, match="delete the line grown_on"):
        model_from(text, cut, max_miss={"sick": 0.3})
    assert "It is not known whether" in exported(model_from(text, cut), "toml")
    vouched = model_from(re.sub("grown_on.*", "", text), clinic(seed=3), max_miss={"sick": 0.3})
    assert vouched.miss_limit_["held_out"]["cases"] == 300


def test_a_chart_of_rows_that_repeat_is_never_said_to_be_scored_on_new_ones():
    X, y = clinic()
    X = X[["colour"]]
    model = estimator("chart", {"colour": 1}).fit(X, y)
    assert evaluate(model, X, y, prefit=True)["trained_on"] == 300
    [view] = evaluate(model, X[::-1], y[::-1], prefit=True)["charts"]
    assert view["counts"]["basis"] == "unknown"


def test_a_fitted_estimator_is_evaluated_with_its_own_chart():
    X, y = clinic()
    own = evaluate(by_hand(), X, y, policies=["chart", "all"], folds=2)
    assert {row["policy"] for row in own["policies"]} == {"chart.toml", "all"}
    small = evaluate(estimator(Chart(4)).fit(X, y), X, y, policies=["chart"], folds=2)
    assert small["policies"][0]["total_cost"] == small["chart_sizes"][0]["total_cost"]


def test_an_end_that_must_now_be_confirmed_is_no_longer_shown_as_wrong():
    text = (reflex.EXAMPLES / "our-rule.toml").read_text()
    model = model_from(text, (reflex.table(),), reflex.estimator)
    assert counts_of(model)[:, 1].any()
    assert not counts_of(model.amend(confirm=["replete"]))[:, 1].any()


def test_later_rows_of_a_group_that_shaped_the_chart_are_no_evidence(tmp_path):
    (X, y), groups = clinic(150), np.arange(150)
    grown = exported(estimator(Chart(4)).fit(X, y, groups=groups), "toml")
    longer = pd.concat([X, X[:50]], ignore_index=True), np.r_[y, y[:50]]
    (path := tmp_path / "grown.toml").write_text(grown)
    model = estimator(Chart(file=path)).fit(*longer, groups=np.r_[groups, 0:30, 150:170])
    assert "figures are of 20 cases that did not shape" in exported(model, "toml")

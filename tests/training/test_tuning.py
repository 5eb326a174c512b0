"""Training to a maximum miss rate, and its evidence."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, binomtest
from sklearn.base import clone

from benchmarks import panels
from benchmarks.coverage import two_labels
from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier, Auto, FalseAlarmWarning, evaluate
from probewise.learn.evaluation.report import render_report
from probewise.policies.model_file import ModelFile, read_model
from tests.support.samples import ERROR_COSTS, PRICES, clinic, trained, with_limit

X, y = clinic(1200, seed=1)
NEW_X, NEW_Y = clinic(6000, seed=2)


def classifier(limit=0.05, policy="svm-linear", **terms):
    limits = limit if isinstance(limit, dict) else {"sick": limit}
    terms = {"random_state": 0, **terms}
    return AcquisitionClassifier(PRICES, ERROR_COSTS, policy, max_miss=limits, **terms)


def missed(model, label="sick", X=NEW_X, y=NEW_Y):
    run = model.simulate(X[y == label], y[y == label])
    return ((run.labels != label) & ~run.referred).mean()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")  # agreement buys no more tests for a limit
@pytest.mark.parametrize(
    "policy", [Auto("mixture"), "svm-linear", "adg", "agreement", "all"], ids=str
)
def test_new_cases_are_missed_no_more_often_than_the_limit(policy):
    model = classifier(0.04, policy).fit(X, y)
    assert missed(model, X=NEW_X[:2500], y=NEW_Y[:2500]) <= 0.04
    assert model.miss_limit_["labels"]["sick"]["false_alarms"] < 0.6


@pytest.mark.slow
def test_the_limit_is_seldom_exceeded_over_many_trainings_and_is_not_met_by_excess():
    rates = [missed(classifier(0.05, "all").fit(*clinic(700, seed))) for seed in range(10, 30)]
    assert sum(rate > 0.05 for rate in rates) <= 2
    assert np.median(rates) > 0.015


def test_the_bound_is_the_exact_binomial_one():
    shown = classifier(confidence="90%").fit(X, y).miss_limit_["labels"]["sick"]
    exact = binomtest(int(shown["missed"]), shown["cases"], alternative="less").proportion_ci(0.9)
    assert shown["bound"] == pytest.approx(exact.high)
    assert binom.cdf(shown["missed"], shown["cases"], 0.05) <= 0.1


@pytest.mark.slow
def test_several_labels_keep_their_limits_together():
    model = classifier({"sick": "8%", "well": "13%"}).fit(*clinic(3000, seed=1))
    assert missed(model, "sick") <= 0.08
    assert missed(model, "well") <= 0.13


def test_it_covers_the_rules_and_the_budget():
    rule = {"name": "young", "when": {"attribute": "age", "below": 48}, "label": "well"}
    always = {"name": "ask the age", "order": ["age"]}
    with pytest.raises(InputError, match=r"cannot be shown.*best limit that can be shown"):
        classifier(problem={"rules": [always, rule]}).fit(X, y)
    model = classifier(0.1, budget=15).fit(X, y)
    assert model.simulate(NEW_X, NEW_Y).spend.max() <= 15
    assert missed(model) <= 0.1


def test_a_referral_is_no_miss_but_is_a_false_alarm():
    model = classifier(0.03, "all", referral_cost=40).fit(X, y)
    run, shown = model.simulate(NEW_X, NEW_Y), model.miss_limit_["labels"]["sick"]
    assert shown["referred"] > 0.03 * shown["cases"] > shown["missed"]
    assert shown["false_alarms"] == pytest.approx(
        (run.labels != "well")[NEW_Y == "well"].mean(), abs=0.05
    )


def test_too_few_rows_are_refused_with_the_rows_needed_and_the_best_limit():
    with pytest.raises(InputError, match=r"at least 149 sick cases.*about \d+ rows.*best limit"):
        classifier(0.02).fit(*clinic(300))
    with pytest.raises(InputError, match="at least 149 sick cases"):
        evaluate(classifier(0.02), *clinic(5), policies=["adg", "all"])


def test_calling_everyone_sick_is_refused_and_calling_most_sick_is_said():
    with pytest.raises(InputError, match=r"short of raising an alarm for nearly.*cannot do better"):
        classifier(policy="none").fit(X, y)
    with pytest.warns(FalseAlarmWarning, match="of the other cases"):
        classifier(0.05, budget=9).fit(X, y)


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ({"sick": 2}, "not a share"),
        ({"sick": 0}, "greater than 0"),
        ({"ill": "2%"}, "unknown label"),
    ],
)
def test_a_limit_that_is_unclear_is_refused(limit, message):
    with pytest.raises(InputError, match=message):
        classifier(limit).fit(X, y)


def test_with_times_the_latest_cases_show_the_limit():
    later = np.arange(len(X)) >= len(X) // 2
    drifted = X.assign(scan=X["scan"] - 1.0 * (later & (y == "sick")))
    now = NEW_X.assign(scan=NEW_X["scan"] - 1.0 * (NEW_Y == "sick"))
    by_time = classifier(0.08, "all").fit(drifted, y, time=np.arange(len(X)))
    assert by_time.miss_limit_["held_out"]["method"] == "time"
    assert missed(by_time, X=now) <= 0.08 < missed(classifier(0.08, "all").fit(drifted, y), X=now)


def test_repeats_of_one_patient_count_as_one_case():
    rows = np.repeat(np.arange(250), 6)
    copies = X.iloc[rows].reset_index(drop=True)
    assert classifier(0.03, "all").fit(copies, y[rows]).miss_limit_["current"]
    with pytest.raises(InputError, match="cannot be shown"):
        classifier(0.03, "all").fit(copies, y[rows], groups=rows)


def test_a_selectively_tested_history_gives_a_limit_that_holds():
    X, y = clinic(3000, seed=3)
    sampled = np.random.default_rng(0).random(len(X)) < 0.15
    history = X.copy()
    history.loc[(X["glucose"] < 110) & ~sampled, ["iron", "scan"]] = np.nan
    model = classifier(0.08, "all").fit(history, y, sampled=sampled)
    shown = model.miss_limit_["labels"]["sick"]
    assert shown["effective_cases"] < 0.7 * shown["cases"]
    assert missed(model) <= 0.08


@pytest.mark.slow
def test_tests_that_too_few_cases_had_are_withheld_so_that_the_limit_can_be_shown(tmp_path):
    rng = np.random.default_rng(4)
    (past, labels), (new, truth) = panels.shared_factor(3000, rng), panels.shared_factor(8000, rng)
    sampled = rng.random(len(past)) < 0.03
    is_suspect = past["x2"] + past["x3"] > 2.5
    past.loc[~is_suspect & ~sampled, ["x0", "x1", "x4", "x5"]] = np.nan
    model = AcquisitionClassifier(
        panels.PRICES, {0: 200, 1: 600}, Auto("mixture"), max_miss={1: 0.06}, random_state=0
    )
    model.fit(past, labels, sampled=sampled).save(tmp_path / "model.probewise")
    model = AcquisitionClassifier.load(tmp_path / "model.probewise")
    assert model.miss_limit_["withheld_tests"] == ["x0", "x1", "x4", "x5"]
    assert "does not use 'x0', 'x1', 'x4'" in " ".join(model.miss_limit_["summary"])
    assert model.simulate(new, truth).spend.max() <= 12 + 8
    assert missed(model, 1, new, truth) <= 0.06


def test_the_file_keeps_the_evidence_and_an_amendment_outdates_it(tmp_path):
    with_limit().save(tmp_path / "model")
    model = AcquisitionClassifier.load(tmp_path / "model")
    assert model.miss_limit_ == with_limit().miss_limit_
    assert missed(model) == missed(with_limit()) != missed(trained())
    assert model.amend(fully_tested_share=0.1).miss_limit_["current"]

    model.amend(prices={"scan": 45}).save(tmp_path / "dearer")
    dearer = AcquisitionClassifier.load(tmp_path / "dearer")
    assert (dearer.miss_limit_["current"], dearer.miss_limit_["changed_terms"]) == (
        False,
        ["prices"],
    )
    assert dearer.amend(prices={"scan": 30}).miss_limit_["current"]
    page = render_report(evaluate(dearer, X, y, prefit=True), "clinic")
    assert "The evidence is no longer current." in page
    assert "The limit is shown." not in page
    with pytest.raises(InputError, match="train and publish a new model"):
        model.amend(max_miss={"sick": 0.01})


RELEASED = Path(__file__).parents[1] / "released/0.2.0/models/with-miss-limit.probewise"


def test_an_old_files_evidence_from_plain_cases_stands_and_keeps_its_hash():
    stored = read_model(RELEASED)
    assert ModelFile(stored.model, stored.classes).content_hash == stored.content_hash
    evidence = AcquisitionClassifier.load(RELEASED).miss_limit_
    assert evidence["current"]
    exact = binomtest(1, 58, alternative="less").proportion_ci(0.95)
    assert evidence["labels"]["sick"]["bound"] == pytest.approx(exact.high)


def test_an_old_files_evidence_from_weighted_cases_claims_only_what_any_weights_would_show():
    """Kish's size is that of 380 cases of weight 1, and one that stands for 20."""
    model = AcquisitionClassifier.load(RELEASED)
    evidence = model._model.miss_rate_evidence
    weighted = {"cases": 400, "missed": 0.0, "effective_cases": 400**2 / 780, "bound": 0.0145}
    evidence.labels["sick"] = evidence.labels["sick"].model_copy(update=weighted)
    shown = model.miss_limit_
    assert shown["labels"]["sick"]["bound"] == pytest.approx(1 - 0.05 ** (20 / 400))
    assert (shown["current"], shown["changed_terms"]) == (False, [])
    assert "no longer shows the limit" in shown["summary"][-1]


@pytest.mark.slow
def test_the_evaluation_is_of_the_very_model_that_training_gives(tmp_path):
    given = pd.Series(np.where(X["scan"] > 1.25, "sick", "well"))
    figures = evaluate(classifier(), X, y, policies=["none", "svm-linear"], given=given)
    classifier().fit(X, y, given=given).save(tmp_path / "model")
    assert figures["model_sha256"] == read_model(tmp_path / "model").content_hash
    assert [bool(row["limit_refusal"]) for row in figures["policies"]] == [False, True]
    curve = [point["labels"]["sick"] for point in figures["limit"]["curve"]]
    assert curve[0]["bound"] > 0.05 > curve[-1]["bound"]
    assert curve[0]["false_alarms"] < curve[-1]["false_alarms"]
    assert figures["limit"]["today_false_alarms"]["sick"] == pytest.approx(0.106, abs=0.04)
    page = render_report(figures, "clinic")
    assert all(text in page for text in ("The limit is shown.", figures["model_sha256"], "1,200"))

    refused = render_report(evaluate(classifier(), X, y, policies=["none"]), "clinic")
    assert "The limit is not shown." in refused


def test_a_policy_that_learns_from_costs_is_fitted_at_those_of_the_limit():
    """At the stated costs the scan is not worth its price, but the limit cannot do without it."""
    costs = {"sick": 150, "well": 150}
    plain = AcquisitionClassifier(PRICES, costs, "fixed-panel", random_state=0)
    assert "scan" not in plain.fit(X, y).decide({}).order
    assert "scan" in plain.set_params(max_miss={"sick": 0.05}).fit(X, y).decide({}).order


def test_two_maxima_are_met_by_more_tests_even_if_the_first_balance_fails():
    maxima, rng = {"sick": 0.1, "well": 0.25}, np.random.default_rng(2)
    X, y = two_labels.draw(700, rng)
    loose = AcquisitionClassifier(two_labels.PRICES, {"sick": 150, "well": 30}, random_state=0)
    model = clone(loose).set_params(max_miss=maxima).fit(X, y)
    new, truth = two_labels.draw(4000, rng)
    run = model.simulate(new, truth)
    for label, most in maxima.items():
        assert np.mean(run.labels[truth == label] != label) < most
    assert run.mean_spend > loose.fit(X, y).simulate(new, truth).mean_spend
    shown = model.miss_limit_["labels"]["sick"]
    held_out = model.miss_limit_["labels"]["well"]["cases"]
    exact = binomtest(round(shown["false_alarms"] * held_out), held_out).proportion_ci()
    assert (shown["false_alarms_low"], shown["false_alarms_high"]) == pytest.approx(exact, abs=1e-4)

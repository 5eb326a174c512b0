"""Each stated confidence holds where the truth is known. `make bench-coverage` measures it."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.coverage import intervals, roll_out, twins, verdicts, weights
from benchmarks.live import live_cases
from probewise.learn import AcquisitionClassifier, evaluate
from probewise.learn.comparison.sequence import WINDOW, standard_errors
from probewise.learn.comparison.verdict import UNDECIDED, compare
from probewise.learn.estimator import model_of
from probewise.learn.evaluation.report import render_report

pytestmark = pytest.mark.slow


def test_the_bound_on_a_selectively_tested_history_seldom_fails():
    runs = [weights.score_history("A tenth of the others tested", seed) for seed in range(60)]
    assert sum(run["bound"] < run["truth"] for run in runs) <= 3
    assert np.median([run["bound"] / run["truth"] for run in runs]) < 2


def sensitivity(assays, groups=None):
    """Scores sick cases, by (screen, assay), with a model that needs the assay of every case."""
    model, _ = weights.model_and_miss_rate(weights.DESIGNS["Complete"])
    X = pd.DataFrame([*assays, ("suspect", 0.0)], columns=["screen", "assay"])
    groups = groups and [*groups, -1]
    figures = evaluate(model, X, ["sick"] * len(assays) + ["well"], groups=groups, prefit=True)
    return figures["policies"][0]["accuracy_by_label"]["sick"]["sensitivity"]


def test_without_any_miss_the_interval_allows_for_misses_among_the_seldom_tested():
    """If 25% of the 100 quiet cases were missed, 10 would show none in 5.6% of tables."""
    found = sensitivity([("suspect", 6)] * 900 + [("quiet", 6)] * 10 + [("quiet", None)] * 90)
    assert found["mean"] == 1
    assert 0.95 < found["low"] < 1 - 25 / 1000


def test_without_any_miss_the_repeats_of_a_patient_count_as_one_case():
    patients = np.repeat(np.arange(50), 8).tolist()
    found = sensitivity([("quiet", 2.5 + patient / 25) for patient in patients], patients)
    assert found["mean"] == 1
    assert found["low"] == pytest.approx(0.025 ** (1 / 50), abs=0.01)


def chosen_twin(X, y, policies):
    model = AcquisitionClassifier([1] * 5, twins.COSTS, max_miss={"sick": 0.1}, random_state=0)
    return evaluate(model, X, y, policies=policies, time=np.arange(len(y)))


def test_the_cases_that_show_the_limit_have_no_say_in_the_choice_or_in_the_rivals_figures():
    X, y = twins.draw(1200, np.random.default_rng(0))
    before = chosen_twin(X, y, twins.TWINS)
    rival, latest = before["policies"][1]["policy"].removeprefix("only-"), X.index >= 700
    X.loc[latest, rival] = np.where(y[latest] == "sick", 9, -9)
    after = chosen_twin(X, y, twins.TWINS)
    assert after["best"] == after["described"] == before["best"]
    assert after["policies"][1:] == before["policies"][1:]
    assert f"That trial chose {before['best']}" in render_report(after, "twins")


def test_a_yardstick_does_not_take_the_place_of_the_one_named_policy():
    X, y = twins.draw(1200, np.random.default_rng(0))
    figures = chosen_twin(X, y, ["all", twins.TWINS[0], "none"])
    named, everything, _ = figures["policies"]
    assert (figures["described"], everything["policy"]) == ("only-x0", "all")
    assert everything["total_cost"]["mean"] < named["total_cost"]["mean"]


def test_no_runner_up_gets_a_second_try_at_the_held_out_cases():
    X, y = twins.draw(1200, np.random.default_rng(0))
    winner = chosen_twin(X, y, twins.TWINS)["best"]
    X.loc[X.index >= 700, winner.removeprefix("only-")] = -20
    figures = chosen_twin(X, y, twins.TWINS)
    assert (figures["described"], figures["model_sha256"]) == (winner, None)


def test_a_twin_seldom_gets_a_verdict_however_often_it_is_asked_for():
    old, new = verdicts.models(saving=0)
    given = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        cases = live_cases(old, *twins.draw(1500, rng), 1, rng)
        looks = np.geomspace(100, 1500, 12).astype(int)
        found = (compare(model_of(old), model_of(new), cases[:size]) for size in looks)
        given += any(each.verdict != UNDECIDED for each in found)
    assert given <= 1


def test_the_boundary_holds_while_the_window_moves_on():
    """A mean of pure noise is read every 100 cases, through 20 windowfuls."""
    step, rng = 100, np.random.default_rng(0)
    seen = np.arange(step, 20 * WINDOW + 1, step)
    in_window = np.minimum(seen, WINDOW)
    sums = rng.normal(0, step**0.5, (1000, len(seen))).cumsum(axis=1)
    sums[:, WINDOW // step :] -= sums[:, : -WINDOW // step].copy()
    scores = np.abs(sums) / np.sqrt(in_window)
    reach = [standard_errors(n, total - n, 0.05) for n, total in zip(in_window, seen, strict=True)]
    assert 0.02 < (scores > reach).any(axis=1).mean() <= 0.05


def test_a_comparison_weighs_outcomes_that_come_more_often_after_one_answer():
    old, new = verdicts.models(saving=0)
    rng = np.random.default_rng(0)
    X, y = twins.draw(12_000, rng)
    cases = live_cases(old, X, y, 1, rng)
    posted = [
        case
        if case.answer == "sick" or rng.random() < 0.4
        else case.model_copy(update={"outcome": ""})
        for case in cases
    ]
    difference = compare(model_of(old), model_of(new), posted).misses[0].difference
    assert difference.low < 0 < difference.high < 0.04


@pytest.mark.parametrize("trial", ["A rising share, and drift", "Late results"])
def test_a_roll_out_holds_the_truth_on_every_day(trial):
    runs = [roll_out.look_daily(trial, seed) for seed in range(1000, 1003)]
    assert all(run[measure] for run in runs for measure in roll_out.MEASURES)


def test_cases_on_which_two_models_agree_narrow_their_comparison():
    run = intervals.look_often("6% lack a test", seed=1000)
    assert (run["held"], run["width"] < 30) == (True, True)

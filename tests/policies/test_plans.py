"""Fixed plans and `limits` under a program, on lines whose truth is known."""

import csv
import io
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta

from probewise.deciding.skips import skips_of
from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier, evaluate
from probewise.learn.estimator import model_of
from probewise.learn.evaluation.findings import Findings
from probewise.learn.evaluation.report import render_report
from tests.support.charts import exported
from tests.support.programs import (
    COSTS,
    GOOD,
    IN_ORDER,
    PLAN,
    SKIPS,
    SUITE,
    csv_log,
    fit_program,
    history,
    planned,
    stdf,
    table_of,
    trained_on_samples,
    units,
)


def flow(model):
    X = pd.DataFrame([GOOD])
    return list(model.simulate(X, ["PASS"]).orders[0])


def on_a_line(X, fails, prices, policy, **options):
    limits = dict.fromkeys(X, (None, 2.5))
    estimator = AcquisitionClassifier(
        prices, COSTS, policy, limits=limits, random_state=0, **options
    )
    return estimator, pd.DataFrame(X), np.where(fails, "FAIL", "PASS")


def foretelling(size, seed, correlation=0.95):
    """A quick test never fails, but it foretells the slow one."""
    quick, own = np.random.default_rng(seed).normal(size=(2, size))
    slow = (correlation * quick + np.sqrt(1 - correlation**2) * own) * 1.4
    return {"quick": quick / 10, "slow": slow}, slow > 2.5, {"quick": 0.05, "slow": 1}


@pytest.mark.parametrize("policy", ["plan", "limits", "drop-by-cpk"])
def test_the_logged_order_stands_and_set_up_steps_are_never_skipped(policy):
    assert flow(fit_program(policy)) == PLAN


@pytest.mark.parametrize("policy", ["all", "none", "svm-linear", "stop-on-first-fail"])
def test_any_policy_keeps_to_the_program(policy):
    run = fit_program(policy).simulate(*history())
    for tests, label in zip(run.orders, run.labels, strict=True):
        assert list(tests) == [test for test in IN_ORDER if test in tests]
        assert label == "FAIL" or {"20 soak", "30 write"} <= set(tests)


def test_testing_everything_scraps_no_unit_that_is_within_its_limits():
    model = fit_program("all", costs={"FAIL": 100_000, "PASS": 1})
    X, y = history()
    assert model.simulate(X, y).labels.tolist() == y.tolist()


def test_always_and_skippable_name_tests_in_any_way():
    model = fit_program(always=["*SRAM b", 40], skippable="20 soak")
    assert flow(model) == [test for test in IN_ORDER if test != "20 soak"]


def test_only_a_movable_test_moves_and_it_does_not_pass_a_set_up_step():
    assert flow(fit_program(movable=["*leak"])) == [*PLAN[:3], "70 leak", "60 read"]


def test_an_amendment_can_add_tests_but_skips_no_more_than_were_listed():
    assert flow(planned().amend(error_costs={"FAIL": 100_000})) == IN_ORDER
    assert flow(planned().amend(error_costs={"FAIL": 0.01})) == PLAN


def test_of_two_tests_that_catch_the_same_units_the_cheaper_stays():
    rng = np.random.default_rng(0)
    dead = rng.random(1000) < 0.1
    X = {name: rng.normal(size=1000) / 10 + 9 * dead for name in ("dear", "cheap")}
    estimator, X, y = on_a_line(X, dead, {"dear": 2, "cheap": 1}, "plan", sites=1)
    assert set(estimator.fit(X, y).simulate(X, y).orders) == {("cheap",)}


def test_a_test_that_is_too_dear_for_one_unit_pays_for_a_touchdown_of_eight():
    """It fails 1% of the units, which is worth 1 a unit, and takes 4."""
    fails = np.arange(800) % 100 == 0
    X = {"rare": np.random.default_rng(0).normal(size=800) / 10 + 9 * fails}
    spends = []
    for sites in (1, 8):
        estimator, frame, y = on_a_line(X, fails, {"rare": 4}, "plan", sites=sites)
        spends.append(estimator.fit(frame, y).simulate(frame, y).mean_spend)
    assert spends == [0, 0.5]


@pytest.mark.parametrize("sites", [1, 8])
def test_a_touchdown_pays_for_a_test_that_any_site_needs_and_limits_does_no_worse_than_the_plan(
    sites,
):
    costs = {}
    _, X_new, y_new = on_a_line(*foretelling(4000, 1), "plan")
    for policy in ("plan", "limits"):
        estimator, X, y = on_a_line(*foretelling(3000, 0), policy, sites=sites)
        run = estimator.fit(X, y).simulate(X_new, y_new)
        by_touchdown = (run.round_ordered > 0).reshape(-1, sites, 2).any(axis=1) @ [0.05, 1]
        assert run.mean_spend == pytest.approx(by_touchdown.mean() / sites)
        costs[policy] = run.mean_total_cost
    assert costs["limits"] <= costs["plan"] * (0.5 if sites == 1 else 1)


@pytest.mark.parametrize(("correlation", "advice"), [(0.95, "limits"), (0, "plan")])
def test_the_plan_is_recommended_unless_deciding_by_unit_is_shown_better(correlation, advice):
    estimator, X, y = on_a_line(*foretelling(2000, 0, correlation), None, sites=1)
    figures = evaluate(estimator, X, y, folds=2)
    assert (figures["recommendation"]["policy"], figures["described"]) == (advice, advice)
    names = {row["policy"] for row in figures["policies"]}
    assert names == {"plan", "limits", "drop-by-cpk", "stop-on-first-fail"}


def test_an_evaluation_leads_with_the_bound_and_names_each_skip_with_its_share():
    X, y, _ = table_of(stdf(units(200, seed=5), lot="L2", revision="B"))
    figures = evaluate(planned(), X, y, prefit=True)
    line, findings = figures["policies"][0]["line"], Findings.about(figures)
    assert {each["test"]: each["share_of_saving"] for each in line["skips"]} == pytest.approx(
        dict(zip(SKIPS, [4 / 7, 3 / 7], strict=True)), abs=1e-6
    )
    assert f"at most {np.ceil(1e6 * beta.ppf(0.95, 1, 200)):,.0f} ppm" in findings.headline[0]
    assert "saves 6%" in findings.headline[1]
    assert "has revision B, and the model is for A" in findings.warnings[0]
    assert f'<th scope="row">{SUITE}</th>' in render_report(figures, "t")


@pytest.mark.parametrize(("share", "action"), [(0.02, "sample"), (0, "skip")])
def test_the_exported_plan_lists_every_test_in_order_with_its_figures(share, action):
    X, y = history()
    text = exported(fit_program("limits", problem={"fully_tested_share": share}), "csv")
    rows = {row["test"]: row for row in csv.DictReader(io.StringIO(text))}
    assert [(test, row["action"]) for test, row in rows.items()] == [
        (test, action if test in SKIPS else "run") for test in IN_ORDER
    ]
    leak, skipped, good = rows["70 leak"], rows["40 250 V"], X["40 250 V"][y == "PASS"]
    assert (int(leak["failures"]), rows[SUITE]["numbers"]) == (
        (X["70 leak"] > 10).sum(),
        "50 51 52",
    )
    got_it = X["40 250 V"].count()
    assert float(skipped["seconds_saved"]) == pytest.approx(3 * got_it / 400)
    assert int(skipped["escapes_ppm_bound"]) == pytest.approx(
        1e6 * beta.ppf(0.95, 1, got_it), abs=1
    )
    margin = min(good.mean(), 10 - good.mean())
    assert float(skipped["cpk"]) == pytest.approx(margin / (3 * good.std()), abs=0.01)


@pytest.mark.parametrize("ending", ["html", "svg"])
def test_the_page_keeps_names_as_text_and_has_a_line_to_sign(ending):
    X, y = history()
    page = exported(fit_program(table=(X, y), name="<b>&"), ending)
    assert "&lt;b&gt;&amp;" in page
    assert all(words in page for words in ("Approved by", "SHA-256", SUITE, "57.1%"))
    assert ending == "html" or ElementTree.fromstring(page).tag.endswith("svg")


def test_the_plans_bound_counts_a_failure_that_it_would_have_missed_without_that_unit():
    """The test stays only because of its two failures, so each of them alone would escape."""
    fails = np.isin(np.arange(100), [0, 1])
    X = {"a": np.random.default_rng(0).normal(size=100) / 10 + 9 * fails}
    estimator, X, y = on_a_line(X, fails, {"a": 2.2}, "plan", sites=1)
    page = exported(estimator.fit(X, y), "html")
    assert f"At most {np.ceil(1e6 * beta.ppf(0.95, 3, 98)):,.0f} ppm" in page


def test_only_the_units_that_got_a_sampled_test_count_towards_the_bound():
    page = exported(trained_on_samples(), "html")
    stated = int(re.search(r"At most ([\d,]+) ppm", page)[1].replace(",", ""))
    assert stated == pytest.approx(1e6 * beta.ppf(0.95, 1, 100), rel=0.1)


def test_two_lots_do_not_blow_the_bound_up():
    X, y, _ = table_of(stdf(units(100, 1), lot="A"), stdf(units(100, 2), lot="B"))
    line = evaluate(planned(), X, y, prefit=True)["policies"][0]["line"]
    assert line["escapes_ppm_bound"] == np.ceil(1e6 * beta.ppf(0.95, 1, 200))


def test_the_page_says_when_its_seconds_are_a_guess():
    table = table_of(re.sub(r"Time \(s\).*\n", "", csv_log(units(100))))[:2]
    assert "by a guess at the times" in exported(fit_program(table=table), "html")
    assert "guess" not in exported(planned(), "html")


def test_a_test_that_limits_runs_and_its_plan_skips_is_listed():
    estimator, X, y = on_a_line(*foretelling(3000, 0), "limits", sites=1)
    assert "quick" in estimator.fit(X, y).simulate(X, y).orders[0]
    assert {each["test"] for each in skips_of(model_of(estimator))} == {"quick", "slow"}


def test_a_plan_is_not_exported_if_a_tester_could_not_follow_it():
    rule = {"name": "hot", "when": {"attribute": "20 soak", "above": 6}, "order": ["40 250 V"]}
    with pytest.raises(InputError, match="cannot follow the rule 'hot'"):
        exported(planned().amend(rules=[rule]), "csv")

"""The verdict of a shadow report, on made-up cases and without the service."""

import numpy as np
import pytest

from probewise.learn.estimator import model_of
from probewise.learn.evaluation.report import render_report
from probewise.learn.shadow.report import shadow_report
from probewise.learn.shadow.shapes import Shadow, WatchedCase
from tests.support import programs
from tests.support.samples import clinic, fit, records, trained, with_limit

X, y = clinic(4000, seed=21)
CHEAP = fit(budget=10)


def figures_of(model, X, outcomes, given):
    cases = [
        WatchedCase(
            str(n), None, "2030-01-01", {k: v for k, v in row.items() if v is not None}, *told
        )
        for n, (row, *told) in enumerate(zip(records(X), given, outcomes, strict=False))
    ]
    return shadow_report(model_of(model), "0" * 64, cases, Shadow(model_version=1, source="shadow"))


def watch(*arguments):
    return Shadow(**figures_of(*arguments)["shadow"])


def test_the_verdict_comes_after_about_as_many_cases_as_it_says():
    given = trained("all").simulate(X, y).labels
    early = watch(trained(), X[:100], y, given)
    verdicts = []
    for cases in (100 + early.cases_needed // 2, 200 + early.cases_needed):
        rows = np.arange(cases // 100 * 100) % 100  # they go on just like the first
        verdicts.append(watch(trained(), X.iloc[rows], y[rows], given[rows]).verdict)
    due = "better" if early.total_cost_change.mean < 0 else "worse"
    assert verdicts == ["too few cases to tell", due]
    assert watch(CHEAP, X[:2000], y, given).verdict == "worse"


def test_a_broken_limit_comes_before_a_saving():
    shifted = watch(
        with_limit(), X[:600].assign(scan=X["scan"] - 2), y, np.where(y == "sick", "well", "sick")
    )
    assert (shifted.verdict, shifted.total_cost_change.high < 0) == ("worse", True)
    assert "misses more than 10%" in shifted.reason
    assert "'scan' have drifted" in " ".join(shifted.warnings)


def test_cases_that_cannot_be_told_neither_keep_a_limit_nor_break_it():
    found = watch(with_limit(), X[:1000].assign(scan=None), y, [None] * 1000)
    sick = next(rate for rate in found.misses if rate.outcome == "sick")
    assert (found.verdict, sick.status, found.cases_needed) == ("cannot tell", "undecided", None)
    assert "A live share" in found.reason


def test_outcomes_that_follow_only_alarms_give_no_verdict():
    answers = CHEAP.simulate(X, y).labels
    found = watch(CHEAP, X, np.where((answers == "sick") & (y == "sick"), y, None), [None] * len(X))
    assert found.verdict == "cannot tell"


def test_the_cases_on_which_both_agree_need_no_outcome():
    answers, given = (each.simulate(X, y).labels for each in (trained(), trained("all")))
    some, every = (
        watch(trained(), X, told, given) for told in (np.where(answers != given, y, None), y)
    )
    assert some.total_cost_change.mean == pytest.approx(every.total_cost_change.mean)
    assert some.total_cost_change.high == pytest.approx(every.total_cost_change.high, abs=0.1)


def test_a_referral_saves_nothing():
    strange = X[:300].assign(age=1e6)
    referred = watch(fit(problem={"known": ["age"]}), strange, y, y)
    assert "referred 300 cases" in " ".join(referred.summary)
    assert (referred.total_cost_change.mean, referred.verdict) == (0, "cannot tell")


def test_a_set_up_step_without_a_result_refers_the_unit_as_it_would_live():
    model, unit = programs.planned(), programs.GOOD | {"20 soak": None}
    case = WatchedCase("1", None, "2030-01-01", unit, "PASS", "PASS")
    figures = shadow_report(model_of(model), "", [case], Shadow(model_version=1, source="shadow"))
    assert figures["policies"][0]["referrals"] == {"missing-test": 1}


def test_the_training_rows_give_no_verdict():
    past, labels = clinic()
    assert (
        watch(trained(), past, labels, labels).reason == "The model was trained on all these cases."
    )


@pytest.mark.parametrize("rows", [1, 3])
def test_a_report_on_a_few_cases_of_one_label_makes_a_page(rows):
    well = X[y == "well"][:rows]
    page = render_report(figures_of(with_limit(), well, ["well"] * rows, ["well"] * rows), "few")
    assert "too few cases to tell" in page

import re
from dataclasses import dataclass

import numpy as np
import pytest

from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier, All, evaluate
from probewise.learn.evaluation.report import render_report
from tests.support.samples import ERROR_COSTS, PRICES, clinic

X, y = clinic(120)
ESTIMATOR = AcquisitionClassifier(PRICES, ERROR_COSTS, random_state=0)


def test_the_baselines_cost_what_can_be_counted_by_hand():
    figures = evaluate(ESTIMATOR, X, y, policies=["none", "all"])
    everything, nothing = figures["policies"]
    well = int((y == "well").sum())
    assert (everything["policy"], everything["spend"]["mean"], everything["tests_per_case"]) == (
        "all",
        43.37,
        5,
    )
    assert nothing["errors_by_label"]["well"] == {"cases": well, "wrong": well, "referred": 0}
    reach = 1.96 * (200 * (y == "well")).std(ddof=1) / np.sqrt(len(y))
    assert nothing["total_cost"]["high"] == pytest.approx(200 * well / len(y) + reach)
    assert figures["charts"][0]["policy"] == "all"


def test_a_fold_is_trained_without_its_rows_and_without_their_categories():
    seen = []

    @dataclass
    class Spy(All):
        def fit(self, training):
            seen.append(
                (
                    0 in training.source.index,
                    "odd" in training.problem.attributes["colour"].categories,
                )
            )
            return super().fit(training)

    evaluate(ESTIMATOR, X.assign(colour=["odd", *X["colour"][1:]]), y, policies=[Spy()])
    assert sorted(seen[:5]) == [(False, False)] + [(True, True)] * 4


@pytest.mark.slow
def test_pure_noise_saves_nothing():
    noise, labels = np.random.default_rng(0).normal(size=(80, 60)), np.arange(80) % 2
    estimator = AcquisitionClassifier([0] * 60, {0: 1, 1: 1}, random_state=0)
    figures = evaluate(estimator, noise, labels, policies=["all", "svm-linear"])
    assert all(row["error_cost"]["mean"] > 0.35 for row in figures["policies"])


def test_a_label_of_one_row_is_refused():
    with pytest.raises(InputError, match="'sick' has one row"):
        evaluate(ESTIMATOR, X, ["sick"] + ["well"] * 119)


def test_the_report_needs_nothing_else_and_keeps_names_as_text():
    nasty = "<script>$x^$</script>"
    labels, table = np.where(y == "sick", nasty, "well"), X.rename(columns={"scan": "<i>scan"})
    estimator = AcquisitionClassifier([1] * 5, {nasty: 600, "well": 200}, random_state=0)
    page = render_report(
        evaluate(estimator, table, labels, policies=["svm-linear", "none"]), "<b>t"
    )
    assert page.count("<svg") == 4
    assert "Run &lt;i&gt;scan" in page
    assert not re.search(r"<(script|i|b)>|src=|href=\"(?!#)", page)

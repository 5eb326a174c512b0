"""Tan and Kan's method, against answers found another way."""

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from probewise.deciding.batch import Known
from probewise.deciding.model import Model
from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier, RandomShare, SvmLinear, SvmPoly, SvmRbf
from probewise.policies.fitting.norms import exact_squares, linear_terms
from probewise.policies.fitting.svm import Svm
from probewise.tables.frames import encode_frame
from tests.support.samples import ERROR_COSTS, PRICES, clinic, fit, trained

X, y = clinic()
NUMBERS = X.drop(columns="colour").to_numpy()
NORMALISED = (NUMBERS - NUMBERS.mean(axis=0)) / np.abs(NUMBERS - NUMBERS.mean(axis=0)).max(axis=0)
MASKS = np.random.default_rng(0).random((30, 4)) < 0.6


def on_numbers(policy, prices=(1, 1, 1, 1), **terms):
    return AcquisitionClassifier(list(prices), ERROR_COSTS, policy, random_state=0, **terms).fit(
        NUMBERS, y
    )


def by_hand(prices, bias=0.0, **terms):
    """f = 3 x0 + 4 x1 + bias on unscaled values, with the sigmoid 1 / (1 + exp(-f))."""
    costs = {0: 200, 1: 600}
    problem = (
        AcquisitionClassifier(prices, costs, "none", **terms).fit(np.eye(2), [0, 1])._model.problem
    )
    svm = {
        "owner": np.arange(2),
        "code": np.full(2, -1),
        "center": np.zeros(2),
        "scale": np.ones(2),
        "weights": np.array([[3.0], [4.0]]),
        "bias": np.array([bias]),
        "sigmoid": np.array([[1.0], [0.0]]),
    }
    return Model(problem, SvmLinear, SvmLinear()._with_norms(svm, linear_terms(svm)))


def test_algorithm_1_on_a_case_worked_out_on_paper():
    # Nothing known: f = ln 3, so p = 3/4, u = 0 and the stake is 200. x0 would make u 3/5 and save
    # 200 * 3/4 * 3/5 = 90; x1 would make it 4/5 and save 120. Net of price, 80 and 70.
    first, second = by_hand([10, 50], np.log(3)).decide([Known({}), Known({"x0": 0.0})])
    assert first.order == ("x0",)
    assert first.reasons["expected_cost_of_stopping"] == 200
    assert [c["expected_saving"] for c in first.reasons["candidates"]] == [90, 120]
    # With x0 in, stopping costs 200 * (1 - 3/5 * 3/4) = 110, and x1 saves 150 * 2/5 = 60.
    assert (second.order, second.reasons["expected_cost_of_stopping"]) == (("x1",), 110)
    assert by_hand([10, 60], np.log(3)).decide([Known({"x0": 0.0})])[0].label == "1"
    # On the negative side, the stake is that of a missed positive: 600 * (1 - 3/5 * 3/4).
    assert (
        by_hand([10, 60], -np.log(3))
        .decide([Known({"x0": 0.0})])[0]
        .reasons["expected_cost_of_stopping"]
        == 330
    )


@pytest.mark.parametrize(("round_cost", "order"), [(5, ("x0", "x1")), (89, ("x0", "x1")), (91, ())])
def test_a_round_takes_every_test_that_pays_if_together_they_pay_for_the_round(round_cost, order):
    assert by_hand([10, 50], np.log(3), round_cost=round_cost).decide([Known({})])[0].order == order


def test_tests_per_round_caps_a_round():
    assert len(fit(SvmLinear(tests_per_round=2)).decide({}).order) == 2


def test_equation_9_equals_equation_15_for_the_linear_kernel():
    machine = SVC(kernel="linear").fit(NORMALISED, y)
    arrays = dict(on_numbers("svm-linear")._model.arrays)
    arrays |= {
        "support": machine.support_vectors_,
        "duals": machine.dual_coef_.T,
        "weights": machine.coef_.T,
    }
    assert exact_squares(arrays, MASKS) == pytest.approx(MASKS @ linear_terms(arrays), abs=1e-8)


@pytest.mark.parametrize(
    ("policy", "options"),
    [
        (SvmLinear(C=[2.0]), {"kernel": "linear"}),
        (SvmPoly(C=[2.0], degree=[3]), {"kernel": "poly", "degree": 3, "gamma": 1, "coef0": 1}),
        (
            SvmRbf(C=[2.0], gamma=[0.5]),
            {"kernel": "rbf", "gamma": 0.5 / NORMALISED.var(axis=0).sum()},
        ),
    ],
)
def test_a_saved_model_gives_scikit_learns_own_decision_values(policy, options, tmp_path):
    on_numbers(policy).save(tmp_path / "model")
    stakes = np.where(y == "sick", 600, 200)
    machine = SVC(C=2, tol=1e-3, **options).fit(NORMALISED, y, sample_weight=stakes / stakes.mean())
    svm = Svm(AcquisitionClassifier.load(tmp_path / "model")._model.arrays)
    hidden = np.resize(MASKS, NUMBERS.shape)
    expected = machine.decision_function(np.where(hidden, 0, NORMALISED))
    assert svm.scores(np.where(hidden, np.nan, NUMBERS))[:, 0] == pytest.approx(expected, abs=5e-3)


def test_weak_kernels_are_exact_for_a_kernel_that_is_a_sum_over_attributes():
    arrays = on_numbers(SvmPoly(degree=[1]))._model.arrays
    assert exact_squares(arrays, MASKS) == pytest.approx(MASKS @ arrays["terms"], abs=1e-6)


@pytest.mark.parametrize("kind", [SvmPoly, SvmRbf])
def test_weak_kernels_come_close_to_the_exact_norm(kind):
    weak, exact = on_numbers(kind()), on_numbers(kind(exact=True))
    arrays = weak._model.arrays
    factors = [
        np.sqrt((s / arrays["whole"]).clip(0, 1))
        for s in (MASKS @ arrays["terms"], exact_squares(arrays, MASKS))
    ]
    assert 0.95 < np.corrcoef(*factors)[0, 1] < 1
    assert weak.decide({}).order == exact.decide({}).order


def test_a_users_pipeline_keeps_its_scores_and_a_category_is_one_purchase():
    encoder = make_column_transformer((OneHotEncoder(), ["colour"]), remainder=StandardScaler())
    own = make_pipeline(encoder, LogisticRegression()).fit(X, y)
    model = fit(SvmLinear(classifier=own))._model
    assert Svm(model.arrays).scores(encode_frame(model.problem, X)[0])[:, 0] == pytest.approx(
        own.decision_function(X)
    )
    assert model.tariff.tests == tuple(PRICES["tests"])


@pytest.mark.parametrize(
    ("own", "cause"), [(SVC().fit(NUMBERS, y), "not linear"), (SVC(), "must be a fitted")]
)
def test_a_classifier_that_does_not_fit_is_refused(own, cause):
    with pytest.raises(InputError, match=cause):
        on_numbers(SvmLinear(classifier=own))


@pytest.mark.parametrize(("share", "bought"), [(0, 0), (0.25, 1), (0.5, 2), (1, 4)])
def test_random_buys_its_share_of_what_is_missing(share, bought):
    run = fit(RandomShare(share=share)).simulate(X, y, known=X.columns == "scan")
    assert {len(order) for order in run.orders} == {bought}
    assert (run.round_ordered > 0).mean(axis=0)[:4] == pytest.approx([share] * 4, abs=0.1)


def test_a_fixed_panel_is_the_same_for_all_and_leaves_out_what_does_not_pay():
    model = fit("fixed-panel", {"age": 500, "colour": 500, "glucose": 500, "iron": 500, "scan": 1})
    assert set(model.simulate(X, y).orders) == {("scan",)}
    assert trained("fixed-panel").score(X, y) >= max(
        trained(p).score(X, y) for p in ("all", "none")
    )

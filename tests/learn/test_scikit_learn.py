"""The estimator under scikit-learn's own checks, and inside its tools."""

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier, evaluate
from tests.support.samples import clinic

EXEMPTIONS = {
    "check_classifiers_regression_target": "Any value can be a label, also 2.5. A measurement "
    "given as y is refused for having too many labels, and not as continuous.",
    "check_supervised_y_2d": "A y with one column is taken without a warning.",
    "check_n_features_in_after_fitting": "The wrong number of columns is refused, in other words.",
    "check_estimators_empty_data_messages": "An empty table is refused, in other words.",
}
X, y = clinic()
X = X[["age", "scan"]]
PRICES = {"age": 1, "scan": 30}


@pytest.mark.slow
@parametrize_with_checks(
    [AcquisitionClassifier(error_costs=100, price_each=1, random_state=0)],
    expected_failed_checks=lambda _: EXEMPTIONS,
    xfail_strict=True,
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_pipeline_that_drops_the_names_cannot_misprice_silently():
    swap = make_column_transformer(
        ("passthrough", ["scan", "age"]), verbose_feature_names_out=False
    )
    pipeline = make_pipeline(swap, AcquisitionClassifier(PRICES, 100, "none"))
    with pytest.raises(InputError, match=r"which of 'age', 'scan'.*set_output"):
        pipeline.fit(X, y)
    pipeline.set_output(transform="pandas").fit(X, y)
    assert list(pipeline[-1].feature_names_in_) == ["scan", "age"]


@pytest.mark.parametrize("costs", [[600, 200], [[0, 600], [200, 0]], np.array([600, 200])])
def test_tools_that_number_the_labels_take_costs_in_the_order_of_the_classes(costs):
    named = AcquisitionClassifier(PRICES, {"sick": 600, "well": 200}, "none")
    listed = AcquisitionClassifier(PRICES, costs, "none")
    expected = named.fit(X, y).predict(X)
    assert (expected != AcquisitionClassifier(PRICES, 1, "none").fit(X, y).predict(X)).any()
    assert (VotingClassifier([("own", listed)]).fit(X, y).predict(X) == expected).all()
    stack = StackingClassifier([("own", listed)], cv=2).fit(X, y)
    assert (stack.classes_[stack.estimators_[0].predict(X)] == expected).all()
    found = cross_val_predict(listed, X, y, cv=KFold(2), method="predict_proba")
    assert found[150:] == pytest.approx(named.fit(X[:150], y[:150]).predict_proba(X[150:]))


@pytest.mark.parametrize("labels", [("well", "sick"), (2, 10), (1, 2)])
def test_numbers_are_never_taken_for_the_sorted_labels(labels):
    estimator = AcquisitionClassifier(PRICES, dict(zip(labels, (200, 600), strict=True)))
    with pytest.raises(InputError, match=r"y has the labels '0', '1'.*costs as a list"):
        estimator.fit(X, (y == "sick").astype(int))


def test_a_list_of_costs_needs_one_for_each_label():
    with pytest.raises(InputError, match="has 3 entries, but the labels are 'sick', 'well'"):
        AcquisitionClassifier(PRICES, [1, 2, 3]).fit(X, y)


def test_one_error_cost_holds_for_every_label():
    figures = evaluate(AcquisitionClassifier(PRICES, 100, "none"), X, y, policies=["none"])
    rarer = min((y == "sick").mean(), (y == "well").mean())
    assert figures["policies"][0]["error_cost"]["mean"] == pytest.approx(100 * rarer, abs=0.5)

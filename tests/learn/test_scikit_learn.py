"""The estimator under scikit-learn's own checks, and inside its tools."""

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier, ColumnOrderWarning, evaluate
from tests.samples import clinic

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
    with pytest.warns(ColumnOrderWarning, match="taken to be 'age', 'scan'.*set_output"):
        pipeline.fit(X, y)
    pipeline.set_output(transform="pandas").fit(X, y)
    assert list(pipeline[-1].feature_names_in_) == ["scan", "age"]


@pytest.mark.parametrize("labels", [("well", "sick"), (2, 10), (1, 2)])
def test_cross_val_predict_gives_each_label_its_own_terms(labels):
    common, rare = labels
    truth = np.where(y == "sick", rare, common)
    terms = {"error_costs": {rare: 600, common: 200}, "prevalence": {rare: 0.02}}
    estimator = AcquisitionClassifier(PRICES, policy="none", **terms)
    expected = np.concatenate(
        [
            estimator.fit(X.iloc[train], truth[train]).predict_proba(X.iloc[test])
            for train, test in KFold(2).split(X)
        ]
    )
    for each in (estimator, GridSearchCV(estimator, {"budget": [5]}, cv=2, error_score="raise")):
        found = cross_val_predict(each, X, truth, cv=KFold(2), method="predict_proba")
        assert found == pytest.approx(expected)


def test_a_users_own_numbers_are_not_taken_for_the_sorted_labels():
    with pytest.raises(InputError, match="unknown label 'sick'"):
        AcquisitionClassifier(PRICES, {"sick": 600, "well": 200}).fit(X, (y == "sick").astype(int))


def test_one_error_cost_holds_for_every_label():
    figures = evaluate(AcquisitionClassifier(PRICES, 100, "none"), X, y, policies=["none"])
    rarer = min((y == "sick").mean(), (y == "well").mean())
    assert figures["policies"][0]["error_cost"]["mean"] == pytest.approx(100 * rarer, abs=0.5)

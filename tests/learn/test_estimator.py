import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier, SvmLinear
from probewise.policies import model_file
from tests.support.samples import (
    ERROR_COSTS,
    LINE_COSTS,
    LINE_LIMITS,
    PRICES,
    clinic,
    fit,
    line,
    trained,
)

X, y = clinic()
FLAT = dict.fromkeys(X, 1)


def test_a_grid_search_finds_the_cheapest_policy():
    search = GridSearchCV(
        AcquisitionClassifier(PRICES, ERROR_COSTS), {"policy": ["none", "all"]}, cv=3
    ).fit(X, y)
    assert search.best_params_ == {"policy": "all"}
    assert search.score(X, y) == -search.best_estimator_.simulate(X, y).mean_total_cost


def test_a_policys_options_are_nested_parameters():
    original = AcquisitionClassifier(PRICES, ERROR_COSTS, SvmLinear())
    changed = clone(original).set_params(policy__tests_per_round=3)
    assert (original.policy.tests_per_round, changed.get_params()["policy__tests_per_round"]) == (
        None,
        3,
    )
    with pytest.raises(NotFittedError):
        changed.decide({})


@pytest.mark.parametrize("classes", [[0, 1], [False, True], [1.0, 2.5], ["no", "yes"]])
def test_labels_keep_their_type_through_saving(classes, tmp_path):
    labels, numbers = (
        np.array(classes)[(y == "sick").astype(int)],
        X.drop(columns="colour").to_numpy(),
    )
    model = AcquisitionClassifier([1] * 4, dict.fromkeys(classes, 100), "none").fit(numbers, labels)
    model.save(tmp_path / "model")
    for each in (
        model,
        AcquisitionClassifier.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(model)),
    ):
        step = each.decide({"x3": 9.0})
        assert (step.label, type(step.label), list(step.probabilities)) == (
            classes[1],
            type(classes[1]),
            classes,
        )
        assert each.predict(numbers).dtype == labels.dtype


def test_columns_are_matched_by_name_and_an_array_takes_no_names_from_the_prices():
    assert (trained().predict(X[X.columns[::-1]]) == trained().predict(X)).all()
    with pytest.raises(InputError, match=r"X has no column names.*as a list, in column order"):
        AcquisitionClassifier(PRICES, ERROR_COSTS).fit(X.to_numpy(), y)


def test_the_default_policy_of_a_line_never_fails_a_unit_within_its_limits():
    model = AcquisitionClassifier(None, LINE_COSTS, limits=LINE_LIMITS, price_each=1).fit(*line())
    assert model.decide({}).reasons["policy"] == "limits"


def test_known_values_are_free_and_settle_their_fee():
    run = trained("all").simulate(X, y, known=X.columns == "glucose")
    assert set(run.spend) == {1 + 2 + 3.10 + 30}


def test_with_nothing_known_none_gives_the_cheapest_blind_label():
    step = trained("none").decide({})
    assert step.probabilities["sick"] == pytest.approx((y == "sick").mean())
    assert step.label == "sick"
    assert fit("none", prevalence={"sick": 0.02}).decide({}).label == "well"


def test_prices_change_for_one_decision_or_for_good_without_retraining():
    first = trained().decide({}).order[0]
    assert first not in trained().decide({}, prices={first: 10_000}).order
    dearer = trained().amend(prices={first: 10_000})
    assert first not in dearer.decide({}).order
    assert first not in clone(dearer).fit(X, y).decide({}).order
    assert trained().decide({}).order == (first,)


@pytest.mark.parametrize(
    ("arguments", "table", "labels", "cause"),
    [
        ({"prices": {"age": 1}}, X, y, "column 'colour', .* has no price"),
        ({"prices": FLAT | {"height": 1}}, X, y, "'height' has a price, but the table has no such"),
        ({"prices": FLAT | {"age": -1}}, X, y, "price of 'age': -1 is negative"),
        ({"prices": FLAT | {"age": np.nan}}, X, y, "not an amount of money"),
        ({"error_costs": {"sick": 1}}, X, y, "label 'well' has no error cost"),
        (
            {"error_costs": ERROR_COSTS | {"wel": 1}},
            X,
            y,
            "unknown label 'wel'; did you mean 'well'",
        ),
        ({"error_costs": {"sick": {}, "well": 1}}, X, y, "no error cost for giving 'well'"),
        ({"policy": "svm"}, X, y, "unknown policy"),
        ({"prevalence": {"sick": 0.5, "well": 0.6}}, X, y, "add up to 1.1"),
        ({"problem": {"budgett": 1}}, X, y, "budgett: unknown field"),
        (
            {"problem": {"tests": {"age": {"requires": ["scan"]}, "scan": {"requires": ["age"]}}}},
            X,
            y,
            "require each other",
        ),
        ({}, X, ["sick"] * len(X), "every row has the label 'sick'"),
        ({}, X.assign(colour="\x1b[32mred"), y, "column 'colour'.*control characters"),
        ({}, X, y[:5], "one label for each"),
        ({}, X, [None, *y[1:]], "row 0 has no label"),
        ({}, X.assign(age=[np.inf, *X["age"][1:]]), y, "row 0, column 'age': inf is not a finite"),
        (
            {},
            X.assign(age=[*X["age"][1:], "old"]),
            y,
            "row 299, column 'age': 'old' is not a number",
        ),
        ({}, X.assign(colour=[f"id{n}" for n in range(len(X))]), y, "PROBEWISE_MAX_CATEGORIES"),
    ],
)
def test_bad_training_input_is_refused_with_its_cause(arguments, table, labels, cause):
    with pytest.raises(InputError, match=cause):
        AcquisitionClassifier(**{"prices": FLAT, "error_costs": ERROR_COSTS} | arguments).fit(
            table, labels
        )


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"agee": 1}, "did you mean 'age'"),
        ({"age": "1,234"}, "age: '1,234' is ambiguous"),
        ({"age": True}, "not a number"),
        ({"age": np.inf}, "finite"),
    ],
)
def test_a_bad_value_is_refused_with_its_cause(values, cause):
    with pytest.raises(InputError, match=cause):
        trained().decide(values)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "damaged"),
        (lambda content: content.replace(b"5.17", b"0.17"), "damaged"),
        (lambda content: content[:-40], "cut short"),
        (lambda content: pickle.dumps({"a": 1}), "not a Probewise model"),
        (
            lambda content: content.replace(b'"format\\": 3', b'"format\\": 4', 1),
            "upgrade Probewise",
        ),
    ],
)
def test_a_model_file_that_is_not_whole_is_refused(tmp_path, spoil, cause):
    path = tmp_path / "model"
    trained().save(path)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=cause):
        AcquisitionClassifier.load(path)


def test_a_model_file_decides_without_scikit_learn(tmp_path):
    trained().save(tmp_path / "model")
    program = f"""
import json, pathlib, sys
sys.modules["sklearn"] = None
from {model_file.__name__} import Known, read_model
model = read_model(pathlib.Path(sys.argv[1])).model
print(json.dumps(model.decide([Known({{"age": 70}})])[0].reasons))
"""
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "model"])
    assert json.loads(printed) == trained().decide({"age": 70}).reasons

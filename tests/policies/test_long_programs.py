"""Test programs with very many attributes."""

import numpy as np
import pandas as pd
import pytest

from probewise.deciding.incidence import Incidence
from probewise.errors import LimitError
from probewise.learn import AcquisitionClassifier

COSTS = {"FAIL": 500, "PASS": 20}


@pytest.mark.parametrize("size", [30, 1100])  # dense, and sparse
def test_an_incidence_multiplies_as_its_matrix_does(size):
    rng = np.random.default_rng(0)
    matrix = rng.random((size, size + 1)) < 2 / size
    ones, amounts = Incidence(*matrix.nonzero(), matrix.shape), rng.random((3, size))
    assert amounts @ ones == pytest.approx(amounts @ matrix)
    assert ((amounts @ matrix > 0) @ ones.T == (amounts @ matrix > 0) @ (1.0 * matrix.T)).all()
    largest = (amounts[0][:, None] * matrix).max(axis=0)
    assert (ones.reduced(np.maximum, amounts[0], 0) == largest).all()


@pytest.fixture(scope="module")
def line():
    """Sixty units, whose 300 readings share one factor. Every sixth breaks the limit of t299."""
    rng = np.random.default_rng(0)
    readings = 0.8 * rng.normal(size=(60, 1)) + 0.6 * rng.normal(size=(60, 300))
    readings[::6, -1] = 20
    X = pd.DataFrame(readings, columns=[f"t{number:03}" for number in range(300)])
    y = np.where(readings[:, -1] > 8, "FAIL", "PASS")
    model = AcquisitionClassifier(None, COSTS, price_each=0.04, limits=dict.fromkeys(X, (-8, 8)))
    return model.fit(X, y), X, y


def test_a_long_program_is_ordered_in_rounds_that_grow_by_half(line):
    model, X, y = line
    run = model.simulate(X[:2], y[:2])
    assert (run.labels.tolist(), run.orders[0]) == (["FAIL", "PASS"], ("t299",))
    sizes = np.bincount(run.round_ordered[1])[1:].tolist()
    assert sizes == [1, 1, 1, 1, 2, 3, 4, 6, 9, 14, 21, 31, 47, 70, 89]


def test_the_shared_factor_of_more_readings_than_units_is_found(line):
    loadings = line[0]._model.arrays["loadings"]
    assert loadings.shape == (300, 1)
    assert np.abs(loadings).mean() == pytest.approx(0.8, abs=0.08)


@pytest.mark.parametrize("policy", ["auto", "svm-rbf", "agreement", "adg", "fixed-panel", "random"])
def test_a_policy_that_weighs_attributes_together_refuses_too_many(policy):
    X = pd.DataFrame(np.eye(4, 1001))
    with pytest.raises(LimitError, match="PROBEWISE_MAX_JOINT_ATTRIBUTES"):
        AcquisitionClassifier(None, 5, policy, price_each=1).fit(X, [0, 1, 0, 1])

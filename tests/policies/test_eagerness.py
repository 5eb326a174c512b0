"""How far the greedy planner goes on testing, which training fits to a large table."""

import numpy as np
import pytest

from probewise.deciding.simulation import simulate
from probewise.deciding.training_set import Training
from probewise.learn import AcquisitionClassifier
from probewise.learn.estimator import model_of
from probewise.policies.auto.network.paths import Paths, paths_of
from probewise.progress import unreported


@pytest.mark.parametrize(("last_that_pays", "first_that_loses"), [(0.5, 0.9), (1.4, 2.4)])
def test_the_eagerness_lies_between_the_steps_that_pay_and_those_that_do_not(
    last_that_pays, first_that_loses
):
    needed, changes = np.array([[1e-9, 100], [last_that_pays, -30], [first_that_loses, 30]]).T
    found = Paths(np.zeros(1), np.zeros((1, 1)), needed, changes).cheapest_eagerness()
    assert last_that_pays < found < first_that_loses


def test_a_table_that_cannot_tell_keeps_the_usual_eagerness():
    paths = Paths(np.zeros(1), np.zeros((1, 1)), np.array([1e-9]), np.array([100.0]))
    assert paths.cheapest_eagerness() == pytest.approx(1.05, rel=0.04)


def rules_of_three(size, seed):
    """A case is positive if all three readings of any of three groups are high."""
    values = np.random.default_rng(seed).random((size, 9))
    return values, (values > 0.6).reshape(-1, 3, 3).all(axis=2).any(axis=1).astype(int)


@pytest.fixture(scope="module")
def on_rules():
    estimator = AcquisitionClassifier([6] * 9, {0: 200, 1: 600}, random_state=0)
    return estimator.fit(*rules_of_three(3000, 0))


@pytest.mark.slow
def test_rules_whose_first_test_tells_little_are_followed_to_their_end(on_rules):
    # Each rule is tested until a reading is low, and a rule that is met ends the case.
    tests = (1 + 0.4 + 0.4**2) * (1 + (1 - 0.4**3) + (1 - 0.4**3) ** 2)
    assert on_rules.simulate(*rules_of_three(2000, 1)).mean_total_cost < 1.15 * 6 * tests


@pytest.mark.slow
def test_one_late_stopping_run_gives_the_cost_of_a_lower_eagerness(on_rules):
    model, (values, labels) = model_of(on_rules), rules_of_three(200, 2)
    training = Training(model.problem, values, labels, 0, values)
    eager = model.with_arrays({"stopping": np.array([2.8, 0.1])})
    paths = paths_of(eager, training, np.eye(2)[labels], np.arange(200), unreported)
    spends = set()
    for eagerness in (0.7, 1.05, 2):
        less_eager = model.with_arrays({"stopping": np.array([eagerness, 0.1])})
        run = simulate(less_eager.without_safeguards, values, labels)
        risks = (run.probabilities @ model.tariff.loss).min(axis=1)
        expected = (run.spend + (risks + run.error_cost) / 2).sum()
        assert paths.changes[paths.needed < eagerness].sum() == pytest.approx(expected)
        spends.add(run.mean_spend)
    assert len(spends) == 3


def paths_under(model, terms, values, labels, chances):
    model = model.under(model.problem.replaced(**terms))
    training = Training(model.problem, values, labels, 0, values)
    return paths_of(model, training, chances, np.arange(len(labels)), unreported)


@pytest.mark.slow
def test_a_test_that_a_rule_orders_is_on_every_path(on_rules):
    values, labels = rules_of_three(50, 2)
    rule = {"name": "always", "when": [], "order": ["x8"]}
    paths = paths_under(model_of(on_rules), {"rules": [rule]}, values, labels, np.eye(2)[labels])
    assert (paths.arrivals[:, 8] == 1).all()


@pytest.mark.slow
def test_errors_are_costed_at_the_stated_prevalence(on_rules):
    values, labels = rules_of_three(50, 2)[0], np.arange(50) % 2
    model, terms = model_of(on_rules), {"prevalence": {"1": 0.05}, "budget": 1}
    paths = paths_under(model, terms, values, labels, np.full((50, 2), 0.5))
    # No test is affordable, so all are called negative. Half of that risk is the model's own.
    own = model.arrays["prior"][1]
    assert paths.changes.mean() == pytest.approx(600 * (0.05 + own) / 2, rel=0.01)

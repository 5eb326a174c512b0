"""What holds for every policy in the registry. A new policy is tested here unasked."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from probewise.learn import AcquisitionClassifier
from probewise.policies.registry import POLICIES
from tests.support.samples import (
    LINE_POLICIES,
    Blend,
    clinic,
    estimator,
    fit,
    records,
    taking_blanks_for_failures,
    trained,
    work_up,
)

pytestmark = [
    pytest.mark.parametrize(
        "policy", [*POLICIES, pytest.param(Blend(), marks=pytest.mark.slow)], ids=str
    ),
    pytest.mark.filterwarnings("ignore:at best"),
]
X, y = clinic(40, seed=1, blanks=0.1)
PANELS = {
    "tests": {
        "visit": {"price": 0, "attributes": ["age"]},
        "look": {"price": 2, "attributes": ["colour", "age"]},
        "bloods": {"price": 6, "attributes": ["glucose", "iron"], "fees": ["draw"]},
        "iron": {"price": 3, "fees": ["draw"]},
        "scan": {"price": 9, "requires": ["bloods"]},
    },
    "fees": {"draw": 2},
}


@cache
def with_panels(policy):
    return fit(policy, PANELS)


def partly_known():
    rng = np.random.default_rng(2)
    return [
        {str(name): row[name] for name in rng.permutation(X.columns)[: i % 6]}
        for i, row in enumerate(records(X))
    ]


def test_it_never_orders_what_is_known_unobtainable_or_unavailable(policy):
    for values in partly_known():
        step = trained(policy).decide(values, unavailable=["iron"])
        assert not set(step.order) & {*values, "iron"}
        assert bool(step.order) != (step.label is not None or step.referred)
        assert sum(step.probabilities.values()) == pytest.approx(1)


def test_it_waits_while_an_order_is_open(policy):
    step = trained(policy).decide({}, pending=["age"])
    assert (step.order, step.label, step.finished) == ((), None, False)


def test_it_ends_and_deciding_step_by_step_matches_the_simulation(policy):
    run = taking_blanks_for_failures(trained(policy)).simulate(X, y)
    for index, row in enumerate(records(X)):
        ordered, last = work_up(trained(policy), row)
        assert (ordered, last.label) == (run.orders[index], run.labels[index])
        assert float(trained(policy)._model.problem.price_of(ordered)) == run.spend[index]


def test_it_never_sees_a_value_that_it_has_not_bought(policy):
    model = taking_blanks_for_failures(trained(policy))
    run, (other, _) = model.simulate(X, y), clinic(len(X), seed=9)
    again = model.simulate(X.where(run.round_ordered > 0, other), y[::-1])
    assert again.orders == run.orders
    assert (again.labels == run.labels).all()
    assert again.probabilities == pytest.approx(run.probabilities)


def test_it_decides_the_same_alone_in_a_batch_and_after_loading(policy, tmp_path):
    model, cases = trained(policy), partly_known()
    model.save(tmp_path / "model")
    alone = [model.decide(values) for values in cases]
    for steps in (
        model.decide_many(cases),
        AcquisitionClassifier.load(tmp_path / "model").decide_many(cases),
    ):
        assert steps == alone
        assert [step.reasons for step in steps] == [step.reasons for step in alone]


def test_the_same_seed_gives_the_same_file(policy, tmp_path):
    trained(policy).save(tmp_path / "one")
    fit(policy).save(tmp_path / "two")
    assert (tmp_path / "one").read_bytes() == (tmp_path / "two").read_bytes()


@pytest.mark.parametrize("budget", [0, 3, 10.27, 12])
def test_a_budget_is_never_passed(policy, budget):
    for model in (trained(policy), with_panels(policy)):
        assert model.amend(budget=budget).simulate(X, y).spend.max() <= budget
    limited = trained(policy).amend(budget=budget)
    assert all(
        limited._model.problem.price_of(work_up(limited, row)[0]) <= round(budget, 2) + 1e-9
        for row in records(X[:8])
    )


@pytest.mark.parametrize("most", [0, 1, 2])
def test_a_cap_on_rounds_is_never_passed(policy, most):
    assert with_panels(policy).amend(max_rounds=most).simulate(X, y).rounds.max() <= most


def test_a_test_comes_after_the_one_that_it_requires_and_a_fee_is_paid_once(policy):
    run = with_panels(policy).simulate(X, y)
    rounds = pd.DataFrame(run.round_ordered, columns=run.tests)
    assert rounds.query("scan > 0 and not 0 < bloods < scan").empty
    prices = (rounds > 0) @ pd.Series(
        {name: test["price"] for name, test in PANELS["tests"].items()}
    )
    assert run.spend.tolist() == (prices + 2 * (rounds["bloods"] + rounds["iron"] > 0)).tolist()


def test_it_takes_bounds_extremes_and_a_category_never_seen(policy):
    model, values = (
        trained(policy),
        {"glucose": "<0.01", "iron": 1e308, "colour": "blue", "age": ">90"},
    )
    step = model.decide(values)
    assert np.isfinite(list(step.probabilities.values())).all()
    assert step.probabilities == model.decide(values | {"colour": None}).probabilities
    assert "colour has no usable value, and counts as unknown." in step.reasons["notes"]


def test_it_learns_three_labels_under_a_cost_matrix(policy):
    if policy in LINE_POLICIES:
        pytest.skip("spec limits take two labels")
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=400)
    table = np.eye(3)[labels] * 4 + rng.normal(size=(400, 3))
    costs = {t: {g: 100 * abs(t - g) for g in range(3)} for t in range(3)}
    model = AcquisitionClassifier([1, 1, 1], costs, policy, random_state=0).fit(
        table[:300], labels[:300]
    )
    run = model.simulate(table[300:], labels[300:])
    assert (model.predict(table[300:]) == labels[300:]).mean() > 0.9
    assert run.error_cost.tolist() == (100 * abs(run.labels - labels[300:])).tolist()


def test_it_trains_on_awkward_tables(policy):
    table, labels = clinic(60, blanks=0.4)
    table, labels = table.assign(iron=7.1, scan=np.nan), np.array(["sick"] * 2 + ["well"] * 58)
    model = estimator(policy).fit(table, labels)
    assert np.isfinite(model.simulate(X, y).probabilities).all()
    assert np.isfinite(model.predict_proba(X)).all()

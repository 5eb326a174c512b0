"""Charts that are grown on tables whose best chart is known."""

import tomllib

import numpy as np
import pandas as pd
import pytest

from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier, Chart
from probewise.learn.estimator import model_of
from probewise.policies.chart.stored import CHART
from probewise.policies.chart.thresholds import roundest
from probewise.progress import unreported
from probewise.training.past_table import PastTable
from probewise.training.trainer import Trainer
from tests.support import reflex
from tests.support.charts import exported
from tests.support.samples import CLINIC_LIMITS, clinic, fit

pytestmark = pytest.mark.filterwarnings("ignore:.*alone gives every label")


def steps_of(model):
    return tomllib.loads(exported(model, "toml")).get("step", {})


def ends_of(model):
    return [a for step in steps_of(model).values() for a in step["answers"] if "next" not in a]


def two_conditions(size=390, seed=0):
    """Sick just if `cheap` is at least 40 and `dear` at least 2.5."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        rng.uniform(0, [100, 5, 1], (size, 3)).round(3), columns=["cheap", "dear", "noise"]
    )
    return X, np.where((X["cheap"] >= 40) & (X["dear"] >= 2.5), "sick", "well")


def grown(table, prices, policy="chart", **terms):
    return AcquisitionClassifier(prices, 400, policy, random_state=0, **terms).fit(*table)


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (12.47, 12.56, 12.5),
        (6, 6.1, 6.1),
        (0, 1, 1),
        (-0.3, 0.2, 0),
        (880, 1100, 1000),
        (-8.3, -7.9, -8),
        (3.1e-7, 5.2e-7, 5e-7),
    ],
)
def test_the_roundest_number_in_a_range_is_found(low, high, expected):
    assert roundest(low, high) == expected


def test_it_finds_a_rule_with_its_round_thresholds_and_asks_the_cheap_question_first():
    steps = steps_of(grown(two_conditions(), {"cheap": 1, "dear": 20, "noise": 1}, Chart(3)))
    found = [(step["ask"], step["answers"][0]["below"]) for step in steps.values()]
    assert found == [("cheap", 40), ("dear", 2.5)]


def test_in_one_round_it_orders_both_tests_together_and_no_other():
    model = grown(two_conditions(), {"cheap": 1, "dear": 20, "noise": 1}, max_rounds=1)
    run = model.simulate(*two_conditions(seed=1))
    assert set(run.orders) == {("cheap", "dear")}
    assert run.mean_error_cost < 8


def test_it_takes_the_panel_that_is_cheaper_than_its_parts():
    tests = {"cheap": 20, "dear": 20, "both": {"price": 21, "attributes": ["cheap", "dear"]}}
    model = grown(two_conditions(), {"tests": tests | {"noise": 1}})
    assert model.decide({}).order == ("both",)


@pytest.mark.parametrize("terms", [{"budget": 8}, {"max_rounds": 2}])
def test_it_is_grown_within_its_terms_so_that_they_refer_nobody(terms):
    run = fit("chart", **terms).simulate(*clinic(seed=2))
    assert (run.referred.sum(), run.mean_spend > 0) == (0, True)


def test_a_test_that_is_not_worth_its_price_gives_a_chart_of_one_end():
    model = grown(two_conditions(), dict.fromkeys(["cheap", "dear", "noise"], 500))
    assert (steps_of(model), model.decide({}).label) == ({}, "well")


@pytest.mark.parametrize("most", [2, 5])
def test_it_has_at_most_so_many_ends(most):
    assert 2 <= len(ends_of(fit(Chart(most)))) <= most


@pytest.mark.parametrize("most", [0, 257, 2.5])
def test_an_impossible_number_of_ends_is_refused(most):
    with pytest.raises(InputError, match="max_ends: must be a whole number from 1 to 256"):
        fit(Chart(most))


def test_it_tells_four_labels_apart_by_named_categories_and_draws_equal_parts_once():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"site": rng.choice(list("abcd"), 390), "flag": rng.choice(["no", "yes"], 390)}
    )
    y = X["site"].map({"a": "w", "c": "w", "b": "x", "d": "x"}) + X["flag"]
    model = grown((X, y), {"site": 1, "flag": 1})
    assert model.simulate(X, y).mean_error_cost == 0
    sets = {tuple(a["one_of"]) for step in steps_of(model).values() for a in step["answers"]}
    assert sets == {("a", "c"), ("b", "d"), ("no",), ("yes",)}


def test_a_subtree_that_two_answers_share_is_one_step():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(["no", "yes"], (390, 3)), columns=["a", "b", "c"])
    y = ((X["a"] == "yes") | (X["b"] == "yes")) & (X["c"] == "yes")
    model = grown((X, y), {"a": 1, "b": 1, "c": 30})
    assert sorted(step["ask"] for step in steps_of(model).values()) == ["a", "b", "c"]
    assert exported(model, "svg").count("Go on at step") == 1


def test_a_common_failure_gets_an_answer_and_a_rare_one_is_referred():
    X, y = two_conditions()
    X.loc[(y == "well") & (X.index % 3 == 0), "cheap"] = np.nan
    X.loc[:3, "dear"] = np.nan
    model = grown((X, y), {"cheap": 1, "dear": 20, "noise": 1}, blank="unobtainable")
    assert model.decide({"cheap": None}).label == "well"
    assert model.decide({"cheap": 80, "dear": None}).referred


def test_it_refers_where_a_person_is_cheaper_than_a_guess():
    model = fit(
        "chart", {"age": 1, "colour": 2, "glucose": 5, "iron": 3, "scan": 300}, referral_cost=60
    )
    assert {end.get("label", "refer") for end in ends_of(model)} == {"sick", "well", "refer"}


def test_a_label_to_be_confirmed_has_no_end():
    model = reflex.estimator("chart", confirm=["deficient"]).fit(reflex.table())
    assert {end.get("label", "measure") for end in ends_of(model)} == {"replete", "measure"}
    assert model.decide(reflex.ANAEMIC).order == ("ferritin",)
    assert model.decide(reflex.NORMAL).label == "replete"


@pytest.mark.parametrize("when", [[], {"attribute": "glucose", "above": 105}])
def test_it_leaves_the_rounds_that_a_rule_takes(when):
    prices = {
        "age": 1,
        "colour": {"price": 2, "requires": ["age"]},
        "glucose": 5,
        "iron": 3,
        "scan": 9,
    }
    rules = [{"name": "look", "when": when, "order": ["colour"]}]
    run = fit("chart", {"tests": prices}, max_rounds=3, problem={"rules": rules}).simulate(
        *clinic(seed=2)
    )
    assert not run.referred.any()


def test_no_chart_is_grown_for_a_line():
    with pytest.raises(InputError, match="would fail units that are within their spec limits"):
        fit("chart", limits=CLINIC_LIMITS, problem={"fail_label": "sick"})


def test_a_chart_is_the_same_whichever_sizes_were_grown_before_it():
    X, y = clinic(300)
    problem = model_of(grown((X, y), dict.fromkeys(X, 5), "none")).problem
    table = PastTable.of(problem, X, np.unique(y, return_inverse=True)[1], "not-ordered", None)

    def chart_after(*earlier):
        trainer = Trainer(table, X, seed=0)
        return [trainer.fit(Chart(ends), unreported) for ends in (*earlier, 8)][-1].arrays[CHART]

    assert np.array_equal(chart_after(), chart_after(32, 4))

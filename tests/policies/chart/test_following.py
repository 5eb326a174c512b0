"""What a case goes through under a chart that is written by hand."""

import numpy as np
import pytest

from tests.support import reflex
from tests.support.charts import BY_HAND, by_hand, by_hand_label, model_from
from tests.support.samples import PRICES, clinic, records, trained

RULE = (reflex.EXAMPLES / "our-rule.toml").read_text()


def test_every_case_ends_where_the_chart_says():
    X, y = clinic(200, seed=5)
    run = by_hand().simulate(X, y)
    assert list(run.labels) == [by_hand_label(row) for row in records(X)]
    assert set(run.causes) == {None, "policy"}
    assert set(run.orders) == {("glucose",), ("glucose", "colour"), ("glucose", "colour", "scan")}


@pytest.mark.parametrize(
    ("values", "summary"),
    [
        ({}, "The chart starts here: run glucose."),
        ({"glucose": 94.9}, "glucose is below 95, so label well."),
        ({"glucose": 125}, "glucose is at least 95 and at most 125, so run colour."),
        ({"glucose": ">125"}, "glucose is above 125, so label sick."),
        (
            {"glucose": 95, "colour": None, "scan": 1},
            "glucose is at least 95 and at most 125, colour could not be obtained, and scan is at "
            "least 1 and below 1.5, so refer to a person.",
        ),
        (
            {"glucose": 95, "colour": "red", "scan": "<2"},
            "glucose is at least 95 and at most 125, colour is jaune pâle or red, and scan is a "
            "bound that fits several answers, so label sick.",
        ),
    ],
)
def test_the_reason_is_the_path(values, summary):
    assert by_hand().decide(values).reasons["summary"] == summary


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        ({"glucose": None}, {}, "missing-test"),
        ({"glucose": "<100"}, {}, "missing-value"),
        ({"glucose": 100}, {"unavailable": ["colour"]}, "missing-test"),  # in spite of `failed`
        ({"glucose": 9000}, {}, "unusual-value"),
    ],
)
def test_a_question_that_cannot_be_answered_goes_to_a_person(values, options, cause):
    decision = by_hand().decide(values, **options)
    assert (decision.referred, decision.reasons["referral"]["cause"]) == (True, cause)


def test_a_test_over_the_budget_refers_the_case():
    decision = by_hand().amend(budget=20).decide({"glucose": 100, "colour": "red"})
    assert decision.reasons["referral"] == {
        "cause": "missing-test",
        "attributes": [],
        "tests": ["scan"],
    }


def test_no_amended_cost_overrules_a_chart():
    X, y = clinic(100, seed=6)
    terms = {
        "error_costs": {"sick": 1, "well": 9000},
        "referral_cost": 0.5,
        "prices": {"scan": 999},
    }
    before, after = (model.simulate(X, y) for model in (by_hand(), by_hand().amend(**terms)))
    assert (list(after.labels), after.orders) == (list(before.labels), before.orders)


def test_a_step_keeps_its_test_when_another_becomes_cheaper():
    panel = {"bloods": {"price": 9, "attributes": ["glucose", "iron"]}}
    model = model_from(BY_HAND, prices=PRICES | {"tests": PRICES["tests"] | panel})
    assert model.amend(prices={"bloods": 1}).decide({}).order == ("glucose",)


def test_rules_come_before_the_chart():
    rules = [
        {"name": "always", "order": ["iron"]},
        {"name": "low", "when": {"attribute": "iron", "below": 9}, "label": "sick"},
    ]
    model = by_hand().amend(rules=rules)
    assert model.decide({}).order == ("iron",)
    assert model.decide({"iron": 8, "glucose": 80}).label == "sick"
    assert model.decide({"iron": 15, "glucose": 80}).label == "well"


def test_a_step_runs_its_tests_together_after_those_that_they_require():
    prices = PRICES | {"tests": PRICES["tests"] | {"colour": {"price": 2, "requires": ["age"]}}}
    text = BY_HAND.replace('ask = "glucose"', 'ask = "glucose"\nrun = ["glucose", "iron"]')
    model = model_from(text, prices=prices)
    assert model.decide({}).order == ("glucose", "iron")
    assert model.decide({"glucose": 100, "iron": 12}).order == ("age",)
    assert model.decide({"glucose": 100}).order == ("age",)  # the step's value was there


def test_the_defining_test_is_run_just_where_the_chart_says_and_is_final():
    model = model_from(RULE, (reflex.table(),), reflex.estimator)
    wanted = model.decide(reflex.ANAEMIC)
    assert wanted.reasons["summary"] == "hgb is below 12 g/dL, so run ferritin."
    assert model.decide(reflex.ANAEMIC | {"ferritin": 40}).label == "replete"
    assert model.decide(reflex.ANAEMIC | {"ferritin": None}).referred
    skipped = model.decide(reflex.IN_DOUBT)
    assert (skipped.label, skipped.reasons["basis"]) == ("replete", "predicted")
    assert model.decide(reflex.IN_DOUBT | {"mcv": None}).order == ("ferritin",)
    assert model.amend(confirm=["replete"]).decide(reflex.IN_DOUBT).order == ("ferritin",)


@pytest.mark.parametrize("make", [by_hand, lambda: trained("chart").amend(budget=12)])
def test_a_remembered_decision_is_the_one_that_would_be_made_afresh(make):
    model, rng = make(), np.random.default_rng(0)
    rows = records(clinic(300, seed=7, blanks=0.05)[0])
    for row in rows[::10]:
        row |= {"glucose": rng.choice([95, 9000, -5]).item(), "colour": rng.choice(["RED", "blue"])}
    cases = [dict(list(row.items())[rng.integers(4) : rng.integers(2, 6)]) for row in rows]
    afresh = model.decide_many(cases)
    alone = [model.decide(case) for case in cases]
    assert alone == afresh
    assert [each.reasons for each in alone] == [each.reasons for each in afresh]

"""A case that stops because of a limit says which test was wanted, and what it was worth."""

import numpy as np
import pandas as pd
import pytest

from probewise.learn import AcquisitionClassifier
from tests.support.samples import trained

# The scan settles the label. Half of the cases are sick, so a blind label costs 200 / 2.
SICK = np.arange(2000) % 2 == 0
TABLE = pd.DataFrame({"scan": np.where(SICK, "dark", "clear")}), np.where(SICK, "sick", "well")
LIMITS = [
    ({"unavailable": ["scan"]}, {}, "unavailable", "it is unavailable"),
    ({}, {"unavailable": ["scan"]}, "unavailable", "it is unavailable"),
    ({"budget": 29}, {}, "budget", "it is over the budget"),
    ({"max_rounds": 1}, {"rounds": 1}, "rounds", "it is past the last round"),
]


@pytest.fixture(scope="module")
def model():
    model = AcquisitionClassifier({"scan": 30}, {"sick": 600, "well": 200}, random_state=0)
    with pytest.warns(UserWarning, match="alone gives every label"):
        return model.fit(*TABLE)


@pytest.mark.parametrize(("terms", "state", "cause", "words"), LIMITS)
def test_the_reason_is_the_limit_and_gives_the_saving(model, terms, state, cause, words):
    reasons = model.amend(**terms).decide({}, **state).reasons
    (test,) = reasons["ruled_out"]
    assert test == {
        "test": "scan",
        "cause": cause,
        "price": "30.00",
        "expected_saving": pytest.approx(100, abs=3),
    }
    action = "Refer to a person." if cause == "unavailable" else "Label sick."
    assert reasons["summary"] == (
        f"{action} The model would order scan, but {words}. "
        f"It would have saved {test['expected_saving']:.2f} for 30.00."
    )


@pytest.mark.parametrize(("terms", "state"), [limit[:2] for limit in LIMITS])
def test_a_limit_is_not_blamed_for_a_test_that_is_too_dear_anyway(model, terms, state):
    reasons = model.amend(prices={"scan": 150}, **terms).decide({}, **state).reasons
    assert reasons["summary"] == "Label sick. No test is worth its price."
    assert "ruled_out" not in reasons


def test_a_referral_for_want_of_a_test_names_the_test(model):
    decision = model.amend(referral_cost=60, unavailable=["scan"]).decide({})
    assert decision.reasons["summary"].startswith(
        "Refer to a person. The model would order scan, but it is unavailable."
    )


@pytest.mark.parametrize("policy", ["all", "adg", "svm-linear", "fixed-panel"])
def test_every_kind_of_policy_names_the_limit(policy):
    reasons = trained(policy).amend(budget=0).decide({}).reasons
    assert "but it is over the budget" in reasons["summary"]


def test_a_blank_that_nobody_paid_for_leaves_its_fee_in_the_price_of_other_tests():
    def price_of_iron(values, **options):
        candidates = trained("all").decide(values, **options).reasons["candidates"]
        return next(each["price"] for each in candidates if each["test"] == "iron")

    assert price_of_iron({"glucose": None}, ordered=[]) == "5.20"
    assert price_of_iron({"glucose": None}, ordered=["glucose"]) == "3.10"
    assert price_of_iron({"glucose": 90}, ordered=[]) == "3.10"

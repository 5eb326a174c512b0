"""A case that the training does not cover goes to a person, with the reason."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier, evaluate
from probewise.learn.evaluation.findings import Findings
from probewise.learn.evaluation.report import render_report
from tests.support.samples import (
    GOOD_UNIT,
    Blend,
    clinic,
    estimator,
    fit_line,
    line,
    records,
    trained,
    trained_line,
    work_up,
)

pytestmark = pytest.mark.filterwarnings("ignore:at best")
CLEAR = {"age": 70, "colour": "red", "glucose": 150, "iron": 7, "scan": 4.5}
IN_DOUBT = {"age": 52, "colour": "jaune pâle", "glucose": 108, "iron": 14}
POLICIES = ["auto", Blend(), "svm-linear", "adg", "all", "fixed-panel", "agreement"]
each_policy = pytest.mark.parametrize("policy", POLICIES, ids=str)


def referral(cause, attributes=(), tests=()):
    return {"cause": cause, "attributes": [*attributes], "tests": [*tests]}


@cache
def reflex(failures=0.0):
    """The scan nearly settles the label, and is worth its price. Age is free, and useless."""
    rng = np.random.default_rng(0)
    sick = rng.random(600) < 0.3
    scan = pd.Series(np.where(sick, "dark", "clear")).mask(rng.random(600) < failures, "QNS")
    sick[:2] = ~sick[:2]  # or it would define the label
    X = pd.DataFrame({"age": rng.integers(20, 50, 600), "scan": scan})
    model = AcquisitionClassifier({"age": 0, "scan": 30}, [600, 200], random_state=0)
    return model.fit(X, np.where(sick, "sick", "well"))


@each_policy
def test_a_test_that_is_still_worth_its_price_and_cannot_be_had_refers_the_case(policy):
    model = trained(policy)
    for decision, words in (
        (model.decide(IN_DOUBT | {"scan": None}), "its value could not be obtained"),
        (model.decide(IN_DOUBT, unavailable=["scan"]), "it is unavailable"),
        (model.amend(unavailable=["scan"]).decide(IN_DOUBT), "it is unavailable"),
    ):
        assert (decision.label, decision.referred) == (None, True)
        assert decision.reasons["referral"] == referral("missing-test", tests=["scan"])
        assert f"The model would order scan, but {words}." in decision.reasons["summary"]


@pytest.mark.parametrize("policy", ["auto", Blend(), "adg", "all", "fixed-panel"], ids=str)
def test_a_lost_test_that_could_not_change_a_clear_case_does_not(policy):
    rest = {name: value for name, value in CLEAR.items() if name != "age"}
    assert trained(policy).decide(rest | {"age": None}).label == "sick"
    assert trained(policy).amend(unavailable=["age"]).decide(rest).label == "sick"


def test_the_money_and_the_round_that_a_failed_test_took_do_not_hide_it():
    for terms in ({"budget": 30}, {"max_rounds": 1}):
        assert reflex().amend(**terms).decide({"age": 30, "scan": None}, rounds=1).referred


def test_a_lost_test_that_was_never_within_reach_or_is_too_dear_refers_nothing():
    for terms in ({"budget": 29}, {"prices": {"scan": 500}}):
        assert reflex().amend(unavailable=["scan"], **terms).decide({"age": 30}).label == "sick"


def test_a_free_test_that_failed_must_matter_to_refer_a_case():
    assert reflex().decide({"age": None, "scan": "clear"}).label == "well"
    assert reflex().amend(prices={"scan": 0}).decide({"age": 30, "scan": None}).referred


def test_failures_that_were_common_in_training_are_covered_but_an_outage_is_not():
    assert reflex(0.02).decide({"age": 30, "scan": None}).referred
    assert (
        reflex(0.2)
        .decide({"age": 30, "scan": None})
        .reasons["summary"]
        .startswith("Label sick. scan could not be obtained, as was common in training")
    )
    assert reflex(0.2).amend(unavailable=["scan"]).decide({"age": 30}).referred
    assert reflex(0.2).decide({"age": 30}, unavailable=["scan"]).referred
    required = reflex(0.2).amend(rules=[{"name": "always", "order": ["scan"]}])
    assert required.decide({"age": 30, "scan": None}).referred


def test_a_reinstated_test_must_give_a_reading_wherever_it_applies():
    X, y = line()
    X.loc[::10, "leakage"] = np.nan
    model = fit_line((X, y)).amend(reinstated=["leakage", "trim"])
    assert model.decide(GOOD_UNIT | {"leakage": None}).referred
    assert model.decide(GOOD_UNIT | {"trim": None}).referred
    assert model.decide(GOOD_UNIT | {"supply": 3.25, "trim": None}).label == "PASS"


def test_a_unit_that_breaks_a_limit_fails_in_a_simulation_whatever_else_it_is():
    X, y = line()
    run = fit_line((X.assign(revision=3), y)).simulate(X.assign(revision=4), y)
    assert (run.referred == (y == "PASS")).all()


def test_a_test_that_a_rule_requires_refers_the_case_however_it_is_lost():
    model = reflex().amend(rules=[{"name": "always", "order": ["age"]}])
    failed = model.decide({"age": None, "scan": "clear"}).reasons
    assert failed["referral"] == referral("missing-test", tests=["age"])
    assert "A rule requires age, but its value could not be obtained." in failed["summary"]
    down = model.decide({"scan": "clear"}, unavailable=["age"])
    assert down.reasons["referral"] == referral("rule", tests=["age"])


def test_a_unit_without_a_reading_names_it_also_where_every_test_is_run():
    model = trained_line().amend(mode="order-everything")
    reasons = model.decide(GOOD_UNIT | {"ripple": None}).reasons
    assert reasons["referral"] == referral("policy", ["ripple"])
    assert "no reading" in reasons["summary"]


def test_a_test_that_pays_only_with_a_lost_one_names_the_lost_one():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(["on", "off"], (600, 2)), columns=["a", "b"])
    model = AcquisitionClassifier([1, 1], 100, random_state=0).fit(X, X["a"] == X["b"])
    assert model.decide({"a": None}).reasons["referral"] == referral("missing-test", tests=["a"])


@each_policy
@pytest.mark.parametrize("glucose", [26123002, 7.3, -999, ">5000", "<2"])
def test_no_label_rests_on_a_value_far_outside_training_until_it_is_confirmed(policy, glucose):
    values = CLEAR | {"glucose": glucose}
    decision = trained(policy).decide(values)
    assert decision.reasons["referral"] == referral("unusual-value", ["glucose"])
    assert trained(policy).decide(values, confirmed=["age"]).referred
    assert trained(policy).decide(values, confirmed=["glucose"]).label is not None


def test_the_reason_gives_the_value_and_the_range_of_training():
    seen = clinic()[0]["glucose"]
    assert trained().decide(CLEAR | {"glucose": 26123002}).reasons["summary"] == (
        "Refer to a person. glucose is 26123002, far outside the values of training, "
        f"{seen.min():g} to {seen.max():g}. Confirm or correct it."
    )


def test_values_a_little_outside_training_and_bounds_that_reach_into_it_are_ordinary():
    seen = clinic()[0]["glucose"]
    for glucose in (seen.max() * 1.3, seen.min() * 0.7, "<70", ">2", "<5000"):
        assert not trained("all").decide(CLEAR | {"glucose": glucose}).referred


@pytest.mark.parametrize("draw", ["normal", "lognormal", "exponential", "uniform"])
@pytest.mark.filterwarnings("ignore:.*far from all")
def test_under_one_percent_of_ordinary_cases_are_referred_for_their_values(draw):
    X = getattr(np.random.default_rng(0), draw)(size=(5200, 20))
    y = np.arange(5200) % 2
    model = AcquisitionClassifier([1] * 20, 100, "all").fit(X[:200], y[:200])
    assert model.simulate(X[200:], y[200:]).referred.mean() < 0.01


@pytest.mark.filterwarnings("ignore:.*far from all")
def test_a_typing_error_in_training_does_not_widen_the_range_but_a_rare_labels_values_do():
    X, y = clinic(1000)
    X.loc[0, "glucose"], X.loc[1:15, "iron"], y[1:16] = 26123001, np.arange(200, 215), "rare"
    model = AcquisitionClassifier(None, 100, "all", price_each=1).fit(X, y)
    assert model.decide(CLEAR | {"glucose": 26123002}).referred
    assert model.decide(CLEAR | {"iron": 205}).label == "rare"


@pytest.mark.filterwarnings("ignore:.*far from all")
@pytest.mark.parametrize("policy", ["all", "svm-linear"])
def test_a_typing_error_in_training_does_not_make_its_attribute_useless(policy):
    X, y = clinic()
    X.loc[0, "scan"] = 26123001
    X_new, y_new = clinic(500, seed=1)
    right = [
        each.predict(X_new) == y_new for each in (estimator(policy).fit(X, y), trained(policy))
    ]
    assert np.mean(right[0]) > np.mean(right[1]) - 0.02


def test_a_table_that_was_cut_off_at_an_age_is_not_for_much_older_or_younger_cases():
    X, y = clinic(2000)
    X["age"] = np.random.default_rng(0).integers(20, 50, 2000)
    model = estimator("all").fit(X, y)
    ages = [10, 19, 51, 60]
    assert [model.decide(CLEAR | {"age": age}).referred for age in ages] == [
        True,
        False,
        False,
        True,
    ]


def test_a_broken_spec_limit_fails_a_unit_at_once_and_no_unit_passes_on_a_wild_reading():
    assert trained_line().decide({"ripple": 26123002}).label == "FAIL"
    assert trained_line().decide({"ripple": -900, "contact": 9}).label == "FAIL"
    ordered, last = work_up(trained_line(), GOOD_UNIT | {"ripple": -900})
    assert ordered == ("ripple", "contact")
    assert last.reasons["referral"] == referral("unusual-value", ["ripple"])


def test_a_hard_limit_takes_the_values_that_it_was_written_for_and_no_barcode():
    rule = {"name": "high", "when": {"attribute": "glucose", "above": 200}, "label": "sick"}
    model = trained().amend(rules=[rule])
    assert model.decide({"glucose": 900}).label == "sick"
    assert model.decide({"glucose": 900, "age": 26123002}).label == "sick"
    assert model.decide({"glucose": 26123002}).referred


def test_what_the_service_would_refuse_gets_no_label():
    assert trained().decide(CLEAR | {"colour": "mauve"}).reasons["referral"] == referral(
        "invalid-value", ["colour"]
    )
    bounded = trained("all").amend(attributes={"age": {"range": [0, 100]}})
    assert bounded.decide(CLEAR | {"age": 101}).reasons["referral"]["cause"] == "invalid-value"
    run = bounded.simulate(pd.DataFrame([CLEAR | {"age": 101}, CLEAR]), ["sick"] * 2)
    assert run.causes.tolist() == ["invalid-value", None]


def test_a_category_that_is_declared_and_was_never_seen_is_unusual():
    problem = {"attributes": {"colour": {"categories": ["blue"]}}}
    model = estimator("all", problem=problem).fit(*clinic())
    assert model.decide(CLEAR | {"colour": "blue"}).reasons["referral"] == referral(
        "unusual-value", ["colour"]
    )


@pytest.mark.parametrize("policy", ["auto", "all"])
def test_deciding_simulating_and_evaluating_refer_the_same_cases(policy):
    X, y = clinic(120, seed=1)
    X = X.astype(object)
    X.loc[:9, "scan"], X.loc[10:19, "glucose"], X.loc[20:29, "colour"] = "QNS", 7.3, "mauve"
    rows = records(X.replace("QNS", None))
    ends = [work_up(trained(policy), row)[1] for row in rows]
    causes = [end.reasons["referral"]["cause"] if end.referred else None for end in ends]
    assert trained(policy).simulate(X, y).causes.tolist() == causes
    figures = evaluate(trained(policy), X, y, prefit=True)
    counts = figures["policies"][0]["referrals"] | {"invalid-value": figures["not_scored"]["cases"]}
    assert counts == {cause: causes.count(cause) for cause in set(causes) - {None}}
    assert len(counts) == 3
    page = render_report(figures, "mishaps")
    assert f"{counts['missing-test']} for a test that is worth its price and cannot be had" in page


@pytest.mark.parametrize(
    ("woman", "man", "cause"), [("female", "male", "invalid-value"), (2, 1, "unusual-value")]
)
def test_a_model_of_women_scores_no_men_and_its_report_says_whom_it_is_for(woman, man, cause):
    X, y = clinic()
    model = AcquisitionClassifier(None, [600, 200], "svm-linear", price_each=1, random_state=0)
    model.fit(X.assign(sex=woman), y)
    X, y = clinic(100, seed=1)
    X["sex"] = [man] * 30 + [woman] * 70
    assert model.simulate(X, y).causes.tolist() == [cause] * 30 + [None] * 70
    figures = evaluate(model, X, y, prefit=True)
    assert figures["not_scored"] == {"cases": 30, "attributes": {"sex": 30}}
    assert figures["policies"] == evaluate(model, X[30:], y[30:], prefit=True)["policies"]
    assert figures["blanks"]["share"] == 0
    with pytest.raises(InputError, match="no case is left to score"):
        evaluate(model, X[:30], y[:30], prefit=True)
    ages = X["age"][30:]
    stated = f"Validated on 70 cases with sex only {woman}; age {ages.min():g} to {ages.max():g};"
    assert Findings.about(figures).population[0].startswith(stated)
    page = render_report(figures, "men")
    assert stated in page
    assert "30 cases are not scored, and would get no label." in page


def test_a_report_warns_of_cases_that_the_model_was_trained_on():
    X, y = clinic()
    X[40:], y[40:] = (part[40:] for part in clinic(seed=1))
    findings = Findings.about(evaluate(trained(), X, y, prefit=True))
    assert "The model was trained on 40 of these cases" in findings.warnings[0]


def test_a_referral_is_no_saving_unless_it_has_a_cost_of_its_own():
    X = pd.DataFrame({"age": [30, 30], "scan": "QNS"})
    run = reflex().simulate(X, ["sick", "well"])
    assert (run.referred.tolist(), run.error_cost.tolist()) == ([True, True], [0, 200])
    priced = reflex().amend(referral_cost=90).simulate(X, ["sick", "well"])
    assert priced.error_cost.tolist() == [90, 90]

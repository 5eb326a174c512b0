import pytest

from probewise.errors import InputError
from tests.support.samples import clinic, trained

MANDATORY = {"name": "intake", "order": ["age", "colour"]}
REFLEX = {"name": "reflex", "when": {"attribute": "glucose", "above": 126}, "order": ["scan"]}
LIMIT = {"name": "limit", "when": [{"attribute": "iron", "below": 5}], "label": "well"}


def ruled(*rules, policy="none", **terms):
    return trained(policy).amend(rules=list(rules), **terms)


def test_mandatory_tests_come_first_whatever_the_budget_and_the_decision_names_the_rule():
    step = ruled(MANDATORY, policy="svm-linear", budget=0).decide({"age": 50})
    assert (step.order, step.reasons["by"], step.reasons["rules"]) == (
        ("colour",),
        "rule",
        ["intake"],
    )


@pytest.mark.parametrize(
    ("value", "fires"),
    [
        (127, True),
        (126, False),
        (">126", True),
        (">=126", False),
        (">100", False),
        ("<200", False),
        (None, False),
    ],
)
def test_a_rule_fires_only_when_its_condition_certainly_holds(value, fires):
    assert ruled(REFLEX).decide({"glucose": value}).order == (("scan",) if fires else ())


def test_a_rule_acts_while_orders_are_open():
    assert ruled(REFLEX).decide({"glucose": 200}, pending=["age"]).order == ("scan",)
    assert ruled(REFLEX).decide({"glucose": 200}, pending=["scan"]).order == ()


def test_a_limit_forces_its_label_over_the_model_and_over_other_rules():
    model, (X, y) = ruled(MANDATORY, LIMIT), clinic(20)
    assert trained("none").decide({"iron": "<2"}).label == "sick"
    step = model.decide({"iron": "<2"}, pending=["scan"])
    assert (step.label, step.order, step.reasons["rules"]) == ("well", (), ["limit"])
    assert set(model.predict(X.assign(iron=1))) == {"well"}
    assert set(model.simulate(X.assign(iron=1), y, known=X.columns == "iron").labels) == {"well"}


def test_a_case_is_referred_when_a_required_test_cannot_be_had():
    step = ruled(MANDATORY).decide({"age": 50}, unavailable=["colour"])
    assert (step.referred, step.label, step.reasons["rules"]) == (True, None, ["intake"])


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (REFLEX | {"order": ["scam"]}, "unknown test 'scam'"),
        (REFLEX | {"when": {"attribute": "colour", "above": 1}}, "is a category; use one_of"),
        (REFLEX | {"when": {"attribute": "colour", "one_of": ["blue"]}}, "unknown category 'blue'"),
        (REFLEX | {"when": "__import__('os')"}, "rules.0.when"),
        (LIMIT | {"when": []}, "needs a condition"),
    ],
)
def test_a_faulty_rule_is_refused(rule, cause):
    with pytest.raises(InputError, match=cause):
        ruled(rule)

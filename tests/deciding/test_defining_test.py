"""Values in hand, and a test that defines the label, in the library."""

import numpy as np
import pytest

from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier
from probewise.policies.registry import POLICIES
from tests.support import reflex
from tests.support.reflex import ANAEMIC, IN_DOUBT, NORMAL
from tests.support.samples import LINE_POLICIES

COSTS = {"deficient": 300, "replete": 60}


def labels_of(table):
    return np.where(table["ferritin"] < 15, "deficient", "replete")


@pytest.mark.parametrize("policy", sorted(set(POLICIES) - set(LINE_POLICIES)))
def test_a_measured_value_is_final_under_every_policy(policy):
    model, new = reflex.trained(policy), reflex.table(300, seed=2)
    for values, ferritin, label in [(NORMAL, 14.9, "deficient"), (ANAEMIC, 15, "replete")]:
        decision = model.decide(values | {"ferritin": ferritin})
        assert (decision.label, decision.probabilities[label]) == (label, 1)
        assert decision.reasons["basis"] == "measured"
    run = model.simulate(new)
    measured = run.round_ordered[:, 0] > 0
    assert (run.labels == labels_of(new))[measured & ~run.referred].all()
    assert np.array_equal(run.spend, 13.63 * measured)


def test_auto_skips_clear_cases_and_costs_less_than_always_testing():
    model = reflex.trained()
    assert [model.decide(each).order for each in (NORMAL, IN_DOUBT)] == [(), ("ferritin",)]
    assert "predicted, not measured" in model.decide(NORMAL).reasons["summary"]
    assert model.simulate(reflex.table(2000, seed=2)).mean_total_cost < 0.8 * 13.63


@pytest.mark.parametrize(
    ("ferritin", "label", "cause"),
    [
        ("<5", "deficient", None),
        (5000, "replete", None),
        (0.5, "deficient", None),
        (">15", "replete", None),
        ("<30", None, "missing-value"),
        ("QNS", None, "missing-test"),
        (26123002, None, "unusual-value"),
    ],
)
def test_only_a_result_that_settles_the_condition_gives_the_label(ferritin, label, cause):
    decision = reflex.trained().decide(IN_DOUBT | {"ferritin": ferritin})
    assert (decision.label, decision.reasons.get("referral", {}).get("cause")) == (label, cause)


def test_nothing_is_ordered_until_the_values_in_hand_are_there():
    decision = reflex.trained("all").decide({"age": 31, "sex": "F", "mcv": 85})
    assert (decision.order, decision.finished) == ((), False)
    assert decision.reasons["awaited"] == ["hgb", "rdw"]


def test_a_label_that_must_be_confirmed_is_never_predicted():
    model = reflex.trained()
    assert model.decide(ANAEMIC).label == "deficient"
    careful = model.amend(confirm=["deficient"])
    assert careful.decide(ANAEMIC).order == ("ferritin",)
    assert careful.decide(ANAEMIC, unavailable=["ferritin"]).referred
    assert careful.amend(budget=1).decide(ANAEMIC).referred
    run = careful.simulate(reflex.table(1000, seed=2))
    assert (run.spend[run.labels == "deficient"] > 0).all()


def test_a_price_on_values_in_hand_is_part_of_no_spend():
    tests = {"count": {"price": 7.77, "attributes": ["hgb", "mcv", "rdw"]}}
    terms = {"tests": tests | {"ferritin": {"price": 13.63}}, "known": ["age", "sex", "count"]}
    run = reflex.estimator("all", **terms).fit(reflex.table()).simulate(reflex.table())
    assert (run.tests, run.mean_spend) == (("ferritin",), pytest.approx(13.63))


def test_a_cheap_test_comes_first_where_it_can_save_the_dear_one():
    prices = {"rdw": {"price": 1}, "ferritin": {"price": 13.63}}
    terms = {"tests": prices, "known": ["age", "sex"], "attributes": {}}
    model = reflex.estimator(**terms).fit(reflex.table())
    start = {"age": 62, "sex": "F"}
    assert model.decide(start).order == ("rdw",)
    assert model.decide(start | {"rdw": 12}).label == "replete"
    assert model.decide(start | {"rdw": 14}).order == ("ferritin",)


def test_labels_that_contradict_the_definition_stop_training():
    table = reflex.table()
    with pytest.raises(InputError, match="has the label 'deficient', but its ferritin gives"):
        reflex.estimator("all").fit(table, np.where(table["ferritin"] < 30, *COSTS))


def test_an_attribute_that_gives_every_label_is_final_even_if_nobody_says_so():
    table = reflex.table().drop(columns="sex")
    below, above = (
        table["ferritin"][lambda f: f < 15].max(),
        table["ferritin"][lambda f: f >= 15].min(),
    )
    model = AcquisitionClassifier(
        {"ferritin": 13.63}, COSTS, known=list(table)[:-1], random_state=0
    )
    with pytest.warns(UserWarning, match="'ferritin' alone gives every label"):
        model.fit(table, labels_of(table))
    normal = {name: NORMAL[name] for name in list(table)[:-1]}
    given = [
        model.decide(normal | {"ferritin": f}).label for f in (below, (below + above) / 2, above)
    ]
    assert given == ["deficient", None, "replete"]
    with pytest.raises(InputError, match="cannot be in hand"):
        model.set_params(prices={"hgb": 1}, known=["age", "mcv", "rdw", "ferritin"]).fit(
            table, labels_of(table)
        )

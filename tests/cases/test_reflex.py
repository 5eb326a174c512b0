"""A reflex case's way through the state machine."""

from operator import methodcaller as step

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from probewise.cases import inputs
from probewise.cases.announcements import announce
from tests.cases.bench import Bench, types
from tests.support import reflex
from tests.support.reflex import ANAEMIC, IN_DOUBT, NORMAL

DAY = 24 * 60


def standing(bench):
    return bench.case.label, bench.case.basis, bench.case.outcome


def test_a_case_waits_for_its_values_in_hand_and_pays_nothing_for_them():
    bench = Bench(reflex.trained(), {"age": 31, "sex": "F"})
    assert (bench.case.status, bench.case.awaited) == ("waiting", ["hgb", "mcv", "rdw"])
    bench.send("hgb", 12)
    bench.send("hgb", 12.6)
    assert (bench.case.awaited, bench.open_tests) == (["mcv", "rdw"], [])
    bench.send(values=IN_DOUBT)
    assert (bench.case.awaited, bench.open_tests) == ([], ["ferritin"])
    bench.send("ferritin", 14.9)
    assert standing(bench) == ("deficient", "measured", "deficient")
    assert bench.charges == [("test", "ferritin", "13.63")]
    assert bench.conforming() == bench.case


def test_values_that_never_come_refer_the_case_until_they_do():
    bench = Bench(reflex.trained(), {"age": 62, "sex": "F"})
    assert not bench.wait(DAY - 1)
    assert types(bench.wait(1)) == ["overdue", "decision", "referral"]
    assert (bench.case.referral.cause, bench.case.orders) == ("missing-value", [])
    bench.send(values=NORMAL)
    assert standing(bench) == ("replete", "predicted", None)
    assert bench.conforming() == bench.case


@pytest.mark.parametrize("ending", ["comes", "is cancelled", "is overdue"])
def test_a_test_that_a_physician_has_ordered_is_awaited_and_not_ordered_again(ending):
    bench = Bench(reflex.trained())
    bench.give(inputs.OutsideOrder(tests=["ferritin"]))
    bench.send(values=IN_DOUBT)
    assert (bench.case.awaited, bench.open_tests) == (["ferritin"], [])
    if ending == "comes":
        bench.send("ferritin", 40)
        assert (bench.case.label, bench.case.spent) == ("replete", 0)
    else:
        cancelled = inputs.OutsideOrder(tests=["ferritin"], is_cancelled=True)
        bench.give(cancelled) if ending == "is cancelled" else bench.wait(DAY)
        assert bench.open_tests == ["ferritin"]
    assert bench.conforming() == bench.case


def test_the_label_its_basis_and_the_outcome_follow_the_result():
    bench = Bench(reflex.trained(), NORMAL)
    assert '"basis":"predicted"' in announce(bench.case, bench.events[-1]).body
    assert "label" in types(bench.send("ferritin", 80))
    assert (*standing(bench), bench.case.flagged) == ("replete", "measured", "replete", False)
    bench.send("ferritin", 8, status="corrected")
    assert (*standing(bench), bench.case.flagged) == ("deficient", "measured", "deficient", True)
    bench.send("ferritin", status="withdrawn")
    assert standing(bench) == ("replete", "predicted", None)
    assert bench.conforming() == bench.case


def test_an_unusual_result_is_no_outcome_until_it_is_confirmed():
    bench = Bench(reflex.trained(), IN_DOUBT)
    bench.send("ferritin", 90000)
    assert standing(bench) == (None, None, None)
    bench.give(inputs.Confirm(attribute="ferritin", value=90000, reason="run twice"))
    assert standing(bench) == ("replete", "measured", "replete")


def test_a_result_flags_a_persons_other_label_and_ends_any_referral():
    bench = Bench(reflex.trained(), IN_DOUBT)
    bench.give(inputs.Label(label="replete", reason="on iron already"))
    bench.send("ferritin", 8)
    assert (*standing(bench), bench.case.flagged) == ("replete", None, "deficient", True)
    risky = Bench(reflex.trained(), IN_DOUBT, referral_cost=5)
    assert risky.case.referral.cause == "risk"
    risky.send("ferritin", 8)
    assert standing(risky) == ("deficient", "measured", "deficient")


def test_a_fully_tested_case_keeps_the_policys_answer_for_the_monitor():
    bench = Bench(reflex.trained(), NORMAL, fully_tested_share=1)
    bench.send("ferritin", 8)
    assert (bench.case.answer.label, *standing(bench)) == (
        "replete",
        "deficient",
        "measured",
        "deficient",
    )


def test_a_word_for_a_failed_test_is_charged_and_is_no_value():
    bench = Bench(reflex.trained(), IN_DOUBT)
    bench.send("ferritin", "QNS")
    assert (bench.case.values["ferritin"], bench.case.referral.cause) == (None, "missing-test")
    assert bench.charges == [("test", "ferritin", "13.63")]


HIGH_HGB = {"name": "high hgb", "when": {"attribute": "hgb", "above": 14}, "label": "replete"}
ALWAYS_CRP = {"name": "always crp", "order": ["crp"]}


def test_a_fully_tested_case_shows_the_miss_of_a_forcing_rule():
    bench = Bench(reflex.trained(), NORMAL, rules=[HIGH_HGB], fully_tested_share=1)
    assert (bench.case.answer.label, bench.open_tests) == ("replete", ["ferritin"])
    bench.send("ferritin", 8)
    assert standing(bench) == ("deficient", "measured", "deficient")


def test_a_result_that_comes_first_waits_for_a_test_that_a_rule_requires():
    bench = Bench(reflex.with_more_tests(), {"ferritin": 8}, rules=[ALWAYS_CRP])
    bench.send(values=NORMAL)
    assert (bench.case.outcome, bench.open_tests) == ("deficient", ["crp"])


def test_a_physicians_order_has_a_deadline_of_its_own_also_on_a_referred_case():
    bench = Bench(reflex.trained())
    bench.wait(DAY)
    bench.send(values={"ferritin": None}, status="preliminary")
    assert bench.case.status == "referred"
    bench.send(values=IN_DOUBT)
    bench.wait(DAY - 1)
    assert (bench.case.awaited, bench.open_tests) == (["ferritin"], [])
    bench.wait(1)
    assert bench.open_tests == ["ferritin"]
    assert bench.conforming() == bench.case


def test_a_senders_outcome_returns_when_the_result_is_withdrawn():
    bench = Bench(reflex.trained(), NORMAL)
    bench.give(inputs.Outcome(label="replete"))
    bench.send("ferritin", 8)
    bench.send("ferritin", status="withdrawn")
    assert (bench.case.outcome, bench.case.is_outcome_measured) == ("replete", False)


def test_a_value_in_hand_that_past_cases_often_lacked_is_given_up_at_the_deadline():
    past = reflex.table()
    past.loc[::3, "rdw"] = None
    bench = Bench(reflex.estimator().fit(past), {k: v for k, v in IN_DOUBT.items() if k != "rdw"})
    assert bench.case.awaited == ["rdw"]
    bench.wait(DAY)
    assert bench.open_tests == ["ferritin"]
    assert bench.conforming() == bench.case


def test_a_model_of_women_refers_a_case_of_unknown_sex():
    referral = Bench(reflex.trained(), NORMAL | {"sex": None}).case.referral
    assert (referral.cause, referral.attributes) == ("missing-value", ["sex"])


STEPS = [
    *(step("send", values=row) for row in (NORMAL, IN_DOUBT, ANAEMIC, {"crp": 5}, {"hgb": "QNS"})),
    *(step("send", "ferritin", value) for value in (8, 80, "<30", "QNS", 90000)),
    *(step("send", "zpp", value) for value in (40, 52)),
    *(step("send", name, status="withdrawn") for name in ("ferritin", "hgb")),
    *(step("give", inputs.Results(results=[], held=[name])) for name in ("ferritin", "hgb")),
    *(step("give", inputs.OutsideOrder(tests=["ferritin"], is_cancelled=c)) for c in (False, True)),
    *(step("amend", mode=mode) for mode in ("order-everything", "refer-everything")),
    step("send", "zpp", 50, status="preliminary"),
    step("wait", DAY),
    step("give", inputs.Outcome(label="replete")),
    step("give", inputs.Label(label="replete", reason="seen")),
    step("give", inputs.AddOrder(test="ferritin", reason="asked")),
]


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from(STEPS), min_size=2, max_size=7),
    st.sampled_from([0, 1]),
    st.sampled_from([[], ["deficient"]]),
    st.sampled_from([[], [HIGH_HGB], [ALWAYS_CRP]]),
)
def test_no_course_of_events_contradicts_a_result_or_breaks_the_audits_rules(
    steps, share, confirm, rules
):
    bench = Bench(reflex.with_more_tests(), fully_tested_share=share, confirm=confirm, rules=rules)
    for take in steps:
        bench.wait(1)
        take(bench)
        case, ferritin = bench.case, bench.case.values.get("ferritin")
        if ferritin in (8, 80) and "ferritin" not in case.held:
            label = "deficient" if ferritin < 15 else "replete"
            assert (case.outcome, case.status == "referred") == (label, False)
            assert not case.automatic or (case.label, case.basis) == (label, "measured")
        elif case.automatic:
            assert (case.basis, ferritin, "ferritin" in case.held) == ("predicted", None, False)
            assert case.label not in confirm
        assert not (case.referral and case.referral.cause == "error")
    assert bench.conforming() == bench.case

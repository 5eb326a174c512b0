"""A case that the safeguards refer goes on once the cause has gone."""

import pytest

from probewise.cases import inputs
from probewise.cases.announcements import announce
from probewise.cases.state import Referral
from probewise.cases.totals.endings import ending_of
from tests.cases.bench import Bench, at, types
from tests.deciding.test_safeguards import CLEAR, IN_DOUBT
from tests.support.samples import trained

BARCODE = CLEAR | {"glucose": 26123002}


def confirm(bench, value=26123002):
    return bench.give(inputs.Confirm(attribute="glucose", value=value, reason="run twice"))


def test_a_confirmed_value_gets_its_label_and_the_next_unusual_one_is_asked_about_again():
    bench = Bench(trained("all"), BARCODE)
    assert bench.case.referral == Referral("unusual-value", ["glucose"], [])
    assert types(confirm(bench)) == ["confirmed", "resumed", "decision", "label"]
    assert (bench.case.label, bench.case.flagged, bench.case.referral) == ("sick", False, None)

    [*_, referred] = bench.send("glucose", 26123003, status="corrected")
    assert (referred.data.cause, referred.data.previous_label) == ("unusual-value", "sick")
    assert types(confirm(bench)) == ["ignored"]
    bench.send("glucose", 150, status="corrected")
    assert (bench.case.label, bench.case.flagged) == ("sick", True)
    assert bench.conforming() == bench.case


def test_after_a_correction_the_case_orders_the_tests_that_it_now_needs():
    bench = Bench(trained("adg"), IN_DOUBT | {"glucose": 26123002})
    assert bench.case.status == "referred"
    bench.send("glucose", 108, status="corrected")
    assert (bench.case.status, bench.open_tests) == ("waiting", ["scan"])
    assert bench.finish(CLEAR).case.label == "sick"
    assert bench.conforming() == bench.case


def test_a_case_that_has_had_a_label_never_orders_by_itself():
    bench = Bench(trained("adg"), IN_DOUBT | {"scan": 9})
    bench.send("scan", 26123002, status="corrected")
    bench.send("scan", status="withdrawn")
    assert (bench.case.status, bench.open_tests) == ("referred", [])
    assert bench.conforming() == bench.case


@pytest.mark.parametrize("how", ["failed", "expired", "down"])
def test_a_missing_test_refers_the_case_and_its_result_then_labels_it(how):
    bench = Bench(trained("auto"), IN_DOUBT, tests={"scan": {"deadline": "5m"}})
    if how == "failed":
        bench.send("scan", status="unobtainable")
    elif how == "expired":
        bench.wait(5)
    else:
        bench.amend(unavailable=["scan"])
        bench.wait(0)
    assert (bench.case.status, bench.case.referral.tests) == ("referred", ["scan"])
    bench.give(inputs.AddOrder(test="scan", reason="a new sample"))
    bench.send("scan", -1.5)
    assert (bench.case.label, bench.case.automatic) == ("well", True)
    assert ending_of(bench.case).answer == "well"
    assert bench.conforming() == bench.case


def test_a_case_that_was_referred_for_another_cause_stays_with_its_person():
    bench = Bench(trained("none"), referral_cost=1)
    bench.send(values=BARCODE)
    confirm(bench)
    assert (bench.case.status, bench.case.referral.cause) == ("referred", "risk")
    assert bench.conforming() == bench.case


def test_a_case_that_a_changed_result_has_referred_says_so_and_that_it_still_waits():
    bench = Bench(trained("adg"), IN_DOUBT | {"scan": 6})
    bench.send("scan", status="withdrawn")
    bench.send("scan", 6.5)
    assert (bench.case.status, bench.case.referral.cause) == ("referred", "changed-result")
    assert bench.case.summary.startswith("It still waits for a person. The model would now say:")


def test_a_held_correction_takes_the_label_back_until_a_usable_one_comes():
    bench = Bench(trained("all"), CLEAR)
    bench.give(inputs.Results(results=[], held=["glucose"]))
    assert (bench.case.label, bench.case.referral.cause) == (None, "held-result")
    bench.send("glucose", 151, status="preliminary")
    bench.send("glucose", CLEAR["glucose"], id="a copy of the old one")
    bench.send("glucose", status="unobtainable")
    assert bench.case.status == "referred"
    bench.send("glucose", CLEAR["glucose"], status="corrected")
    assert (bench.case.label, bench.case.flagged) == ("sick", True)
    assert bench.conforming() == bench.case


def test_a_held_result_is_not_forgotten_when_its_order_ends():
    bench = Bench(trained("auto"), IN_DOUBT)
    bench.give(inputs.Results(results=[], held=["scan"]))
    bench.send(values={name: CLEAR[name] for name in IN_DOUBT}, status="corrected")
    bench.amend(unavailable=["scan"])
    bench.wait(0)
    assert bench.case.referral == Referral("held-result", ["scan"], [])


def test_a_superseded_case_announces_nothing_after_its_withdrawal():
    bench = Bench(trained("all"), CLEAR)
    bench.give(inputs.Supersede(by="other"))
    bench.send(values={"scan": -3, "glucose": 80, "iron": 20}, status="corrected")
    assert bench.case.label == "well"
    bench.give(inputs.Cancel(reason="because"))
    announced = filter(None, (announce(bench.case, event) for event in bench.events))
    assert [each.type for each in announced] == ["probewise.label", "probewise.withdrawal"]


def test_the_answer_to_a_later_order_counts_whatever_its_clock_says():
    bench = Bench(trained("all"), IN_DOUBT)
    bench.send("scan", -1.5, observed_at=at(0))
    [order] = bench.give(inputs.AddOrder(test="scan", reason="blurred"))
    bench.send("scan", 4.5, observed_at=at(-60), order_id=order.id)
    assert (bench.case.label, bench.case.flagged) == ("sick", True)


def test_a_fully_tested_case_gets_its_other_tests_before_it_is_referred():
    bench = Bench(trained("none"), {"glucose": 26123002}, fully_tested_share=1).finish(CLEAR)
    assert (bench.case.status, len(bench.case.values)) == ("referred", 5)
    confirm(bench)
    assert (bench.case.label, bench.case.policy_answer["label"]) == ("sick", None)
    assert bench.conforming() == bench.case

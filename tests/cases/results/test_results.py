"""Results that are late, repeated, corrected or unasked for. The model orders every test."""

from decimal import Decimal

import pytest

from probewise.cases import inputs
from tests.cases.bench import Bench, at, types
from tests.support.samples import fit, trained, trained_line

SICK = {"age": 61, "colour": "red", "glucose": 131.5, "iron": 11.2, "scan": 2.9}
PANEL = {
    "tests": {
        "bloods": {"price": 8, "attributes": ["glucose", "iron"]},
        "rest": {"price": 5, "attributes": ["age", "colour", "scan"]},
    }
}


@pytest.fixture
def bench():
    return Bench(trained("all"))


def test_a_final_counts_and_is_charged_with_its_fee_once(bench):
    bench.send("glucose", 120)
    bench.send("iron", 12)
    assert bench.case.values == {"glucose": 120, "iron": 12}
    assert bench.charges == [
        ("fee", "blood", "2.10"),
        ("test", "glucose", "5.17"),
        ("test", "iron", "3.10"),
    ]
    assert bench.case.spent == Decimal("10.37")


def test_values_at_the_opening_are_free_and_settle_their_fee():
    bench = Bench(trained("all"), {"glucose": 120})
    bench.send("iron", 12)
    assert bench.charges == [("test", "iron", "3.10")]


def test_a_preliminary_is_logged_and_never_counts_or_replaces_a_final(bench):
    assert types(bench.send("age", 50, status="preliminary")) == ["result"]
    assert (bench.case.values, bench.charges, "age" in bench.open_tests) == ({}, [], True)
    bench.send("age", 51)
    bench.send("age", 52, status="preliminary", observed_at=at(99))
    assert bench.case.values == {"age": 51}


def test_unobtainable_closes_the_order_is_charged_and_the_other_tests_go_on(bench):
    bench.send("scan", status="unobtainable")
    bench.finish(SICK)
    assert (bench.case.status, bench.case.values["scan"]) == ("referred", None)
    assert ("test", "scan", "30.00") in bench.charges


def test_the_same_message_twice_changes_nothing(bench):
    bench.send("age", 50)
    assert bench.send("age", 50) == []
    assert types(bench.send("age", 50, id="another")) == ["result"]
    assert bench.charges == [("test", "age", "1.00")]


def test_a_correction_replaces_the_value_for_free_and_the_old_one_stays_in_the_history(bench):
    bench.send("age", 50)
    bench.send("age", 55, status="corrected")
    assert (bench.case.values, bench.case.spent) == ({"age": 55}, 1)
    assert [e.data.value for e in bench.events if e.type == "result"] == [50, 55]


@pytest.mark.parametrize(
    ("observed", "counts"), [(None, 55), (at(4), 55), (at(5), 55), (at(6), 60)]
)
def test_a_final_replaces_a_correction_only_if_it_was_observed_later(bench, observed, counts):
    bench.send("age", 50, observed_at=at(5))
    bench.send("age", 55, status="corrected")
    bench.send("age", 60, observed_at=observed)
    assert bench.case.values["age"] == counts


def test_a_correction_that_overtakes_its_final_stands_and_the_order_is_charged_once(bench):
    bench.send("age", 55, status="corrected")
    bench.send("age", 50)
    assert (bench.case.values, bench.charges) == ({"age": 55}, [("test", "age", "1.00")])


def test_a_withdrawn_value_is_ordered_again_and_a_stale_copy_does_not_bring_it_back(bench):
    bench.send("age", 50)
    bench.send("age", status="withdrawn")
    bench.send("age", 50)
    assert bench.case.values == {}
    bench.finish(SICK)
    assert [order.test for order in bench.case.orders].count("age") == 2
    assert bench.case.values["age"] == 61


@pytest.mark.parametrize(
    ("rule", "times", "counts"),
    [
        ("latest", (None, None), 52),
        ("latest", (at(9), at(1)), 50),
        ("first", (None, None), 50),
        ("first", (at(9), at(1)), 52),
    ],
)
def test_every_attempt_is_kept_and_charged_and_the_problem_says_which_counts(rule, times, counts):
    bench = Bench(trained("all"), attributes={"age": {"retest": rule}})
    for value, observed in zip((50, 52), times, strict=True):
        bench.send("age", value, observed_at=observed)
    assert bench.case.values["age"] == counts
    assert bench.charges == [("test", "age", "1.00"), ("retest", "age", "1.00")]


@pytest.mark.parametrize("ahead", [3, 120, 10**7])
@pytest.mark.parametrize("retested", [None, at(1)])
def test_a_result_dated_in_the_future_gives_way_to_a_retest(ahead, retested):
    bench = Bench(trained_line(), {"contact": 0})
    bench.send("ripple", 20, observed_at=at(ahead))
    assert bench.case.label == "PASS"
    bench.wait(2)
    bench.send("ripple", 60, observed_at=retested)
    assert bench.case.label == "FAIL"


def test_a_clock_that_is_a_little_fast_does_not_let_an_older_result_in(bench):
    bench.send("age", 50, observed_at=at(1))
    bench.send("age", 52, observed_at=at(-10))
    assert bench.case.values["age"] == 50


def test_a_first_attempt_that_is_dated_in_the_future_stays_the_first():
    bench = Bench(trained("all"), attributes={"age": {"retest": "first"}})
    bench.send("age", 50, observed_at=at(10**7))
    bench.send("age", 52, observed_at=at(0))
    assert bench.case.values["age"] == 50


def test_a_retest_is_charged_outside_the_budget():
    bench = Bench(trained("all"), budget=3)
    bench.send("age", 50)
    bench.send("age", 52)
    assert (bench.case.spent, bench.case.known().spent) == (2, 3)


def test_a_panels_values_may_come_one_by_one_and_its_rerun_is_one_retest():
    bench = Bench(fit("all", PANEL))
    bench.send("glucose", 120)
    assert "bloods" in bench.open_tests
    bench.send("iron", 12)
    assert "bloods" not in bench.open_tests
    bench.send("glucose", 121)
    bench.send("iron", 13)
    assert bench.charges == [("test", "bloods", "8.00"), ("retest", "bloods", "8.00")]


def test_an_unordered_value_is_used_for_free_and_cancels_the_order_that_it_makes_needless():
    limit = {"name": "limit", "when": {"attribute": "scan", "above": 5}, "label": "sick"}
    for bench in (
        Bench(trained("svm-linear"), prices={"scan": 999}),
        Bench(trained("all"), unavailable=["scan"], rules=[limit]),
    ):
        bench.amend(prices=dict.fromkeys(["age", "colour", "glucose", "iron"], 400))
        assert bench.open_tests
        bench.send("scan", 9)
        assert (bench.case.label, bench.case.spent) == ("sick", 0)
        assert {order.status for order in bench.case.orders} == {"cancelled"}


def test_a_changed_label_is_a_new_event_and_is_flagged(bench):
    assert bench.finish(SICK).case.label == "sick"
    assert types(bench.send("age", 62, status="corrected")) == ["result", "decision"]
    last = bench.send(values={"scan": -3, "glucose": 80}, status="corrected")[-1]
    assert (last.type, last.data.previous_label) == ("label", "sick")
    assert (bench.case.label, bench.case.flagged, bench.case.automatic) == ("well", True, True)


def test_a_labelled_case_that_wants_another_test_is_referred_and_orders_nothing(bench):
    bench.finish(SICK)
    assert types(bench.send("scan", status="withdrawn")) == ["result", "decision", "referral"]
    assert (bench.case.status, bench.case.label, bench.open_tests) == ("referred", None, [])
    bench.send("scan", 3.1)
    assert bench.case.status == "referred"


def test_a_persons_label_stands(bench):
    bench.give(inputs.Label(label="well", reason="seen by eye"), actor="key:ward")
    assert (bench.open_tests, bench.case.automatic, bench.events[-1].actor) == (
        [],
        False,
        "key:ward",
    )
    assert "decision" not in types(bench.send(values=SICK))
    assert bench.case.label == "well"


def test_a_cancelled_case_only_logs_results_and_the_cost_of_what_had_been_ordered(bench):
    bench.give(inputs.Cancel(reason="sample lost"))
    assert types(bench.send("age", 50) + bench.send("age", 51)) == ["result", "charge", "result"]
    assert types(bench.give(inputs.Label(label="well", reason="late"))) == ["ignored"]
    assert (bench.case.status, bench.case.values) == ("cancelled", {})


def test_a_message_with_one_order_id_answers_the_other_orders_that_it_has_values_for(bench):
    bench.send(values=SICK, order_id=bench.case.orders[0].id)
    assert bench.case.spent == Decimal("43.37")
    assert {order.status for order in bench.case.orders} == {"fulfilled"}


@pytest.mark.parametrize("names", [("glucose", "iron"), ("iron", "glucose")])
def test_a_panels_values_answer_the_panel_and_not_a_test_that_overlaps_it(names):
    tests = PANEL["tests"] | {"iron": {"price": 9}}
    bench = Bench(fit("none", {"tests": tests}))
    for test in ("iron", "bloods"):
        bench.give(inputs.AddOrder(test=test, reason="to be sure"))
    bench.send(values={name: SICK[name] for name in names})
    assert (bench.charges, bench.open_tests) == ([("test", "bloods", "8.00")], ["iron"])


def test_a_panel_with_a_value_withdrawn_before_the_last_one_ends_and_is_ordered_again():
    bench = Bench(fit("all", PANEL), {"age": 61, "colour": "red", "scan": 2.9})
    bench.send("glucose", 120)
    bench.send("glucose", status="withdrawn")
    assert types(bench.send("iron", 12)) == ["result", "order.fulfilled", "decision", "order"]
    assert [order.status for order in bench.case.orders] == ["fulfilled", "open"]
    assert bench.finish(SICK).case.spent == 16


def test_a_blank_at_the_opening_waives_no_fee():
    bench = Bench(trained("all"), {"glucose": None})
    bench.send("iron", 12)
    assert bench.charges == [("fee", "blood", "2.10"), ("test", "iron", "3.10")]


def test_the_model_counts_that_fee_against_the_budget():
    given = {"age": 61, "colour": "red", "scan": 2.9, "glucose": None}
    assert Bench(trained("all"), given, budget="5.19").open_tests == []
    assert Bench(trained("all"), given, budget="5.20").open_tests == ["iron"]


def test_a_panels_last_value_answers_it_though_known_before_so_that_a_retest_is_not_taken_for_it():
    bench = Bench(fit("all", PANEL), {"age": 61, "colour": "red", "scan": 2.9, "iron": 12})
    for name, value in (("glucose", 120), ("iron", 12), ("iron", 13)):
        bench.send(name, value)
    assert bench.charges == [("test", "bloods", "8.00"), ("retest", "bloods", "8.00")]


def test_a_late_rerun_with_a_time_of_its_own_is_charged_though_its_value_was_known():
    bench = Bench(trained("none"), {"age": 50}, tests={"age": {"deadline": "5m"}})
    bench.give(inputs.AddOrder(test="age", reason="to be sure"))
    bench.wait(5)
    bench.send("age", 50)
    assert bench.charges == []
    bench.send("age", 50, observed_at=at(4))
    assert bench.charges == [("test", "age", "1.00")]

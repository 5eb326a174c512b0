"""No route through a case runs a program's tests out of their order."""

import pytest

from probewise.cases import inputs
from tests.cases.bench import Bench
from tests.support.programs import (
    GOOD,
    IN_ORDER,
    PLAN,
    SUITE,
    fit_program,
    history,
    planned,
    trained_on_samples,
)


def finished(bench, unit=GOOD):
    while bench.case.open_orders:
        [order] = bench.case.open_orders
        bench.send(values={name: unit[name] for name in order.attributes}, order_id=order.id)
    bench.conforming()
    return [order.test for order in bench.case.orders]


@pytest.mark.parametrize(
    ("terms", "tests"),
    [
        ({}, PLAN),
        ({"fully_tested_share": 1}, IN_ORDER),
        ({"mode": "order-everything"}, IN_ORDER),
        ({"reinstated": [SUITE]}, [test for test in IN_ORDER if test != "40 250 V"]),
        ({"program": {"always": ["40*"]}}, [test for test in IN_ORDER if test != SUITE]),
        ({"tests": {"60 read": {"requires": [SUITE]}}}, [t for t in IN_ORDER if t != "40 250 V"]),
    ],
)
def test_a_test_that_is_added_runs_in_its_place(terms, tests):
    bench = Bench(planned(), **terms)
    assert (finished(bench), bench.case.label) == (tests, "PASS")


def test_a_round_of_several_orders_is_in_the_programs_order():
    assert [order.test for order in Bench(planned(), max_rounds=1).case.open_orders] == PLAN


@pytest.mark.parametrize(("failing", "answer"), [("40 250 V", "PASS"), ("60 read", "FAIL")])
def test_a_drawn_unit_records_what_the_plan_alone_would_have_done(failing, answer):
    bench = Bench(planned(), fully_tested_share=1)
    finished(bench, GOOD | {failing: 12})
    assert (bench.case.label, bench.case.answer.label) == ("FAIL", answer)
    assert bench.case.policy_answer == {
        "label": answer,
        "spent": "110.80" if answer == "PASS" else "110.60",
    }


def test_nothing_runs_past_a_set_up_step_that_is_down():
    bench = Bench(planned(), unavailable=["30 write"])
    assert (finished(bench), bench.case.referral.tests[0]) == (PLAN[:2], "30 write")


def test_a_test_that_is_reinstated_after_its_turn_has_the_unit_referred():
    bench = Bench(planned())
    for test in PLAN[:3]:
        bench.send(test, 5)
    bench.amend(reinstated=["40 250 V"])
    assert (finished(bench), bench.case.status) == (PLAN, "referred")


@pytest.mark.parametrize("terms", [{}, {"max_rounds": 1}])
@pytest.mark.parametrize("is_refused", [False, True])
def test_nothing_runs_past_a_set_up_step_that_gives_no_result(terms, is_refused):
    bench = Bench(planned(), **terms)
    bench.send("10 continuity", 5)
    if is_refused:
        bench.give(inputs.Refusal(order_id=bench.case.open_orders[0].id, reason="Oven is cold"))
    else:
        bench.send("20 soak", status="unobtainable")
    bench.conforming()
    assert (bench.open_tests, list(bench.case.referral.tests)) == ([], ["20 soak"])


def test_a_persons_order_waits_for_the_set_up_steps_before_it():
    bench = Bench(planned())
    [ignored] = bench.give(inputs.AddOrder(test="40 250 V", reason="To see"))
    assert ignored.data.reason == "The program must run 20 soak first."


def test_a_persons_order_does_not_make_the_program_pass_over_its_tests():
    bench = Bench(planned(), reinstated=["40 250 V"])
    for test in PLAN[:3]:
        bench.send(test, 5)
    bench.give(inputs.AddOrder(test="70 leak", reason="To see"))
    bench.send("70 leak", 5)
    assert (sorted(finished(bench)), bench.case.label) == (sorted([*PLAN, "40 250 V"]), "PASS")


def test_values_that_skip_a_test_of_the_plan_give_no_pass():
    decision = planned().decide({test: 5 for test in PLAN if test != "60 read"})
    assert (decision.referred, decision.reasons["referral"]["tests"]) == (True, ["60 read"])


def test_a_failed_unit_has_the_bin_of_its_failing_test_also_after_a_correction():
    bench = Bench(planned())
    finished(bench, GOOD | {"70 leak": 12})
    assert (bench.case.bin, bench.case.soft_bin) == (8, 108)
    bench.send("10 continuity", 12, status="corrected")
    assert (bench.case.bin, bench.case.soft_bin) == (2, 102)


@pytest.mark.parametrize(("conditional", "status"), [([], "referred"), (["40*"], "labelled")])
def test_a_test_that_the_past_tester_only_sampled_is_not_excused_once_it_is_due(
    conditional, status
):
    bench = Bench(
        trained_on_samples(), reinstated=["40 250 V"], program={"conditional": conditional}
    )
    for test in PLAN[:3]:
        bench.send(test, 5)
    bench.give(inputs.Refusal(order_id=bench.case.open_orders[0].id, reason="Not run"))
    finished(bench)
    assert bench.case.status == status


def test_a_set_up_step_that_some_past_units_lack_still_stops_the_program():
    X, y = history()
    model = fit_program(table=(X.assign(**{"20 soak": X["20 soak"].mask(X.index % 10 == 0)}), y))
    bench = Bench(model)
    bench.send("10 continuity", 5)
    bench.send("20 soak", status="unobtainable")
    assert (bench.open_tests, bench.case.status) == ([], "referred")


def test_the_reason_for_a_set_up_step_does_not_say_that_it_pays():
    """The soak takes 109 s and never fails. The leak test takes 0.2 s and fails one in ten."""
    bench = Bench(fit_program("limits"))
    finished(bench)
    summaries = {
        event.data.order[0]: event.data.reasons["summary"]
        for event in bench.events
        if event.type == "decision" and event.data.order
    }
    assert summaries["20 soak"] == (
        "Order 20 soak. The model never skips such a test, however little it saves."
    )
    assert summaries["70 leak"] == "Order 70 leak."

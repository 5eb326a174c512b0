"""Deadlines, unavailable tests, people's orders, the off switch and the fully tested share."""

import pytest

from probewise.cases import inputs, machine
from probewise.cases.history.journal import Journal
from probewise.cases.state import Case
from probewise.cases.totals.savings import savings
from tests.cases.bench import Bench, types
from tests.cases.results.test_results import SICK
from tests.support.samples import trained, trained_line

ALL_BUT_SCAN = {name: value for name, value in SICK.items() if name != "scan"}


def awaiting_scan(**terms):
    return Bench(
        trained("all"), ALL_BUT_SCAN, tests={"scan": {"deadline": "10m", "reorders": 1}}, **terms
    )


def test_an_overdue_order_is_placed_again_up_to_the_limit_and_then_given_up():
    bench = awaiting_scan()
    assert bench.wait(9) == []
    assert types(bench.wait(1)) == ["order.expired", "order"]
    assert bench.wait(0) == []
    assert types(bench.wait(10)) == ["order.expired", "decision", "referral"]
    assert bench.case.spent == 0


def test_a_late_result_is_used_and_charged_once_at_the_quoted_price():
    bench = awaiting_scan()
    bench.amend(prices={"scan": 99})
    bench.wait(10)
    bench.send("scan", 2.9, order_id=bench.case.orders[0].id)
    bench.send("scan", 2.9)
    assert [order.status for order in bench.case.orders] == ["expired", "cancelled"]
    assert (bench.charges, bench.case.label) == ([("test", "scan", "30.00")], "sick")


def test_an_order_is_not_placed_again_past_the_budget():
    bench = awaiting_scan(budget=30)
    bench.amend(prices={"scan": 31})
    assert types(bench.wait(10)) == ["order.expired", "decision", "label"]


def test_a_case_that_waits_for_an_unavailable_test_is_planned_again():
    bench = Bench(trained())
    (first,) = bench.open_tests
    bench.amend(unavailable=[first])
    assert types(bench.wait(0)) == ["order.cancelled", "decision", "order"]
    assert first not in bench.open_tests


def test_a_person_can_order_a_test_again_on_a_labelled_case():
    bench = Bench(trained("all")).finish(SICK)
    (order,) = bench.give(inputs.AddOrder(test="scan", reason="blurred"))
    assert (order.data.reason, bench.case.status) == ("blurred", "labelled")
    bench.send("scan", 2.7)
    assert (bench.case.values["scan"], bench.charges[-1], bench.open_tests) == (
        2.7,
        ("test", "scan", "30.00"),
        [],
    )


@pytest.mark.parametrize(
    ("mode", "status", "orders"),
    [("order-everything", "waiting", 5), ("refer-everything", "referred", 0)],
)
def test_the_off_switch_outranks_the_model(mode, status, orders):
    bench = Bench(trained("none"), mode=mode)
    assert (bench.case.status, len(bench.open_tests)) == (status, orders)
    assert bench.events[1].data.reasons["by"] == "switch"


def test_the_fully_tested_share_is_reproducible_and_draws_a_reference_that_repeats():
    def chosen():
        return [
            Bench(trained("none"), id=f"case-{n}", fully_tested_share=0.25).case.fully_tested
            for n in range(200)
        ]

    first = chosen()
    assert first == chosen()
    assert 35 < sum(first) < 65


@pytest.mark.parametrize(("stated", "least", "most"), [(None, 4, 16), (0, 0, 0)])
def test_a_line_has_a_share_of_two_percent_unless_it_states_one(stated, least, most):
    model = trained_line().amend(fully_tested_share=stated)
    drawn = sum(Bench(model, id=f"case-{n}").case.fully_tested for n in range(500))
    assert least <= drawn <= most


def test_a_fully_tested_case_shows_what_the_policy_saved_and_missed():
    bench = Bench(trained("none"), fully_tested_share=1)
    assert types(bench.events)[:4] == ["opened", "decision", "policy_label", "decision"]
    bench.finish(SICK | {"scan": -2, "glucose": 80}).give(inputs.Outcome(label="well"))
    figures = savings([bench.case], bench.model.problem)
    assert (figures["spend_saved"]["mean"], figures["net_saving"]["mean"]) == (43.37, 43.37 - 200)
    assert figures["by_outcome"][1] == {
        "outcome": "well",
        "cases": 1,
        "missed_by_policy": 1,
        "missed_with_every_test": 0,
    }


def test_a_case_whose_decision_raises_is_referred_and_its_batch_goes_on():
    model = trained()._model

    def decide(cases):
        if any(case.values.get("age") == 13 for case in cases):
            raise ZeroDivisionError("unlucky")
        return model.decide(cases)

    def work(age):
        journal = Journal(Case(str(age), "clinic", None, 1), model.problem, 1, "2030")
        given = inputs.Open(results=[inputs.Result(attribute="age", value=age)])
        return machine.Work(journal, [machine.Received(given, "lab", "2030")], decide)

    batch = [work(age) for age in range(10, 17)]
    machine.run(batch)
    assert [each.journal.case.status for each in batch] == ["waiting"] * 3 + ["referred"] + [
        "waiting"
    ] * 3
    failed = batch[3].journal.case
    assert (failed.flagged, failed.values, "unlucky" in failed.summary) == (True, {"age": 13}, True)


def test_a_refused_order_is_not_charged_or_placed_again_and_the_case_ends():
    bench = Bench(trained("all"))
    refusals = [inputs.Refusal(order_id=each.id, reason="No.") for each in bench.case.open_orders]
    assert types(bench.give(refusals[0], refusals[0])) == ["order.refused"]
    bench.give(*refusals[1:])
    assert (bench.charges, bench.open_tests) == ([], [])
    assert bench.conforming().status in ("labelled", "referred")

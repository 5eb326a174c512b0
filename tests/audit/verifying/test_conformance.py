"""Histories that the state machine could not have written. Those that it can are in
test_interleavings.py."""

from dataclasses import replace
from decimal import Decimal

import pytest

from probewise.audit.verifying.conformance import HistoryError
from probewise.cases import events, inputs
from probewise.cases.history.chain import SYSTEM, instant
from tests.cases.bench import Bench, at, types
from tests.support.samples import trained
from tests.support.service import ROW


@pytest.fixture(scope="module")
def bench():
    bench = Bench(trained("all"), {"age": 61, "colour": "red"})
    for minute, name in enumerate(["glucose", "iron", "scan"], start=1):
        bench.now = at(minute)
        bench.send(name, ROW[name])
    assert types(bench.events) == [
        *("opened", "result", "result", "decision", "order", "order", "order"),  # 1 to 7
        *("result", "charge", "charge"),  # 8 to 10
        *("result", "charge"),  # 11 and 12
        *("result", "charge", "decision", "label"),  # 13 to 16
    ]
    return bench


def refused(bench, history):
    """The place of the first fault in a history that has been numbered anew, and the fault."""
    numbered = [event._replace(sequence=number) for number, event in enumerate(history, start=1)]
    with pytest.raises(HistoryError) as error:
        bench.conforming(numbered)
    return f"{error.value.sequence}: {error.value}"


@pytest.mark.parametrize(
    ("sequence", "changes", "fault"),
    [
        (1, {"model_version": 2}, "1: its model was never published"),
        (2, {"attribute": "height"}, "2: there is no such attribute"),
        (2, {"status": "preliminary"}, "2: it cannot have this effect"),
        (4, {"revision": 9}, "4: it names another model, or a revision"),
        (4, {"label": "well"}, "4: it must either order, label or refer"),
        (4, {"order": ["scan"]}, "5: the decision orders another test"),
        (5, {"price": Decimal(0)}, "5: its price is not that of the terms"),
        (8, {"answers": None}, "9: no result calls for it"),
        (8, {"answers": "case.99"}, "8: no such order waits for it"),
        (9, {"amount": Decimal(0)}, "9: it is not what was quoted"),
        (14, {"amount": Decimal(1)}, "14: it is not what was quoted"),
        (16, {"label": "well"}, "16: no decision gives this label"),
        (16, {"spent": Decimal(1)}, "16: its previous label, spend or probabilities"),
    ],
)
def test_an_event_must_agree_with_the_terms_and_with_those_before(bench, sequence, changes, fault):
    history = list(bench.events)
    event = history[sequence - 1]
    history[sequence - 1] = event._replace(data=replace(event.data, **changes))
    assert refused(bench, history).startswith(fault)


@pytest.mark.parametrize(
    ("left_out", "fault"),
    [
        ({1}, "1: a case's history starts with its opening"),
        ({4}, "4: its id is not that of its event"),
        ({7}, "6: what it calls for does not follow"),
        ({9}, "9: it is not what was quoted"),
        ({12}, "11: what it calls for does not follow"),
        ({14}, "14: a charge is missing before it"),
        ({15}, "15: no decision gives this label"),
        ({16}, "15: what it calls for does not follow"),
        ({15, 16}, "14: it leaves the case without an order or an answer"),
    ],
)
def test_no_step_can_be_left_out(bench, left_out, fault):
    assert refused(bench, [e for e in bench.events if e.sequence not in left_out]) == fault


@pytest.mark.parametrize(
    ("copied", "changes", "actor", "fault"),
    [
        (1, {}, "key:lab", "the case is open already"),
        (13, {"answers": None, "value": -5.0}, "key:lab", "a value has changed under the label"),
        (13, {"answers": None}, SYSTEM, "only a sender brings this"),
        (7, {"order_id": "case.17"}, SYSTEM, "no decision orders it"),
        (14, {}, SYSTEM, "no result calls for it"),
        (15, {}, SYSTEM, "nothing calls for it"),
        (15, {}, "key:lab", "only workers write this"),
        (16, {}, "key:lab", "no person can have given it"),
        (16, {"automatic": False, "flagged": True}, SYSTEM, "no person has given it"),
    ],
)
def test_no_event_can_be_added_without_its_cause(bench, copied, changes, actor, fault):
    event = bench.events[copied - 1]
    added = event._replace(data=replace(event.data, **changes), actor=actor, time=instant(at(9)))
    assert refused(bench, [*bench.events, added]) == f"17: {fault}"


@pytest.mark.parametrize(
    ("change", "actor", "fault"),
    [
        (
            events.Referred(reason="", previous_label=None, flagged=True),
            SYSTEM,
            "no decision refers",
        ),
        (events.CaseCancelled(reason=""), "key:lab", "it leaves orders open"),
        (events.OutcomeRecorded(label="dead"), "key:lab", "there is no such label"),
        (events.PolicyLabelled(label="well", spent=Decimal(0)), SYSTEM, "no decision gives"),
        (events.OrderFulfilled(order_id="case.7", test="scan"), SYSTEM, "the order still waits"),
        (
            events.OrderCancelled(order_id="case.7", test="scan", reason=""),
            "key:lab",
            "what it calls",
        ),
        (events.OrderCancelled(order_id="case.4", test="scan", reason=""), SYSTEM, "no such order"),
        (
            events.OrderExpired(order_id="case.7", test="scan", given_up=True, reason=""),
            SYSTEM,
            "the order is not overdue",
        ),
    ],
)
def test_a_waiting_case_cannot_be_ended_out_of_turn(bench, change, actor, fault):
    added = bench.events[6]._replace(data=change, actor=actor, time=instant(at(9)))
    assert refused(bench, [*bench.events[:7], added]).startswith(f"8: {fault}")


def test_each_event_of_a_sender_says_when_it_was_asked_for():
    bench = Bench(trained("all"), {"age": 61})
    bench.give(inputs.Claim(order_id=bench.case.orders[0].id, station="A", until=instant(at(5))))
    bench.give(inputs.AddOrder(test="age", reason="why"), inputs.Label(label="well", reason="why"))
    bench.give(inputs.Outcome(label="sick"), inputs.Supersede(by="other"))
    bench.give(inputs.Cancel(reason="why"), inputs.Cancel(reason="again"))
    asked = [e for e in bench.events if e.actor != SYSTEM and e.type != "order.cancelled"]
    assert len(set(types(asked))) == 9
    assert {event.data.received_at for event in asked} == {instant(at(0))}

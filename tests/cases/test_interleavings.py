"""Random interleavings of everything that can happen to a case."""

import hashlib
from collections import Counter
from decimal import Decimal
from functools import cache

import pytest
import rfc8785
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from probewise.cases import inputs
from probewise.cases.history.chain import Event
from probewise.cases.state import Case
from tests.cases.bench import Bench, at
from tests.support.samples import fit

TESTS = {
    "age": {"price": 1, "deadline": "5m", "reorders": 1},
    "colour": {"price": 2},
    "bloods": {"price": 6, "attributes": ["glucose", "iron"], "fees": ["draw"], "deadline": "9m"},
    "iron": {"price": "3.1", "fees": ["draw"], "deadline": "5m", "reorders": 2},
    "scan": {"price": 9, "requires": ["age"]},
}
RULES = [
    {"name": "intake", "order": ["colour"]},
    {"name": "reflex", "when": {"attribute": "iron", "below": 12}, "order": ["scan"]},
    {"name": "limit", "when": {"attribute": "glucose", "above": 190}, "label": "sick"},
]
VALUES = {
    "age": [30, 70, ">80"],
    "colour": ["red", "Green"],
    "glucose": [80, "120.5", 200, 26123002],
    "iron": [9, 18, "<1"],
    "scan": [-1, 1.2, 4],
}
tests = st.sampled_from(list(TESTS))
readings = st.sampled_from([(name, value) for name, values in VALUES.items() for value in values])
times = st.none() | st.integers(0, 5).map(at)


@cache
def model(policy):
    return fit(policy, {"tests": TESTS, "fees": {"draw": 2}})


class Interleavings(RuleBasedStateMachine):
    @initialize(
        policy=st.sampled_from(["auto", "svm-linear", "all", "adg"]),
        budget=st.sampled_from([None, 5, 12]),
        max_rounds=st.sampled_from([None, None, 1, 2]),
        rules=st.lists(st.sampled_from(RULES), unique_by=str),
        share=st.sampled_from([0, 0, 1]),
        values=st.lists(readings, max_size=2).map(dict),
    )
    def open(self, policy, budget, max_rounds, rules, share, values):
        self.bench = Bench(
            model(policy),
            values,
            budget=budget,
            max_rounds=max_rounds,
            rules=rules,
            fully_tested_share=share,
        )

    @precondition(lambda self: self.bench.case.orders)
    @rule(data=st.data(), name_the_order=st.booleans())
    def answer_an_order(self, data, name_the_order):
        order = data.draw(st.sampled_from(self.bench.case.open_orders or self.bench.case.orders))
        name = data.draw(st.sampled_from(order.attributes))
        self.bench.send(
            values={name: data.draw(st.sampled_from([*VALUES[name], None]))},
            order_id=order.id if name_the_order else None,
        )

    @rule(reading=readings, status=st.sampled_from(inputs.ResultStatus.__args__), observed=times)
    def send_any_result(self, reading, status, observed):
        self.bench.send(*reading, status=status, observed_at=observed)

    @rule(sent=st.lists(readings, min_size=2, max_size=4))
    def send_in_one_batch_or_one_by_one(self, sent):
        bench = self.bench
        messages, before = (
            [bench.message(*reading) for reading in sent],
            (bench.case, list(bench.events)),
        )
        in_one_batch = bench.give(*messages)
        bench.case, bench.events = before
        assert [event for message in messages for event in bench.give(message)] == in_one_batch

    @rule(minutes=st.integers(0, 10))
    def wait(self, minutes):
        self.bench.wait(minutes)

    @rule(
        down=st.lists(tests, max_size=2),
        test=tests,
        price=st.integers(0, 12),
        mode=st.sampled_from(["model"] * 4 + ["order-everything", "refer-everything"]),
    )
    def change_the_terms(self, down, test, price, mode):
        self.bench.amend(unavailable=down, prices={test: price}, mode=mode)
        self.bench.wait(0)

    @rule(test=tests)
    def a_person_orders(self, test):
        self.bench.give(inputs.AddOrder(test=test, reason="because"))

    @rule(name=st.sampled_from(list(VALUES)))
    def a_result_is_held(self, name):
        self.bench.give(inputs.Results(results=[], held=[name]))

    @rule(value=st.sampled_from([200, 26123002]))
    def a_person_confirms(self, value):
        self.bench.give(inputs.Confirm(attribute="glucose", value=value, reason="because"))

    @precondition(lambda self: len(self.bench.events) > 20)
    @rule(
        given=st.sampled_from(
            [
                inputs.Label(label="well", reason="because"),
                inputs.Cancel(reason="because"),
                inputs.Outcome(label="sick"),
                inputs.Supersede(by="other"),
            ]
        )
    )
    def a_person_ends_it(self, given):
        self.bench.give(given)

    @invariant()
    def spend_is_the_sum_of_the_charges_and_nothing_is_charged_twice(self):
        charges = [
            event.document()["data"] for event in self.bench.events if event.type == "charge"
        ]
        assert self.bench.case.spent == sum(Decimal(charge["amount"]) for charge in charges)
        once = Counter(
            c["order_id"] if c["kind"] == "test" else c["name"]
            for c in charges
            if c["kind"] != "retest"
        )
        assert set(once.values()) <= {1}

    @invariant()
    def the_policy_never_passes_the_budget(self):
        """Counted from the events alone, at each order that the policy places."""
        budget, paid, fees_paid, awaited = self.bench.model.problem.budget, 0, set(), {}
        for event in self.bench.events if budget is not None else ():
            data = event.document()["data"]
            if event.type == "charge" and data["kind"] != "retest":
                paid += Decimal(data["amount"])
                fees_paid.add(data["name"])
                awaited.pop(data["order_id"], None)
            elif event.type in ("order.cancelled", "order.expired"):
                awaited.pop(data["order_id"], None)
            elif event.type == "order":
                awaited[data["order_id"]] = data
                fees = {
                    k: v
                    for o in awaited.values()
                    for k, v in o["fees"].items()
                    if k not in fees_paid
                }
                due = sum(map(Decimal, [*fees.values(), *(o["price"] for o in awaited.values())]))
                assert data["by"] != "policy" or paid + due <= budget

    @invariant()
    def no_case_is_stuck_and_a_finished_one_orders_nothing_by_itself(self):
        case = self.bench.case
        assert case.status in ("labelled", "referred", "cancelled") or any(
            order.unanswered for order in case.open_orders
        )
        assert len(set(self.bench.open_tests)) == len(case.open_orders)
        if case.status != "waiting":
            assert all(order.by == "person" for order in case.open_orders)

    @invariant()
    def the_case_is_the_fold_of_its_stored_events(self):
        assert (
            Case.from_events([Event.from_body(event.body) for event in self.bench.events])
            == self.bench.case
        )

    @invariant()
    def an_audit_takes_the_history_for_the_state_machines(self):
        assert self.bench.conforming() == self.bench.case

    def teardown(self):
        previous = None
        for event in self.bench.events if hasattr(self, "bench") else ():
            assert event.previous_hash == previous
            assert event.hash == hashlib.sha256(rfc8785.dumps(event.document())).hexdigest()
            previous = event.hash


TestInterleavings = pytest.mark.slow(Interleavings.TestCase)
TestInterleavings.settings = settings(stateful_step_count=25)

"""The state machine against a lab's own ledger of the work that it did.

The lab reports each run in pieces, out of order, twice, under a clock that jumps, and with
corrections and withdrawals. What the case should cost is worked out from the runs alone.
"""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from itertools import count

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from probewise.cases import inputs
from tests.cases.bench import Bench, at
from tests.support.samples import fit

FEE = Decimal(2)
TESTS = {
    "age": {"price": 1, "deadline": "5m", "reorders": 1},
    "colour": {"price": 2},
    "bloods": {"price": 6, "attributes": ["glucose", "iron"], "fees": ["draw"], "deadline": "9m"},
    "iron": {"price": 3, "fees": ["draw"]},
    "scan": {"price": 9},
}
VALUES = {
    "age": [30, 70],
    "colour": ["red", "green"],
    "glucose": [80, 130],
    "iron": [9, 18],
    "scan": [0.5, 1.5],
}
minutes = st.integers(-5000, -1)  # the lab's clock is anywhere in the past


@cache
def model(policy):
    return fit(policy, {"tests": TESTS, "fees": {"draw": FEE}})


def attributes_of(test):
    return TESTS[test].get("attributes", [test])


@dataclass(eq=False)
class Run:
    test: str
    order_id: str | None  # None for a retest
    values: dict
    observed_at: object
    unreported: list

    @property
    def is_reported(self):
        return len(self.unreported) < len(self.values)


class Lab(RuleBasedStateMachine):
    @initialize(
        policy=st.sampled_from(["auto", "svm-linear", "all", "adg"]),
        max_rounds=st.sampled_from([None, 1, 2]),
        retest=st.sampled_from(["latest", "first"]),
        given=st.sampled_from([{}, {}, {"glucose": None}, {"iron": None}, {"age": 50}]),
    )
    def open(self, policy, max_rounds, retest, given):
        self.policy, self.runs, self.sent, self.numbers = policy, [], [], count(1)
        self.last_test = {}  # by attribute, of the run that reported it last
        attributes = {name: {"retest": retest} for name in VALUES}
        self.bench = Bench(model(policy), given, max_rounds=max_rounds, attributes=attributes)
        self.mentioned, self.has_waited_in_vain = set(given), False

    def orders(self):
        """Every order so far, as the lab was told of it."""
        return {e.data.order_id: e.data.test for e in self.bench.events if e.type == "order"}

    def owed(self):
        """For each order, the attributes that the lab has not reported."""
        runs = {run.order_id: run for run in self.runs}
        return {
            id: runs[id].unreported if id in runs else attributes_of(test)
            for id, test in self.orders().items()
        }

    def start_run(self, data, test, order_id):
        """Equal values are common, so only its time tells one run from another."""
        values = {name: data.draw(st.sampled_from(VALUES[name])) for name in attributes_of(test)}
        if order_id and data.draw(st.integers(0, 9)) == 0:
            values = dict.fromkeys(values)
        time = at(data.draw(minutes) + next(self.numbers) / 1000)
        self.runs.append(Run(test, order_id, values, time, list(values)))

    def report(self, pieces, order_id):
        results = []
        for run, name in pieces:
            run.unreported.remove(name)
            self.last_test[name] = run.test
            self.mentioned.add(name)
            fields = {"order_id": order_id, "observed_at": run.observed_at}
            results += self.bench.message(values={name: run.values[name]}, **fields).results
        self.sent.append(inputs.Results(results=results))
        self.bench.give(self.sent[-1])

    def is_unmistakable(self, run, name):
        """Whether the value can only be for this run's order, even without the order's id."""
        return [id for id, names in self.owed().items() if name in names] == [run.order_id]

    def in_hand(self):
        return [run for run in self.runs if run.unreported]

    def idle_orders(self):
        """Cancelled and expired ones too, since the lab may have begun before it heard."""
        return sorted(self.orders().keys() - {run.order_id for run in self.runs})

    @precondition(lambda self: self.idle_orders())
    @rule(data=st.data(), everything=st.booleans())
    def run_ordered_tests(self, data, everything):
        idle = self.idle_orders()
        for order_id in idle if everything else [data.draw(st.sampled_from(idle))]:
            self.start_run(data, self.orders()[order_id], order_id)

    @precondition(lambda self: self.in_hand())
    @rule(data=st.data(), whole=st.booleans(), name_the_order=st.booleans())
    def report_a_run(self, data, whole, name_the_order):
        run = data.draw(st.sampled_from(self.in_hand()))
        names = list(run.unreported) if whole else [data.draw(st.sampled_from(run.unreported))]
        must_name_it = not all(self.is_unmistakable(run, name) for name in names)
        order_id = run.order_id if name_the_order or must_name_it else None
        self.report([(run, name) for name in names], order_id)

    @precondition(lambda self: len(self.in_hand()) > 1)
    @rule()
    def report_several_runs_under_the_first_ones_order_id(self):
        first, *others = self.in_hand()
        pieces = [(first, name) for name in first.unreported]
        for run in others:
            unmistakable = [name for name in run.unreported if self.is_unmistakable(run, name)]
            pieces += [(run, name) for name in unmistakable if name not in first.values]
        self.report(pieces, first.order_id)

    def can_be_run_again(self):
        awaited = {name for names in self.owed().values() for name in names}
        return [
            test
            for test in TESTS
            if all(self.last_test.get(name) == test for name in attributes_of(test))
            and awaited.isdisjoint(attributes_of(test))
        ]

    @precondition(lambda self: self.can_be_run_again())
    @rule(data=st.data())
    def run_a_test_again_unasked(self, data):
        self.start_run(data, data.draw(st.sampled_from(self.can_be_run_again())), None)
        run = self.runs[-1]
        self.report([(run, name) for name in run.values], None)

    @precondition(lambda self: self.sent)
    @rule(data=st.data())
    def send_an_earlier_message_again(self, data):
        before = dict(self.bench.case.values)
        self.bench.give(data.draw(st.sampled_from(self.sent)))
        assert self.bench.case.values == before

    def obtained(self):
        return sorted(name for name, value in self.bench.case.values.items() if value is not None)

    @precondition(lambda self: self.obtained())
    @rule(data=st.data(), time=st.none() | minutes.map(at))
    def correct_a_value(self, data, time):
        name = data.draw(st.sampled_from(self.obtained()))
        value = data.draw(st.sampled_from(VALUES[name]))
        id = str(next(self.numbers))
        self.bench.send(name, value, status="corrected", observed_at=self.unused(time), id=id)
        assert self.bench.case.values[name] == value

    @precondition(lambda self: self.bench.case.values)
    @rule(data=st.data(), time=st.none() | minutes.map(at))
    def withdraw_a_value(self, data, time):
        name = data.draw(st.sampled_from(sorted(self.bench.case.values)))
        self.bench.send(name, status="withdrawn", observed_at=self.unused(time))
        assert name not in self.bench.case.values

    def unused(self, time):
        """A time that no other message has, and that so points to no particular run."""
        return time and time + (at(next(self.numbers) / 1000) - at(0))

    @rule(name=st.sampled_from(["age", "colour", "scan"]), data=st.data())
    def send_a_value_that_came_for_free(self, name, data):
        if name not in self.mentioned and name not in self.orders().values():
            self.mentioned.add(name)
            self.bench.send(name, data.draw(st.sampled_from(VALUES[name])))

    @rule(test=st.sampled_from(list(TESTS)))
    def a_person_orders(self, test):
        self.bench.give(inputs.AddOrder(test=test, reason="to be sure"))

    @rule(wait=st.integers(0, 6))
    def time_passes(self, wait):
        if any(event.type == "order.expired" for event in self.bench.wait(wait)):
            self.has_waited_in_vain = True

    @invariant()
    def all_work_done_is_charged_once(self):
        done = [run for run in self.runs if run.is_reported]
        expected = Counter(("test" if run.order_id else "retest", run.test) for run in done)
        total = sum(TESTS[run.test]["price"] for run in done)
        if any("fees" in TESTS[run.test] for run in done):
            expected["fee", "draw"], total = 1, total + FEE
        assert Counter((kind, name) for kind, name, _ in self.bench.charges) == expected
        assert self.bench.case.spent == total

    @invariant()
    def every_open_order_and_every_waiting_case_waits_for_something(self):
        case, owed = self.bench.case, self.owed()
        assert all(owed[order.id] for order in case.open_orders)
        assert case.status != "waiting" or case.open_orders

    @invariant()
    def no_case_is_labelled_blind_for_a_round_in_which_nothing_was_run(self):
        case = self.bench.case
        has_used_a_round = self.has_waited_in_vain or any(run.is_reported for run in self.runs)
        if case.status == "labelled" and not has_used_a_round:
            library = model(self.policy).amend(max_rounds=self.bench.model.problem.max_rounds)
            assert library.decide(case.values, ordered=[]).finished


TestLab = Lab.TestCase
TestLab.settings = settings(stateful_step_count=30)

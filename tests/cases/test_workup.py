"""A station's way through a case is the state machine's."""

from copy import deepcopy
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from probewise.cases.workup import Workup
from probewise.deciding.model import Model
from tests.cases.bench import Bench
from tests.policies.test_every_policy import PANELS
from tests.support.samples import clinic, fit, records

ROWS = records(clinic(30, seed=3, blanks=0.2)[0])
RULES = [
    {"name": "old", "when": {"attribute": "age", "above": 55}, "order": ["scan", "iron"]},
    {"name": "sweet", "when": {"attribute": "glucose", "above": 125}, "label": "sick"},
]
TERMS = st.fixed_dictionaries(
    {},
    optional={
        "rules": st.sampled_from([RULES[:1], RULES[1:], RULES]),
        "budget": st.sampled_from([5, 12]),
        "max_rounds": st.integers(1, 3),
        "round_cost": st.just(2),
        "referral_cost": st.just(40),
        "fully_tested_share": st.just(1),
        "mode": st.sampled_from(["order-everything", "refer-everything"]),
        "reinstated": st.just(["look"]),
        "unavailable": st.just(["iron"]),
        "attributes": st.just({"age": {"retest": "first"}, "iron": {"retest": "first"}}),
    },
)


@cache
def with_panels(policy):
    return fit(policy, PANELS)


@pytest.mark.slow
def test_the_model_is_told_the_same_at_every_step(monkeypatch):
    told, decide = [], Model.decide

    def telling(model, cases):
        for case in deepcopy(cases):
            sets = map(set, (case.ordered, case.pending, case.fees_paid, case.free_blanks))
            told.append(
                (list(case.values.items()), *sets, case.spent, case.rounds, case.wants_everything)
            )
        return decide(model, cases)

    monkeypatch.setattr(Model, "decide", telling)

    @settings(max_examples=250)
    @given(st.sampled_from(["auto", "limits", "all"]), TERMS, st.randoms(use_true_random=False))
    def compare(policy, terms, random):
        estimator = with_panels(policy)
        known = dict(random.sample(sorted(random.choice(ROWS).items()), random.randrange(3)))
        told.clear()
        bench, steps = Bench(estimator, known, **terms), []
        while bench.case.status == "waiting":
            order, row = random.choice(bench.case.open_orders), random.choice(ROWS)
            steps.append((order.test, {name: row[name] for name in order.attributes}))
            bench.send(values=steps[-1][1], order_id=order.id)
        by_the_machine = told.copy()

        told.clear()
        workup = Workup(bench.model, known, fully_tested=bench.case.fully_tested)
        for step in steps:
            workup.record(*step)
        assert told == by_the_machine
        assert (workup.on_order, workup.decision.label) == ([], bench.case.label)
        assert (workup.spent, workup.values) == (bench.case.spent, bench.case.values)

    compare()

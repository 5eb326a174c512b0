"""Records what a line's model skips, and the figures of its fixed plan."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from probewise.deciding.arrays import Arrays, Flags, Floats, Indices
from probewise.deciding.model import Model
from probewise.deciding.program_order import FOLLOWS_PLAN, MAY_SKIP, PLAN_SKIPS
from probewise.deciding.skips import SAVED
from probewise.policies.limits.policy import FixedPlan, LinePolicy
from probewise.training.escapes import bound_of_plan
from probewise.training.past_table import PastTable
from probewise.training.replay.cases import Replay
from probewise.training.replay.practice import PastPractice
from probewise.training.replay.touchdowns import seconds_of_tests, seconds_of_touchdowns

PLAN_SAVED, PLAN_SECONDS, PLAN_ESCAPES = "plan_saved", "plan_seconds", "plan_escapes"
"""The plan's (T,) seconds saved; a touchdown's seconds before it and with it; its escape bound."""

_MOST_UNITS = 2000  # that are taken through the program


def saved_seconds(run: Flags, baseline: PastPractice) -> Floats:
    """Work out the (T,) seconds of each test that the baseline spends, and a policy does not."""
    shares = np.average(baseline.run & ~run, axis=0, weights=baseline.sample.weights)
    saved: Floats = shares * seconds_of_tests(baseline.table.problem)
    return saved


def record_of_skips(model: Model, table: PastTable, groups: Indices | None, seed: int) -> Arrays:
    """Return the arrays that a trained model of a line adds to those of its policy."""
    has_plan, problem = issubclass(model.policy_class, LinePolicy), model.problem
    record: dict[str, NDArray[Any]] = {}
    if not (has_plan or problem.program):
        return {}
    is_taken = np.arange(len(table.labels)) // problem.sites % _every(table) == 0
    sample, baseline = PastPractice(table.take(np.flatnonzero(is_taken))), PastPractice(table)

    def saved_by(decider: Model) -> Floats:
        return saved_seconds(Replay.of(decider, sample.table).run, sample)

    if problem.program:
        record |= {MAY_SKIP: ~model.sure_tests, SAVED: saved_by(model)}
    if has_plan:
        plan = model.with_arrays({FOLLOWS_PLAN: np.array(True)})
        is_the_plan = problem.program and issubclass(model.policy_class, FixedPlan)
        saved = record[SAVED] if is_the_plan else saved_by(plan)
        before = baseline.sample.mean(seconds_of_touchdowns(baseline.run, problem))
        if problem.program:  # a tester that follows the plan makes these skips, so they are listed
            record[MAY_SKIP] |= ~plan.sure_tests
        record |= {
            PLAN_SKIPS: ~plan.sure_tests,
            PLAN_SAVED: saved,
            PLAN_SECONDS: np.array([before, max(before - saved.sum(), 0)]),
            PLAN_ESCAPES: np.array(bound_of_plan(plan, table, groups, seed)),
        }
    return record


def _every(table: PastTable) -> int:
    return -(-len(table.labels) // _MOST_UNITS)

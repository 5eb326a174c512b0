"""An evaluation's figures for a production line: time, escapes and good units scrapped."""

import math
from collections.abc import Mapping

import numpy as np

from probewise.deciding.arrays import Flags, Floats
from probewise.deciding.model import Model
from probewise.deciding.program_order import MAY_SKIP
from probewise.deciding.rules import broken_spec_limits
from probewise.deciding.skips import listed_skips
from probewise.learn.evaluation.results import BaselineLineFigures, LineFigures, Recommendation
from probewise.policies.limits.policy import DropByCpk, Limits, Plan, StopOnFirstFail
from probewise.training.escapes import bound_on_escapes
from probewise.training.past_table import PastTable
from probewise.training.replay.cases import WeightedReplay
from probewise.training.replay.estimates import Amounts, Interval
from probewise.training.replay.practice import PastPractice
from probewise.training.replay.touchdowns import (
    caveat_on_times,
    has_times,
    run_in_touchdown,
    seconds_of_touchdowns,
)
from probewise.training.skips import saved_seconds
from probewise.wording import listed

LINE_YARDSTICKS = (Plan, DropByCpk, StopOnFirstFail)
_MILLION = 1_000_000


def line_figures(weighted: WeightedReplay, baseline: PastPractice) -> LineFigures:
    """Work out a policy's time, its skips, its escapes and the good units that it scraps."""
    table, replay, sample = weighted.table, weighted.replay, weighted.sample
    problem, fail = table.problem, table.problem.fail_position
    escapes = (table.labels == fail) & (replay.given == 1 - fail)
    certain, weights = escapes & ~sample.unknown, sample.weights
    ordered = replay.round_ordered > 0
    # At best, a test that a unit never got does not apply to it, or fails it at once.
    last_round = np.where(replay.blocked_in > 0, replay.blocked_in, np.inf)[:, None]
    least = ordered & baseline.ordered & (replay.round_ordered <= last_round)
    low, high = (
        sample.mean(seconds_of_touchdowns(run, problem))
        for run in (run_in_touchdown(least, problem) & replay.run, replay.run)
    )
    is_skipped = (baseline.ordered & ~ordered)[replay.given == 1 - fail].any(axis=0)
    highest_rate = bound_on_escapes(sample, escapes, is_skipped)
    return {
        "seconds": {"low": low, "high": high},
        "escapes": {"low": int(certain.sum()), "high": int(escapes.sum())},
        "escapes_ppm": {"low": _ppm(certain, weights), "high": _ppm(escapes, weights)},
        "escapes_ppm_bound": math.ceil(_MILLION * highest_rate),
        "good_scrapped": int(((table.labels != fail) & (replay.given == fail)).sum()),
        "skips": listed_skips(table.tariff.tests, is_skipped, saved_seconds(replay.run, baseline)),
    }


def baseline_line_figures(baseline: PastPractice) -> BaselineLineFigures:
    problem = baseline.table.problem
    seconds = baseline.sample.mean(seconds_of_touchdowns(baseline.run, problem))
    return {
        "seconds": {"low": seconds, "high": seconds},
        "prices_as_seconds": not has_times(problem),
        "caveat": caveat_on_times(problem),
        "sites": problem.sites,
    }


def recommendation(by_policy: Mapping[str, WeightedReplay]) -> Recommendation | None:
    """Recommend the fixed plan, unless the same units show that another policy costs less.

    Escapes are rare, so deciding unit by unit must also win if one more unit escapes it.
    """
    if not (plan := by_policy.get(Plan.name)) or not (limits := by_policy.get(Limits.name)):
        return None

    def less_plan(other: WeightedReplay) -> Interval:
        own = plan.sample.contributions(plan.total_cost.value)
        return other.sample.interval(Amounts.exact(other.total_cost.value), less=own)

    change, tariff = less_plan(limits), plan.table.tariff
    one_more = tariff.loss[tariff.problem.fail_position].max() / len(plan.table.labels)
    everything = by_policy.get(StopOnFirstFail.name)
    policy = Plan.name
    if change["high"] + one_more < 0:
        policy = Limits.name
    elif everything and less_plan(everything)["high"] < 0:
        policy = StopOnFirstFail.name
    return {"policy": policy, "limits_less_plan": change}


def plans_of(model: Model) -> list[Model]:
    """Make the yardsticks of a saved model of a line, from the record of its own past units."""
    if "pattern_rates" not in model.arrays:
        return []
    arrays = {name: array for name, array in model.arrays.items() if name != MAY_SKIP}
    arrays = {"least_cpk": np.array(DropByCpk.least_cpk), **arrays}
    others = (policy for policy in LINE_YARDSTICKS if policy is not model.policy_class)
    return [Model(model.problem, policy, arrays) for policy in others]


def spec_limit_notes(table: PastTable) -> list[str]:
    """Write notes on where the labels and the spec limits disagree."""
    problem = table.problem
    if not problem.has_spec_limits:
        return []
    broken = broken_spec_limits(problem, table.values, table.sides)
    has_failed, notes = table.labels == problem.fail_position, []
    if unexplained := int((has_failed & ~broken.any(axis=1)).sum()):
        notes.append(
            f"{unexplained:,} of the {has_failed.sum():,} failed units break no limit. No reading "
            "in the table fails such a unit, so it may escape."
        )
    if scrapped := int(broken[~has_failed].any(axis=1).sum()):
        names = np.array(list(problem.attributes), object)[broken[~has_failed].any(axis=0)]
        notes.append(
            f"{scrapped:,} units passed although they break the limits of {listed(names, 3)}. "
            "The model fails such a unit, so check those limits."
        )
    return notes


def _ppm(units: Flags, weights: Floats) -> int:
    return round(_MILLION * float(np.average(units, weights=weights)))

"""An evaluation's figures for a production line: time, escapes and good units scrapped."""

import numpy as np

from probewise.deciding.arrays import Flags, Floats
from probewise.deciding.batch import Batch
from probewise.deciding.rules import broken_spec_limits
from probewise.learn.evaluation.results import BaselineLineFigures, LineFigures
from probewise.terms.problem import Problem
from probewise.training.past_table import PastTable
from probewise.training.replay.cases import WeightedReplay
from probewise.training.replay.practice import PastPractice
from probewise.wording import listed

_MILLION = 1_000_000


def line_figures(weighted: WeightedReplay) -> LineFigures:
    """Work out a policy's time, its escapes and the good units that it scraps."""
    table, replay, sample = weighted.table, weighted.replay, weighted.sample
    fail, seconds = table.problem.fail_position, _seconds(table.problem)
    escapes = (table.labels == fail) & (replay.given == 1 - fail)
    certain, weights = escapes & ~sample.unknown, sample.weights
    ordered = replay.round_ordered > 0
    # At best, a test that a unit never got does not apply to it, or fails it at once.
    last_round = np.where(replay.blocked_in > 0, replay.blocked_in, np.inf)[:, None]
    applies = table.paid_for @ table.tariff.yielding.T > 0
    least = ordered & applies & (replay.round_ordered <= last_round)
    highest_rate = sample.highest_rate(np.ones(len(escapes), bool), escapes, 0.95)
    return {
        "seconds": {"low": sample.mean(least @ seconds), "high": sample.mean(ordered @ seconds)},
        "escapes": {"low": int(certain.sum()), "high": int(escapes.sum())},
        "escapes_ppm": {"low": _ppm(certain, weights), "high": _ppm(escapes, weights)},
        "escapes_ppm_bound": round(_MILLION * highest_rate),
        "good_scrapped": int(((table.labels != fail) & (replay.given == fail)).sum()),
    }


def baseline_line_figures(baseline: PastPractice) -> BaselineLineFigures:
    problem = baseline.table.problem
    seconds = baseline.sample.mean(baseline.ordered @ _seconds(problem))
    return {
        "seconds": {"low": seconds, "high": seconds},
        "prices_as_seconds": not _has_times(problem),
    }


def spec_limit_notes(table: PastTable) -> list[str]:
    """Write notes on where the labels and the spec limits disagree."""
    problem = table.problem
    if not problem.has_spec_limits:
        return []
    broken = broken_spec_limits(problem, Batch.of_values(problem, table.values, table.sides))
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


def _has_times(problem: Problem) -> bool:
    return all(test.seconds is not None for test in problem.tests.values())


def _seconds(problem: Problem) -> Floats:
    has_times = _has_times(problem)
    return np.array([t.seconds if has_times else t.price for t in problem.tests.values()], float)


def _ppm(units: Flags, weights: Floats) -> int:
    return round(_MILLION * float(np.average(units, weights=weights)))

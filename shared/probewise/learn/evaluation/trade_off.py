"""What the policy that a report describes would cost with more or less caution."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from probewise.deciding.folds import stratified_sample
from probewise.errors import InputError
from probewise.learn.evaluation.results import TradeOffPoint
from probewise.learn.evaluation.trials import Trial, Trials
from probewise.progress import Progress
from probewise.terms.amendment import amended
from probewise.terms.problem import Problem

_CAUTIONS = (0.25, 0.5, 2.0, 4.0, 8.0)  # multiples of the error costs
_MOST_ROWS = 3_000


def trade_off(trials: Trials, by_fold: Sequence[Trial], progress: Progress) -> list[TradeOffPoint]:
    """Find what more or less caution would cost.

    In a large table the curve is from a sample. It shows each caution's change on that sample,
    added to the policy's own figures on all the rows.
    """
    scored = np.concatenate([trial.rows for trial in by_fold])
    sample = scored[stratified_sample(trials.table.labels[scored], _MOST_ROWS, trials.seed)]
    in_sample = [(trial, np.flatnonzero(np.isin(trial.rows, sample))) for trial in by_fold]
    usual = [Trial(t.model, t.rows[at], t.replay.take(at)) for t, at in in_sample if at.size]
    amendments = _cautious_amendments(trials.table.problem)
    jobs: list[Callable[[Progress], Any]] = []
    for model, rows, *_ in usual:
        variants = [model.under(amended(model.problem, each)) for each in amendments.values()]
        jobs.append(partial(trials.replay, variants, rows))
    cautious = trials.run(jobs, progress)

    def point(some: Sequence[Trial]) -> Any:
        weighted = trials.weighted(some)
        amounts = weighted.spend, weighted.error_cost
        return np.array([weighted.sample.mean(each.value) for each in amounts])

    offset, curve = point(by_fold) - point(usual), list[TradeOffPoint]()
    for caution, some in zip(amendments, zip(*cautious, strict=True), strict=True):
        spend, errors = np.maximum(point(some) + offset, 0).round(6).tolist()
        curve.append({"caution": caution, "spend": spend, "error_cost": errors})
    return curve


def _cautious_amendments(problem: Problem) -> dict[float, dict[str, Any]]:
    amendments = {}
    for caution in _CAUTIONS:
        costs = {
            true: {g: float(problem.error_cost(true, g)) * caution for g in problem.labels}
            for true in problem.labels
        }
        with suppress(InputError):  # a multiple past the largest amount
            amended(problem, {"error_costs": costs})
            amendments[caution] = {"error_costs": costs}
    return amendments

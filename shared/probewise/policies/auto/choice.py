"""Chooses between the mixture with its lookahead and the blend with its greedy planner."""

from collections.abc import Callable
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from probewise.deciding.arrays import Arrays, Floats, Indices
from probewise.deciding.model import Model
from probewise.deciding.simulation import simulate
from probewise.deciding.training_set import Training
from probewise.policies.auto import constants
from probewise.policies.auto.blend.fit import tune_blend
from probewise.policies.auto.held_out import HeldOut, scorable_rows, split_off
from probewise.policies.auto.mixture.ensemble import affordable_rows, fit_mixture
from probewise.policies.auto.planners import GREEDY, LOOKAHEAD, for_planner
from probewise.progress import Progress, between, part_of


def fit_auto(training: Training, method: str | None, as_model: Callable[[Arrays], Model]) -> Arrays:
    progress = training.progress
    sample = affordable_rows(training)
    if method == "mixture" or (method is None and not _is_large(sample)):
        return for_planner(LOOKAHEAD, fit_mixture(training))
    # The products are too small to gain from threads, whose number would also change the result.
    with threadpool_limits(1):
        fitted, held_out = split_off(sample)
        tuned = tune_blend(fitted, held_out, between(progress, 0, 0.65))
        blend, mixture = for_planner(GREEDY, tuned.arrays), for_planner(LOOKAHEAD, tuned.ensemble)
        contest = partial(is_clearly_cheaper, held_out, between(progress, 0.65, 0.75))
        if method is None and (
            contest(as_model(mixture), as_model(blend))
            if _is_mostly_tested(sample)
            else not contest(as_model(blend), as_model(mixture))
        ):
            return for_planner(LOOKAHEAD, fit_mixture(training, between(progress, 0.75, 1)))
        if 1 - len(fitted.labels) / len(sample.labels) < constants.SHARE_WORTH_A_REFIT:
            return blend
        return for_planner(GREEDY, tuned.refitted(sample, between(progress, 0.75, 1)))


def _is_large(training: Training) -> bool:
    """Tell whether the table counts as large.

    Only distinct rows count: the lookahead plans exactly for a few yes-or-no tests.
    """
    rows = np.column_stack([training.values, training.labels])[scorable_rows(training)]
    return len({row.tobytes() for row in rows}) >= constants.LARGE_ROWS


def _is_mostly_tested(training: Training) -> bool:
    """Tell whether most cells of the table were ordered.

    The blend learns from filled-in cells, which blur a sharp threshold.
    """
    blanks = training.not_ordered
    return blanks is None or 1 - float(blanks.mean()) >= constants.MOSTLY_TESTED


def is_clearly_cheaper(held_out: HeldOut, progress: Progress, one: Model, other: Model) -> bool:
    """Tell whether `one` is cheaper than `other` by more than chance would explain.

    Most contests are settled by the first rows.
    """
    gaps = np.zeros(0)
    for number, end in enumerate(constants.CONTEST_ROWS):
        values, labels, _, weights = held_out.take(slice(len(gaps), end))
        if not labels.size:
            break
        own, others = (_total_costs(model, values, labels) for model in (one, other))
        gaps = np.append(gaps, (others - own) * weights)
        part_of(progress, number, len(constants.CONTEST_ROWS))(1)
        if gaps.mean() < 0:
            return False
    return bool(gaps.mean() > constants.CONTEST_MARGIN * gaps.std() / np.sqrt(len(gaps)))


def _total_costs(model: Model, values: Floats, labels: Indices) -> Floats:
    """Simulate held-out cases. They hide a defining test's results, which are never wrong."""
    run = simulate(model, values, labels)
    is_measured = run.round_ordered[:, model.tariff.is_defining].any(axis=1)
    costs: Floats = run.total_cost - run.error_cost * is_measured
    return costs

"""Finds the older cases of a retraining table that make a model worse on the latest ones.

A later start must pass two checks: something is shown to have changed there, and a mixture that is
fitted from there on predicts the labels of the latest cases better.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.stats import ks_2samp

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.batch import Batch, chunks
from probewise.policies.auto.policy import Auto
from probewise.progress import unreported
from probewise.tables.past_cases import PastCases
from probewise.terms.blanks import NOT_ORDERED
from probewise.terms.problem import Problem
from probewise.training.labels import rows_for_problem
from probewise.training.past_table import PastTable
from probewise.training.trainer import Trainer

_SHARES_KEPT = (1, 1 / 2, 1 / 4)  # of the service's cases
_LEAST_SAMPLED, _LEAST_SAMPLED_OF_A_LABEL = 100, 15  # or a period could not teach every test
_CHANGED_BY_CHANCE = 0.002  # for one start, over all attributes and labels
_ROUTINE = 0.9  # of the history's cases have such an attribute
_FOLDS, _MOST_SCORED = 3, 3000
_LEAST_PROBABILITY = 1e-3


class Stale(NamedTuple):
    rows: int  # at the start of the table
    changed: list[str]


class Staleness:
    """The search for the stale rows of a table that `retraining_table` has given.

    Each of its `trials` is a start and a fold. They take long, and do not depend on each other.
    """

    def __init__(self, problem: Problem, past: PastCases, seed: int) -> None:
        frame, labels = rows_for_problem(problem, past.X, past.y)
        table = PastTable.of(problem, frame, labels, NOT_ORDERED, past.about["sampled"])
        history = int((past.about["time"] <= 0).sum())
        self._table, self._seed, self._starts = table, seed, list(_later_starts(table, history))
        found = (Stale(start, _changed_at(table, start, history)) for start in self._starts)
        self._choices = [Stale(0, []), *(each for each in found if each.changed)]
        starts = dict.fromkeys(each.rows for each in self._choices)
        self.trials = list(product(starts, range(_FOLDS))) if len(starts) > 1 else []

    def loss(self, start: int, fold: int) -> float:
        folds = _folds(self._table, self._starts[-1], np.random.default_rng(self._seed))
        return _loss(self._table, start, folds[fold], self._seed)

    def best(self, losses: Sequence[float]) -> Stale:
        """Say how many of the first rows are stale, given the `loss` of each trial."""
        found = list(zip(self.trials, losses, strict=True))
        return min(
            self._choices, key=lambda each: sum(loss for (at, _), loss in found if at == each.rows)
        )


def _later_starts(table: PastTable, history: int) -> Iterator[int]:
    for share in _SHARES_KEPT:
        start = len(table.labels) - int(share * (len(table.labels) - history))
        sampled = table.labels[start:][table.sampled[start:]]
        counts = np.bincount(sampled, minlength=len(table.problem.labels))
        if start and len(sampled) >= _LEAST_SAMPLED and counts.min() >= _LEAST_SAMPLED_OF_A_LABEL:
            yield start


def _changed_at(table: PastTable, start: int, history: int) -> list[str]:
    """List what has changed since row `start`.

    It goes by the test of Kolmogorov and Smirnov, on values that were not measured for a reason.
    """
    rows, problem = np.arange(len(table.labels)), table.problem
    is_routine = table.paid_for[:history].sum(axis=0) >= _ROUTINE * history
    is_fair = table.sampled[:, None] | np.outer(rows < history, is_routine)
    is_fair &= ~np.isnan(table.values)
    level = _CHANGED_BY_CHANCE / (len(problem.attributes) * len(problem.labels) + 1)

    def differs(values: Floats, among: Flags) -> bool:
        before, after = values[among & (rows < start)], values[among & (rows >= start)]
        if not (before.size and after.size):
            return False
        return bool(ks_2samp(before, after, method="asymp").pvalue < level)

    changed = [
        name
        for at, name in enumerate(problem.attributes)
        if any(
            differs(table.values[:, at], is_fair[:, at] & (table.labels == label))
            for label in range(len(problem.labels))
        )
    ]
    if differs(table.labels.astype(float), rows >= 0):
        changed.append("the labels' shares")
    return changed


def _folds(table: PastTable, start: int, rng: np.random.Generator) -> list[Indices]:
    rows = start + rng.permutation(len(table.labels) - start)
    kinds = [rows[table.sampled[rows] == kind][:_MOST_SCORED] for kind in (True, False)]
    return [np.concatenate(kinds)[fold::_FOLDS] for fold in range(_FOLDS)]


def _loss(table: PastTable, start: int, scored: Indices, seed: int) -> float:
    """Fit a model to the rows from `start` on, and return its log loss on `scored`.

    The log loss shows a difference from far fewer cases than the cost would.

    Fully tested cases weigh as much as all others, since only they show every test.
    """
    fitted = table.take(np.setdiff1d(np.arange(start, len(table.labels)), scored))
    model = Trainer(fitted, None, seed).fit(Auto("mixture"), unreported)
    cases = Batch.of_values(table.problem, table.values[scored], table.sides[scored])
    beliefs = [model.believe(cases.take(rows)).probabilities for rows in chunks(len(scored))]
    of_truth = np.concatenate(beliefs)[np.arange(len(scored)), table.labels[scored]]
    losses, kinds = -np.log(of_truth + _LEAST_PROBABILITY), table.sampled[scored]
    return float(sum(losses[kinds == kind].mean() for kind in np.unique(kinds)))

"""The rows that training holds out, to weigh models and stopping rules by their cost."""

from typing import NamedTuple

import numpy as np

from probewise.deciding.arrays import Flags, Floats, Indices, Rows
from probewise.deciding.folds import stratified_folds
from probewise.deciding.training_set import Training
from probewise.policies.auto import constants
from probewise.policies.auto.mixture.binned_rows import well_tested
from probewise.policies.fitting.selection import Selection


class HeldOut(NamedTuple):
    """Cases in random order, with their own values only: a filled-in one gives the label away."""

    values: Floats  # (n, A)
    labels: Indices  # (n,)
    in_table: Floats  # (n,) weights under which they are like all the rows of the table
    in_practice: Floats  # (n,) the same, with the labels as common as the problem says

    def take(self, rows: Rows) -> "HeldOut":
        return HeldOut(*(part[rows] for part in self))  # type: ignore[arg-type]


def scorable_rows(training: Training) -> Flags:
    """Mark the (n,) rows that have enough of their tests to show what a policy would cost."""
    if training.not_ordered is None:
        return np.ones(len(training.labels), bool)
    return well_tested(~training.not_ordered)


def split_off(training: Training) -> tuple[Training, HeldOut]:
    """Split the cases into the rows to fit to and the held-out ones."""
    is_scorable, weights = scorable_rows(training), np.ones(len(training.labels))
    if training.not_ordered is not None:
        selection = Selection(training.values, training.not_ordered, training.labels)
        weights = selection.weights_of(is_scorable)
    folds = max(constants.FOLDS, int(is_scorable.sum()) // constants.HELD_OUT_ROWS)
    fitted, held = stratified_folds(training.labels, folds, training.seed)[0]
    held = held[is_scorable[held]] if is_scorable[held].any() else held
    held = np.random.default_rng(training.seed).permutation(held)
    in_table, in_practice = weights[held], (weights * training.weights)[held]
    return training.take(fitted), HeldOut(
        training.values[held],
        training.labels[held],
        in_table / in_table.mean(),
        in_practice / in_practice.mean(),
    )

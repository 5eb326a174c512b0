"""The rows that the blend learns from, and those that it holds out to weigh its models."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from probewise.deciding.arrays import Flags, Floats
from probewise.deciding.folds import holding_order
from probewise.deciding.training_set import Training
from probewise.policies.auto import constants
from probewise.policies.auto.mixture.binned_rows import well_tested
from probewise.policies.auto.mixture.completion import completed
from probewise.policies.auto.mixture.ensemble import affordable_rows
from probewise.policies.fitting.selection import Selection


@dataclass(frozen=True)
class Rows:
    filled: Training  # n rows, with the cells that were not ordered filled in
    own_values: Floats  # (n, A) without those, since a filled-in cell gives the label away
    is_tested: Flags  # (n,) well tested; all are, if some label would be left with too few
    weights: Floats  # (n,) for how many rows each well-tested one speaks; 0 for the others
    is_held: Flags  # (n,)

    @classmethod
    def of(cls, training: Training) -> Self:
        # Both samples have the same rows, as they are drawn by the labels and the seed.
        own, filled = affordable_rows(training), affordable_rows(completed(training))
        is_held, is_tested = _held_out(own), np.ones(len(own.labels), bool)
        weights = np.ones(len(own.labels))
        if own.not_ordered is not None:
            found = well_tested(~own.not_ordered)
            counts = np.bincount(own.labels, found & ~is_held)
            if counts.min() >= constants.LEAST_ROWS_OF_A_LABEL and not found.all():
                selection = Selection(own.values, own.not_ordered, own.labels)
                is_tested, weights = found, selection.weights_of(found) * found
        return cls(filled, own.values, is_tested, weights, is_held)

    @cached_property
    def tested(self) -> Training:
        return self.filled if self.is_tested.all() else self.where(self.is_tested)

    def where(self, chosen: Flags) -> Training:
        return self.filled.take(np.flatnonzero(chosen))


def _held_out(training: Training) -> Flags:
    """Choose the latest rows if there are times, and otherwise random rows or whole groups.

    If the times or the groups leave too few such rows, they are disregarded in that order.
    """
    labels, no_rows = training.labels, np.zeros(len(training.labels), bool)
    share = min(constants.HELD_OUT_SHARE, constants.HELD_OUT_ROWS / len(labels))
    for times, groups in ((training.times, training.groups), (None, training.groups), (None, None)):
        place = holding_order(labels, training.seed, times, groups, no_rows)
        is_held: Flags = place < np.quantile(place, share)
        if groups is not None:
            # A group that began earlier stays whole among the rows that are fitted.
            is_held &= ~np.isin(groups, groups[~is_held])
        is_held &= (np.bincount(labels, ~is_held) > 0)[labels]  # every label must be learned
        if is_held.mean() >= share / 2:
            break
    return is_held

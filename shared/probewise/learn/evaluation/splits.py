"""Which rows train a model and which score it: at random, by group, or by time."""

import warnings

import numpy as np

from probewise.deciding.arrays import Floats, Indices
from probewise.deciding.folds import stratified_folds
from probewise.errors import InputError
from probewise.training.past_table import PastTable
from probewise.wording import listed

Split = tuple[Indices, Indices]
"""The rows that train, and the rows that are scored."""


def validation_splits(
    table: PastTable, count: int, seed: int, times: Floats | None, groups: Indices | None
) -> list[Split]:
    if count < 2:
        raise InputError("must be at least 2", field="folds")
    names = np.array(table.problem.labels, object)
    if alone := list(names[np.bincount(table.labels) < 2]):
        raise InputError(f"label {listed(alone)} has one row, and cross-validation needs two")
    if times is not None:
        splits, field, rest = _by_time(times, groups, count), "time", "the earlier cases"
    elif groups is not None:
        splits, field, rest = _by_group(table.labels, groups, count, seed), "group", "other groups"
    else:
        return stratified_folds(table.labels, count, seed)
    for training, _ in splits:
        if absent := list(np.delete(names, table.labels[training])):
            lacking = f"{rest} hold no case of {listed(absent)} to learn from"
            why = f"for some of the scored cases, {lacking}"
            if field == "time" and groups is not None:
                why += "; cases of the same group do not count"
            raise InputError(why, field=field)
    return splits


def _by_time(times: Floats, groups: Indices | None, count: int) -> list[Split]:
    """Split the later half into `count` periods, each scored by a model of all before it.

    Cases of one moment stay together. Earlier cases of a scored case's group do not train.
    """
    later = np.quantile(times, 0.5 + 0.5 * np.arange(count) / count, method="higher")
    moments = np.unique(times)
    if len(moments) < 2:
        raise InputError("all cases have the same time", field="time")
    starts = np.unique(np.maximum(later, moments[1]))
    splits = []
    for start, end in zip(starts, [*starts[1:], np.inf], strict=True):
        scored, earlier = (start <= times) & (times < end), times < start
        if groups is not None:
            earlier &= ~np.isin(groups, groups[scored])
        splits.append((np.flatnonzero(earlier), np.flatnonzero(scored)))
    return splits


def _by_group(labels: Indices, groups: Indices, count: int, seed: int) -> list[Split]:
    from sklearn.model_selection import StratifiedGroupKFold

    count = min(count, len(np.unique(groups)), np.bincount(labels).max())
    if count < 2:
        raise InputError("all cases are in one group", field="group")
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # about labels that are rarer than `count`
        splits = list(splitter.split(labels, labels, groups))
    return [(training, scored) for training, scored in splits if scored.size]

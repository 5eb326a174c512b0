"""Chooses the cases that show a maximum miss rate. They take no part in fitting the model."""

import math
from typing import NamedTuple

import numpy as np

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.folds import holding_order
from probewise.deciding.miss_rate.bounds import cases_needed, upper_bound
from probewise.deciding.miss_rate.evidence import HoldOutMethod
from probewise.errors import InputError
from probewise.training.past_table import PastTable
from probewise.wording import listed, percent

_USUAL_SHARE, _MOST_SHARE = 1 / 2, 2 / 3
_AMPLE_MISSES = 60  # with this many at the maximum, more cases would hardly lower the cost


class HoldOut(NamedTuple):
    method: HoldOutMethod
    fitted: Indices
    held: Indices
    shortage: str | None  # why the held cases are too few, even if none of them is missed
    worth: float = 1  # of a held case; in a rehearsal, how many of the real ones it stands for


def hold_out(
    table: PastTable, seed: int, times: Floats | None, groups: Indices | None, fit_only: Flags
) -> HoldOut:
    """Choose the cases to hold out for showing the maximum miss rate.

    They are the latest cases if there are `times`, and otherwise a random choice of cases or
    groups.
    """
    labels = table.labels
    place = holding_order(labels, seed, times, groups, fit_only)
    ends = [
        _last_place(np.sort(place[(labels == at) & ~fit_only]), maximum, table.problem.confidence)
        for at, maximum in max_miss_by_position(table).items()
    ]
    end = min(max(ends), np.unique(place[~fit_only])[-2:].min(initial=np.inf))
    is_held = ~fit_only & (place <= end)
    is_fitted = ~is_held if groups is None else ~np.isin(groups, groups[is_held])
    method: HoldOutMethod = "time" if times is not None else "random" if groups is None else "group"
    if absent := list(np.delete(np.array(table.problem.labels, object), labels[is_fitted])):
        raise InputError(
            f"once cases are held out to show the maximum miss rate ({method} split), no case of "
            f"{listed(absent)} is left to learn from. {_shortage(table, None, fit_only) or ''}",
            field="max_miss",
        )
    held = np.flatnonzero(is_held)
    return HoldOut(method, np.flatnonzero(is_fitted), held, _shortage(table, held, fit_only))


def share_held_out(
    table: PastTable, seed: int, groups: Indices | None, share: float
) -> HoldOut | None:
    """Hold out about a `share` of the cases, or of whole groups. Every label must be left."""
    place = holding_order(table.labels, seed, None, groups, np.zeros(len(table.labels), bool))
    is_held = place < np.quantile(place, share)
    if not is_held.any() or set(table.labels[~is_held]) != set(table.labels):
        return None
    method: HoldOutMethod = "random" if groups is None else "group"
    return HoldOut(method, np.flatnonzero(~is_held), np.flatnonzero(is_held), None)


def rehearsal_of(
    split: HoldOut, table: PastTable, seed: int, times: Floats | None, groups: Indices | None
) -> HoldOut:
    """Halve the fitted cases of `split`, so that policies can be tried without its held-out ones.

    The halves go by time or group as `split` does, unless that leaves one of them without a label.
    """
    rows, labels = split.fitted, table.labels[split.fitted]
    times = None if times is None else times[rows]
    groups = None if groups is None else groups[rows]
    no_rows = np.zeros(len(rows), bool)
    place = holding_order(labels, seed, times, groups, no_rows)
    is_held = place < np.median(place)
    is_fitted = ~is_held if groups is None else ~np.isin(groups, groups[is_held])
    if not set(labels[is_held]) == set(labels[is_fitted]) == set(labels):
        is_held = holding_order(labels, seed, None, None, no_rows) < 0.5
        is_fitted = ~is_held
    worth = len(split.held) / max(int(is_held.sum()), 1)
    return split._replace(fitted=rows[is_fitted], held=rows[is_held], worth=worth)


def max_miss_by_position(table: PastTable) -> dict[int, float]:
    problem = table.problem
    return {problem.labels.index(label): maximum for label, maximum in problem.max_miss.items()}


def _last_place(places: Floats, maximum: float, confidence: float) -> float:
    """Up to where cases are held out for one label, whose own cases have the sorted `places`."""
    wanted = min(_AMPLE_MISSES / maximum, _USUAL_SHARE * len(places))
    if wanted < 2 * cases_needed(maximum, confidence):  # so that one or two misses do not fail it
        wanted = min(2 * cases_needed(maximum, confidence), _MOST_SHARE * len(places))
    return float(places[int(wanted) - 1]) if wanted >= 1 else -np.inf


def _shortage(table: PastTable, held: Indices | None, fit_only: Flags) -> str | None:
    """Say why the cases are too few to show the maximum miss rate, even if none is missed."""
    confidence = table.problem.confidence
    for at, maximum in max_miss_by_position(table).items():
        label, needed = table.problem.labels[at], cases_needed(maximum, confidence)
        usable = int(((table.labels == at) & ~fit_only).sum())
        have = int(_MOST_SHARE * usable if held is None else (table.labels[held] == at).sum())
        if have < needed:
            which = (
                "that were fully tested or are in the history" if fit_only.any() else "in the table"
            )
            in_all = math.ceil(needed / _MOST_SHARE)
            rows = math.ceil(in_all * len(table.labels) / max(usable, 1))
            why = (
                f"Too few cases: showing a limit of {percent(maximum)} at {percent(confidence)} "
                f"confidence takes at least {needed:,} {label} cases that the model is not fitted "
                f"to, and so {in_all:,} {which} (about {rows:,} rows). There are {usable:,}."
            )
            if have:
                best = percent(upper_bound(0, have, confidence))
                why += f" The best limit that these could show is {best}."
            return why
    return None

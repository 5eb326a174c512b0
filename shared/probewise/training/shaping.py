"""Which rows of a table shape a chart, and which are left to show how good it is.

A chart's file records the table that it was grown on. So a chart that is exported, edited and
brought back is not judged on the rows that shaped it.
"""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probewise.deciding.arrays import Indices
from probewise.policies.chart.flow import Origin
from probewise.training.past_table import PastTable
from probewise.training.tuning.holding_out import HoldOut, share_held_out

_LEAST_ROWS = 400  # with fewer, 16 ends would get under five held-out cases each
_SHARE = 0.2


def split_for_growing(table: PastTable, seed: int, groups: Indices | None) -> HoldOut | None:
    """Hold out the cases on which a chart's ends are counted, if the table can spare them."""
    if len(table.labels) < _LEAST_ROWS:
        return None
    return share_held_out(table, seed, groups, _SHARE)


def origin_of(table: PastTable, split: HoldOut | None) -> Origin:
    held = np.zeros(0) if split is None else split.held
    cases, labels = len(table.labels), _checksum(table.labels)
    return Origin(cases=cases, shaped=cases - len(held), table=labels, split=_checksum(held))


def is_grown_on(origin: Origin, table: PastTable) -> bool:
    """Recognise a chart's table by its labels, also with further rows at its end."""
    return _checksum(table.labels[: origin.cases]) == origin.table


def fresh_rows(
    origin: Origin | None, table: PastTable, groups: Indices | None, splits: list[HoldOut | None]
) -> Indices | None:
    """Find the rows that did not shape a chart. One of `splits` may be the one it was grown with.

    Returns None for a table that is not recognised, since it may be the same one, sorted or cut.
    """
    rows = np.arange(len(table.labels))
    if origin is None:
        return rows
    if not is_grown_on(origin, table):
        return None
    for split in splits:
        if split and origin_of(table, split) == origin:
            return split.held
    later = rows[origin.cases :]
    return later if groups is None else later[~np.isin(groups[later], groups[: origin.cases])]


def _checksum(numbers: NDArray[Any]) -> str:
    return hashlib.sha256(numbers.astype("<i8").tobytes()).hexdigest()[:12]

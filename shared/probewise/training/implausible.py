"""Values in a table of past cases that cannot be right, or can hardly be."""

import shlex
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from probewise.deciding.arrays import Flags, Floats
from probewise.deciding.domain import outside, possible_ranges
from probewise.errors import InputError
from probewise.tables.frames import Cells
from probewise.tables.piles import piles_in
from probewise.terms.problem import Problem
from probewise.training.past_table import PastTable
from probewise.wording import quoted

_LEAST_DISTINCT = 10
_MOST_STRAY = 0.02  # of a column's values; more than that are a population, and no slips
_GAP = 3  # a stray value is this many times as far from the median as the next one in
_LONG_TAIL = 10  # interquartile ranges; a column that reaches this far by itself has no "far"
_MOST_EXAMPLES = 4


def implausible_values(problem: Problem, cells: Cells, row_names: pd.Index) -> Iterator[str]:
    """Yield a sentence for each attribute that has impossible or stray values."""
    impossible = outside(possible_ranges(problem), cells.values, cells.sides)
    for index, (name, attribute) in enumerate(problem.attributes.items()):
        column = cells.values[:, index]
        if attribute.range:
            found = impossible[:, index]
            what = "outside its range of {:g} to {:g}".format(*attribute.range)
            effect = "Nothing is learned from such a value, and no label rests on it."
        elif attribute.kind == "number" and not (attribute.titre or attribute.limits):
            found = strays(column)
            what = "far from all its other values"
            effect = "Training takes it for the nearest of those, unless it is usual for its label."
        else:
            continue
        rows = np.flatnonzero(found)
        if rows.size:
            examples = ", ".join(
                f"{column[r]:g} (row {row_names[r]})" for r in rows[:_MOST_EXAMPLES]
            )
            if len(rows) > _MOST_EXAMPLES:
                examples += f" and {len(rows) - _MOST_EXAMPLES:,} more"
            yield f"{quoted(name)} has {examples}, {what}. {effect}"


def refuse_piles(table: PastTable, row_names: pd.Index, of_records: Collection[str]) -> None:
    """Stop at a value such as -999, which occurs again and again, far from all the others.

    A declared range says what is possible. A spec limit makes such a value a failure, as when a
    reading is clamped. The attributes `of_records` have been judged by their tester's verdicts.
    """
    for index, (name, attribute) in enumerate(table.problem.attributes.items()):
        is_judged = attribute.range or attribute.limits or name in of_records
        if attribute.kind != "number" or attribute.titre or is_judged:
            continue
        column = np.where(table.sides[:, index] == 0, table.values[:, index], np.nan)
        for pile in piles_in(column)[:1]:
            rows, option = row_names[column == pile], shlex.quote(f"{name}={pile:.15g}")
            raise InputError(
                f"{pile:.15g} occurs {len(rows):,} times, far from all the other values, so it "
                f"seems to be a code. If it stands for no value, give --missing {option} or "
                f"--unobtainable {option} (in a DataFrame, put NaN in its place). If it is a "
                "measurement, give the attribute its range in the problem file",
                field=f"row {rows[0]}, column {quoted(name)}",
            )


def strays(column: Floats) -> Flags:
    """Find the few values that lie far from all the others, at either end."""
    return _far_out(column) | _far_out(-column)


def _far_out(column: Floats) -> Flags:
    """The few highest values, if a wide gap parts them from a body that has no long tail."""
    ranked = np.sort(column[~np.isnan(column)]).clip(-1e100, 1e100)
    if len(np.unique(ranked)) >= _LEAST_DISTINCT:
        lower, median, upper = np.quantile(ranked, [0.25, 0.5, 0.75])
        top = ranked[-max(int(_MOST_STRAY * len(ranked)), 1) - 1 :]
        reach = np.maximum(top[:-1] - median, upper - lower)
        # Past a long tail, only a leap by orders of magnitude stands out.
        gap = np.where(reach <= _LONG_TAIL * (upper - lower), _GAP, 100)
        leaps = (top[1:] - median > gap * reach) & (reach > 0)
        if leaps.any():
            far: Flags = column >= top[1:][leaps.argmax()]
            return far
    return np.zeros(len(column), bool)

"""Chooses the cuts of the subgroups for which a user has given none."""

import numpy as np
import pandas as pd

from probewise.deciding.arrays import Floats
from probewise.errors import InputError
from probewise.tables.frames import encode_column
from probewise.terms.problem import Problem
from probewise.terms.values import folded
from probewise.wording import listed, quoted

_QUARTILES = (0.25, 0.5, 0.75)
_DIGITS = 3


def with_cuts(problem: Problem, frame: pd.DataFrame) -> dict[str, tuple[float, ...]]:
    """Spell the subgroups as the attributes are. A number without cuts gets its quartiles."""
    names, subgroups = {folded(name): name for name in problem.attributes}, {}
    for given, cuts in problem.subgroups.items():
        if (name := names.get(folded(given))) is None:
            raise InputError(
                f"{quoted(given)} is not among the attributes {listed(problem.attributes)}",
                field="subgroups",
            )
        subgroups[name] = tuple(sorted(set(cuts)))
        if problem.attributes[name].kind == "number" and not cuts:
            values = encode_column(frame[name], problem.attributes[name])[0]
            subgroups[name] = round_cuts(values, _QUARTILES) or (
                float(np.nanmax([*values, 0]) + 1),
            )
    return subgroups


def round_cuts(values: Floats, shares: tuple[float, ...]) -> tuple[float, ...]:
    """Find short numbers near these quantiles of `values`, each with some values below it."""
    present = np.unique(values[~np.isnan(values)])
    if len(present) <= len(shares) + 1:  # such as 0 and 1, each of which is a group
        return tuple(present[1:].tolist())
    near = np.quantile(values[~np.isnan(values)], shares, method="higher")
    cuts = {float(f"{cut:.{_DIGITS}g}") for cut in near}
    return tuple(sorted(cut for cut in cuts if present[0] < cut <= present[-1]))

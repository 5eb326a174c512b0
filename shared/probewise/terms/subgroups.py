"""Subgroups: the cases that have one category of an attribute, or a value in one of its ranges."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise

from probewise.terms.attribute import Attribute
from probewise.terms.values import Value, number_and_side

NO_VALUE = "no value"


def subgroup_names(attribute: Attribute, cuts: Sequence[float]) -> list[str]:
    """Name an attribute's subgroups, in order. A cut belongs to the range above it."""
    if attribute.categories:
        return [*attribute.categories, NO_VALUE]
    edges = [f"{cut:.10g}" for cut in cuts]
    between = (f"{low} to under {high}" for low, high in pairwise(edges))
    return [f"under {edges[0]}", *between, f"{edges[-1]} and over", NO_VALUE]


def subgroup_values(
    attribute: Attribute, cuts: Sequence[float]
) -> dict[str, str | tuple[float, float] | None]:
    """Map each subgroup's name to its category or its range, and that without a value to None."""
    values = attribute.categories or pairwise([-math.inf, *cuts, math.inf])
    return dict(zip(subgroup_names(attribute, cuts), [*values, None], strict=True))


def subgroup_of(attribute: Attribute, cuts: Sequence[float], value: Value) -> str:
    """Name the subgroup of a stored value. A bound goes by the nearest number that it allows."""
    if value is None or attribute.categories:
        return NO_VALUE if value is None else str(value)
    return subgroup_names(attribute, cuts)[bisect_right(cuts, number_and_side(value)[0])]

"""Brings all the values of an attribute into one unit, wherever the table states theirs."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probewise.errors import InputError
from probewise.tables.column import Column, Values
from probewise.tables.layout import Layout
from probewise.terms.blanks import UNOBTAINABLE
from probewise.terms.units import are_one_unit, converted
from probewise.terms.values import number_value, read_number
from probewise.wording import listed, quoted


def in_one_unit(
    column: Column, values: Values, stated: pd.Series | str | None, layout: Layout
) -> tuple[Values, str | None]:
    """Return a column's values in the declared unit, or else in their commonest; and that unit.

    `stated` is the unit of the whole column, or of each row. A cell may also have its own.
    """
    own = _units_in_cells(column, stated, layout) if column.is_numeric else None
    if not column.is_numeric or (own is None and stated is None):
        return values, None
    declared = layout.declared(column.name).unit
    if own is None and isinstance(stated, str):
        return _converted(
            column.name, values, stated, declared or stated, layout
        ), declared or stated

    has_value = pd.notna(values) & (values != UNOBTAINABLE)
    units = pd.Series(stated, column.row_numbers, object)
    if own is not None:
        units = _agreeing(column.name, pd.Series(own, units.index, object), units, layout)
    units = units.where(has_value)
    found = list(units.value_counts().index)
    if not found:
        return values, None
    target = declared or found[0]
    if (unstated := has_value & units.isna()).any():
        # A column of units is often left empty. But 0.081 beside 5.6% may well be a fraction.
        is_clear = own is None or declared
        if not (is_clear and all(are_one_unit(target, unit, layout.problem) for unit in found)):
            raise InputError(
                f"has no unit, while other results of {quoted(column.name)} are in {listed(found)}",
                field=f"row {unstated.idxmax()}",
            )
    values = values.copy()
    for unit in found:
        rows = (units == unit).to_numpy()
        values[rows] = _converted(column.name, values[rows], unit, target, layout)
    return values, target


def _units_in_cells(
    column: Column, stated: pd.Series | str | None, layout: Layout
) -> NDArray[np.object_] | None:
    """Return the cells' own units, and decide whether the L of "2.9 L" is a unit or a flag."""
    own = column.units()
    if own is not None or stated is not None:
        return own
    declared = layout.declared(column.name)
    for text, letter in column.flag_like_units.items():
        try:
            is_other_scale = converted(layout.problem, declared, 1, letter) != 1
        except InputError:
            continue
        if column.is_all_flagged_alike:
            return column.units(are_flags_units=True)
        if is_other_scale:
            raise InputError(
                f"{quoted(text)} may have a flag or a unit; write it in {declared.unit}, without "
                "the letter",
                field=f"column {quoted(column.name)}",
            )
    return None


def _agreeing(name: str, own: pd.Series, stated: pd.Series, layout: Layout) -> pd.Series:
    """Join the units in the cells with those beside or above them, which must say the same."""
    both = pd.DataFrame({"own": own, "stated": stated}).dropna().drop_duplicates()
    for row, in_cell, beside in both.itertuples():
        if not are_one_unit(beside, in_cell, layout.problem):
            raise InputError(
                f"{quoted(name)} is in {quoted(in_cell)} by its cell, but is said to be in "
                f"{quoted(beside)}",
                field=f"row {row}",
            )
    return own.where(own.notna(), stated)


def _converted(name: str, values: Values, unit: str, target: str, layout: Layout) -> Values:
    if unit == target:
        return values
    attribute = layout.declared(name).model_copy(update={"unit": target})

    def convert(value: float | str) -> float | str:
        comparator, number = read_number(value)
        try:
            return number_value(comparator, converted(layout.problem, attribute, number, unit))
        except InputError as error:
            raise InputError(error.message, field=quoted(name)) from None

    changed = {value: convert(value) for value in set(values[values == values]) - {UNOBTAINABLE}}
    result = values.copy()
    result[:] = [changed.get(value, value) for value in values]
    return result

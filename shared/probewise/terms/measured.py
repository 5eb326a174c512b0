"""A value as it was sent, checked against its attribute, in the declared unit and spelling."""

import math

from probewise.errors import InputError, UnknownValueError
from probewise.terms.attribute import Attribute
from probewise.terms.problem import Problem
from probewise.terms.unit_spellings import split_unit
from probewise.terms.units import are_one_unit, converted
from probewise.terms.values import Value, number_value, read_number, tidy
from probewise.wording import listed, quoted


def read_value(problem: Problem, attribute: Attribute, raw: object, unit: str | None) -> Value:
    """Read a value as it is stored. Where a unit is declared, text may have one, as in "5.6%"."""
    if attribute.kind == "category":
        if (code := attribute.category_code(raw)) is not None:
            return attribute.categories[code]
        raise UnknownValueError(f"{quoted(raw)} is not one of {listed(attribute.categories, 20)}")
    numeral, own_unit = (
        split_unit(tidy(raw)) if isinstance(raw, str) and attribute.unit else (raw, None)
    )
    if own_unit and unit and unit.strip() and not are_one_unit(own_unit, unit, problem):
        raise InputError(f"{quoted(raw)} has its own unit, which is not {quoted(unit)}")
    comparator, number = read_number(numeral, titre=attribute.titre)
    unit = own_unit or unit
    if unit and unit.strip():
        number = converted(problem, attribute, number, unit)
    low, high = attribute.range or (-math.inf, math.inf)
    # A bound is possible as long as some of the values that it allows are.
    too_low = (number < low and comparator[:1] != ">") or (number == low and comparator == "<")
    too_high = (number > high and comparator[:1] != "<") or (number == high and comparator == ">")
    if too_low or too_high or not math.isfinite(number):
        span = f"{low:g} to {high:g} {attribute.unit or ''}".strip()
        raise InputError(f"{quoted(raw)} is outside the possible range, {span}")
    return number_value(comparator, number)

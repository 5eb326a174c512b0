"""A value as it was sent, checked against its attribute, in the declared unit and spelling."""

import math

from probewise.errors import InputError, UnknownValueError
from probewise.terms.problem import Attribute, Problem
from probewise.terms.units import converted
from probewise.terms.values import Value, number_value, read_number
from probewise.wording import listed, quoted


def read_value(problem: Problem, attribute: Attribute, raw: object, unit: str | None) -> Value:
    if attribute.kind == "category":
        if (code := attribute.category_code(raw)) is not None:
            return attribute.categories[code]
        raise UnknownValueError(f"{quoted(raw)} is not one of {listed(attribute.categories, 20)}")
    comparator, number = read_number(raw, titre=attribute.titre)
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

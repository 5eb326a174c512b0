"""Conditions on values, the rules that are made of them, and a test's definition of the label."""

import math
from functools import partial
from typing import Annotated, Self

from pydantic import (
    BeforeValidator,
    FiniteFloat,
    model_validator,
)

from probewise.terms.attribute import Attribute
from probewise.terms.fields import Category, Name, Part
from probewise.terms.values import folded


class Comparisons(Part):
    """What a value must be like. It meets them if it certainly meets every one that is given."""

    above: FiniteFloat | None = None
    at_least: FiniteFloat | None = None
    below: FiniteFloat | None = None
    at_most: FiniteFloat | None = None
    one_of: tuple[Category, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        compares = any(x is not None for x in (self.above, self.at_least, self.below, self.at_most))
        if compares == bool(self.one_of):
            raise ValueError("give one_of, or any of above, at_least, below and at_most")
        return self

    @property
    def span(self) -> tuple[float, float]:
        """The least and the greatest number that meets the comparisons."""
        return span_of(self.above, self.at_least, self.below, self.at_most)


def span_of(
    above: float | None, at_least: float | None, below: float | None, at_most: float | None
) -> tuple[float, float]:
    """Find the least and the greatest number that meets all the comparisons that are given."""
    least, most = [-math.inf, at_least], [math.inf, at_most]
    if above is not None:
        least.append(math.nextafter(above, math.inf))
    if below is not None:
        most.append(math.nextafter(below, -math.inf))
    return max(x for x in least if x is not None), min(x for x in most if x is not None)


class Condition(Comparisons):
    """A condition on an attribute's value."""

    attribute: Name


class LabelFrom(Condition):
    """A test's result as the definition of the label: `label` if it meets the condition."""

    label: Category
    otherwise: Category

    @model_validator(mode="after")
    def _check_both_occur(self) -> Self:
        if folded(self.label) == folded(self.otherwise):
            raise ValueError("label and otherwise are the same")
        if self.span[0] > self.span[1]:
            raise ValueError("no value meets the condition")
        return self

    def rules(self, attribute: Attribute) -> tuple["Rule", ...]:
        """Return a forcing rule for the condition, and one for each way not to meet it."""
        least, most = self.span
        condition = partial(Condition, attribute=self.attribute)
        others = [condition(below=least)] if least > -math.inf else []
        others += [condition(above=most)] if most < math.inf else []
        if self.one_of and (rest := attribute.categories_besides(self.one_of)):
            others = [condition(one_of=rest)]
        return (
            Rule(name="label_from", when=(self,), label=self.label),
            *(Rule(name="label_from", when=(each,), label=self.otherwise) for each in others),
        )


class Rule(Part):
    """A rule that orders tests (always, or when its conditions all hold) or forces a label."""

    name: Name
    when: Annotated[
        tuple[Condition, ...], BeforeValidator(lambda raw: [raw] if isinstance(raw, dict) else raw)
    ] = ()
    order: tuple[Name, ...] = ()
    label: Category | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.order) == (self.label is not None):
            raise ValueError("a rule has either order or label")
        if self.label is not None and not self.when:
            raise ValueError("a rule that forces a label needs a condition in when")
        return self

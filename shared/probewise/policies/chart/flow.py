"""A flow chart as data, which is also the shape of a chart file.

A chart is made of *steps*. A step asks about one attribute, and each of its *answers* leads to
another step or is an *end*. docs/reference/charts.md describes the file.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, FiniteFloat, field_validator, model_validator

from probewise.terms.fields import Category, Name, Part
from probewise.terms.rules import span_of

MOST_STEPS = 256
_OneOrMore = BeforeValidator(lambda raw: raw if isinstance(raw, list | tuple) else [raw])
_Threshold = Annotated[FiniteFloat, Field(strict=True)] | None


class Way(Part):
    """Where a case goes: to the `next` step, to a `label`, to a person, or to the defining test."""

    next: Category | None = None
    label: Category | None = None
    refer: bool = False
    measure: bool = False

    @model_validator(mode="after")
    def _check_way(self) -> Self:
        if [self.next is not None, self.label is not None, self.refer, self.measure].count(
            True
        ) != 1:
            raise ValueError("give exactly one of next, label, refer and measure")
        return self


class Answer(Way):
    """The results that take one way out of a step."""

    above: _Threshold = None
    at_least: _Threshold = None
    below: _Threshold = None
    at_most: _Threshold = None
    one_of: Annotated[tuple[Category, ...], _OneOrMore] = ()
    otherwise: bool = False  # every category that no other answer names
    failed: bool = False  # the value could not be obtained
    unclear: bool = False  # the value is a bound that fits several answers

    @model_validator(mode="after")
    def _check_results(self) -> Self:
        kinds = [bool(self.comparisons), bool(self.one_of), self.otherwise].count(True)
        if kinds > 1:
            raise ValueError("give only one of one_of, otherwise, and comparisons such as below")
        if not (kinds or self.failed or self.unclear):
            raise ValueError("say which results it is for, as with below, at_least or one_of")
        if self.span[0] > self.span[1]:
            raise ValueError("no value meets its comparisons")
        return self

    @property
    def comparisons(self) -> dict[str, float]:
        names = ("above", "at_least", "below", "at_most")
        return {name: at for name in names if (at := getattr(self, name)) is not None}

    @property
    def span(self) -> tuple[float, float]:
        """The least and the greatest number that meets the comparisons."""
        return span_of(self.above, self.at_least, self.below, self.at_most)

    @property
    def text(self) -> str:
        """The results in words, without a unit, as in "below 12.5, or failed"."""
        values = comparisons_text(self.comparisons) or " or ".join(self.one_of)
        ways_out = [name for name in ("failed", "unclear") if getattr(self, name)]
        return ", or ".join(filter(None, [values, *ways_out]))


class Step(Part):
    """A question about one attribute."""

    ask: Name
    unit: Name | None = None
    run: Annotated[tuple[Name, ...], _OneOrMore] = ()  # if the value is not there yet
    answers: Annotated[tuple[Answer, ...], Field(min_length=1)]


class Origin(Part):
    """The table that a chart was grown on, by which training tells the rows that shaped it."""

    cases: Annotated[int, Field(gt=0)]
    shaped: Annotated[int, Field(ge=0)]  # those of them that were not held out
    table: Name  # a checksum of its labels
    split: Name  # a checksum of the rows that were held out


class Place(NamedTuple):
    """An answer of a step. A chart without steps has one end, whose `step` is None."""

    step: str | None
    answer: int


class FlowChart(Part):
    format: Literal[1] = 1
    grown_on: Origin | None = None
    start: Way | None = None  # by default the first step
    step: Annotated[dict[Category, Step], Field(max_length=MOST_STEPS)] = Field({})

    @field_validator("start", mode="before")
    @classmethod
    def _from_name(cls, raw: object) -> object:
        return {"next": raw} if isinstance(raw, str | int) else raw

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.start or self.step):
            raise ValueError("there is no step; begin one with [step.1]")
        return self

    @property
    def first(self) -> Way:
        return self.start or Way(next=next(iter(self.step)))

    @cached_property
    def ends(self) -> dict[Place, Way]:
        if self.first.next is None:
            return {Place(None, 0): self.first}
        return {place: answer for place, answer in self.answers() if answer.next is None}

    def answers(self) -> Iterator[tuple[Place, Answer]]:
        for name, step in self.step.items():
            for position, answer in enumerate(step.answers):
                yield Place(name, position), answer

    @cached_property
    def steps_in_turn(self) -> tuple[str, ...]:
        """The steps, each after all that lead to it. A loop raises a `CycleError`."""
        sorter = TopologicalSorter[str](dict.fromkeys(self.step, ()))
        for place, answer in self.answers():
            if answer.next is not None:
                sorter.add(answer.next, str(place.step))
        return tuple(sorter.static_order())

    def document(self) -> dict[str, object]:
        """Return the JSON form, without what is at its default."""
        return {"format": self.format, **self.model_dump(mode="json", exclude_defaults=True)}


def number_text(number: float) -> str:
    """Write a threshold exactly, and as briefly as that allows."""
    return repr(number + 0.0).removesuffix(".0") if math.isfinite(number) else str(number)


def comparisons_for(least: float, most: float) -> dict[str, float]:
    """Turn a span back into comparisons: the last number under 12.5 is "below 12.5"."""
    found: dict[str, float] = {}
    for end, outward, closed, strict in (
        (least, -math.inf, "at_least", "above"),
        (most, math.inf, "at_most", "below"),
    ):
        if math.isfinite(end):
            beyond = math.nextafter(end, outward)
            is_strict = len(repr(beyond)) < len(repr(end)) or beyond == 0
            found |= {strict: beyond + 0.0} if is_strict else {closed: end}
    return found


def range_text(least: float, most: float) -> str:
    """Write a span in words, as in "values at least 12 and below 12.5"."""
    if least == most:
        return f"the value {number_text(least)}"
    words = comparisons_text(comparisons_for(least, most))
    return f"values {words}" if words else "any value"


def comparisons_text(comparisons: dict[str, float]) -> str:
    return " and ".join(f"{n.replace('_', ' ')} {number_text(at)}" for n, at in comparisons.items())

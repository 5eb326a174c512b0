"""An attribute: one value that can be known about a case, and its spec limits."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    FiniteFloat,
    model_validator,
)

from probewise.terms.fields import Category, Name, Part
from probewise.terms.values import category_text, folded

_YES_NO = {"true": ("yes", "1"), "false": ("no", "0")}


class SpecLimits(Part):
    """The values that pass: from `low` to `high`, both included, or the categories in `one_of`."""

    low: FiniteFloat | None = None
    high: FiniteFloat | None = None
    one_of: tuple[Category, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _from_pair(cls, raw: object) -> object:
        if not (isinstance(raw, list | tuple) and len(raw) == 2):
            return raw
        low, high = raw
        return {
            "low": None if low == -math.inf else low,
            "high": None if high == math.inf else high,
        }

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.low is None and self.high is None) != bool(self.one_of):
            raise ValueError("give one_of, or any of low and high")
        if self.low is not None and self.high is not None and self.low > self.high:
            raise ValueError("low is above high")
        return self


class Attribute(Part):
    """One value that can be known about a case. Training fills in `kind` and `categories`."""

    kind: Literal["number", "category"] | None = None
    categories: tuple[Category, ...] = ()
    range: tuple[FiniteFloat, FiniteFloat] | None = None
    unit: Name | None = None
    unit_factors: dict[Name, Annotated[FiniteFloat, Field(gt=0)]] = Field({})
    codes: tuple[Name, ...] = ()
    category_codes: dict[Name, Category] = Field({})
    retest: Literal["latest", "first"] = "latest"
    titre: bool = False
    limits: SpecLimits | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.range and self.range[0] > self.range[1]:
            raise ValueError("the range must be [lowest, highest]")
        if self.unit_factors and not self.unit:
            raise ValueError("unit_factors need a unit to convert to")
        if (self.kind == "category" or self.categories) and (
            self.kind == "number" or self.range or self.unit or self.titre
        ):
            raise ValueError("an attribute has either categories or a range and unit, not both")
        return self

    @cached_property
    def _codes_by_spelling(self) -> dict[str, list[int]]:
        codes: dict[str, list[int]] = {}
        for code, category in enumerate(self.categories):
            codes.setdefault(folded(category), []).append(code)
        return codes

    def category_code(self, raw: object) -> int | None:
        """Return the position of the category that a value names, or None if it names none.

        Letter case counts only among categories that differ in nothing else, such as Cc and cc.
        """
        text = category_text(raw)
        for spelling in (folded(text), *(_YES_NO[text] if isinstance(raw, bool) else ())):
            if alike := self._codes_by_spelling.get(spelling):
                fitting = (c for c in alike if len(alike) == 1 or self.categories[c] == text)
                return next(fitting, None)
        return None

    def categories_besides(self, some: Iterable[str]) -> tuple[str, ...]:
        codes = set(map(self.category_code, some))
        return tuple(each for code, each in enumerate(self.categories) if code not in codes)

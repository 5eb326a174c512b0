"""The spec limits, tests and times that test records state, and how they join a problem's terms."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import pandas as pd
from pydantic import BaseModel

from probewise.errors import InputError
from probewise.tables.frames import units_of
from probewise.terms.attribute import Attribute, SpecLimits
from probewise.terms.money import to_money
from probewise.terms.problem import Problem, Test
from probewise.terms.units import converted
from probewise.terms.values import folded
from probewise.wording import quoted, unknown

OUTCOME, PASS, FAIL = "outcome", "PASS", "FAIL"
"""The label column of a table of test records, and its labels."""

_KEY = "stated_terms"


class StatedTest(BaseModel):
    attributes: list[str]
    seconds: float | None = None


class StatedTerms(BaseModel):
    """The terms that test records state about themselves.

    They travel in a table's `attrs`, as text, since pandas copies those at every step.
    """

    attributes: dict[str, Attribute] = {}  # each one's spec limits are in its own unit
    tests: dict[str, StatedTest] = {}
    seconds_each: float | None = None  # the mean, where only whole units were timed
    about: list[str] = []  # columns that describe a unit, and are no results
    group: str | None = None  # the one of them that validation should keep together
    left_out: list[str] = []  # the entries of --ignore that the reader has dealt with

    @classmethod
    def of(cls, table: Any) -> "StatedTerms":
        return cls.model_validate_json(getattr(table, "attrs", {}).get(_KEY, "{}"))

    def attach_to(self, table: pd.DataFrame) -> None:
        table.attrs[_KEY] = self.model_dump_json(exclude_defaults=True)

    @property
    def has_times(self) -> bool:
        return any([self.seconds_each, *(test.seconds for test in self.tests.values())])

    def without_spec_limits(self) -> "StatedTerms":
        bare = {n: a.model_copy(update={"limits": None}) for n, a in self.attributes.items()}
        return self.model_copy(update={"attributes": bare})


def with_stated_terms(
    declared: Problem,
    frame: pd.DataFrame,
    stated: StatedTerms,
    limits: Mapping[str, Attribute],
    price_each: Decimal | None,
) -> Problem:
    """Add the spec limits and the tests that test records state to a problem.

    `limits` outrank what is `declared`, and that outranks what the records state.
    """
    columns = _Columns(frame, stated)
    attributes = {columns.spelled(name): each for name, each in declared.attributes.items()}
    in_table = units_of(frame)
    for name in frame.columns.intersection(list(stated.attributes)):
        own, its = attributes.get(name, Attribute()), stated.attributes[name]
        is_other_kind = bool(own.kind == "category" or own.categories) > bool(its.categories)
        if not is_other_kind:
            found = {
                "kind": own.kind or its.kind,
                "codes": own.codes or its.codes,
                "categories": own.categories or its.categories,
            }
            attributes[name] = own = own.model_copy(update=found)
            if its.limits and not own.limits:
                attributes[name] = _with_limits(declared, name, own, its, in_table.get(name))
    for given, limited in limits.items():
        if (name := columns.spelled(given)) not in frame.columns:
            raise unknown("column", given, frame.columns, "limits")
        own = attributes.get(name, Attribute())
        attributes[name] = _with_limits(declared, name, own, limited, in_table.get(name))
    tests = _declared_tests(declared, stated, columns)
    tests |= _further_tests(tests, frame, stated, price_each)
    return declared.replaced(attributes=attributes, tests=tests)


class _Columns:
    """A column is known by its name in any letter case, or by its test number."""

    def __init__(self, frame: pd.DataFrame, stated: StatedTerms) -> None:
        self._names = set(frame.columns)
        self._known = {
            folded(code): name for name, each in stated.attributes.items() for code in each.codes
        } | {folded(name): name for name in reversed(frame.columns)}

    def spelled(self, name: str) -> str:
        return name if name in self._names else self._known.get(folded(name), name)


def _with_limits(
    problem: Problem, name: str, own: Attribute, source: Attribute, table_unit: str | None
) -> Attribute:
    """Return `own` with the spec limits of `source`, in the unit that its values will have."""
    assert source.limits
    limits, unit = source.limits, own.unit or table_unit or source.unit
    if source.unit and unit != source.unit:
        target = own.model_copy(update={"unit": unit})
        try:
            low, high = (
                None if end is None else converted(problem, target, end, source.unit)
                for end in (limits.low, limits.high)
            )
        except InputError as error:
            raise InputError(error.message, field=f"limits of {quoted(name)}") from None
        limits = SpecLimits(low=low, high=high)
    if limits.one_of:
        named = {folded(each): each for each in (*limits.one_of, *own.categories)}
        return own.model_copy(update={"limits": limits, "categories": tuple(named.values())})
    return own.model_copy(update={"limits": limits, "unit": unit})


def _declared_tests(declared: Problem, stated: StatedTerms, columns: _Columns) -> dict[str, Test]:
    """Complete the declared tests from the records.

    A price may name a phase or a multiple-result test, whose attributes the records tell.
    """
    by_name = {folded(name): test for name, test in stated.tests.items()}
    times = {frozenset(test.attributes): test.seconds for test in stated.tests.values()}
    tests = {}
    for name, test in declared.tests.items():
        attributes = [columns.spelled(each) for each in test.attributes or (name,)]
        if not test.attributes and attributes[0] not in stated.attributes:
            attributes = by_name.get(folded(name), StatedTest(attributes=attributes)).attributes
        seconds = times.get(frozenset(attributes)) if test.seconds is None else test.seconds
        tests[name] = test.model_copy(update={"attributes": tuple(attributes), "seconds": seconds})
    return tests


def _further_tests(
    priced: Mapping[str, Test], frame: pd.DataFrame, stated: StatedTerms, price_each: Decimal | None
) -> dict[str, Test]:
    """Price the columns that have none yet: at `price_each`, or else at their time in seconds."""
    left = set(frame.columns) - {name for test in priced.values() for name in test.attributes}
    alone = {name: StatedTest(attributes=[name]) for name in frame.columns}
    tests: dict[str, Test] = {}
    for name, test in (*stated.tests.items(), *alone.items()):
        attributes = tuple(each for each in test.attributes if each in left)
        prices = (price_each, test.seconds, stated.seconds_each)
        price = next((each for each in prices if each is not None), None)
        if attributes and price is not None:
            name = f"{name} (rest)" if name in priced or name in tests else name
            seconds = test.seconds or stated.seconds_each
            tests[name] = Test(price=to_money(price), attributes=attributes, seconds=seconds)
            left -= set(attributes)
    return tests

"""Joins the terms that test records state with those that the user has declared."""

from collections import defaultdict
from collections.abc import Mapping
from decimal import Decimal

import pandas as pd

from probewise.errors import InputError
from probewise.tables.frames import units_of
from probewise.tables.stated_terms import StatedTerms, StatedTest
from probewise.terms.attribute import Attribute, SpecLimits
from probewise.terms.money import to_money
from probewise.terms.problem import Problem, Test
from probewise.terms.program import Program, matching
from probewise.terms.units import converted
from probewise.terms.values import folded
from probewise.wording import quoted, unknown


class Columns:
    """A column is known by its name in any letter case, by its test number, or by its test."""

    def __init__(self, frame: pd.DataFrame, stated: StatedTerms) -> None:
        self.names = dict.fromkeys(frame.columns)
        self._known = {
            folded(code): name for name, each in stated.attributes.items() for code in each.codes
        } | {folded(name): name for name in reversed(frame.columns)}
        self._groups: dict[str, list[str]] = defaultdict(list)
        for name, test in stated.tests.items():
            for column in filter(self.names.__contains__, test.attributes):
                codes = stated.attributes[column].codes
                member = (each for each in test.members if column.startswith(f"{each} ["))
                for spelling in (name, *codes, *member):
                    self._groups[folded(spelling)].append(column)
        self._groups |= {folded(name): [name] for name in reversed(frame.columns)}

    def spelled(self, name: str) -> str:
        return name if name in self.names else self._known.get(folded(name), name)

    def among(self, pattern: str) -> list[str]:
        """List, in the table's order, the columns that a name with wildcards stands for."""
        if pattern in self.names:
            return [pattern]
        found = {name for each in matching(pattern, self._groups) for name in self._groups[each]}
        return [name for name in self.names if name in found]

    def named(self, pattern: str, field: str) -> list[str]:
        if not (found := self.among(pattern)):
            raise unknown("test", pattern, self.names, field)
        return found


def with_stated_terms(
    declared: Problem,
    frame: pd.DataFrame,
    stated: StatedTerms,
    limits: Mapping[str, Attribute],
    price_each: Decimal | None,
) -> Problem:
    """Add the spec limits, the tests and the program that test records state to a problem.

    `limits` outrank what is `declared`, and that outranks what the records state.
    """
    columns = Columns(frame, stated)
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
    completing = _Tests(stated, columns, price_each)
    tests = completing.of(declared)
    program = _program(declared.program, stated.program, columns)
    if program and completing.has_guessed_a_time:
        program = program.model_copy(update={"times_are_guessed": True})
    return declared.replaced(attributes=attributes, tests=tests, program=program)


def _program(own: Program | None, logged: Program | None, columns: Columns) -> Program | None:
    """Join what the user and the records say of the program. Each bin goes to its attributes."""
    if not (own or logged):
        return None
    bins = {name: bin for name, bin in (logged or Program()).bins.items() if name in columns.names}
    for pattern, bin in (own or Program()).bins.items():
        bins |= dict.fromkeys(columns.named(pattern, "program.bins"), bin)
    said = {name: getattr(own, name) for name in own.model_fields_set} if own else {}
    return (logged or Program()).model_copy(update=said | {"bins": bins})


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


class _Tests:
    """Completes the declared tests from the records, and adds the others that those have.

    A declared test with `attributes` stands as it is. Any other only says something about a logged
    test, so naming one member of a suite or a panel does not divide it.
    """

    def __init__(self, stated: StatedTerms, columns: Columns, price_each: Decimal | None) -> None:
        self._stated, self._columns, self._price_each = stated, columns, price_each
        self.has_guessed_a_time = False
        alone = {name: StatedTest(attributes=[name]) for name in columns.names}
        self._logged = {
            column: (name, test)
            for name, test in (*alone.items(), *stated.tests.items())
            for column in test.attributes
        }

    def of(self, declared: Problem) -> dict[str, Test]:
        tests: dict[str, Test] = {}
        said: dict[str, list[Test]] = defaultdict(list)  # of each logged test
        for name, test in declared.tests.items():
            among = (self._columns.among(each) or [each] for each in test.attributes or (name,))
            attributes = tuple(dict.fromkeys(column for some in among for column in some))
            is_whole = test.has_price and self._is_one_logged_test(name, attributes)
            if test.attributes or is_whole or not self._stated.attributes.keys() >= set(attributes):
                tests[name] = self._completed(test.model_copy(update={"attributes": attributes}))
                continue
            by_test = defaultdict(list)
            for column in attributes:
                by_test[self._logged[column][0]].append(column)
            for logged, own in by_test.items():
                said[logged].append(test.model_copy(update={"attributes": tuple(own)}))
        taken = {column for test in tests.values() for column in test.attributes}
        left: dict[str, list[str]] = defaultdict(list)
        for column in self._columns.names:
            if column not in taken or self._logged[column][0] in said:
                left[self._logged[column][0]].append(column)
        for name, columns in left.items():
            if (test := self._joined(said[name], tuple(columns))).has_price or said[name]:
                tests[f"{name} (rest)" if name in tests else name] = test
        return self._with_requirements_named(tests)

    def _is_one_logged_test(self, name: str, attributes: tuple[str, ...]) -> bool:
        _, logged = self._logged.get(attributes[0], (name, StatedTest(attributes=[])))
        return set(attributes) == set(logged.attributes) and not {"*", "?"} & set(name)

    def _joined(self, said: list[Test], attributes: tuple[str, ...]) -> Test:
        """Make one test of all that is said of its parts. Their prices add up."""
        stated = {key: getattr(test, key) for test in said for key in test.model_fields_set}
        for key in ("fees", "requires"):
            stated[key] = tuple(dict.fromkeys(name for test in said for name in getattr(test, key)))
        stated.pop("price", None)
        test = self._completed(Test(**stated | {"attributes": attributes}))
        if not (priced := [each for each in said if each.has_price]):
            return test
        unpriced = set(attributes).difference(*(each.attributes for each in priced))
        rest = test.price * len(unpriced) / len(attributes) if test.has_price else 0
        price = sum(each.price for each in priced) + rest
        return test.model_copy(update={"price": to_money(float(price))})

    def _completed(self, test: Test) -> Test:
        """Give a test the time of the logged ones that it covers, and a price if it has none."""
        logged = dict(self._logged[name] for name in test.attributes if name in self._logged)
        times = [each.seconds or self._stated.seconds_each for each in logged.values()]
        seconds = test.seconds
        if seconds is None and times and all(times):
            seconds = round(sum(filter(None, times)), 6)
            self.has_guessed_a_time |= not all(each.seconds for each in logged.values())
        prices = (test.price if test.has_price else None, self._price_each, seconds)
        price = next((to_money(each) for each in prices if each is not None), test.price)
        return test.model_copy(update={"price": price, "seconds": seconds})

    def _with_requirements_named(self, tests: dict[str, Test]) -> dict[str, Test]:
        """Let `requires` name a logged test in any way that finds its columns."""
        if not self._stated.attributes:
            return tests
        sources = {column: name for name, test in tests.items() for column in test.attributes}

        def named(first: str) -> list[str]:
            found = [] if first in tests else self._columns.among(first)
            return [sources[column] for column in found if column in sources] or [first]

        for name, test in tests.items():
            firsts = dict.fromkeys(each for first in test.requires for each in named(first))
            tests[name] = test.model_copy(
                update={"requires": tuple(f for f in firsts if f != name)}
            )
        return tests

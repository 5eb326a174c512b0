"""What is known about a table before it is read, and the parts of reading that all shapes share."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from probewise.errors import InputError
from probewise.tables.blanks import UNOBTAINABLE
from probewise.tables.column import Column, DecimalMarks, OwnWords, Values
from probewise.tables.grid import Grid, Row
from probewise.tables.numerals import Mark
from probewise.terms.problem import Attribute, Problem
from probewise.terms.units import converted
from probewise.terms.values import folded, number_value, read_number
from probewise.wording import quoted, unknown

_ROWS_AT_ONCE = 10_000


@dataclass(frozen=True)
class Layout:
    """The options for reading a table, as `read_table` describes them.

    `about` names further columns that describe a case but are no results.
    """

    label: str | None = None
    time: str | None = None
    about: Collection[str] = ()
    long: Sequence[str] | None = None
    categories: Collection[str] = ()
    ignore: Collection[str] = ()
    missing: Collection[str] = ()
    unobtainable: Collection[str] = ()
    problem: Problem = field(default_factory=Problem)
    only_priced: bool = False  # pass over the columns and tests that have no price
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    suggests_long: bool = False  # refuse a table that is read as wide, but looks long

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError('must be "." or ","', field="decimal")
        if (
            self.long is not None
            and not 3 <= len(set(map(folded, self.long))) == len(self.long) <= 4
        ):
            raise InputError(
                "must name different columns: CASE,ATTRIBUTE,VALUE[,UNIT]", field="long"
            )

    @cached_property
    def descriptions(self) -> set[str]:
        """The columns that are not results, folded."""
        return {folded(name) for name in (self.label, self.time, *self.about) if name}

    @cached_property
    def ignored(self) -> set[str]:
        return set(map(folded, self.ignore))

    @cached_property
    def priced(self) -> set[str]:
        """The attributes that have a price, folded."""
        return set(map(folded, self.problem.priced_attributes))

    @cached_property
    def _declared(self) -> dict[str, Attribute]:
        return {folded(name): attribute for name, attribute in self.problem.attributes.items()}

    def passes_over(self, name: str) -> bool:
        is_wanted = not self.only_priced or folded(name) in self.priced | self.descriptions
        return folded(name) in self.ignored or not is_wanted

    def declared(self, name: str) -> Attribute:
        return self._declared.get(folded(name), Attribute())

    def column(self, name: str) -> Column:
        """Make an empty column that will read its cells as fits this name."""
        declared = self.declared(name)
        is_named = folded(name) in map(folded, self.categories)
        is_category = is_named or declared.categories or declared.kind == "category"
        return Column(
            name,
            OwnWords(set(map(folded, self.missing)), set(map(folded, self.unobtainable))),
            categories=declared.categories if is_category else None,
            of_results=folded(name) not in self.descriptions,
        )

    def decimal_marks(self, grid: Grid, columns: Iterable[Column]) -> DecimalMarks:
        given: set[Mark] = {"." if self.decimal == "." else ","} if self.decimal else set()
        in_file = {mark for column in columns if column.is_numeric for mark in column.marks}
        # A comma can only be the decimal mark of a comma-separated file if something shows it.
        return DecimalMarks(given, in_file, {"."} if grid.delimiter == "," else set())

    def in_unit(self, name: str, values: Values, unit: str, target: str) -> Values:
        """Convert the `values` of a column from `unit` to the unit `target`."""
        if folded(unit) == folded(target):
            return values
        attribute = self.declared(name).model_copy(update={"unit": target})

        def convert(value: float | str) -> float | str:
            comparator, number = read_number(value)
            try:
                number = converted(self.problem, attribute, number, unit)
            except InputError:
                raise InputError(
                    f"{quoted(unit)} cannot be converted to {quoted(target)}; give this attribute "
                    "its unit and unit_factors in the problem file, or add unit_aliases",
                    field=quoted(name),
                ) from None
            return number_value(comparator, float(f"{number:.12g}"))

        changed = {v: convert(v) for v in set(values[values == values]) - {UNOBTAINABLE}}
        result = values.copy()
        result[:] = [changed.get(value, value) for value in values]
        return result


def column_named(name: str, header: Sequence[str]) -> str:
    """Return the header's own spelling of a name."""
    for column in header:
        if folded(column) == folded(name):
            return column
    raise unknown("column", name, header)


def in_batches(rows: Iterator[Row]) -> Iterator[list[Row]]:
    batch = list(islice(rows, _ROWS_AT_ONCE))
    if not batch:
        raise InputError("there are no rows under the header")
    while batch:
        yield batch
        batch = list(islice(rows, _ROWS_AT_ONCE))

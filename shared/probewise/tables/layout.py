"""What is known about a table before it is read, and the parts of reading that all shapes share."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

from probewise.errors import InputError
from probewise.tables.column import Column, DecimalMarks, OwnWords
from probewise.tables.description import TableDescription
from probewise.tables.grid import Grid, Row
from probewise.tables.ignored import Ignored
from probewise.tables.numerals import Mark
from probewise.tables.row_filter import Where
from probewise.terms.attribute import Attribute
from probewise.terms.problem import Problem
from probewise.terms.values import folded
from probewise.wording import unknown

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
    categories: Mapping[str, Collection[str]] = field(default_factory=dict)  # those known so far
    ignore: Collection[str] = ()
    missing: Collection[str] = ()
    unobtainable: Collection[str] = ()
    where: Sequence[Where] = ()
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

    @staticmethod
    def described(table: TableDescription, problem: Problem, **more: Any) -> "Layout":
        return Layout(
            long=table.long,
            ignore=table.ignore,
            missing=table.missing,
            unobtainable=table.unobtainable,
            where=list(map(Where.parse, table.where)),
            problem=problem,
            decimal=table.decimal,
            encoding=table.encoding,
            sheet=table.sheet,
            **more,
        )

    @cached_property
    def descriptions(self) -> set[str]:
        """The columns that are not results, folded."""
        return {folded(name) for name in (self.label, self.time, *self.about) if name}

    @cached_property
    def _categories(self) -> dict[str, Collection[str]]:
        return {folded(name): known for name, known in self.categories.items()}

    @cached_property
    def ignored(self) -> Ignored:
        return Ignored(self.ignore)

    @cached_property
    def priced(self) -> set[str]:
        """The attributes that have a price or are in hand, folded."""
        return set(map(folded, self.problem.used_attributes))

    @cached_property
    def filtered(self) -> set[str]:
        """The columns that choose the rows, folded."""
        return {folded(each.column) for each in self.where}

    @cached_property
    def _declared(self) -> dict[str, Attribute]:
        return {folded(name): attribute for name, attribute in self.problem.attributes.items()}

    def passes_over(self, name: str) -> bool:
        is_known = folded(name) in self.priced or folded(name) in self.descriptions
        is_known |= folded(name) in self._declared or folded(name) in self.filtered
        return self.ignored.covers(name) or (self.only_priced and not is_known)

    def declared(self, name: str) -> Attribute:
        return self._declared.get(folded(name), Attribute())

    def column(self, name: str) -> Column:
        """Make an empty column that will read its cells as fits this name."""
        declared = self.declared(name)
        is_named = folded(name) in self._categories
        is_category = is_named or declared.categories or declared.kind == "category"
        return Column(
            name,
            OwnWords(_words_for(name, self.missing), _words_for(name, self.unobtainable)),
            categories=(*declared.categories, *self._categories.get(folded(name), ()))
            if is_category
            else None,
            of_results=folded(name) not in self.descriptions,
        )

    def decimal_marks(self, grid: Grid, columns: Iterable[Column]) -> DecimalMarks:
        given: set[Mark] = {"." if self.decimal == "." else ","} if self.decimal else set()
        in_file = {mark for column in columns if column.is_numeric for mark in column.marks}
        # A comma can only be the decimal mark of a comma-separated file if something shows it.
        return DecimalMarks(given, in_file, {"."} if grid.delimiter == "," else set())


def _words_for(name: str, words: Iterable[str]) -> set[str]:
    """Fold the user's words for one column. One that is written COLUMN=WORD is for that alone."""
    return {folded(word).removeprefix(f"{folded(name)}=") for word in words}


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

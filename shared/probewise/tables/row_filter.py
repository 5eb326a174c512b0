"""Chooses the rows of a table that count, by conditions such as `age < 50` or `sex = F`."""

import math
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from probewise.errors import InputError
from probewise.tables.grid import Grid, Row
from probewise.tables.numerals import MISSING, marks_in_use, plain_number, readings
from probewise.terms.blanks import blank_meant
from probewise.terms.values import category_text, folded, number_and_side
from probewise.wording import listed, quoted, unknown

_CONDITION = re.compile(r"(?P<column>[^<>=]+?)\s*(?P<sign><=|>=|!=|==|=|<|>)\s*(?P<value>[^=<>]+)")
_ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class Where(NamedTuple):
    """One condition on a column. An empty cell meets none."""

    column: str
    sign: str
    value: str  # after = or !=, several may be parted by |

    @staticmethod
    def parse(text: str) -> "Where":
        if not (match := _CONDITION.fullmatch(text.strip())):
            why = f"{quoted(text)} is not one condition such as 'age < 50' or 'sex = F'"
            raise InputError(why, field="where")
        where = Where(*match.groups())
        if where.sign in _ORDERS and not (
            readings(where.value) or _ISO_DATE.fullmatch(where.value)
        ):
            why = f"{quoted(where.value)} is neither a number nor a date such as 2030-01-31"
            raise InputError(why, field="where")
        return where

    def __str__(self) -> str:
        return " ".join(self)

    def is_met_by(
        self, cell: object, decimal: str | None = None, delimiter: str | None = None
    ) -> bool:
        text = category_text(cell)
        if folded(text) in MISSING:
            return False

        def number(written: str) -> tuple[float, int]:
            return number_and_side(plain_number(written, marks_in_use(decimal, []), delimiter))

        if self.sign not in _ORDERS:
            values = [each.strip() for each in self.value.split("|")]
            is_among = folded(text) in (folded(each.strip("'\"")) for each in values)
            numbers = {float(each.replace(",", ".")) for each in values if _is_quantity(each)}
            may_mean = map(float, readings(text).values() if _is_quantity(text) else ())
            if not (is_among or numbers.isdisjoint(may_mean)):
                is_among = (number(text)[0] if isinstance(cell, str) else cell) in numbers
            return is_among != (self.sign == "!=")
        if _ISO_DATE.fullmatch(self.value) and (day := _ISO_DATE.match(text)):
            return _ORDERS[self.sign](day[0], self.value)
        if readings(self.value) and readings(text):
            value, side = number(text) if isinstance(cell, str) else number_and_side(cell)
            ends = (value, side * math.inf) if side else (value,)
            limit = number_and_side(self.value)[0]
            answers = {_ORDERS[self.sign](end, limit) for end in ends}
            if len(answers) > 1:
                why = f"the bound {quoted(text)} does not settle this; use another condition"
                raise InputError(why, field=f"where {self}")
            return answers.pop()
        if blank_meant(text, among_numbers=True):
            return False
        raise InputError(
            f"{quoted(text)} cannot be compared with {self.value}", field=f"where {self}"
        )


def _is_quantity(text: str) -> bool:
    """Tell whether a text is to be compared as a number. An id is long, or has leading zeros."""
    return bool(re.fullmatch(r"-?(?:0|[1-9]\d{0,14})(?:[.,]\d+)?", text))


def conditions_on(names: Sequence[str], conditions: Sequence[Where]) -> list[tuple[int, Where]]:
    """Pair each condition that is about one of these columns with that column's position."""
    positions = {folded(name): position for position, name in enumerate(names)}
    return [(positions[folded(c.column)], c) for c in conditions if folded(c.column) in positions]


def require_columns(conditions: Sequence[Where], names: Sequence[str]) -> None:
    for each in conditions:
        if folded(each.column) not in map(folded, names):
            raise unknown("column", each.column, list(dict.fromkeys(names)), "where")


def rows_meeting(
    conditions: Sequence[Where], rows: Iterator[Row], grid: Grid, decimal: str | None
) -> Iterator[Row]:
    """Yield the rows that meet those of the conditions which are about the file's own columns."""
    own = conditions_on(grid.header, conditions)
    if not own:
        yield from rows
        return
    tests = [
        (at, cache(partial(c.is_met_by, decimal=decimal, delimiter=grid.delimiter)))
        for at, c in own
    ]
    kept = total = 0
    for row in rows:
        total += 1
        if all(is_met(row[1][position]) for position, is_met in tests):
            kept += 1
            yield row
    grid.notes.append(filter_note([c for _, c in own], kept, total, "rows"))


def filter_note(conditions: Sequence[Where], kept: int, total: int, what: str) -> str:
    """Say how many rows or cases meet some conditions, or raise if none does."""
    if not kept:
        raise InputError(
            f"none of {total:,} {what} meets {listed(map(str, conditions))}", field="where"
        )
    return f"{kept:,} of {total:,} {what} meet {' and '.join(map(str, conditions))}."

"""Numbers in tables, where only the neighbours tell whether a comma groups digits or ends them."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Literal

from probewise.errors import InputError
from probewise.tables.workbooks.formats import unmistakable
from probewise.terms.values import COMPARATORS, category_text, split_comparator
from probewise.wording import quoted

Mark = Literal[".", ","]
Readings = dict[Mark, str]
"""For each decimal mark under which a text is a number, that number in plain notation."""

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "?", "\\n", "(blank)"}
)
"""No value, in a column of any kind."""

MISSING_NUMBER = frozenset({"-", "--", "\u2013", "\u2014", ".", "missing"})
"""No value among numbers. Among categories these may mean something: "-" is a negative test.

"None" and "nil" are not here, since among counts they mean zero as often as no value.
"""


@cache
def _pattern(mark: Mark) -> re.Pattern[str]:
    group, point = "," if mark == "." else r"\.", re.escape(mark)
    whole = (
        rf"\d+|[1-9]\d{{0,2}}(?:[{group} '\u2019]\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    )
    return re.compile(
        rf"(?P<sign>[+-]?)(?=[\d{point}]*\d)(?P<whole>{whole})?(?:{point}(?P<fraction>\d*))?"
        r"(?P<exponent>[eE][+-]?\d+)?",
        re.ASCII,
    )


def readings(text: str) -> Readings:
    """List how tidy `text` reads as a number or bound, by decimal mark.

    The result is empty if it is neither.
    """
    comparator, digits = split_comparator(text.removeprefix("'"))  # a spreadsheet's "keep as text"
    digits = re.sub(
        r"^([\d.,' ]*\d)-$|^- (?=\d)", r"-\1", digits
    )  # as ledgers write it, or typists
    found: Readings = {}
    marks: tuple[Mark, ...] = (".", ",")
    for mark in marks:
        if match := _pattern(mark).fullmatch(digits):
            whole = re.sub(r"\D", "", match["whole"] or "0")
            fraction = f".{match['fraction']}" if match["fraction"] else ""
            found[mark] = f"{comparator}{match['sign']}{whole}{fraction}{match['exponent'] or ''}"
    return found


def marks_shown(numbers: Iterable[Readings]) -> set[Mark]:
    """Find the decimal marks that some number cannot be read without."""
    return {next(iter(found)) for found in numbers if len(found) == 1}


def settled(found: Readings, *evidence: set[Mark]) -> str | None:
    """Choose the one reading that the first non-empty evidence supports.

    Return None if that is ambiguous.
    """
    if len(set(found.values())) == 1:
        return next(iter(found.values()))
    marks = next((marks for marks in evidence if marks), set())
    return found[next(iter(marks))] if len(marks) == 1 else None


def marks_in_use(decimal: str | None, cells: Iterable[Readings]) -> set[Mark]:
    """Return the decimal mark that the user has given, or else those that the `cells` show."""
    return {"." if decimal == "." else ","} if decimal else marks_shown(cells)


def plain_number(text: str, marks: set[Mark], delimiter: str | None) -> str:
    """Rewrite `text`, which has `readings`, as a plain number in a file with these `marks`.

    Raises if the marks leave its reading open.
    """
    found = readings(text)
    plain = settled(found, marks, {"."} if delimiter == "," and "." in text else set())
    if plain is None:
        raise InputError(
            f"{quoted(text)} could be {' or '.join(found.values())}; choose with --decimal"
        )
    return plain


def comparator_column(columns: Mapping[str, Iterable[object]]) -> str | None:
    """Find the one column that holds nothing but signs such as < and =, if there is just one."""
    texts = {name: set(map(category_text, cells)) - {""} for name, cells in columns.items()}
    found = [name for name, signs in texts.items() if signs and signs.issubset(COMPARATORS)]
    return found[0] if len(found) == 1 else None


def with_comparator(sign: str | float, value: str | float) -> str | float:
    """Put the sign from a column of its own before a value, unless the value has it already."""
    comparator = COMPARATORS.get(category_text(sign))
    if not comparator:
        return value
    text = value.strip() if isinstance(value, str) else unmistakable(value)
    return text if split_comparator(text)[0] == comparator else comparator + text

"""One CSV log, in its parts: the preamble, the header, the rows about tests, and the units."""

import re
import shlex
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from probewise.errors import InputError
from probewise.tables.grid import read_text_rows
from probewise.tables.ignored import Ignored
from probewise.tables.layout import Layout
from probewise.tables.numerals import (
    MISSING,
    MISSING_NUMBER,
    Mark,
    marks_in_use,
    plain_number,
    readings,
)
from probewise.tables.records.conditions import printable
from probewise.tables.records.headings import (
    COLUMNS,
    PREAMBLE,
    ROWS,
    VERDICTS,
    name_numbered_limits,
)
from probewise.tables.records.log import nth
from probewise.tables.spreadsheet import from_text
from probewise.wording import quoted

Line = tuple[int, list[str]]
"""A row's number in the file, and its cells."""

_ROWS_TO_FIND_THE_MARK = 200


@dataclass
class Sheet:
    preamble: dict[str, str]  # by meaning
    header: list[str]
    about_tests: dict[str, list[str]]  # rows, by meaning
    columns: dict[str, int]  # that describe a unit, by meaning
    tests: dict[int, str]  # the name of each test's column
    units: list[Line]  # each as wide as the header
    unused: list[str]  # columns before the first test whose headings are not known
    marks: set[Mark]
    delimiter: str

    def about(self, meaning: str, column: int) -> str:
        """Return what a row about tests, such as that of the units, says of a column."""
        row = self.about_tests.get(meaning)
        return "" if row is None or is_blank(row[column]) else row[column]

    def number(self, text: str) -> float | None:
        """Read a cell as a number, or return None if it is none."""
        if self.marks == {"."} and "_" not in text:
            try:
                return float(text)
            except ValueError:
                pass
        plain = plain_number(text, self.marks, self.delimiter) if readings(text) else "<"
        return None if plain[0] in "<>" else float(plain)

    def begins_another_log(self, cells: list[str]) -> bool:
        """Tell whether a row among the units states other limits, or another lot or program."""
        stated = _preamble([(0, cells)]) if any(cells) else {}
        is_other = (self.preamble.get(k) != text for k, text in stated.items() if k != "started")
        return any(is_other) or ROWS.meaning(_label(cells)) in ("low", "high", "unit")


def is_blank(cell: str) -> bool:
    return not cell or cell.casefold() in MISSING or cell in MISSING_NUMBER


def read_sheet(path: Path, layout: Layout, ignored: Ignored) -> Sheet:
    rows, delimiter = read_text_rows(path, layout.encoding)
    lines = [(number, [str(cell).strip() for cell in cells]) for number, cells in rows]
    name_numbered_limits([cells for _, cells in lines[:_ROWS_TO_FIND_THE_MARK]])
    first, header_at = _head_of(lines)
    width = max(len(cells) for _, cells in lines[first : header_at + 1])
    header, columns = _padded(lines[header_at], width), dict[str, int]()
    verdicts = [at for at, name in enumerate(header) if COLUMNS.meaning(name) in VERDICTS]
    about_tests: dict[str, list[str]] = {}
    units: list[Line] = []
    for line in lines[first:]:
        label, cells = _label(line[1]), _padded(line, width)
        has_verdict = any(cells[at] for at in verdicts if at == 0 or any(cells[:at]))
        is_comment = label.startswith("#") and not (units and _preamble([line]))
        if cells == header or cells in about_tests.values() or is_comment:
            continue
        if units or (has_verdict and not ROWS.meaning(label)):
            units.append((line[0], cells))
        elif not ignored.covers(label):
            _add_row_about_tests(about_tests, line[0], label, cells)
    tests, unused = _sort_columns(header, about_tests, columns)
    sample = [*about_tests.values(), *(cells for _, cells in units[:_ROWS_TO_FIND_THE_MARK])]
    marks = marks_in_use(layout.decimal, (readings(cells[at]) for cells in sample for at in tests))
    marks = marks or ({"."} if delimiter == "," else set())
    parts = about_tests, columns, tests, units, unused
    return Sheet(_preamble(lines[:first]), header, *parts, marks, delimiter)


def _label(cells: list[str]) -> str:
    return next(filter(None, cells), "")


def _padded(line: Line, width: int) -> list[str]:
    """Fill a row up, since a tester ends it at the last test that it has run."""
    number, cells = line
    if any(cells[width:]):
        raise InputError(f"row {number} has {len(cells)} cells, but the header has {width}")
    return cells[:width] + [""] * (width - len(cells))


def _head_of(lines: list[Line]) -> tuple[int, int]:
    """Find where the preamble ends, and the header. Rows about tests may stand on either side."""

    def meaning(at: int) -> str | None:
        return ROWS.meaning(_label(lines[at][1])) if len(lines[at][1]) > 2 else None

    def is_header(at: int) -> bool:
        cells = lines[at][1]
        return sum(map(bool, cells)) > 1 and any(COLUMNS.meaning(c) in VERDICTS for c in cells)

    limits = next((at for at in range(len(lines)) if meaning(at) in ("low", "high")), None)
    if limits is not None:
        first = last = limits
        while first and meaning(first - 1) and not is_header(first - 1):
            first -= 1
        while last + 1 < len(lines) and meaning(last + 1) and not is_header(last + 1):
            last += 1
        for at in (first - 1, last + 1, *range(first - 2, max(first - 9, -1), -1)):
            if 0 <= at < len(lines) and is_header(at):
                return min(first, at), at
    raise InputError("no header with a column of verdicts or bins stands beside the rows of limits")


def _add_row_about_tests(
    rows: dict[str, list[str]], number: int, label: str, cells: list[str]
) -> None:
    if not (meaning := ROWS.meaning(label)):
        raise InputError(
            f"row {number} ({quoted(label)}) is no unit, and gives no limits, units or times. "
            f"If it does not matter, give --ignore {shlex.quote(label)}"
        )
    if meaning in rows:
        raise InputError(f"row {number} ({quoted(label)}) says again what an earlier row has said")
    rows[meaning] = cells


def _sort_columns(
    header: list[str], about_tests: dict[str, list[str]], columns: dict[str, int]
) -> tuple[dict[int, str], list[str]]:
    """Fill in the `columns` that describe a unit. Return the tests, and the unknown other columns.

    The tests begin at the first unknown column of which a row about tests says something.
    """

    def said(meaning: str, at: int) -> str:
        row = about_tests.get(meaning)
        return "" if not row or row[at] == _label(row) or is_blank(row[at]) else row[at]

    tests, unused, occurrences = dict[int, str](), [], Counter[str]()
    for at, heading in enumerate(header):
        meaning, has_limits = COLUMNS.meaning(heading), said("low", at) or said("high", at)
        name = printable(from_text(f"{said('number', at)} {said('name', at) or heading}".strip()))
        is_judged = has_limits and (tests or (meaning == "time" and said("high", at) != "0"))
        if meaning and not is_judged and (meaning not in columns or not tests):
            columns.setdefault(meaning, at)
        elif name and (tests or any(said(each, at) for each in about_tests if each != "name")):
            occurrences[name] += 1
            tests[at] = nth(name, occurrences[name])
        elif name:
            unused.append(name)
    if not tests:
        raise InputError("no column has limits")
    return tests, unused


def _preamble(lines: list[Line]) -> dict[str, str]:
    """Read lines such as "Lot: A7" and "Lot,A7,Revision,B". The first word on each thing stands."""
    stated: dict[str, str] = {}
    for _, cells in lines:
        pairs = [[*re.split(r"[:=]", cell.lstrip("# "), maxsplit=1), ""] for cell in cells if cell]
        following = [*filter(None, cells), ""][1:]
        for (key, value, *_), after in zip(pairs, following, strict=True):
            if not value.strip() and not PREAMBLE.meaning(re.split(r"[:=]", after)[0]):
                value = after
            if (meaning := PREAMBLE.meaning(key)) and value.strip():
                stated.setdefault(meaning, printable(value.strip()))
    return stated

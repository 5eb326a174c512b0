"""Finds the header and the rows in a delimited text file or a workbook, as people save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from probewise.config.caps import enforce
from probewise.disk import decode, read_unpacked
from probewise.errors import InputError
from probewise.progress import Progress
from probewise.tables.numerals import MISSING, readings
from probewise.tables.spreadsheet import from_text, is_error
from probewise.tables.stated_terms import StatedTerms
from probewise.tables.times import is_moment
from probewise.tables.workbooks.reading import SIGNATURES, read_sheets
from probewise.terms.values import folded, tidy
from probewise.wording import listed, quoted

Cell = str | float
"""Text as it was written, or a number that a workbook holds as a number."""

Row = tuple[int, list[Cell]]
"""The row's number as an editor or a spreadsheet shows it, and its cells."""

_DELIMITERS = ",;\t|"
_HEAD_ROWS = 60  # the header is looked for among these
_FOOTER_ROWS = 5
_ROWS_PER_REPORT = 10_000


@dataclass
class Grid:
    header: list[str]
    rows: Iterator[Row]  # each as wide as the header
    delimiter: str | None
    notes: list[str]  # what was passed over; complete once `rows` has been read
    lines: int | None = None  # in a text file
    stated: StatedTerms | None = None  # by test records

    def report_to(self, progress: Progress) -> None:
        """Tell `progress`, now and then, how much of a text file has been read."""

        def reporting(rows: Iterator[Row], lines: int) -> Iterator[Row]:
            for count, row in enumerate(rows, start=1):
                if not count % _ROWS_PER_REPORT:
                    progress(min(row[0] / lines, 0.99))
                yield row

        if self.lines:
            self.rows = reporting(self.rows, self.lines)


def read_grid(
    path: Path,
    *,
    expect: Collection[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
) -> Grid:
    """Read a text file or a workbook as a header and rows of cells.

    `expect` holds names of columns, which tell the header from a title above it.
    """
    content = read_unpacked(path, "max_table_bytes")
    wanted = {folded(name) for name in expect}
    delimiter, lines = None, None
    if content.startswith(SIGNATURES):
        rows = _workbook_rows(content, sheet, wanted)
    else:
        enforce("max_table_cells", _cells_in(content), "cells in the table")
        text = decode(content, path, encoding)
        delimiter, lines = _delimiter_of(text, wanted), text.count("\n")
        rows = _text_rows(text, delimiter)
    filled = (row for row in rows if any(map(_is_filled, row[1])) and not _is_a_rule(row[1]))
    head = list(islice(filled, _HEAD_ROWS))
    if not head:
        raise InputError("the file is empty")
    start = _header_position(head, wanted)
    notes: list[str] = []
    if _lacks_header(head, start, wanted):
        names, body = [f"x{position}" for position in range(len(head[0][1]))], head
        notes.append(f"There is no header, so the columns are called x0 to {names[-1]}.")
    else:
        names, body = [from_text(tidy(_text(cell))) for cell in head[start][1]], head[start + 1 :]
        _refuse_values_above(head[:start], head[start])
        if body and delimiter is None:
            body = [*_without_merged_headings(body[0], head[start]), *body[1:]]
    header = [name for name in names if name]
    if twice := [name for name, count in Counter(map(folded, header)).items() if count > 1]:
        raise InputError(
            f"row {head[start][0]}, the header, has more than one column called {listed(twice)}"
        )
    return Grid(header, _body(chain(body, filled), names, notes), delimiter, notes, lines)


def read_text_rows(path: Path, encoding: str | None) -> tuple[list[Row], str]:
    """Read a delimited file's rows that are not empty, for a reader that finds its own header.

    Returns them with the delimiter, which is judged by the longest lines.
    """
    content = read_unpacked(path, "max_table_bytes")
    enforce("max_table_cells", _cells_in(content), "cells in the table")
    text = decode(content, path, encoding)
    longest = sorted(text[:2_000_000].splitlines(), key=len, reverse=True)[:_HEAD_ROWS]
    delimiter = _delimiter_of("\n".join(longest), set())
    return [row for row in _text_rows(text, delimiter) if any(map(_is_filled, row[1]))], delimiter


def _cells_in(content: bytes) -> int:
    """Estimate the number of cells, before the text is decoded or its delimiter is known."""
    lines = max(content.count(b"\n"), content.count(b"\r"))
    return lines + max(content.count(delimiter.encode()) for delimiter in _DELIMITERS)


def _is_filled(cell: Cell) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def _is_a_rule(cells: list[Cell]) -> bool:
    """Tell whether a row only draws a line, such as the dashes under a header."""
    return len(cells) > 1 and all(isinstance(c, str) and not c.strip(" -=_") for c in cells)


def _text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else f"{cell:g}"


def _text_rows(text: str, delimiter: str) -> Iterator[Row]:
    # Without the byte stream's buffering, StringIO would hold a copy at four bytes a character.
    lines: Iterable[str] = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")
    if delimiter == " ":  # or a space at the end of a line would begin another cell
        lines = (line.rstrip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            if reader.line_num > number + 1 and sum(c.count(delimiter) for c in cells) > len(cells):
                raise InputError(f"row {number} opens a quote that is not closed")
            yield number, list(cells)
            number = reader.line_num + 1
    except csv.Error:
        raise InputError(f"row {number} opens a quote that is not closed") from None


def _delimiter_of(text: str, wanted: set[str]) -> str:
    """The delimiter that splits the most rows alike, the header among them."""
    if hint := re.match(r'"?sep=(.)"?\r?\n', text):
        return hint[1]
    sample = text[:500_000].splitlines()[:_HEAD_ROWS]

    def split(delimiter: str) -> list[list[str]]:
        try:
            return list(csv.reader(sample, delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            return []

    def shows_a_name(delimiter: str) -> bool:
        return any(folded(cell) in wanted for row in split(delimiter) for cell in row)

    def agreement(delimiter: str) -> tuple[int, bool, int]:
        widths = Counter(len(row) for row in split(delimiter) if len(row) > 1)
        width, count = widths.most_common(1)[0] if widths else (0, 0)
        # On a tie the comma loses, since it also occurs in numbers and prose.
        return sum(widths.values()) + count, delimiter != ",", width

    best = max(_DELIMITERS, key=agreement)
    # Spaces also stand within cells, so they count only where nothing else will do.
    is_only_way = shows_a_name(" ") or (not agreement(best)[0] and agreement(" ")[0] > len(sample))
    if is_only_way and not shows_a_name(best):
        return " "
    return best if agreement(best)[0] else ","


def _workbook_rows(content: bytes, sheet: str | None, wanted: set[str]) -> Iterator[Row]:
    sheets = {name: each for name, each in read_sheets(content, sheet).items() if each.rows}
    fitting = [
        name
        for name, each in sheets.items()
        if any(wanted <= {folded(str(cell)) for cell in row} for row in each.rows[:_HEAD_ROWS])
    ]
    if len(fitting) > 1:
        raise InputError(
            f"the sheets {listed(fitting)} could each be the table; name one (--sheet)"
        )
    for name in (fitting or list(sheets))[:1]:
        rows, hidden = sheets[name]
        if unseen := [at + 1 for at in sorted(hidden) if at < len(rows) and set(rows[at]) - {""}]:
            raise InputError(
                f"row {listed(unseen)} is hidden or filtered out, so it may not be meant to "
                "count; show it, or delete it"
            )
        for number, cells in enumerate(rows, start=1):
            yield number, [typed_cell(cell) for cell in cells]


def typed_cell(cell: object) -> Cell:
    """Convert a cell from a file that knows numbers from text."""
    if isinstance(cell, bool):
        return str(cell).lower()
    return float(cell) if isinstance(cell, int | float) else str(cell)


def _header_position(head: list[Row], wanted: set[str]) -> int:
    """The first row that is about as full as the rows below and, if any does, has known names."""
    widths = [sum(map(_is_filled, cells)) for _, cells in head]
    usual = sorted(widths)[len(widths) // 2]
    hits = [len(wanted & {folded(_text(cell)) for cell in cells}) for _, cells in head]
    # A column of row names, as pandas and R write it, has no heading.
    unnamed = [
        width > 1 and not _is_filled(row[1][0]) for row, width in zip(head, widths, strict=True)
    ]
    wide = [position for position, width in enumerate(widths) if width + unnamed[position] >= usual]
    named = [position for position, hit in enumerate(hits) if hit and widths[position] > usual / 2]
    return max(named, key=lambda p: (hits[p], widths[p] >= usual)) if named else wide[0]


def _without_merged_headings(row: Row, header: Row) -> list[Row]:
    """Empty the cells under the header that are merged with it. Nothing may be left of the row."""
    cells = [
        "" if cell == heading else cell for cell, heading in zip(row[1], header[1], strict=True)
    ]
    return [(row[0], cells)] if any(map(_is_filled, cells)) else []


def _refuse_values_above(rows: list[Row], header: Row) -> None:
    """Refuse a row above the header that is more than a title, such as a row of spec limits."""
    width = sum(map(_is_filled, header[1]))
    for number, cells in rows:
        numbers = sum(bool(readings(tidy(_text(cell)))) for cell in cells)
        if numbers > 1 and 2 * numbers >= width:
            raise InputError(
                f"row {number} holds values, but stands above the header in row {header[0]}; "
                "move it below, or remove it"
            )


def _lacks_header(head: list[Row], start: int, wanted: set[str]) -> bool:
    """Whether the would-be header holds only values, or a column is asked for by its position."""
    texts = [tidy(_text(cell)) for cell in head[start][1]]
    if wanted & set(map(folded, texts)):
        return False
    if wanted & {f"x{position}" for position in range(len(texts))}:
        return True
    numbers = [float(text) for text in texts if re.fullmatch(r"\d+(\.\d+)?", text)]
    is_numbering = len(numbers) == len(texts) and numbers == sorted(set(numbers))  # 0, 1, 2
    return not is_numbering and all(
        readings(text) or is_moment(text) or text.casefold() in MISSING for text in texts
    )


def _body(rows: Iterable[Row], names: list[str], notes: list[str]) -> Iterator[Row]:
    """The rows under the header, without repeated headers, comments and a footer."""
    named = [position for position, name in enumerate(names) if name]
    width = named[-1] + 1
    # Only a first column may go without a name: it is the row index that pandas and R write.
    unnamed = [position for position in range(1, width) if not names[position]]
    lone: list[Row] = []  # short rows of one cell: a footer, unless more of the table follows
    row_names: set[str] = set()  # in a first column without a name
    for number, cells in rows:
        first = _text(cells[0]).strip()
        if first == names[0] and [tidy(_text(cell)) for cell in cells[:width]] == names[:width]:
            continue
        if not any(map(_is_filled, cells[1:])) and width > 1:
            if first.startswith("#") and not is_error(first):
                continue
            if len(cells) < width and len(lone) < _FOOTER_ROWS and not readings(first):
                lone.append((number, cells))
                continue
        if lone or len(cells) < width or any(map(_is_filled, cells[width:])):
            number, cells = lone[0] if lone else (number, cells)
            raise InputError(f"row {number} has {len(cells)} cells, but the header has {width}")
        for position in unnamed:
            if _is_filled(cells[position]):
                raise InputError(f"column {position + 1} has a value in row {number}, but no name")
        if first and not (names[0] or first.isdecimal()):
            if first in row_names or not any(map(str.isalnum, first)):
                raise InputError(f"column 1 has {quoted(first)} in row {number}, but no name")
            row_names.add(first)
        yield number, cells[:width] if len(named) == width else [cells[p] for p in named]
    notes += [
        f"Row {number} ({quoted(cells[0])}) is not part of the table." for number, cells in lone
    ]

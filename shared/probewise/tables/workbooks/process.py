"""The process that `reading.py` starts. It answers as it goes, since it may be cut short."""

import io
import pickle
import sys
from contextlib import suppress
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from probewise.tables.workbooks.formats import shown
from probewise.tables.workbooks.looks import (
    STRUCK_OUT,
    HiddenRow,
    Looks,
    Merged,
    UnknownKindError,
    looks_of,
)


def main() -> None:
    content, wanted, cells_left, most_bytes, most_seconds = pickle.load(sys.stdin.buffer)
    _cap_resources(most_bytes, most_seconds)
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        _answer("names", book.sheet_names)
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        for name in [wanted] if wanted else visible:
            _answer("reading", name)
            sheet = book.get_sheet_by_name(name)
            last_row, last_column = sheet.end or (-1, -1)
            cells_left -= (last_row + 1) * (last_column + 1)
            if cells_left < 0:
                return
            _answer("rows", _as_shown(sheet, looks_of(content, name) if sheet.end else iter(())))
    except (CalamineError, UnknownKindError) as error:
        _answer("unreadable", str(error))
    else:
        _answer("done", None)


def _as_shown(sheet: CalamineSheet, looks: Looks) -> tuple[list[list[Any]], list[int]]:
    """Return a sheet's rows as they are shown, and the positions of those that are hidden."""
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    hidden = []
    ranges = sheet.merged_cell_ranges or ()  # the library does not know those of OpenDocument
    merged = [Merged(left, top, bottom) for (top, left), (bottom, _) in ranges]
    for look in looks:
        if isinstance(look, HiddenRow):
            hidden.append(look.row)
        elif isinstance(look, Merged):
            merged.append(look)
        elif look.text:  # the library may have taken it for an empty cell, and left it out
            rows += ([] for _ in range(len(rows), look.row + 1))
            rows[look.row] += [""] * (look.column + 1 - len(rows[look.row]))
            rows[look.row][look.column] = STRUCK_OUT if look.is_struck_out else look.text
        elif look.row < len(rows) and look.column < len(rows[look.row]):
            value = rows[look.row][look.column]
            if look.is_struck_out and value != "":
                rows[look.row][look.column] = STRUCK_OUT
            elif look.number_format and type(value) in (int, float):
                rows[look.row][look.column] = shown(value, look.number_format)
    width = max(map(len, rows), default=0)
    for row in rows:
        row += [""] * (width - len(row))
    for column, top, bottom in merged:
        for row in rows[top + 1 : bottom + 1] if column < width else ():
            row[column] = rows[top][column]  # a cell that spans several rows speaks for each
    return rows, hidden


def _cap_resources(most_bytes: int, most_seconds: int) -> None:
    with suppress(ImportError):  # Windows has no such caps
        import resource

        for kind, most in (
            (resource.RLIMIT_CORE, 0),
            (resource.RLIMIT_AS, most_bytes),
            (resource.RLIMIT_CPU, most_seconds),
        ):
            with suppress(ValueError, OSError):  # it is lower already, or this system lacks it
                resource.setrlimit(kind, (most, most))


def _answer(kind: str, content: object) -> None:
    pickle.dump((kind, content), sys.stdout.buffer)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()

"""Reads an instrument's table of results into the messages that the API takes."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from probewise.disk import naming
from probewise.errors import InputError
from probewise.tables.grid import Cell, Grid, read_grid
from probewise.tables.numerals import (
    MISSING,
    MISSING_NUMBER,
    Mark,
    marks_in_use,
    plain_number,
    readings,
)
from probewise.tables.spreadsheet import check_ids
from probewise.tables.stdf.parts import stdf_files
from probewise.tables.stdf.table import read_stdf_results
from probewise.terms.values import category_text, folded
from probewise.wording import listed, quoted

_NAMING = ("case_id", "order_id", "reference")
_ABOUT = ("problem", "status", "id", "observed_at", "instrument")
_LONG = ("attribute", "value", "unit")
_UNITS = re.compile(r"units?|uom", re.IGNORECASE)

Messages = list[tuple[int, dict[str, Any]]]
"""(row number, message) for each row with a value."""
_Rows = list[tuple[int, dict[str, Cell]]]


def read_results(
    path: Path,
    reference_column: str,
    ignore: Collection[str],
    *,
    decimal: str | None,
    encoding: str | None,
    sheet: str | None,
) -> tuple[Messages, list[str]]:
    """Read a file of results, and return its messages and notes on what was passed over.

    A message without an id gets one from its content, so a second posting repeats it.
    """
    with naming(path):
        if stdf_files(path):
            messages, notes = read_stdf_results(path, reference_column, ignore)
        else:
            grid = read_grid(path, expect=[reference_column], encoding=encoding, sheet=sheet)
            messages, notes = _messages(grid, reference_column, ignore, decimal), grid.notes
    occurrences: Counter[bytes] = Counter()
    for _, message in messages:
        content = json.dumps(message, sort_keys=True).encode()
        occurrences[content] += 1
        if occurrences[content] > 1:  # a value can come back, after another attempt
            content += f" {occurrences[content]}".encode()
        message.setdefault("id", hashlib.sha256(content).hexdigest()[:32])
        message["partial"] = True
    return messages, notes


def _messages(
    grid: Grid, reference_column: str, ignore: Collection[str], decimal: str | None
) -> Messages:
    """Turn the rows into messages.

    With the columns `attribute` and `value` a row is one result; otherwise each further column is
    an attribute.
    """
    fields = {name: folded(name).replace(" ", "_") for name in grid.header}
    fields |= {
        name: "reference" for name in grid.header if folded(name) == folded(reference_column)
    }
    if not set(_NAMING) & set(fields.values()):
        raise InputError(
            f"no column names the case; found {listed(grid.header)}; choose with --reference-column"
        )
    is_long = {"attribute", "value"} <= set(fields.values())
    if is_long and "unit" not in fields.values():
        fields |= {name: "unit" for name, field in fields.items() if _UNITS.fullmatch(field)}
    own = {*_NAMING, *_ABOUT, *(_LONG if is_long else ())}
    skipped = {folded(name) for name in ignore}
    kept = [name for name in grid.header if folded(name) not in skipped]
    measured = [
        name for name in kept if (fields[name] == "value" if is_long else fields[name] not in own)
    ]
    rows = [(number, dict(zip(grid.header, cells, strict=True))) for number, cells in grid.rows]
    naming_columns = [name for name in kept if fields[name] in _NAMING]
    if units := _units_in_first_row(rows, naming_columns, measured):
        grid.notes.append(f"Row {rows.pop(0)[0]} gives the units.")
    if is_long and (others := [name for name in kept if fields[name] not in own]):
        grid.notes.append(f"Skipped the columns {listed(others)}.")
    _note_cells_without_a_value(rows, measured, grid.notes)
    for name in naming_columns:
        check_ids((row[name] for _, row in rows), name)
    texts = [cell for _, row in rows for name in measured if isinstance(cell := row[name], str)]
    marks = marks_in_use(decimal, (readings(category_text(text)) for text in texts))

    messages = []
    for number, row in rows:
        message: dict[str, Any] = {
            fields[name]: category_text(row[name])
            for name in kept
            if fields[name] in own and name not in measured and category_text(row[name])
        }
        if "status" in message:
            message["status"] = folded(message["status"])
        if "observed_at" in message:
            _read_time(message, number, grid.notes)
        values, unreadable = _values({name: row[name] for name in measured}, marks, grid.delimiter)
        if values:
            message |= {"value": next(iter(values.values()))} if is_long else {"values": values}
        elif not (is_long and message.get("status") in ("unobtainable", "withdrawn")):
            continue  # nothing has been measured yet
        if stated := {name: units[name] for name in values if name in units}:
            message = ({"unit": stated[measured[0]]} if is_long else {"units": stated}) | message
        if unreadable and is_long:
            message["unreadable"] = {message.get("attribute", ""): next(iter(unreadable.values()))}
        elif unreadable:
            message["unreadable"] = unreadable
        messages.append((number, message))
    return messages


def _units_in_first_row(rows: _Rows, naming: list[str], measured: list[str]) -> dict[str, str]:
    """Column -> unit, if the first row names no case and has no number."""
    if not rows:
        return {}
    texts = {name: category_text(cell) for name, cell in rows[0][1].items()}
    filled = {
        name: text[1:-1] if text[0] + text[-1] in ("()", "[]") else text
        for name, text in texts.items()
        if folded(text) not in MISSING | MISSING_NUMBER
    }
    names_a_case = any(name in filled and not _UNITS.fullmatch(filled[name]) for name in naming)
    units = {name: filled[name] for name in measured if filled.get(name)}
    return {} if names_a_case or any(map(readings, units.values())) else units


def _note_cells_without_a_value(rows: _Rows, measured: list[str], notes: list[str]) -> None:
    texts = Counter(category_text(row[name]) for _, row in rows for name in measured)
    notes += [
        f"Skipped {quoted(text)}, which is no value, in {count:,} of the cells."
        for text, count in texts.items()
        if text and text.casefold() in MISSING
    ]


def _read_time(message: dict[str, Any], row: int, notes: list[str]) -> None:
    """Read a message's time, in place.

    A time without a zone is in UTC. One that cannot be read does not cost the row its values.
    """
    text = message["observed_at"]
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        notes.append(
            f"Row {row} is posted without its time, {quoted(text)}, which is not ISO 8601."
        )
        del message["observed_at"]
    else:
        message["observed_at"] = text if time.tzinfo else time.replace(tzinfo=UTC).isoformat()


def _values(
    cells: dict[str, Cell], marks: set[Mark], delimiter: str | None
) -> tuple[dict[str, str], dict[str, str]]:
    """Texts, which the service reads as numbers, bounds or categories; and why some it must not."""
    values, unreadable = {}, {}
    for name, cell in cells.items():
        text = category_text(cell)
        if text.casefold() in MISSING:
            continue
        try:
            is_numeral = isinstance(cell, str) and readings(text)
            values[name] = plain_number(text, marks, delimiter) if is_numeral else text
        except InputError as error:
            values[name], unreadable[name] = text, str(error)
    return values, unreadable

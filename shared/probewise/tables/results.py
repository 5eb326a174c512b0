"""Reads an instrument's table of results into the messages that the API takes."""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from probewise.disk import naming
from probewise.errors import InputError
from probewise.tables.datalogs.posting import read_logged_results
from probewise.tables.grid import Cell, Grid, read_grid
from probewise.tables.ignored import Ignored
from probewise.tables.layout import Layout, column_named
from probewise.tables.numerals import (
    MISSING,
    MISSING_NUMBER,
    Mark,
    comparator_column,
    marks_in_use,
    plain_number,
    readings,
    with_comparator,
)
from probewise.tables.spreadsheet import check_ids
from probewise.tables.table import holds_records
from probewise.tables.times import as_iso, is_moment
from probewise.tables.unused import Unused, refuse_unless_harmless
from probewise.terms.headings import is_about_a_person, names_units, read_columns
from probewise.terms.problem import Problem
from probewise.terms.unit_spellings import split_unit
from probewise.terms.values import category_text, folded
from probewise.wording import listed, quoted

_NAMING = ("case_id", "order_id", "reference")
_ABOUT = ("problem", "status", "id", "observed_at", "instrument")
_LONG = ("attribute", "value", "unit")
_NOT_MEASURED_YET = ("", "final", "preliminary", "pending", "registered", "ordered")

Messages = list[tuple[int, dict[str, Any]]]
"""(row number, message) for each row with a value."""
_Rows = list[tuple[int, dict[str, Cell]]]


@dataclass(frozen=True)
class ResultsLayout:
    """How to read a file of results. The fields are the options of `results post`."""

    reference_column: str = "reference"
    long: Sequence[str] = ()
    time: Sequence[str] = ()  # one column, or one of dates and one of times of day
    day_first: bool | None = None
    ignore: Collection[str] = ()
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None


def read_results(
    path: Path, layout: ResultsLayout, problems: Sequence[Problem]
) -> tuple[Messages, list[str]]:
    """Read a file of results, and return its messages and notes on what was passed over.

    `problems` are those that the results may be for.

    A message without an id gets one from its content, so a second posting repeats it.
    """
    with naming(path):
        if holds_records(path):
            of_log = Layout(
                ignore=layout.ignore,
                problem=problems[0] if len(problems) == 1 else Problem(),
                decimal=layout.decimal,
                encoding=layout.encoding,
            )
            messages, notes = read_logged_results(path, layout.reference_column, of_log)
        else:
            expect = layout.long or [layout.reference_column]
            grid = read_grid(path, expect=expect, encoding=layout.encoding, sheet=layout.sheet)
            messages, notes = _messages(grid, layout, problems), grid.notes
    occurrences: Counter[bytes] = Counter()
    for _, message in messages:
        results = {key: part for key, part in message.items() if key != "log"}
        content = json.dumps(results, sort_keys=True).encode()
        occurrences[content] += 1
        if occurrences[content] > 1:  # a value can come back, after another attempt
            content += f" {occurrences[content]}".encode()
        message.setdefault("id", hashlib.sha256(content).hexdigest()[:32])
        message["partial"] = True
    return messages, notes


def _messages(grid: Grid, layout: ResultsLayout, problems: Sequence[Problem]) -> Messages:
    """Turn the rows into messages.

    With the columns `attribute` and `value` a row is one result; otherwise each further column is
    an attribute.
    """
    ignored = Ignored(layout.ignore)
    kept = [name for name in grid.header if not ignored.covers(name)]
    fields = _fields(kept, layout)
    time_columns = [column_named(name, kept) for name in layout.time]
    others = [name for name in kept if name not in (*fields.values(), *time_columns)]
    is_long = "attribute" in fields
    rows = [(number, dict(zip(grid.header, cells, strict=True))) for number, cells in grid.rows]
    naming_columns = [fields[field] for field in _NAMING if field in fields]
    if units := _units_in_first_row(rows, naming_columns, [fields["value"]] if is_long else others):
        grid.notes.append(f"Row {rows.pop(0)[0]} gives the units.")
    for name in naming_columns:
        check_ids((row[name] for _, row in rows), name)

    if is_long:
        rows = _rows_to_send(rows, fields["attribute"], ignored, problems, grid.notes)
    cells = {name: {row[name] for _, row in rows} for name in others}
    if is_long:
        measured = [fields.pop("value")]
        if signs := comparator_column(cells):
            del cells[signs]
            for _, row in rows:
                row[measured[0]] = with_comparator(row[signs], row[measured[0]])
        _refuse_unless_harmless(cells, cells)
        grid.notes += [f"Skipped the columns {listed(cells)}."] if cells else []
    else:
        sample = {name: max(map(category_text, cells[name]), default="") for name in others}
        skipped = [read_columns(problem, sample, {})[1] for problem in problems]
        unused = [name for name in others if skipped and all(name in each for each in skipped)]
        _refuse_unless_harmless(cells, unused)
        personal = list(filter(is_about_a_person, unused))
        grid.notes += [f"The columns {listed(personal)} are not sent."] if personal else []
        measured = [name for name in others if name not in personal]
    _note_cells_without_a_value(rows, measured, grid.notes)
    if "observed_at" in fields:
        time_columns = [fields.pop("observed_at")]
    times = _times(rows, time_columns, layout.day_first)
    texts = {cell for _, row in rows for name in measured if isinstance(cell := row[name], str)}
    marks = marks_in_use(layout.decimal, (readings(split_unit(category_text(t))[0]) for t in texts))

    messages = []
    for number, row in rows:
        about = {
            field: text for field, name in fields.items() if (text := category_text(row[name]))
        }
        if "status" in about:
            about["status"] = folded(about["status"])
        if number in times:
            about["observed_at"] = times[number]
        values, unreadable = _values({name: row[name] for name in measured}, marks, grid.delimiter)
        if not values and about.get("status", "") in _NOT_MEASURED_YET:
            continue
        stated = {name: units[name] for name in values if name in units}
        if is_long:
            (name,) = measured
            reason = name in unreadable and {about.get("attribute", ""): unreadable[name]}
            result = {"value": values.get(name), "unit": stated.get(name), "unreadable": reason}
            messages.append((number, {key: part for key, part in result.items() if part} | about))
        elif values:
            parts = {"values": values, "units": stated, "unreadable": unreadable}
            messages.append((number, about | {key: part for key, part in parts.items() if part}))
        else:
            raise InputError(
                f"row {number} has the status {quoted(about['status'])}, but no value to show "
                "which test that is for; use the columns attribute and value, or remove the row"
            )
    return _oldest_first(messages)


def _rows_to_send(
    rows: _Rows, column: str, ignored: Ignored, problems: Sequence[Problem], notes: list[str]
) -> _Rows:
    """Drop the rows whose test is ignored, or is a patient's name or number."""
    unsent = {
        test
        for test in {category_text(row[column]) for _, row in rows}
        if ignored.covers(test)
        or (is_about_a_person(test) and not any(p.attribute_coded(test) for p in problems))
    }
    notes += [f"The rows for {listed(sorted(unsent))} are not sent."] if unsent else []
    return [(number, row) for number, row in rows if category_text(row[column]) not in unsent]


def _oldest_first(messages: Messages) -> Messages:
    """Sort messages by their times, if all have one of the same kind.

    The service does not believe a time in the future, and then goes by the order of arrival.
    """
    if not all("observed_at" in message for _, message in messages):
        return messages
    times = {number: datetime.fromisoformat(each["observed_at"]) for number, each in messages}
    if len({time.tzinfo is None for time in times.values()}) > 1:
        return messages
    return sorted(messages, key=lambda each: times[each[0]])


def _fields(header: list[str], layout: ResultsLayout) -> dict[str, str]:
    """Map each field of a message to the column that holds it."""
    if layout.long and not 3 <= len(layout.long) <= 4:
        raise InputError("must name the columns CASE,ATTRIBUTE,VALUE[,UNIT]", field="--long")
    named = {folded(name).replace(" ", "_"): name for name in header}
    chosen = {
        field: column_named(name, header)
        for field, name in zip(("reference", *_LONG), layout.long, strict=False)
    }
    if not chosen and folded(layout.reference_column) in map(folded, header):
        chosen["reference"] = column_named(layout.reference_column, header)
    is_long = layout.long or {"attribute", "value"} <= named.keys()
    if is_long and (units := list(filter(names_units, header))):
        named.setdefault("unit", units[0])
    if layout.time:
        named.pop("observed_at", None)
    usual = (*_NAMING, *_ABOUT, *(_LONG if is_long else ()))
    fields = {f: named[f] for f in usual if f in named and named[f] not in chosen.values()} | chosen
    if not fields.keys() & _NAMING:
        raise InputError(
            f"no column names the case; found {listed(header)}; choose with --reference-column"
        )
    return fields


def _refuse_unless_harmless(cells: dict[str, set[Cell]], unused: Collection[str]) -> None:
    for name in unused:
        filled = [text for text in map(category_text, cells[name]) if text]
        if filled and all(map(is_moment, filled)) and not is_about_a_person(name):
            raise InputError(
                f"column {quoted(name)} holds dates or times. If they say when the values were "
                "measured, name it with --time; if not, leave it out with --ignore"
            )
    refuse_unless_harmless(
        (Unused(name, cells[name], varies=len(cells[name]) > 1) for name in unused),
        [name for name in cells if name not in unused],
        beside_results=True,
    )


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
    names_a_case = any(name in filled and not names_units(filled[name]) for name in naming)
    units = {name: filled[name] for name in measured if filled.get(name)}
    return {} if names_a_case or any(map(readings, units.values())) else units


def _note_cells_without_a_value(rows: _Rows, measured: list[str], notes: list[str]) -> None:
    texts = Counter(category_text(row[name]) for _, row in rows for name in measured)
    notes += [
        f"Skipped {quoted(text)}, which is no value, in {count:,} of the cells."
        for text, count in texts.items()
        if text and text.casefold() in MISSING
    ]


def _times(rows: _Rows, columns: list[str], day_first: bool | None) -> dict[int, str]:
    """Read the time of each row that has one, by the row's number."""
    joined = {
        number: text
        for number, row in rows
        if folded(text := " ".join(category_text(row[n]) for n in columns).strip()) not in MISSING
    }
    if not joined:
        return {}
    column = pd.Series(joined, dtype=object, name=" and ".join(columns))
    return dict(zip(joined, as_iso(column, day_first), strict=True))


def _values(
    cells: dict[str, Cell], marks: set[Mark], delimiter: str | None
) -> tuple[dict[str, str], dict[str, str]]:
    """Texts, which the service reads as numbers, bounds or categories; and why some it must not."""
    values, unreadable = {}, {}
    for name, cell in cells.items():
        text = category_text(cell)
        if text.casefold() in MISSING:
            continue
        values[name] = text
        numeral, unit = (text, None) if readings(text) else split_unit(text)
        if not (isinstance(cell, str) and readings(numeral)):
            continue
        try:
            plain = plain_number(numeral, marks, delimiter)
        except InputError as error:
            unreadable[name] = str(error)
        else:
            values[name] = text.replace(numeral, plain) if unit else plain
    return values, unreadable

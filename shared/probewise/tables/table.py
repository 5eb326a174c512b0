"""Reads a table of past cases into a DataFrame."""

import os
import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from probewise.disk import naming
from probewise.tables.datalogs.table import read_datalogs, table_of_parts
from probewise.tables.description import TableDescription
from probewise.tables.grid import Grid, read_grid
from probewise.tables.ignored import Ignored
from probewise.tables.layout import Layout, column_named
from probewise.tables.long import read_long
from probewise.tables.openhtf.table import read_openhtf
from probewise.tables.problem_file import declared_problem, problem_document
from probewise.tables.records.files import format_of, record_files
from probewise.tables.row_filter import conditions_on, filter_note, require_columns
from probewise.tables.stated_terms import OUTCOME
from probewise.tables.wide import read_wide
from probewise.terms.values import folded


class TableWarning(UserWarning):
    """Part of a table was passed over, was not read as it stands, or is not what it should be."""


def read_table(
    path: str | os.PathLike[str],
    *,
    label: str | None = None,
    long: Sequence[str] | str | None = None,
    time: str | None = None,
    categories: Collection[str] = (),
    ignore: Collection[str] = (),
    missing: Collection[str] = (),
    unobtainable: Collection[str] = (),
    where: Sequence[str] = (),
    problem: Any = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a CSV or a workbook as people save them, or a tester's STDF, CSV or OpenHTF records.

    There is one row for each case, and the index is its first row's number in the file. A test that
    was not done is NaN, and one that failed is "unobtainable". Units that the file states are in
    `attrs["units"]`. The spec limits and times of test records are in `attrs` too, where training
    finds them.

    Args:
        label: The column of labels, which is read as text and helps to find the header.
        long: For a file with one row per result: its columns of the case, the attribute, the
            value and, if there is one, the unit.
        time: The column of dates or times. It tells which of two results is the latest.
        categories: Columns to read as categories even if they hold numbers.
        ignore: Columns to leave out; in a long file, also attributes; of test records, also
            files.
        missing: Further words for a test that was not done.
        unobtainable: Further words for a test that failed.
        where: Conditions that a row must meet, such as "age < 50" or "sex = F".
        problem: A problem file or its content, for its categories, units, codes and `[table]`.
        decimal: "." or ",", for a file in which a number such as 1,234 could be either.
        encoding: For a text file whose encoding is guessed wrongly.
        sheet: For a workbook with more than one table.
    """
    document = problem_document(problem)
    described = TableDescription.of(
        document,
        label=label,
        long=long,
        time=time,
        where=where,
        ignore=ignore if isinstance(ignore, str) else list(ignore),
        missing=missing if isinstance(missing, str) else list(missing),
        unobtainable=unobtainable if isinstance(unobtainable, str) else list(unobtainable),
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
    )
    label, time = described.label, described.time
    layout = Layout.described(
        described,
        declared_problem(document, None, {}),
        label=label,
        time=time,
        categories=dict.fromkeys(categories, ()),
    )
    with naming(Path(path)):
        grid = open_table(Path(path), layout)
        asked_for = {column_named(name, grid.header): name for name in (label, time) if name}
        table = cases_meeting(read_rows(grid, layout), grid.header, layout, grid.notes)
        table = table.rename(columns=asked_for)
    for note in grid.notes:
        warnings.warn(f"{path}: {note}", TableWarning, stacklevel=2)
    if layout.long:
        del table[column_named(layout.long[0], grid.header)]
    named = set(map(folded, categories))
    for name in table.columns:
        if folded(name) in named:  # or training would take codes such as "1" for numbers
            table[name] = table[name].astype("category")
    return table


def holds_records(path: Path) -> bool:
    """Tell whether a path is to be read as test records: it is a folder, or a datalog."""
    return path.is_dir() or format_of(path) in ("STDF", "CSV log")


def open_table(path: Path, layout: Layout) -> Grid:
    if holds_records(path):
        ignored = Ignored(layout.ignore)
        kind, files = record_files(path, ignored)
        if kind == "OpenHTF":
            return read_openhtf(path, files, layout, ignored)
        return table_of_parts(*read_datalogs(kind, path, files, layout, ignored), layout, ignored)
    definition = layout.problem.label_from
    telling = layout.label or (definition.attribute if definition else None)
    expect = layout.long or ([telling] if telling else [])
    return read_grid(path, expect=expect, encoding=layout.encoding, sheet=layout.sheet)


def read_rows(grid: Grid, layout: Layout) -> pd.DataFrame:
    if grid.stated:
        rest = [entry for entry in layout.ignore if entry not in grid.stated.left_out]
        layout = replace(layout, ignore=rest, label=layout.label or OUTCOME)
    return read_long(grid, layout) if layout.long else read_wide(grid, layout)


def cases_meeting(
    table: pd.DataFrame, header: Sequence[str], layout: Layout, notes: list[str]
) -> pd.DataFrame:
    """Apply the conditions that no column of the file's `header` has answered.

    They are about a test of a long table, or a column of a second file.
    """
    left = [each for each in layout.where if folded(each.column) not in map(folded, header)]
    if not left:
        return table
    require_columns(left, [*header, *table])
    kept = table
    for position, condition in conditions_on(list(table), left):
        kept = kept[kept.iloc[:, position].map(condition.is_met_by).astype(bool)]
    notes.append(filter_note(left, len(kept), len(table), "cases"))
    return kept

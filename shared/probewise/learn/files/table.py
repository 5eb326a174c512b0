"""Reads a table of past cases into a DataFrame."""

import os
import warnings
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probewise._wording import unknown
from probewise.config.limits import enforce
from probewise.errors import InputError
from probewise.learn.files.column import Column
from probewise.learn.files.disk import naming
from probewise.learn.files.grid import Grid, read_grid
from probewise.learn.files.numerals import (
    Mark,
)
from probewise.learn.files.openhtf import read_records
from probewise.learn.values import folded

_ROWS_AT_ONCE = 10_000


class TableWarning(UserWarning):
    """Part of a file was passed over."""


def read_table(
    path: str | os.PathLike[str],
    *,
    label: str | None = None,
    categories: Collection[str] = (),
    ignore: Collection[str] = (),
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a CSV or a workbook as people save them, or a folder of OpenHTF records.

    The index is each row's number in the file.

    Args:
        label: The column of labels, which is read as text and helps to find the header.
        categories: Columns to read as text even if they hold numbers.
        ignore: Columns to leave out.
        decimal: "." or ",", for a file in which a number such as 1,234 could be either.
        encoding: For a text file whose encoding is guessed wrongly.
        sheet: For a workbook with more than one table.
    """
    if decimal not in (None, ".", ","):
        raise InputError('must be "." or ","', field="decimal")
    with naming(Path(path)):
        expect = [label] if label else []
        if Path(path).is_dir():
            grid = read_records(Path(path))
        else:
            grid = read_grid(Path(path), expect=expect, encoding=encoding, sheet=sheet)
        enforce("max_attributes", len(grid.header) - len(ignore) - 1, "attributes")
        dropped = {_column_named(name, grid) for name in ignore}
        label_column = label and _column_named(label, grid)
        as_text = {folded(name) for name in [*categories, *expect]}
        columns = [Column(name, folded(name) in as_text) for name in grid.header]
        numbers = _fill(columns, grid, dropped)
        columns = [column for column in columns if column.name not in dropped]
        in_file = {mark for column in columns if column.is_numeric for mark in column.marks}
        # A comma can only be the decimal mark of a comma-separated file if something shows it.
        usual: set[Mark] = {"."} if grid.delimiter == "," else set()
        given: set[Mark] = {"." if decimal == "." else ","} if decimal else set()
        series = {
            label if label and column.name == label_column else column.name: (
                column.numbers(numbers, given, in_file, usual)
                if column.is_numeric
                else column.words()
            )
            for column in columns
        }
    for note in grid.notes:
        warnings.warn(f"{path}: {note}", TableWarning, stacklevel=2)
    return pd.DataFrame(series, index=numbers)


def _column_named(name: str, grid: Grid) -> str:
    for column in grid.header:
        if folded(column) == folded(name):
            return column
    raise unknown("column", name, grid.header)


def _fill(columns: list[Column], grid: Grid, dropped: set[str]) -> NDArray[np.int64]:
    """Give the columns their cells, and return the rows' numbers."""
    numbers: list[int] = []
    while rows := list(islice(grid.rows, _ROWS_AT_ONCE)):
        numbers += (number for number, _ in rows)
        for column, cells in zip(columns, zip(*(c for _, c in rows), strict=True), strict=True):
            if column.name not in dropped:
                column.extend(cells)
    if not numbers:
        raise InputError("there are no rows under the header")
    return np.array(numbers)

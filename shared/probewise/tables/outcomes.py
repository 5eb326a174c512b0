"""Reads a table of cases and their true labels into the items that the API takes."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from probewise.disk import naming
from probewise.errors import InputError
from probewise.tables.grid import read_grid
from probewise.tables.ignored import Ignored
from probewise.tables.layout import column_named
from probewise.tables.spreadsheet import check_ids
from probewise.tables.unused import Unused, refuse_unless_harmless
from probewise.terms.values import category_text, folded
from probewise.wording import listed

_LABEL_COLUMNS = ("outcome", "label")


class OutcomeRows(NamedTuple):
    items: dict[int, dict[str, str]]  # by row number
    refused: dict[int, str]  # the rows that contradict each other, with the reason
    notes: list[str]


def read_outcomes(
    path: Path,
    reference_column: str | None,
    label_column: str | None,
    *,
    given_column: str | None = None,
    ignore: Collection[str] = (),
    encoding: str | None,
    sheet: str | None,
) -> OutcomeRows:
    """Read a file of outcomes.

    A row with an empty label has no outcome yet. Other columns are passed over, unless they seem
    to say whether an outcome counts.
    """
    with naming(path):
        expect = [reference_column or "reference", label_column or "outcome"]
        grid = read_grid(path, expect=expect, encoding=encoding, sheet=sheet)
        columns = _columns(grid.header, reference_column, label_column)
        if given_column:
            columns["given_label"] = column_named(given_column, grid.header)
        lines = list(grid.rows)
        ignored = Ignored(ignore)
        ignored.require_among(grid.header)
        refuse_unless_harmless(
            Unused(name, {cells[at] for _, cells in lines})
            for at, name in enumerate(grid.header)
            if name not in columns.values() and not ignored.covers(name)
        )
        for name in (columns[field] for field in ("case_id", "reference") if field in columns):
            check_ids((cells[grid.header.index(name)] for _, cells in lines), name)
        rows = {
            number: {
                field: text
                for field, name in columns.items()
                if (text := category_text(cells[grid.header.index(name)]))
            }
            for number, cells in lines
        }
        items = {number: row for number, row in rows.items() if {"label", "given_label"} & {*row}}
        if not items:
            raise InputError(f"no row has an outcome in column {columns['label']!r}")
    notes = [*grid.notes]
    if lacking := sum("label" not in row for row in rows.values()):
        notes.append(f"{lacking:,} rows have no outcome yet.")
    refused = _contradictions(items)
    kept = {number: item for number, item in items.items() if number not in refused}
    return OutcomeRows(kept, refused, notes)


def _columns(header: list[str], reference: str | None, label: str | None) -> dict[str, str]:
    """Map each field of an item to its column."""
    by_name = {folded(name).replace(" ", "_"): name for name in header}
    usual = ("case_id", "reference", "problem")
    columns = {field: by_name[field] for field in usual if field in by_name}
    if reference:
        columns["reference"] = column_named(reference, header)
    if not {"case_id", "reference"} & set(columns):
        raise InputError(
            f"no column names the case; found {listed(header)}; choose with --reference-column"
        )
    found = [by_name[name] for name in _LABEL_COLUMNS if name in by_name]
    if not label and len(found) != 1:  # beside `outcome`, `label` may be the one that was given
        raise InputError(
            f"which column holds the true labels? Found {listed(header)}; choose with --label"
        )
    return {**columns, "label": column_named(label, header) if label else found[0]}


def _contradictions(items: dict[int, dict[str, str]]) -> dict[int, str]:
    """Find the rows that give one case different outcomes.

    The service sees these only if they fall in one batch.
    """
    rows_by_case: dict[tuple[str | None, ...], list[int]] = defaultdict(list)
    for number, item in items.items():
        rows_by_case[*map(item.get, ("case_id", "reference", "problem"))].append(number)
    return {
        number: f"rows {listed(rows)} give this case different outcomes"
        for rows in rows_by_case.values()
        if len({folded(items[row]["label"]) for row in rows if "label" in items[row]}) > 1
        for number in rows
    }

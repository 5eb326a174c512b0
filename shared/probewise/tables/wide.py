"""Reads a table with one row per case and one column per attribute."""

from dataclasses import replace
from itertools import chain, islice

import pandas as pd

from probewise.config.caps import enforce
from probewise.tables.column import readings_without_flag
from probewise.tables.grid import Cell, Grid, Row
from probewise.tables.layout import Layout, in_batches
from probewise.tables.long import refuse_if_long
from probewise.tables.numerals import MISSING, MISSING_NUMBER, readings
from probewise.tables.one_unit import in_one_unit
from probewise.tables.row_filter import rows_meeting
from probewise.tables.spreadsheet import is_error
from probewise.tables.stated_terms import StatedTerms
from probewise.tables.unused import Unused, refuse_unless_harmless
from probewise.terms.blanks import blank_meant
from probewise.terms.values import category_text, folded
from probewise.wording import listed

_HEAD_ROWS = 50
_CELLS_TO_JUDGE_BY = 1000  # different ones; a column with more holds no statuses


def read_wide(grid: Grid, layout: Layout) -> pd.DataFrame:
    head = list(islice(grid.rows, _HEAD_ROWS))
    if grid.stated:
        layout = _for_records(layout, grid.stated)
    elif layout.suggests_long:
        refuse_if_long(grid.header, head, layout)
    layout.ignored.require_among(grid.header)
    kept = {
        position: layout.column(name)
        for position, name in enumerate(grid.header)
        if not layout.passes_over(name)
    }
    enforce("max_attributes", len(kept) - max(len(layout.descriptions), 1), "attributes")
    if grid.stated:
        units = {name: each.unit for name, each in grid.stated.attributes.items() if each.unit}
    elif units := _units_in_first_row(grid.header, head, layout):
        grid.notes.append(f"Row {head.pop(0)[0]} gives the units.")

    index: list[int] = []
    unused: dict[int, set[Cell]] = {
        position: set()
        for position, name in enumerate(grid.header)
        if not (position in kept or layout.ignored.covers(name) or grid.stated)
    }
    for batch in in_batches(
        rows_meeting(layout.where, chain(head, grid.rows), grid, layout.decimal)
    ):
        numbers = [number for number, _ in batch]
        index += numbers
        for position, cells in enumerate(zip(*(cells for _, cells in batch), strict=True)):
            if position in kept:
                kept[position].extend(cells, numbers)
            elif position in unused and len(unused[position]) < _CELLS_TO_JUDGE_BY:
                unused[position].update(cells)
    others = (Unused(grid.header[position], cells) for position, cells in unused.items())
    refuse_unless_harmless(others, layout.priced)
    if unused and not layout.problem.labels:  # a trained model's attributes cannot be mistaken
        names = listed([grid.header[position] for position in unused], 30)
        grid.notes.append(f"Not used, since the problem file does not name it: {names}.")

    marks, series, found = layout.decimal_marks(grid, kept.values()), {}, {}
    for column in kept.values():
        name = column.name
        series[name], unit = in_one_unit(column, column.values(marks), units.get(name), layout)
        if unit:
            found[name] = unit
    table = pd.DataFrame(series, index=index)
    if found:
        table.attrs["units"] = found
    if grid.stated:
        grid.stated.attach_to(table)
    return table


def _for_records(layout: Layout, stated: StatedTerms) -> Layout:
    words = {name: each.categories for name, each in stated.attributes.items() if each.categories}
    about = [name for name in stated.about if folded(name) not in layout.priced]
    return replace(layout, about=[*layout.about, *about], categories={**layout.categories, **words})


def _units_in_first_row(header: list[str], head: list[Row], layout: Layout) -> dict[str, str]:
    """Column -> unit, if the first row has words above numbers, but no number and no label."""
    if len(head) < 2:
        return {}
    columns = zip(*([category_text(cell) for cell in cells] for _, cells in head), strict=True)
    no_unit = {*MISSING, *MISSING_NUMBER, *map(folded, [*layout.missing, *layout.unobtainable])}
    units = {}
    for name, (first, *below) in zip(header, columns, strict=True):
        if folded(first) in no_unit:
            continue
        filled = [text for text in below if folded(text) not in no_unit]
        is_numeric = 2 * sum(bool(readings(text)) for text in filled) > len(filled)
        is_a_value = folded(first) in map(folded, below) or readings_without_flag(first)
        if is_a_value or is_error(first) or blank_meant(first, among_numbers=True):
            return {}
        if folded(name) in layout.descriptions:
            if folded(name) == folded(layout.label or ""):
                return {}
        elif is_numeric:
            units[name] = first[1:-1] if first[0] + first[-1] in ("()", "[]") else first
    return units

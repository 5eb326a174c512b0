"""Reads a table with one row per result, as lab systems export them, into one row per case."""

import re
from typing import Any

import numpy as np
import pandas as pd

from probewise.config.caps import enforce
from probewise.deciding.arrays import Floats, Indices
from probewise.errors import InputError
from probewise.tables.column import Column, Values
from probewise.tables.frames import commonest_spellings
from probewise.tables.grid import Cell, Grid, Row
from probewise.tables.layout import Layout, column_named, in_batches
from probewise.tables.numerals import MISSING, comparator_column, with_comparator
from probewise.tables.one_unit import in_one_unit
from probewise.tables.row_filter import rows_meeting
from probewise.tables.spreadsheet import check_ids, from_text
from probewise.tables.times import is_moment, read_times
from probewise.tables.unused import Unused, refuse_unless_harmless
from probewise.terms.blanks import UNOBTAINABLE
from probewise.terms.values import category_text, folded
from probewise.wording import listed, quoted

_TIMES_TO_JUDGE_BY = 200
_USUAL_NAMES = {
    "CASE": r"sample|specimen|accession|case|patient|serial|barcode|reference|dut|(^|_)id$",
    "ATTRIBUTE": r"test|attribute|analyte|assay|parameter|measurement|component|code",
    "VALUE": r"value|result|reading",
    "UNIT": r"^units?$|_units?$|uom",
}


def refuse_if_long(header: list[str], head: list[Row], layout: Layout) -> None:
    """Refuse a table that is about to be read as wide, if it seems to have one row per result.

    The main sign is that its cells hold the names that have the prices.
    """
    absent = layout.priced - set(map(folded, header))
    if (layout.priced and not absent) or not head:
        return
    columns = zip(*([folded(category_text(c)) for c in cells] for _, cells in head), strict=True)
    texts = dict(zip(header, columns, strict=True))
    free = [name for name in header if folded(name) not in layout.descriptions]
    guess = {"ATTRIBUTE": next((name for name in free if absent & set(texts[name])), "")}
    holds_priced = bool(guess["ATTRIBUTE"])
    for part in ("UNIT", "VALUE", "ATTRIBUTE", "CASE"):
        fitting = (name for name in free if re.search(_USUAL_NAMES[part], folded(name)))
        guess[part] = guess.get(part) or next((n for n in fitting if n not in guess.values()), "")
    cases = texts.get(guess["CASE"], ())
    is_shaped_so = guess["ATTRIBUTE"] and guess["VALUE"] and len(set(cases)) < len(cases)
    if holds_priced or is_shaped_so:
        names = [guess[part] or part for part in _USUAL_NAMES if guess[part] or part != "UNIT"]
        raise InputError(
            f"this table seems to have one row per result; read it with --long {','.join(names)}"
        )


def read_long(grid: Grid, layout: Layout) -> pd.DataFrame:
    """Read a table with one row per result into one with a row per case.

    The index is the number of each case's first row. The case's own column is kept.
    """
    assert layout.long
    names = [column_named(name, grid.header) for name in layout.long]
    rows = _as_frame(grid, layout)
    case_of_row, ids = pd.factorize(case_ids(rows[names[0]]))
    first_rows = np.unique(case_of_row, return_index=True)[1]
    times = np.zeros(len(rows))
    if layout.time and folded(layout.time) in map(folded, grid.header):
        times = _row_times(rows[column_named(layout.time, grid.header)], case_of_row, layout)
    tests = _texts(rows[names[1]]).unique()
    layout.ignored.require_among([*grid.header, *tests, *layout.problem.attributes])

    further = [
        name for name in grid.header if name not in names and not layout.ignored.covers(name)
    ]
    if signs := comparator_column({name: rows[name].unique() for name in further}):
        rows[names[2]] = list(map(with_comparator, rows[signs], rows[names[2]]))
        further.remove(signs)
    results = _rows_by_attribute(rows[names[1]], rows[names[2]], layout)
    enforce("max_attributes", len(results), "attributes")
    columns = {name: layout.column(name) for name in results}
    for name, positions in results.items():
        columns[name].extend(rows[names[2]].to_numpy()[positions], rows.index[positions])
    used = _used_columns(rows[further], case_of_row, results, layout, grid.notes)
    others = {name: _case_column(rows[name], case_of_row, times, layout) for name in used}
    if twice := set(map(folded, columns)) & set(map(folded, [names[0], *others])):
        raise InputError(f"{listed(sorted(twice))} is the name of both a test and a column")

    marks = layout.decimal_marks(grid, [*columns.values(), *others.values()])
    series: dict[str, Any] = {}
    units: dict[str, str | None] = {}
    repeats = 0
    for name, positions in results.items():
        stated = _filled_texts(rows[names[3]].iloc[positions]) if len(names) == 4 else None
        values, units[name] = in_one_unit(
            columns[name], columns[name].values(marks), stated, layout
        )
        use_first = layout.declared(name).retest == "first"
        counted = _counted(values, case_of_row[positions], times[positions], use_first)
        series[name] = np.full(len(ids), np.nan, values.dtype)
        series[name][case_of_row[positions][counted]] = values[counted]
        repeats += int(pd.notna(values).sum() - pd.notna(series[name]).sum())
    if repeats:
        grid.notes.append(
            f"{repeats:,} results repeat a test of the same case. The latest value counts, unless "
            'the attribute has retest = "first".'
        )
    for name, column in others.items():
        series[name], units[name] = in_one_unit(column, column.values(marks), None, layout)
    series[names[0]] = ids.to_numpy(object)
    table = pd.DataFrame(series, index=rows.index[first_rows])
    if any(units.values()):
        table.attrs["units"] = {name: unit for name, unit in units.items() if unit}
    return table


def case_ids(cells: pd.Series) -> pd.Series:
    """Return the case ids as text, with their leading zeros."""
    ids = _texts(cells)
    where = f"column {quoted(cells.name)}"
    if (unnamed := ids == "").any():
        raise InputError("names no case", field=f"row {unnamed.idxmax()}, {where}")
    check_ids(cells.unique(), cells.name)
    return ids


def _as_frame(grid: Grid, layout: Layout) -> pd.DataFrame:
    """Read the grid into a DataFrame.

    Equal cells share one object, since most of a long table repeats itself.
    """
    shared: dict[Cell, Cell] = {}
    parts = [
        pd.DataFrame(
            [list(map(shared.setdefault, cells, cells)) for _, cells in batch],
            index=[number for number, _ in batch],
            columns=grid.header,
            dtype=object,
        )
        for batch in in_batches(rows_meeting(layout.where, grid.rows, grid, layout.decimal))
    ]
    return pd.concat(parts)


def _texts(cells: pd.Series) -> pd.Series:
    return cells.map({cell: from_text(category_text(cell)) for cell in cells.unique()})


def _filled_texts(cells: pd.Series) -> pd.Series:
    """Return the cells as text, with NaN for an empty one."""
    texts = _texts(cells)
    return texts.mask(texts.str.casefold().isin(MISSING))


def _row_times(cells: pd.Series, case_of_row: Indices, layout: Layout) -> Floats:
    """Read each row's time.

    A row without a time has that of its case's row before, or else after.
    """
    texts = _filled_texts(cells).groupby(case_of_row).ffill().groupby(case_of_row).bfill()
    return read_times(texts, layout.problem.time_zone)


def _rows_by_attribute(tests: pd.Series, values: pd.Series, layout: Layout) -> dict[str, Indices]:
    """The positions of each attribute's results. A test goes by its name or one of its codes."""
    texts = _texts(tests)
    if (orphans := (texts == "") & _filled_texts(values).notna()).any():
        raise InputError(f"row {orphans.idxmax()} has a value, but names no test")
    names = commonest_spellings(texts.value_counts().items()) | layout.problem.attributes_by_code
    wanted = {
        text: names[folded(text)]
        for text in texts.unique()
        if text and not layout.ignored.covers(text) and not layout.passes_over(names[folded(text)])
    }
    attributes = texts.map(wanted).to_numpy()
    positions = pd.Series(attributes).groupby(attributes).indices
    return {name: positions[name] for name in wanted.values()}


def _used_columns(
    further: pd.DataFrame,
    case_of_row: Indices,
    results: dict[str, Indices],
    layout: Layout,
    notes: list[str],
) -> list[str]:
    """Choose the further columns that are read. Any other must be harmless."""
    has_repeats = any(len(np.unique(case_of_row[rows])) < len(rows) for rows in results.values())
    # Where most cases have one row, nothing shows that a column is the same for all of a case.
    has_long_cases = np.median(np.bincount(case_of_row)) > 1
    used, unused = [], []
    for name, cells in further.items():
        if folded(name) in layout.descriptions or folded(name) in layout.priced:
            used.append(name)
            continue
        if folded(name) in layout.filtered:  # the user has said which of its rows count
            continue
        codes = _spelling_codes(cells)
        filled = pd.Series(codes).where(codes >= 0).groupby(case_of_row)
        differs_in_a_case = bool((filled.nunique() > 1).any())
        if not (layout.priced or differs_in_a_case):
            used.append(name)  # there are no prices yet, so it may be an attribute
            continue
        # A cell that is filled on one row of a case, and empty on the next, says something too.
        varies = bool((filled.nunique(dropna=False) > 1).any())
        varies |= not has_long_cases and len(np.unique(codes)) > 1
        distinct = _filled_texts(cells).dropna().unique()
        if varies and not has_repeats and all(map(is_moment, distinct[:_TIMES_TO_JUDGE_BY])):
            varies = False  # times only tell which of two results counts
        unused.append(Unused(name, distinct, varies))
    refuse_unless_harmless(unused, results, beside_results=True)
    notes += [f"Column {quoted(each.name)} has no price, and is passed over." for each in unused]
    return used


def _spelling_codes(cells: pd.Series) -> Indices:
    """Number the different texts of a column, whatever their letter case. An empty cell is -1."""
    texts = _filled_texts(cells)
    plain = texts.map({text: folded(text) for text in texts.dropna().unique()})
    codes: Indices = pd.factorize(plain)[0]
    return codes


def _case_column(cells: pd.Series, case_of_row: Indices, times: Floats, layout: Layout) -> Column:
    """Read a further column, with one cell for each case."""
    name, codes = str(cells.name), _spelling_codes(cells)
    # Each case's earliest filled cell, or else its earliest empty one.
    by_case = np.lexsort([times, codes < 0, case_of_row])
    chosen = by_case[np.unique(case_of_row[by_case], return_index=True)[1]]
    differs = (codes >= 0) & (codes != codes[chosen][case_of_row])
    if differs.any() and folded(name) != folded(layout.time or ""):
        pair = _texts(cells.iloc[[chosen[case_of_row[differs.argmax()]], differs.argmax()]])
        raise InputError(
            f"rows {pair.index[0]} and {pair.index[1]} are of one case, but have "
            f"{quoted(pair.iloc[0])} and {quoted(pair.iloc[1])}",
            field=f"column {quoted(name)}",
        )
    column = layout.column(name)
    column.extend(cells.to_numpy()[chosen], cells.index[chosen])
    return column


def _counted(values: Values, cases: Indices, times: Floats, use_first: bool) -> Indices:
    """The position of each case's result that counts. A failure never replaces a value."""
    worth = pd.notna(values).astype(int) + (pd.notna(values) & (values != UNOBTAINABLE))
    direction = 1 if use_first else -1
    ranked = np.lexsort([direction * np.arange(len(values)), direction * times, -worth, cases])
    counted: Indices = ranked[np.unique(cases[ranked], return_index=True)[1]]
    return counted

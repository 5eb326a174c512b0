"""A price file: `attribute,cost`, and optionally `group,cost_in_group` for shared fees."""

import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any

from probewise.disk import naming, write_bytes
from probewise.errors import InputError
from probewise.tables.grid import Cell, read_grid
from probewise.tables.numerals import MISSING, Mark, marks_in_use, plain_number, readings
from probewise.tables.spreadsheet import csv_lines, from_text
from probewise.terms.money import money_text, to_money
from probewise.terms.values import category_text, folded, tidy
from probewise.wording import listed, quoted

_COLUMNS = ("attribute", "cost", "group", "cost_in_group")


def read_prices(
    path: Path, decimal: str | None = None, encoding: str | None = None
) -> dict[str, Any]:
    """Read a price list as the `tests` and `fees` of a problem file.

    A group's fee is `cost` less `cost_in_group`.
    """
    with naming(path):
        grid = read_grid(path, expect=_COLUMNS[:2], encoding=encoding)
        header = [folded(name).replace(" ", "_").replace("-", "_") for name in grid.header]
        needed = _COLUMNS if "cost_in_group" in header or "group" in header else _COLUMNS[:2]
        if absent := [name for name in needed if name not in header]:
            raise InputError(f"there is no column {listed(absent)}; found {listed(grid.header)}")
        rows = [(number, dict(zip(header, cells, strict=True))) for number, cells in grid.rows]
        if grid.notes:  # a lone name under the list is a test without a price, not a footer
            raise InputError(f"{grid.notes[0]} Give it a cost, or remove it.")
        amounts = [row[key] for _, row in rows for key in _COLUMNS[1::2] if key in row]
        _refuse_two_currencies(amounts, [row.get("currency", "") for _, row in rows])
        marks = marks_in_use(decimal, (readings(_bare(a)) for a in amounts if isinstance(a, str)))

        def amount(number: int, row: dict[str, Cell], key: str) -> Decimal:
            try:
                return _amount(row[key], marks, grid.delimiter)
            except InputError as error:
                where = f"row {number}, {key} of {quoted(category_text(row['attribute']))}"
                raise InputError(error.message, field=where) from None

        tests: dict[str, dict[str, Any]] = {}
        fees: dict[str, Decimal] = {}
        groups: dict[str, str] = {}
        for number, row in rows:
            name = from_text(category_text(row["attribute"]))
            group = category_text(row.get("group", ""))
            if not name:
                raise InputError(f"row {number} names no attribute")
            if folded(name) in map(folded, tests):
                raise InputError(f"row {number} gives {quoted(name)} a second price")
            cost = amount(number, row, "cost")
            if group.casefold() in MISSING | {"-"}:
                tests[name] = {"price": cost}
                continue
            group = groups.setdefault(folded(group), group)
            price = amount(number, row, "cost_in_group")
            if price > cost:
                raise InputError(f"row {number}: cost_in_group is more than cost")
            if fees.setdefault(group, cost - price) != cost - price:
                raise InputError(
                    f"row {number} makes the fee of group {quoted(group)} "
                    f"{money_text(cost - price)}, but an earlier row {money_text(fees[group])}"
                )
            tests[name] = {"price": price, "fees": [group]}
        if not tests:
            raise InputError("there are no rows under the header")
    return {"tests": tests, "fees": fees}


def write_empty_prices(path: Path, attributes: Iterable[str]) -> None:
    """Write a price list whose costs are left to fill in. It never replaces a file."""
    if path.exists():
        raise InputError("this file exists, and is left as it is", field=str(path))
    rows = [_COLUMNS, *([name, "", "", ""] for name in attributes)]
    write_bytes(path, "".join(csv_lines(rows)).encode())


def _refuse_two_currencies(amounts: list[Cell], stated: list[Cell]) -> None:
    signs = {c for amount in amounts for c in str(amount) if unicodedata.category(c) == "Sc"}
    for currencies in (signs, {category_text(cell).upper() for cell in stated} - {""}):
        if len(currencies) > 1:
            raise InputError(f"the prices are in {listed(sorted(currencies))}; use one currency")


def _bare(text: str) -> str:
    """An amount without its currency sign."""
    return tidy("".join(c for c in text if unicodedata.category(c) != "Sc"))


def _amount(cell: Cell, marks: set[Mark], delimiter: str | None) -> Decimal:
    if not isinstance(cell, str):
        return to_money(cell)
    text = _bare(cell)
    if text.casefold() in MISSING:
        raise InputError("is empty; write 0 for a free test")
    found = readings(text)
    if not found or text[0] in "<>":
        raise InputError(f"{quoted(cell)} is not an amount of money")
    plain = plain_number(text, marks, delimiter)
    return to_money(float(plain))  # spreadsheets write 7.2699999999999996 for 7.27

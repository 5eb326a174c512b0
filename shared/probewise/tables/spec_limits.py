"""A table of spec limits: `attribute,low,high`, and optionally `unit` and `one_of`."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from probewise.disk import naming
from probewise.errors import InputError
from probewise.tables.grid import Cell, read_grid
from probewise.tables.numerals import MISSING, Mark, marks_in_use, plain_number, readings
from probewise.tables.spreadsheet import from_text
from probewise.terms.attribute import Attribute
from probewise.terms.values import category_text, folded
from probewise.wording import listed, quoted, validated

_HEADINGS = {
    "attribute": "attribute name test_name measurement parameter test",
    "low": "low lower lo min minimum lsl ll low_limit lower_limit lo_limit",
    "high": "high upper hi max maximum usl ul high_limit upper_limit hi_limit",
    "unit": "unit units",
    "one_of": "one_of",
}
_NOTHING = MISSING | {"-", "none"}
_NO_LIMIT = {"low": _NOTHING | {"-inf"}, "high": _NOTHING | {"inf", "+inf"}}


def spec_limits_given(given: Any) -> dict[str, Attribute]:
    """Read spec limits from a file's path, or from a mapping.

    The mapping takes names to (low, high), or to the fields of such a file's row.
    """
    if isinstance(given, str | os.PathLike):
        given = read_spec_limits(Path(given))
    if given is None:
        return {}
    if not hasattr(given, "items"):
        raise InputError("must map attributes to (low, high), or be a path", field="limits")
    return {str(name): _attribute(str(name), each) for name, each in given.items()}


def _attribute(name: str, given: Any) -> Attribute:
    if not isinstance(given, Mapping):
        return validated(Attribute, {"limits": () if given is None else given}, [name])
    limits = {key: value for key, value in given.items() if key != "unit"}
    return validated(Attribute, {"limits": limits, "unit": given.get("unit")}, [name])


def read_spec_limits(
    path: Path, decimal: str | None = None, encoding: str | None = None
) -> dict[str, dict[str, Any]]:
    """Read a table of spec limits, by attribute. A row without any limit is passed over."""
    with naming(path):
        headings = " ".join(_HEADINGS.values()).split()
        grid = read_grid(path, expect=headings, encoding=encoding)
        columns = _columns(grid.header)
        rows = [(n, {key: cells[at] for key, at in columns.items()}) for n, cells in grid.rows]
        ends = [row[end] for _, row in rows for end in ("low", "high") if end in row]
        marks = marks_in_use(
            decimal, (readings(category_text(e)) for e in ends if isinstance(e, str))
        )
        found: dict[str, dict[str, Any]] = {}
        for number, row in rows:
            name = from_text(category_text(row["attribute"]))
            try:
                if not (limits := _limits(row, marks, grid.delimiter)):
                    continue
                if not name:
                    raise InputError("names no attribute")
                if folded(name) in map(folded, found):
                    raise InputError(f"gives {quoted(name)} a second set of limits")
                _attribute(name, limits)
            except InputError as error:
                raise InputError(str(error), field=f"row {number}") from None
            found[name] = limits
        if not found:
            raise InputError("no row under the header has a limit")
    return found


def _columns(header: list[str]) -> dict[str, int]:
    """Find the position of each column.

    A heading that is not known could be that of a spec limit, so it is not passed over lightly.
    """
    spelled = [re.sub(r"[\s-]+", "_", folded(name)) for name in header]
    columns = {}
    for key, headings in _HEADINGS.items():
        found = [spelled.index(heading) for heading in headings.split() if heading in spelled]
        if len(found) > 1 and key != "attribute":
            raise InputError(f"{listed(header[at] for at in found)} all mean {key}; keep one")
        if found:
            columns[key] = found[0]
    has_others = len(columns) < len(header)
    needed = ("attribute", "low", "high") if has_others or len(columns) < 2 else ("attribute",)
    if absent := [key for key in needed if key not in columns]:
        raise InputError(f"there is no column {listed(absent)}; found {listed(header)}")
    return columns


def _limits(row: dict[str, Cell], marks: set[Mark], delimiter: str | None) -> dict[str, Any]:
    texts = {key: category_text(cell) for key, cell in row.items()}
    limits: dict[str, Any] = {
        end: _number(row[end], marks, delimiter)
        for end in ("low", "high")
        if texts.get(end, "").casefold() not in _NO_LIMIT[end]
    }
    if limits and texts.get("unit", "").casefold() not in _NOTHING:
        limits["unit"] = texts["unit"]
    if texts.get("one_of"):
        limits["one_of"] = texts["one_of"].split("|")
    return limits


def _number(cell: Cell, marks: set[Mark], delimiter: str | None) -> float:
    if not isinstance(cell, str):
        return cell
    found = readings(text := category_text(cell))
    if not found or next(iter(found.values()))[0] in "<>":
        raise InputError(f"{quoted(cell)} is not a number")
    return float(plain_number(text, marks, delimiter))

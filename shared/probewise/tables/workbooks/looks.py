"""What a workbook shows besides its cells' values: formats, errors, and what is struck or hidden.

The library that reads the values tells none of this, so each kind of file is gone through again.
"""

import io
import re
import zipfile
from collections.abc import Iterator
from posixpath import join, normpath
from typing import NamedTuple
from xml.etree.ElementTree import Element, fromstring, iterparse

NOT_CALCULATED, STRUCK_OUT = "#FORMULA NOT CALCULATED!", "#STRUCK OUT!"
_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}  # the others only round, or are for dates
_BARE_NUMBER = re.compile(r"(?!0\d)[-+($€£¥\s]*[\d.,'\s]*(E[-+]?\d+)?[)$€£¥\s]*")


class Look(NamedTuple):
    """How one cell is shown, if that is not plainly its value. Positions count from 0."""

    row: int
    column: int
    number_format: str = ""
    text: str = ""  # what stands in place of the value
    is_struck_out: bool = False


class HiddenRow(NamedTuple):
    row: int


class Merged(NamedTuple):
    """A cell that spans the rows from `top` to `bottom`."""

    column: int
    top: int
    bottom: int


Looks = Iterator[Look | HiddenRow | Merged]


class UnknownKindError(Exception):
    """The kind of workbook is one whose formats cannot be read."""


def looks_of(content: bytes, sheet: str) -> Looks:
    """Yield the cells of a sheet that have a look of their own, and its hidden rows."""
    if not zipfile.is_zipfile(io.BytesIO(content)) or not content.startswith(b"PK"):
        return _of_xls(content, sheet)
    archive = zipfile.ZipFile(io.BytesIO(content))
    if "xl/workbook.xml" in archive.namelist():
        return _of_xlsx(archive, sheet)
    if "content.xml" in archive.namelist():
        return _of_ods(archive, sheet)
    raise UnknownKindError("its cells' formats are not known; save it as .xlsx")


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _attributes(element: Element) -> dict[str, str]:
    return {name.rpartition("}")[2]: value for name, value in element.items()}


def _of_xlsx(archive: zipfile.ZipFile, sheet: str) -> Looks:
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    paths = {each.get("Id"): normpath(join("/xl", each.attrib["Target"]))[1:] for each in links}
    sheets = fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    link = next(_attributes(each)["id"] for each in sheets if each.get("name") == sheet)
    styles, row = _xlsx_styles(archive), -1
    for _, element in iterparse(archive.open(paths[link])):
        if not element.tag.endswith("}row"):
            continue
        row, column = int(element.get("r", row + 2)) - 1, -1
        if element.get("hidden") in ("1", "true"):
            yield HiddenRow(row)
        for cell in element:
            column = _column_number(cell.get("r", "")) or column + 1
            if len(cell):
                style = styles.get(cell.get("s", "0"), Look(0, 0))
                text = _xlsx_error(cell)
                if text or style.number_format or style.is_struck_out:
                    yield Look(row, column, style.number_format, text, style.is_struck_out)
        element.clear()


def _column_number(reference: str) -> int:
    """Return the column of a cell such as AB7, counted from 0; or 0 if there is no reference."""
    number = 0
    for letter in reference.rstrip("0123456789"):
        number = 26 * number + ord(letter) - ord("A") + 1
    return max(number - 1, 0)


def _xlsx_error(cell: Element) -> str:
    if cell.get("t") == "e":
        return cell.findtext("{*}v") or "#ERROR!"
    if not cell[0].tag.endswith("}f"):
        return ""
    value = cell.findtext("{*}v")  # a formula may well give an empty text
    return NOT_CALCULATED if value is None or (not value and cell.get("t") != "str") else ""


def _xlsx_styles(archive: zipfile.ZipFile) -> dict[str, Look]:
    if "xl/styles.xml" not in archive.namelist():
        return {}
    root = fromstring(archive.read("xl/styles.xml"))
    formats = _BUILT_IN_FORMATS | {
        each.attrib["numFmtId"]: each.get("formatCode", "")
        for each in root.iterfind("{*}numFmts/{*}numFmt")
    }
    struck = {
        str(number)
        for number, font in enumerate(root.iterfind("{*}fonts/{*}font"))
        if any(each.get("val") not in ("0", "false") for each in font.iterfind("{*}strike"))
    }
    return {
        str(number): Look(
            0, 0, formats.get(style.get("numFmtId", ""), ""), "", style.get("fontId") in struck
        )
        for number, style in enumerate(root.iterfind("{*}cellXfs/{*}xf"))
    }


def _of_xls(content: bytes, sheet: str) -> Looks:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=content, formatting_info=True, on_demand=True, logfile=io.StringIO()
    )
    cells = book.sheet_by_name(sheet)
    yield from (HiddenRow(row) for row, info in cells.rowinfo_map.items() if info.hidden)
    for row in range(cells.nrows):
        for column, cell in enumerate(cells.row(row)):
            style = book.xf_list[cell.xf_index]
            code = getattr(book.format_map.get(style.format_key), "format_str", None) or ""
            text = xlrd.error_text_from_code[cell.value] if cell.ctype == xlrd.XL_CELL_ERROR else ""
            yield Look(row, column, code, text, bool(book.font_list[style.font_index].struck_out))


def _of_ods(archive: zipfile.ZipFile, sheet: str) -> Looks:
    """Yield the looks of an OpenDocument sheet, which keeps the text that each cell shows."""
    struck, table, row = set(), None, 0
    for event, element in iterparse(archive.open("content.xml"), ("start", "end")):
        tag = _tag(element)
        if (event, tag) == ("start", "table"):
            table = _attributes(element).get("name")
        elif (event, tag) == ("end", "style"):
            lines = (_attributes(each).get("text-line-through-style", "none") for each in element)
            if set(lines) - {"none"}:
                struck.add(_attributes(element)["name"])
        elif (event, tag) == ("end", "table-row"):
            if table == sheet:
                repeats = int(_attributes(element).get("number-rows-repeated", 1))
                if any(map(len, element)) or any("formula" in _attributes(c) for c in element):
                    for each in range(row, row + repeats):
                        yield from _of_ods_row(element, each, struck)
                row += repeats
            element.clear()


def _of_ods_row(element: Element, row: int, struck: set[str]) -> Looks:
    if _attributes(element).get("visibility", "visible") != "visible":
        yield HiddenRow(row)
    column = 0
    for cell in element:
        said = _attributes(cell)
        start, column = column, column + int(said.get("number-columns-repeated", 1))
        if (spanned := int(said.get("number-rows-spanned", 1))) > 1:
            yield Merged(start, row, row + spanned - 1)
        if len(cell) or "formula" in said:
            code = "0%" if said.get("value-type") == "percentage" else ""
            text, is_struck_out = _ods_text(cell, said), said.get("style-name") in struck
            yield from (Look(row, each, code, text, is_struck_out) for each in range(start, column))


def _ods_text(cell: Element, said: dict[str, str]) -> str:
    """Return the text that a cell shows, if that says more than its value."""
    text = " ".join("".join(line.itertext()) for line in cell.iterfind("{*}p"))
    kind = said.get("value-type")
    if kind == "float":
        return "" if _BARE_NUMBER.fullmatch(text) else text
    if "formula" in said and kind in (None, "string", "error"):
        return text if len(cell) or kind else NOT_CALCULATED
    return ""

"""A workbook is read as its user sees it."""

import zipfile

import openpyxl
import pytest
import xlwt
from openpyxl.styles import Font

from probewise.errors import InputError
from probewise.learn import read_table
from probewise.tables.grid import read_grid
from probewise.tables.workbooks.formats import shown

# What each shows is as ECMA-376 defines the format, but with all the digits of the number.
SHOWN = [
    (0.081, "0.0%", "8.1%"),
    (0.0814, "0%", "8.14%"),
    (-0.5, "0%;[Red](0%)", "-50%"),
    (8.1, '0.0"%"', "8.1 %"),
    (77, "0000", "0077"),
    (77, '"S-"0000', "S-0077"),
    (1234567, r"000\-0000", "123-4567"),
    (5.25, '0.0 "mg/dL"', "5.25 mg/dL"),
    (10, '"<"General', "<10"),
    (0.004, '[<0.01]"<0.01";0.00', "<0.01"),
    (0.5, '[<0.01]"<0.01";0.00', 0.5),
    (0, '"pos";"pos";"neg"', "neg"),
    (1234.567, "#,##0.00", 1234.567),
    (-3.2, "0.0_);(0.0)", -3.2),
    (0, '_($* #,##0_);_($* (#,##0);_($* "-"_);_(@_)', 0),
    (7.5, "[$€-407] #,##0.00", 7.5),
    (1200, "0.00E+00", 1200),
    (1.5, "# ?/4", 1.5),
    (12300, "0.0,", "#SHOWN IN THOUSANDS!"),
]


@pytest.mark.parametrize(("number", "code", "text"), SHOWN)
def test_a_format_counts_where_it_adds_to_the_number(number, code, text):
    assert shown(number, code) == text


def xlsx(path, rows, change=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(path)
    return path


def as_xlsx(path):
    def change(sheet):
        sheet["A2"].number_format, sheet["B2"].number_format = "0000", "0.0%"
        sheet["D2"].font = Font(strike=True)

    return xlsx(path, [list("abcd"), [77, 0.081, "#DIV/0!", 5]], change)


def as_xls(path):
    sheet = (book := xlwt.Workbook()).add_sheet("cases")
    for column, name in enumerate("abcd"):
        sheet.write(0, column, name)
    sheet.write(1, 0, 77, xlwt.easyxf(num_format_str="0000"))
    sheet.write(1, 1, 0.081, xlwt.easyxf(num_format_str="0.0%"))
    sheet.row(1).set_cell_error(2, "#DIV/0!")
    sheet.write(1, 3, 5, xlwt.easyxf("font: struck_out on"))
    book.save(path)
    return path


def as_ods(path):
    def cell(text, kind="string", more=""):
        start = f'<table:table-cell office:value-type="{kind}" {more}>'
        return f"{start}<text:p>{text}</text:p></table:table-cell>"

    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text", "style")
    )
    values = [
        cell("0077", "float", 'office:value="77"'),
        cell("8.1%", "percentage", 'office:value="0.081"'),
        cell("#DIV/0!", "string", 'table:formula="of:=1/0" office:string-value=""'),
        cell("5", "float", 'office:value="5" table:style-name="s"'),
    ]
    rows = (f"<table:table-row>{''.join(r)}</table:table-row>" for r in (map(cell, "abcd"), values))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:automatic-styles>"
            '<style:style style:name="s"><style:text-properties '
            'style:text-line-through-style="solid"/></style:style></office:automatic-styles>'
            '<office:body><office:spreadsheet><table:table table:name="cases">'
            f"{''.join(rows)}</table:table></office:spreadsheet></office:body>"
            "</office:document-content>",
        )
    return path


@pytest.mark.parametrize("save", [as_xlsx, as_xls, as_ods])
def test_every_kind_of_workbook_shows_its_formats_errors_and_struck_cells(tmp_path, save):
    rows = list(read_grid(save(tmp_path / "book")).rows)
    assert rows == [(2, ["0077", "8.1%", "#DIV/0!", "#STRUCK OUT!"])]


def test_a_percentage_is_a_number_in_percent_and_a_merged_cell_speaks_for_its_rows(tmp_path):
    def change(sheet):
        sheet["A2"].number_format = sheet["A3"].number_format = "0%"
        sheet.merge_cells("B2:B3")
        sheet.parent.create_sheet("old").append(["hba1c", "label"])
        sheet.parent["old"].sheet_state = "hidden"

    path = xlsx(tmp_path / "book.xlsx", [["hba1c", "label"], [0.08125, "sick"], [0.07]], change)
    table = read_table(path, label="label")
    assert table.to_dict("list") == {"hba1c": [8.125, 7], "label": ["sick", "sick"]}
    assert table.attrs["units"] == {"hba1c": "%"}


def test_a_formula_without_a_result_is_refused_unless_its_column_is_left_out(tmp_path):
    path = xlsx(tmp_path / "book.xlsx", [["a", "label", "b"], [1, "x", "=A2"], [2, "y", "=A3"]])
    with pytest.raises(InputError, match="row 2, column 'b': '#FORMULA NOT CALCULATED!'"):
        read_table(path, label="label")
    assert read_table(path, label="label", ignore=["b"])["a"].tolist() == [1, 2]


def test_a_hidden_row_is_refused(tmp_path):
    def hide(sheet):
        sheet.row_dimensions[3].hidden = True

    with pytest.raises(InputError, match="row 3 is hidden"):
        read_table(xlsx(tmp_path / "book.xlsx", [["a"], [1], [2], [3]], hide))

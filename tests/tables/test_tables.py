"""Tables and price lists as people save them."""

from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest

from probewise.errors import InputError
from probewise.learn import read_table
from probewise.tables.prices import read_prices
from probewise.tables.spreadsheet import csv_lines
from tests.support.samples import PRICE_FILE

CLEAN = """age,colour,glucose,count,label
63,jaune pâle,5.25,1200,sick
41,red,,980,well
58,jaune pâle,6.1,15300,sick
,red,4.75,7,well
70,red,12.125,1500,well
"""
EXPECTED = pd.DataFrame(
    {
        "age": [63, 41, 58, np.nan, 70],
        "colour": ["jaune pâle", "red", "jaune pâle", "red", "red"],
        "glucose": [5.25, np.nan, 6.1, 4.75, 12.125],
        "count": [1200.0, 980, 15300, 7, 1500],
        "label": ["sick", "well", "sick", "well", "well"],
    }
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": EUROPEAN,
    "thousands marked with points": EUROPEAN.replace("1200", "1.200").replace("15300", "15.300"),
    "thousands marked with commas": CLEAN.replace("1200", '"1,200"').replace("15300", '"15,300"'),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows-1252": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "title": "Export of 3 May, ward 4\n\n" + CLEAN,
    "padded title": "Export;;;;\n;;;;\n" + EUROPEAN,
    "dashes under the header": CLEAN.replace("label\n", "label\n-,,---,-,\n"),
    "separator hint": "sep=;\n" + EUROPEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "stray spaces": CLEAN.replace(",", " , ").replace("red", "\u00a0red "),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "NA": CLEAN.replace("red,,", "red,NA,").replace("\n,red", "\n?,red"),
    "letter case": CLEAN.replace("41,red", "41,RED").replace("7,well", "7,Well"),
    "full-width letters": CLEAN.replace("41,red", "41,\uff52\uff45\uff44"),
    "repeated header": CLEAN.replace("\n58", "\n" + CLEAN.splitlines()[0] + "\n58"),
    "row index": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
}


def assert_expected(path):
    table = read_table(path, label="label").reset_index(drop=True)
    pd.testing.assert_frame_equal(table, EXPECTED, check_dtype=False, check_exact=True)


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_table_reads_the_same_however_it_was_saved(saved, content):
    assert_expected(saved(content))


def test_a_workbook_reads_the_same_and_its_cover_sheet_is_passed_over(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this export"])
    sheet = book.create_sheet("data")
    for row in [
        ["Ward 4"],
        [],
        list(EXPECTED),
        *EXPECTED.astype(object).where(EXPECTED.notna(), None).values.tolist(),
    ]:
        sheet.append(row)
    book.save(tmp_path / "table.xlsx")
    assert_expected(tmp_path / "table.xlsx")


def test_a_footer_is_passed_over_with_a_note(saved):
    with pytest.warns(UserWarning, match="Row 7 .*5 rows exported"):
        assert_expected(saved(CLEAN + "5 rows exported\n"))


def test_another_script_in_a_windows_code_page_is_recognised(saved):
    rows = "".join(f"{n},здоровый пациент\n{n},больной человек\n" for n in range(9))
    with pytest.warns(UserWarning, match="file.csv: Read as cp1251"):
        table = read_table(saved(f"возраст,label\n{rows}".encode("cp1251")))
    assert set(table["label"]) == {"здоровый пациент", "больной человек"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("6.1", "high"), "row 4, column 'glucose': 'high' is not a number"),
        (CLEAN.replace("6.1", "1e999"), "row 4, column 'glucose': '1e999' is too large"),
        (CLEAN.replace("6.1", "6,1"), "row 4 has 6 cells, but the header has 5"),
        (CLEAN.replace(",15300", ""), "row 4 has 4 cells"),
        (CLEAN.replace("count", "Age"), "more than one column called 'age'"),
        (CLEAN.replace("41,red", '41,"red'), "row 3 opens a quote"),
        (CLEAN.replace("label", "result"), "unknown column 'label'"),
        ("a;label\n1,234;x\n2,500;y\n", "'1,234' could be 1234 or 1.234"),
        ("a;label\n1.234;x\n2.500;y\n", "'1.234' could be 1.234 or 1234"),
        (CLEAN.replace("980", "NONE"), "row 3, column 'count': 'NONE' is not a number"),
        (CLEAN.replace("41,red", "41,#REF!"), "row 3, column 'colour': '#REF!' stands in place"),
        (CLEAN.replace("980", "(980)"), "could be negative, as in a ledger; write -980 or 980"),
        (CLEAN + "66\n", "row 7 has 1 cells"),
        ("0,,1.5,10,\n" + CLEAN, "row 1 holds values, but stands above the header in row 2"),
        (",a,label\n*,1,x\n,2,y\n", "column 1 has '.' in row 2, but no name"),
        ("a,label\n~1.5,x\n~2.5,y\n~4,x\n", "'~1.5' is not a number"),
        ("a,label\n1.5 ± 0.1,x\n2.5 ± 0.2,y\n", "'1.5 ± 0.1' is not a number"),
        ("a,sign,label\n1,<,x\n2,=,y\n", "column 'sign': '<' belongs to a value"),
        ("a,label\n5.6%,x\n0.081,y\n", "row 3: has no unit, while other results of 'a' are in '%'"),
        ("a,label\n5.6 mg/dL,x\n0.3 mmol/L,y\n", "'mmol/L' cannot be converted to 'mg/dL'"),
        (
            "a,label\nV,\n5.5 mV,x\n6.5 mV,y\n1,x\n2,x\n3,y",
            "in 'mV' by its cell, but is said to be in 'V'",
        ),
        ("a,label\n", "no rows"),
        ("\n\n", "empty"),
        (b"PK\x03\x04 not a workbook", "not a workbook"),
        (b"\x89PNG\x00\x00\x01", "not a text file"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(saved, content, cause):
    with pytest.raises(InputError, match=cause):
        read_table(saved(content), label="label")


def test_the_decimal_mark_can_be_named(saved):
    path = saved("a;label\n1,234;x\n")
    assert [read_table(path, decimal=mark)["a"].item() for mark in ",."] == [1.234, 1234]


def test_bounds_stay_bounds_and_signs_stay_categories(saved):
    table = read_table(saved("tsh;strip\n<0,01;-\n2,5;+\n-;None\n"))
    assert table["tsh"].tolist()[:2] == ["<0.01", 2.5]
    assert np.isnan(table["tsh"].iloc[2])
    assert table["strip"].tolist() == ["-", "+", "None"]


@pytest.mark.parametrize(
    ("cells", "numbers", "unit"),
    [
        ("5.6%|8.1 %|7%", [5.6, 8.1, 7], "%"),
        ("5%|8%", [5, 8], "%"),
        ("500 mL|2.9 L|300 mL", [500, 2900, 300], "mL"),
        ("<0.5 mg/dL|1.5mg/dL", ["<0.5", 1.5], "mg/dL"),
        ("4.5 x10^9/L|7.1 x10^9/L", [4.5, 7.1], "x10^9/L"),
        ("$1,200.50|-$3", [1200.5, -3], "$"),
        ("1.2\u00d710³|1.5 x 10^-2|10^4|2E2", [1200, 0.015, 10000, 200], None),
        ("3.2-|\u22124|- 5|\u20136", [-3.2, -4, -5, -6], None),
        ("\uff11\uff12.\uff15|\u0663\u0664|=<5|\u22676", [12.5, 34, "<=5", ">=6"], None),
        ("6.2 H|2.9L|4", [6.2, 2.9, 4], None),
    ],
)
def test_numbers_are_read_as_people_write_them(saved, cells, numbers, unit):
    table = read_table(saved("a\tlabel\n" + "".join(f"{c}\tx\n" for c in cells.split("|"))))
    assert (table["a"].tolist(), table.attrs.get("units", {}).get("a")) == (numbers, unit)


@pytest.mark.parametrize(
    "cells",
    [
        "1a|2a|3b",
        "5 mg|10 mg",
        "0-2|2-5|5-10",
        "1st|2nd|3rd",
        "2.1.3a|2.2.0b",
        "AA|Aa|aa",
        "CcDEe|ccDee",
    ],
)
def test_codes_with_digits_or_a_telling_letter_case_stay_categories(saved, cells):
    table = read_table(saved("a\tlabel\n" + "".join(f"{c}\tx\n" for c in cells.split("|"))))
    assert table["a"].tolist() == cells.split("|")


def test_text_that_was_guarded_for_a_spreadsheet_reads_back_as_it_was(saved):
    texts = ["=1+1", "+", "-", "@x", "'quoted", "plain"]
    content = "".join(csv_lines([["text", "n"], *([text, -1.5] for text in texts)]))
    assert all(line[1] not in "=+-@" for line in content.splitlines()[1:])
    table = read_table(saved(content))
    assert table["text"].tolist() == texts
    assert set(table["n"]) == {-1.5}


@pytest.mark.parametrize(
    "content",
    [
        PRICE_FILE,
        "Prices of 2026\n" + PRICE_FILE.replace(",", ";").replace(".", ","),
        PRICE_FILE.replace("7.27", "$7.27").replace("cost_in_group", "Cost in group"),
        PRICE_FILE.replace("5.17", "5.1699999999999999"),
    ],
)
def test_a_groups_fee_is_the_difference_of_the_two_costs(saved, content):
    prices = read_prices(saved(content))
    assert prices["fees"] == {"blood": Decimal("2.10")}
    assert prices["tests"]["glucose"] == {"price": Decimal("5.17"), "fees": ["blood"]}
    assert prices["tests"]["scan"] == {"price": 30}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("30.00,,", "-30.00,,", "row 6, cost of 'scan': .* is negative"),
        ("30.00,,", ",,", "row 6, cost of 'scan': is empty"),
        ("30.00,,", "dear,,", "'dear' is not an amount"),
        ("scan", "Age", "row 6 gives 'Age' a second price"),
        ("3.10", "3.00", "fee of group 'blood' 2.20, but an earlier row 2.10"),
        ("3.10", "9.00", "cost_in_group is more than cost"),
        (",cost,", ",price,", "no column 'cost'"),
        ("7.27,blood,5.17", "$7.27,blood,€5.17", "use one currency"),
    ],
)
def test_a_faulty_price_list_is_refused_with_its_cause(saved, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read_prices(saved(PRICE_FILE.replace(old, new)))

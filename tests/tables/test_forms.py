"""A known table is written in many forms, and must read back as it was."""

import bz2
import csv
import gzip
import io
import lzma
import tempfile
import warnings
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from probewise.learn import read_table
from probewise.tables.results import ResultsLayout, read_results

# Two decimals at most, or else 1.234 could be either number in some of the forms.
amounts = st.integers(-99_999_999, 99_999_999).map(lambda cents: Decimal(cents) / 100)
cases = st.lists(
    st.tuples(amounts, st.none() | amounts, st.sampled_from(["négatif", "très élevé", "normal"])),
    min_size=2,
    max_size=6,
)
forms = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;\t|"),
        "marks": st.sampled_from(
            [("", "."), ("", ","), (",", "."), (".", ","), (" ", ","), ("'", ".")]
        ),
        "minus": st.sampled_from(["-{}", "\u2212{}", "{}-"]),
        "blank": st.sampled_from(["", "NA", "n/a", "#N/A", "not done"]),
        "ending": st.sampled_from(["\n", "\r\n", "\r"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "title": st.sampled_from([[], [["Export of ward four"], []]]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"]),
        "pack": st.sampled_from([bytes, gzip.compress, bz2.compress, lzma.compress]),
    }
)


def numeral(amount, form, suffix=""):
    if amount is None:
        return form["blank"]
    digits = f"{abs(amount):,.2f}".translate(dict(zip(map(ord, ",."), form["marks"], strict=True)))
    minus = "-{}" if suffix or form["encoding"] == "cp1252" else form["minus"]
    return (minus.format(digits) if amount < 0 else digits) + suffix


def read_back(rows, form, read):
    text = io.StringIO()
    dialect = {"delimiter": form["delimiter"], "lineterminator": form["ending"]}
    csv.writer(text, quoting=form["quoting"], **dialect).writerows([*form["title"], *rows])
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder) / "table"
        path.write_bytes(form["pack"](text.getvalue().encode(form["encoding"])))
        return read(path)


def known(column):
    return [None if pd.isna(value) else Decimal(f"{value:.12g}") for value in column]


@settings(max_examples=40)
@given(cases, forms, st.sampled_from(["", "%", " %"]))
def test_a_wide_table_reads_back(cases, form, percent):
    rows = [[numeral(a, form, percent), numeral(b, form), word] for a, b, word in cases]
    table = read_back([["a", "b", "label"], *rows], form, lambda p: read_table(p, label="label"))
    assert list(zip(known(table["a"]), known(table["b"]), table["label"], strict=True)) == cases


@settings(max_examples=25)
@given(cases, forms, st.data())
def test_a_long_table_reads_back_whatever_its_units_and_the_order_of_its_rows(cases, form, data):
    rows = []
    for number, (a, b, word) in enumerate(cases):
        unit, factor = data.draw(st.sampled_from([("g/L", 1), ("G/L", 1), ("Mg/dL", 100)]))
        rows.append([f"{number:03}", "a", "=", numeral(a * factor, form), unit, word])
        rows.append([f"{number:03}", "b", "", numeral(b, form), "", word])
    rows = data.draw(st.permutations(rows))
    table = read_back(
        [["sample", "test", "sign", "value", "unit", "label"], *rows],
        form,
        lambda path: read_table(
            path,
            label="label",
            long="sample,test,value,unit",
            problem={"attributes": {"a": {"unit": "g/L"}}},
        ),
    )
    in_order = [cases[int(sample)] for sample in dict.fromkeys(row[0] for row in rows)]
    assert list(zip(known(table["a"]), known(table["b"]), table["label"], strict=True)) == in_order


TIME_FORMS = {
    "%Y-%m-%dT%H:%M:%S": None,
    "%Y/%m/%d %H:%M": None,
    "%Y%m%d%H%M%S": None,
    "%d.%m.%Y %H:%M": None,
    "%d-%b-%Y %H:%M": None,
    "%a, %d %B %Y %H:%M": None,
    "%b %d, %Y %I:%M %p": None,
    "%d/%m/%y %H:%M": True,
    "%m/%d/%Y %I:%M %p": False,
}
minutes = st.integers(0, 5_000_000).map(
    lambda n: datetime(2020, 1, 1, tzinfo=UTC) + timedelta(minutes=n)
)


@settings(max_examples=40)
@given(
    st.lists(minutes, min_size=1, max_size=4),
    st.sampled_from(list(TIME_FORMS)),
    st.sampled_from([None, 0, 2, -5]),
    forms,
)
def test_a_result_is_posted_with_its_time_in_any_spelling(times, spelling, offset, form):
    if offset is None:
        times = [time.replace(tzinfo=None) for time in times]
    else:
        times = [time.astimezone(timezone(timedelta(hours=offset))) for time in times]
    rows = [["S1", time.strftime(spelling + "%z"), "7"] for time in times]
    layout = ResultsLayout(day_first=TIME_FORMS[spelling])
    messages, _ = read_back(
        [["reference", "observed_at", "iron"], *rows],
        form,
        lambda path: read_results(path, layout, []),
    )
    assert [datetime.fromisoformat(each["observed_at"]) for _, each in messages] == sorted(times)

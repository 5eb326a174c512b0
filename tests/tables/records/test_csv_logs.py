"""A tester's CSV log reads as the STDF of the same units does."""

import re

import pytest

from probewise.errors import InputError
from probewise.learn import read_table
from probewise.tables.stated_terms import StatedTerms
from tests.support.programs import NAMES, csv_log, stdf, table_of, units

UNITS = units(24, seed=3)
LOG = csv_log(UNITS, sites=4)


def essence(log):
    X, y, _ = table_of(log)
    stated = StatedTerms.of(X)
    limits = {name: (each.unit, each.limits) for name, each in stated.attributes.items()}
    cells = X[["reference", *NAMES]].astype(object).fillna("").to_numpy().tolist()
    return cells, y.tolist(), limits, stated.tests, stated.program


def with_rows_above_the_header(log):
    lines = log.splitlines(keepends=True)
    return "".join([*lines[:5], *lines[6:10], lines[5], *lines[10:]])


FORMS = {
    "as it is": lambda log: log,
    "rows that end at the last test": lambda log: re.sub(r",+\n", "\n", log),
    "zeros for tests that did not run": lambda log: re.sub(
        r"(?m)(?<=\d)(,+)$", lambda commas: ",0" * len(commas[1]), log
    ),
    "decimal commas": lambda log: log.replace(",", ";").replace(".", ","),
    "other words": lambda log: (
        log.replace("LimitL", "Lower Limit")
        .replace("LimitU", "USL")
        .replace("PASSFG", "Result")
        .replace("True", "P")
        .replace("False", "FAIL")
    ),
    "only bins": lambda log: log.replace("PASSFG", "Operator"),
    "a preamble on one line": lambda log: log.replace(
        "sram\nRevision,A\n", "sram,Sublot,,Revision,A,Operator,,"
    ),
    "limits as the units -1 and 0": lambda log: log.replace(
        "LimitL,,,,,", "-1,-1,TRUE,-1,-1,-1"
    ).replace("LimitU,,,,,", "0,0,FALSE,0,0,0"),
    "ids with a point": lambda log: re.sub(r"(?m)^(\d,\d+),", r"\1.0,", log),
    "rows above the header": with_rows_above_the_header,
    "a footer": lambda log: log + "\nTotal,24\nMean,,,,,,5.0,5.0\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_a_csv_log_in_any_form_says_what_stdf_says(form):
    assert "FAIL" in essence(LOG)[1]
    assert essence(FORMS[form](LOG)) == essence(stdf(UNITS, sites=4))


def test_times_without_a_unit_are_read_as_the_units_times_demand():
    in_ms = re.sub(r"Time \(s\).*", "Time,,,,,,100,109000,500,3000,4000,4000,4000,1000,200", LOG)
    assert essence(in_ms) == essence(LOG)


def test_a_folder_has_a_lot_in_each_file_and_one_file_can_be_read_alone(tmp_path):
    X, _, _ = table_of(csv_log(UNITS, lot="A"), csv_log(UNITS[:5], lot="B"))
    assert X["lot"].value_counts().to_dict() == {"A": 24, "B": 5}
    (tmp_path / "L9.txt").write_text(LOG.replace("LOT_ID:L1", ""), "utf-16")
    with pytest.warns(UserWarning, match="run as one suite"):
        assert read_table(tmp_path / "L9.txt")["reference"].iloc[0] == "L9:1"


def test_units_that_share_a_number_across_sites_get_references_of_their_own():
    by_touchdown = re.sub(r"(?m)^(\d),(\d+),", lambda m: f"{m[1]},{(int(m[2]) + 3) // 4},", LOG)
    assert table_of(by_touchdown)[0]["reference"].nunique() == len(UNITS)


SHORT = "Part,Bin,Duration,vdd\nLow,,4,1\nHigh,,9,2\n1,1,5,1.5\n2,4,9.0,0\n3,1,6,1.4\n"


def test_a_first_unit_in_bin_1_and_a_first_test_that_is_called_like_a_time_are_read():
    X, y, _ = table_of(SHORT)
    assert (X["Duration"].tolist(), y.tolist()) == ([5, 9, 6], ["PASS", "FAIL", "PASS"])


def test_the_zeros_after_a_failure_that_is_printed_on_its_limit_are_no_readings():
    assert table_of(SHORT)[0]["vdd"].isna().tolist() == [False, True, False]


def test_a_zero_after_a_reading_that_always_lies_on_its_limit_is_the_failure():
    X, _, _ = table_of("Part,Bin,id_ok,vout\nLow,,1,3\nHigh,,1,4\n1,1,1,3.3\n2,3,1,0\n3,1,1,3.4\n")
    assert (X["id_ok"].tolist(), X["vout"].tolist()) == ([1, 1, 1], [3.3, 0, 3.4])


def test_dies_on_the_diagonal_are_no_limits():
    log = "X,Y,Bin,v\nLow,,,3\nHigh,,,4\n-1,-1,1,3.3\n0,0,1,3.5\n1,1,2,5\n"
    assert table_of(log)[0]["v"].tolist() == [3.3, 3.5, 5]


def test_a_test_without_a_time_does_not_get_all_that_the_others_leave():
    rows = "Part,Bin,Time,a,b,c\nLow,,,0,0,0\nHigh,,,9,9,9\nTime (s),,,4,5,\n1,1,118,1,2,3\n"
    X, _, notes = table_of(rows + "2,2,118,2,3,10\n")
    stated = StatedTerms.of(X)
    assert (stated.seconds_each, stated.program.other_seconds) == (4.5, 104.5)
    assert "no time for 'c', so 4.5 seconds is a guess" in notes


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Time (s)", "Bias", r"row 10 \('Bias'\) is no unit.*--ignore Bias"),
        ("Time (s)", "Time (min)", "not in 'min'"),
        ("LimitL,,,,,,0", "LimitL,,,,,,O", "low of 10 continuity: 'O' is no number"),
        ("LimitL,,,,,,0", "LimitL,,,,,,11", "the low limit is above the high one"),
        ("0,1,True", "0,1,Maybe", "row 11: 'maybe' is neither pass nor fail"),
        ("0,1,True,1", "0,1,False,9", "no logged test failed.*--ignore 'bin 9'"),
        ("\n0,5,", "\nLot: L2\n0,5,", "another log has begun at row 15"),
        ("\n0,5,", "\n# Lot: L2\n0,5,", "another log has begun at row 15"),
        ("Revision,A", "Revision,B", "revision is 'A' in 0.csv, but 'B' in 1.csv"),
    ],
)
def test_what_could_be_misread_stops_the_reading_with_its_cause(old, new, cause):
    assert old in LOG
    with pytest.raises(InputError, match=cause):
        table_of(csv_log(UNITS[:4], lot="other"), LOG.replace(old, new, 1))

"""Tables as lab systems export them: words for blanks, flags, titres, units, one row per result."""

import gzip

import numpy as np
import pandas as pd
import pytest

from probewise.errors import InputError, LimitError
from probewise.learn import AcquisitionClassifier, read_table
from probewise.tables.times import read_times

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "file.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **{"label": "label"} | options)

    return read


def column(*cells):
    return "x,label\n" + "".join(f"{cell},{'ab'[n % 2]}\n" for n, cell in enumerate(cells))


def listed(series):
    return [None if pd.isna(cell) else cell for cell in series]


def fitted(table, policy="none", **options):
    X, y = table.drop(columns="label"), table["label"]
    prices, costs = dict.fromkeys(X, 1), dict.fromkeys(y, 100)
    return AcquisitionClassifier(prices, costs, policy, random_state=0, **options).fit(X, y)


FAILED = "unobtainable"


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["6.5", "Not Done", "not_requested", "7"], {}, [6.5, None, None, 7]),
        (["pos", "NOT-DONE", "neg", "not tested"], {}, ["pos", None, "neg", None]),
        (["4.1", "HEMOLYZED", "q.n.s.", "QNS", "Clotted"], {}, [4.1, *[FAILED] * 4]),
        (["pos", "QNS", "neg"], {}, ["pos", FAILED, "neg"]),
        (["clear", "lipemic", "hemolyzed"], {}, ["clear", "lipemic", "hemolyzed"]),
        (["6.5", "Ej utförd", "7"], {"missing": ["EJ UTFÖRD"]}, [6.5, None, 7]),
        (["pos", "pendente", "neg"], {"missing": ["pendente"]}, ["pos", None, "neg"]),
        (["6.5", "-999", "-999.0", "7"], {"missing": ["-999"]}, [6.5, None, None, 7]),
        (["6.5", "coagulada", "7"], {"unobtainable": ["Coagulada"]}, [6.5, FAILED, 7]),
        (["6.2 H", "2.9L", "7.1 HH", "4 (L)", "5.5*", "H 6"], {}, [6.2, 2.9, 7.1, 4, 5.5, 6]),
        (["6.2 high", ">10 H", "<0.5 LL", "4.4 A", "3 ↓"], {}, [6.2, ">10", "<0.5", 4.4, 3]),
        (["1A", "2A", "2B", "3"], {}, ["1A", "2A", "2B", "3"]),
        (["12H", "24H", "12H"], {}, ["12H", "24H", "12H"]),
        (["L1", "H2", "L1"], {}, ["L1", "H2", "L1"]),
    ],
)
def test_a_cell_reads_as_the_lab_meant_it(read, cells, options, expected):
    assert listed(read(column(*cells), **options)["x"]) == expected


def test_words_of_labs_are_plain_labels_and_declared_categories(read):
    table = read("x,label\n1,rejected\n2,not tested\n3,QNS\n")
    assert table["label"].tolist() == ["rejected", "not tested", "QNS"]
    problem = {"attributes": {"x": {"categories": ["done", "not done"]}}}
    assert read(column("done", "not done"), problem=problem)["x"].tolist() == ["done", "not done"]


@pytest.mark.parametrize(
    ("cells", "word"),
    [
        (["6.5", "Ej utförd", "7"], "Ej utförd"),
        (["4.1", "QNS", "QNS", "see note", "clotted", "5.9"], "see note"),
        (["4.1", *["see note"] * 9, "5.9"], "see note"),
        (["2.3", "ND", "2.5"], "ND"),
        (["0", "1", "2", "many", "1"], "many"),
    ],
)
def test_another_word_among_numbers_is_named_with_every_way_out(read, cells, word):
    with pytest.raises(InputError, match=f"'{word}' is not a number.*--missing.*category"):
        read(column(*cells))


def test_all_the_words_are_named_at_once(read):
    with pytest.raises(InputError, match=r"'high' is not a number \(nor 'low'\)"):
        read(column(1.5, "high", 2, "low", 3))


def test_other_ratios_are_no_titres(read):
    model = fitted(read(column("1/2", "1/4", "3/4", "1/2")))
    assert model._model.problem.attributes["x"].categories == ("1/2", "1/4", "3/4")


def test_codes_that_are_read_as_categories_train_as_categories(read):
    model = fitted(read(column(0, 1, 2, "many", 1), categories=["x"]))
    assert model._model.problem.attributes["x"].categories == ("0", "1", "2", "many")


def test_a_dataframe_gets_the_same_words_and_the_same_advice():
    table = pd.DataFrame(
        {"k": [4.1, "QNS", "not done", 5.0], "strep": ["pos", "not_done", "neg", "QNS"]}
    ).assign(label=list("abab"))
    attributes = fitted(table)._model.problem.attributes
    assert (attributes["k"].kind, attributes["strep"].categories) == ("number", ("neg", "pos"))
    with pytest.raises(InputError, match=r"'many' is not a number.*dtype \"category\""):
        fitted(table.assign(k=[0, 1, 2, "many"]))


def test_titres_are_ordered_also_those_that_training_never_saw(read):
    rows = "negative,a\n<1:40,a\n1:40,a\n1:80,a\n1:320,b\n1/1280,b\n" * 30
    model = fitted(read(f"x,label\n{rows}"), "auto")
    said = ["1:20", "<1:10", "Negative", "1:640", ">1:2560", 5120]
    assert [model.decide({"x": titre}).label for titre in said] == list("aaabbb")
    with pytest.raises(InputError, match="'1:40' is not a number"):
        fitted(read(column(1, 2, 3))).decide({"x": "1:40"})


@pytest.mark.parametrize(
    "moments",
    [
        ["21/03/2011 08:15:00", "22/03/2011 09:00:00"],
        ["2011-03-21", "2011-03-22"],
        ["2011-03-21T08:15:00+01:00", "2011-03-22T08:15:00Z"],
        ["21-Mar-11", "22-Mar-11"],
        ['"Mar 21, 2011 8:15 AM"', '"Mar 22, 2011 1:05 PM"'],
        ["21.03.2011", "22.03.2011"],
        ["08:15", "1:45"],
    ],
)
def test_dates_are_never_an_attribute_by_accident(read, moments):
    table = read(column(*moments))
    with pytest.raises(InputError, match=r"'x' holds dates or times.*--time.*--ignore"):
        fitted(table)
    assert fitted(table, problem={"attributes": {"x": {"kind": "category"}}}).n_features_in_ == 1


def test_nor_are_a_dataframes_own_dates():
    with pytest.raises(InputError, match="holds dates"):
        fitted(pd.DataFrame({"x": pd.date_range("2011-03-21", periods=2), "label": ["a", "b"]}))


@pytest.mark.parametrize(
    "rising",
    [
        ["02/01/2011", "13/01/2011 08:00", "01/02/2011"],
        ["01/02/2011", "01/13/2011", "02/01/2011"],
        ["2011-01-02", "13/01/2011", "2011-02-01"],
        ["2011-03-21T10:00+02:00", "2011-03-21T09:00Z", "22 Mar 2011"],
        ["01/02/2011", "01/03/2011"],
        ["9", "10", "20110321"],
        list(pd.date_range("2011-03-21", periods=3)),
    ],
)
def test_times_come_in_order(rising):
    assert (np.diff(read_times(pd.Series(rising, dtype=object))) > 0).all()


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (["02/01/2011", "01/02/2011"], "day or the month first"),
        (["13/01/2011", "01/13/2011"], "has the day first, but"),
        (["2011-01-02", "soon"], "row 1, column 'seen': 'soon' is not a date"),
        (["2011-01-02", "2011-02-30"], "'2011-02-30' is not a date"),
        (["2011-01-02", "08:15"], "'08:15' is not a date"),
        (["2011-01-02", None], "row 1, column 'seen': has no time"),
    ],
)
def test_times_without_a_sure_order_are_refused(times, cause):
    with pytest.raises(InputError, match=cause):
        read_times(pd.Series(times, name="seen"))


@pytest.mark.parametrize("units", ["kg,g/L,,", "(kg),[g/L],-,"])
def test_a_row_of_units_gives_the_units(read, units):
    content = f"weight,albumin,ward,label\n{units}\n70,40,east,a\n82,3.5,west,b\n"
    table = read(content)
    assert (table["weight"].tolist(), table.index.tolist()) == ([70, 82], [3, 4])
    assert fitted(table)._model.problem.attributes["albumin"].unit == "g/L"
    problem = {"attributes": {"albumin": {"unit": "g/dL"}}}
    assert read(content, problem=problem)["albumin"].tolist() == [4, 0.35]
    with pytest.raises(InputError, match="'albumin' is in g/L, but the problem has g/dL"):
        fitted(table, problem=problem)


@pytest.mark.parametrize("first", ["high,a", "high,c", "QNS,"])
def test_a_first_case_with_a_word_is_not_taken_for_units(read, first):
    content = f"x,label\n{first}\n1,a\n2,b\n3,a\n"
    if first.startswith("QNS"):
        assert len(read(content)) == 4
    else:
        with pytest.raises(InputError, match="'high' is not a number"):
            read(content)


def test_spaces_part_columns_only_where_nothing_else_does(read):
    spaced = read('  x   seen  label \n 1,5  "3 May"  a\n-2    "4 May"  b\n')
    assert spaced.to_dict("list") == {
        "x": [1.5, -2],
        "seen": ["3 May", "4 May"],
        "label": list("ab"),
    }
    assert read("label\npale yellow\ndark red\n")["label"].tolist() == ["pale yellow", "dark red"]
    assert list(read("my label,x\nno label,1\nodd label,2\n", label=None)) == ["my label", "x"]


def test_a_file_without_a_header_keeps_its_first_row(read):
    bare = read('3 "21/03/2011 08:15"\n-1 "22/03/2011 09:00"\n', label=None)
    assert bare["x0"].tolist() == [3, -1]
    assert read("red,4,yes\nblue,5,no\n", label="x2")["x0"].tolist() == ["red", "blue"]
    assert list(read("0,1,2\n7,3,5\n", label=None)) == ["0", "1", "2"]


def test_gzip_is_unpacked_within_the_limit_and_named_if_cut_short(read, monkeypatch):
    packed = gzip.compress(column(*range(500)).encode())
    assert read(packed)["x"].tolist() == list(range(500))
    with pytest.raises(InputError, match="cut short"):
        read(packed[:-30])
    small = type("Limits", (), {"max_table_bytes": len(packed)})
    monkeypatch.setattr("probewise.config.caps.caps", small)
    with pytest.raises(LimitError, match="unpacked"):
        read(packed)


LONG = """id,test,value,unit,seen,who,label
007,glucose,90,mg/dL,2011-03-21 09:00,op1,well
007,strep,negative,,2011-03-21 08:00,op2,
08,GLUCOSE,1.5,g/L,2011-03-23 10:00,op1,sick
08,glucose,140,mg/dL,2011-03-23 08:00,op1,sick
08,glucose,QNS,,2011-03-23 11:00,op1,Sick
7,glucose,<40,mg/dL,2011-03-22 08:00,op1,sick
7,strep,QNS,,2011-03-22 08:00,op1,sick
9,,,,2011-03-24 08:00,op1,well
"""
COLUMNS = ["id", "test", "value", "unit"]


def test_one_row_per_result_becomes_one_row_per_case(read):
    with pytest.warns(UserWarning, match="2 results repeat") as notes:
        table = read(LONG, long=COLUMNS, time="seen", ignore=["who"])
    assert {name: listed(cells) for name, cells in table.items()} == {
        "glucose": [90, 150, "<40", None],
        "strep": ["negative", None, FAILED, None],
        "seen": ["2011-03-21 08:00", "2011-03-23 08:00", "2011-03-22 08:00", "2011-03-24 08:00"],
        "label": ["well", "sick", "sick", "well"],
    }
    assert (table.index.tolist(), table.attrs["units"]) == ([2, 4, 7, 9], {"glucose": "mg/dL"})
    assert len(notes) == 1


def test_the_problem_tells_units_codes_and_which_repeat_counts(read):
    glucose = {"unit": "mmol/L", "unit_factors": {"mg/dL": 0.05}, "retest": "first"}
    problem = {"attributes": {"sugar": glucose | {"codes": ["glucose"]}}}
    table = read(LONG, long=COLUMNS, time="seen", problem=problem, ignore=["strep", "who"])
    assert (list(table), listed(table["sugar"])) == (
        ["sugar", "seen", "label"],
        [4.5, 7, "<2", None],
    )


def test_without_times_the_later_row_is_the_later_result(read):
    assert read(LONG, long=COLUMNS, ignore=["seen", "who"])["glucose"].iloc[1] == 140


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("op2,", "op2,sick", "rows 3 and 2 are of one case|rows 2 and 3 are of one case"),
        ("1.5,g/L", "8.3,mmol/L", "'mmol/L' cannot be converted to 'mg/dL'.*unit_factors"),
        ("90,mg/dL", "90,", "row 2: has no unit"),
        ("140,", "see note,", "row 5, column 'glucose': 'see note' is not a number"),
        ("\n7,strep", "\n,strep", "row 8, column 'id': names no case"),
        ("\n9,,", "\n9,,5", "row 9 has a value, but names no test"),
        ("\n9,", "\n4.20915E+15,", "a spreadsheet has rounded the id"),
        ("strep", "label", "'label' is the name of both a test and a column"),
        (",test,", ",assay,", "unknown column 'test'"),
    ],
)
def test_a_long_table_that_is_unclear_is_refused_with_its_cause(read, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read(LONG.replace(old, new), long=COLUMNS, ignore=["seen", "who"])

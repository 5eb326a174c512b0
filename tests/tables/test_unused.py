"""Nothing in a table is passed over unless it is harmless, or the user says so."""

import numpy as np
import pandas as pd
import pytest

from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier, read_table
from probewise.tables.outcomes import read_outcomes
from probewise.tables.piles import piles_in
from tests.support.commands import run

PROBLEM = {"tests": {"fit": {"price": 1}, "hb": {"price": 1}}}
RESULTS = ["1,fit,10,well", "1,hb,141,well", "2,fit,200,sick", "2,hb,104,sick"]
TRAIN = ["--price-each", 1, "--error-cost", "sick=9", "--error-cost", "well=3", "--policy", "all"]


@pytest.fixture
def read_with(saved):
    def read(heading, cells, **options):
        rows = [f"{row},{cell}" for row, cell in zip(RESULTS, cells.split("|"), strict=True)]
        path = saved("\n".join([f"sample,test,value,label,{heading}", *rows]))
        return read_table(path, label="label", long="sample,test,value", **options)

    return read


@pytest.mark.parametrize("problem", [PROBLEM, None])
def test_a_column_of_comparators_makes_bounds(read_with, problem):
    table = read_with("operator", "<|=|>|", problem=problem)
    assert (table["fit"].tolist(), table["hb"].tolist()) == (["<10", ">200"], [141, 104])


@pytest.mark.parametrize(
    ("heading", "cells", "why"),
    [
        ("code", "F|F|X|F", "varies from result to result"),
        ("remark", "||see note|", "varies from result to result"),
        ("u", "ug/g|g/L|ug/g|g/L", "varies from result to result"),
        ("Flag", "H|<|L|", "has '<'"),
        ("look", "clear|clear|haemolysed|haemolysed", "has 'haemolysed'"),
        ("kind", "patient|patient|QC|QC", "has 'qc'"),
        ("DilutionFactor", "10|10|10|10", "has '10'"),
        ("Befund", "vorläufig|vorläufig|vorläufig|vorläufig", "has 'vorläufig'"),
        ("comment", "Sample hemolyzed|Sample hemolyzed||", "has 'sample hemolyzed'"),
        ("Verd", "1:10|1:10|1:10|1:10", "has '1:10'"),
        ("LBSTRESU", "g/L|g/L|g/L|g/L", "holds units"),
        ("operator_concept_id", "4171756|4171756||", "has '4171756'"),
        ("Sample status", "ok|ok|X|X", "has 'x'"),
    ],
)
def test_a_column_that_may_qualify_a_result_stops_the_reading_until_it_is_left_out(
    read_with, heading, cells, why
):
    with pytest.raises(InputError, match=f"'{heading}' {why}.* --ignore '?{heading}"):
        read_with(heading, cells, problem=PROBLEM)
    table = read_with(heading, cells, problem=PROBLEM, ignore=[f"{heading[:2]}*"])
    assert table["hb"].tolist() == [141, 104]


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("ward", "A|A|B|B"),
        ("Verified by", "kim|kim|kim|kim"),
        ("sex", "F|F|M|M"),
        ("tube no", "S-1|S-1|S-2|S-2"),
        ("status", "final|final|Final|final"),
        ("Abnormal flag", "|H|H|L"),
        ("Patient name", "Doe||Roe|"),
        ("received", "2030-01-01 08:00|2030-01-01 09:00|2030-01-02 08:00|2030-01-02 08:30"),
    ],
)
def test_a_harmless_column_is_passed_over(read_with, heading, cells):
    with pytest.warns(UserWarning, match=f"'{heading}' has no price"):
        assert list(read_with(heading, cells, problem=PROBLEM)) == ["fit", "hb", "label"]


def test_times_are_not_passed_over_where_they_tell_which_result_counts(saved):
    path = saved("sample,test,value,at\n1,hb,11,2030-01-25 11:00\n1,hb,1.1,2030-01-25 09:00\n")
    with pytest.raises(InputError, match="'at' varies"):
        read_table(path, long="sample,test,value")
    with pytest.warns(UserWarning, match="repeat"):
        assert read_table(path, long="sample,test,value", time="at")["hb"].item() == 11


def test_a_local_time_beside_a_zoned_one_needs_the_time_zone(saved):
    path = saved("sample,test,value,at\n1,hb,1,2030-07-01 09:30Z\n1,hb,2,2030-07-01 11:00\n")

    def latest(**problem):
        return read_table(path, long="sample,test,value", time="at", problem=problem)["hb"].item()

    with pytest.raises(InputError, match=r"row 3, column 'at': .* give the problem a time_zone"):
        latest()
    with pytest.warns(UserWarning, match="repeat"):
        assert [latest(time_zone=zone) for zone in ("Europe/Berlin", "Europe/London")] == [1, 2]


def test_a_status_beside_an_outcome_stops_the_posting(saved):
    path = saved("reference,outcome,ward,state\nA,sick,1,final\nB,well,2,provisional\n")
    with pytest.raises(InputError, match="'state' has 'provisional'"):
        read_outcomes(path, None, None, encoding=None, sheet=None)
    assert (
        len(read_outcomes(path, None, None, ignore=["state"], encoding=None, sheet=None).items) == 2
    )


def test_a_file_of_labels_without_any_is_the_one_that_is_blamed(saved):
    results = saved("sample,test,value\n1,hb,2\n2,hb,3\n")
    labels = saved("sample,label\n1,\n2,\n", "labels.csv")
    done = run(
        "train",
        results,
        "--long",
        "sample,test,value",
        "--labels",
        labels,
        "--label",
        "label",
        *TRAIN,
        "--out",
        results.with_name("m"),
    )
    assert f"{labels}: no case has a label" in done.stderr


ORDINARY = list(range(40, 80))


@pytest.mark.parametrize(
    ("more", "piles"),
    [
        ([-999] * 3, [-999]),
        ([-9] * 30, [-9]),
        ([7777] * 2 + [9999] * 5, [7777, 9999]),
        ([-999] * 3 + [999] * 3, [-999, 999]),
        ([65535] * 200, [65535]),
        ([455], []),
        ([455] + [999] * 3 + [12345], [999]),
        ([150, 160, 170, 400] + [999] * 3, [999]),
        ([0] * 30, []),
        ([100] * 30, []),
    ],
)
def test_a_pile_is_one_value_again_and_again_far_from_all_others(more, piles):
    assert piles_in(np.array([*ORDINARY, *more, np.nan])) == piles


def test_a_pile_stops_training_until_the_user_says_what_it_is(saved):
    ages = [*ORDINARY, 999, 999, 999]
    rows = [f"{age},{999 - n},{['sick', 'well'][n % 2]}\n" for n, age in enumerate(ages)]
    path = saved("age,count,label\n" + "".join(rows))
    done = run("train", path, "--label", "label", *TRAIN, "--out", path.with_name("model"))
    assert "row 42, column 'age': 999 occurs 3 times" in done.stderr
    assert "--missing age=999" in done.stderr
    assert read_table(path, missing=["age=999"]).isna().sum().tolist() == [3, 0, 0]
    X = read_table(path)
    declared = {"attributes": {"age": {"range": [0, 1000]}}}
    model = AcquisitionClassifier([1, 1], 5, "all", problem=declared).fit(X, X.pop("label"))
    assert model.decide({"age": 999, "count": 980}).label is not None


def test_declared_categories_that_differ_only_in_letter_case_stay_apart():
    X = pd.DataFrame({"kell": ["K", "k"] * 10})
    declared = {"attributes": {"kell": {"categories": ["K", "k", "none"]}}}
    model = AcquisitionClassifier([1], 50, "all", problem=declared).fit(X, ["sick", "well"] * 10)
    assert [model.decide({"kell": each}).label for each in "Kk"] == ["sick", "well"]


@pytest.mark.parametrize(
    ("cells", "declared", "values", "unit"),
    [
        (["2.9 L", "3.5 L"], {"unit": "mL"}, [2900, 3500], "mL"),
        (["2.9 L", "3.5 L"], {"unit": "mmol/L"}, [2.9, 3.5], None),
        (["1.5 h", "2h"], {"unit": "min"}, [90, 120], "min"),
        (["2.9 L", "4.5"], {}, [2.9, 4.5], None),
    ],
)
def test_a_letter_that_every_number_has_is_its_unit_if_it_can_be(
    saved, cells, declared, values, unit
):
    path = saved("x,label\n" + "".join(f"{cell},a\n" for cell in cells))
    table = read_table(path, problem={"attributes": {"x": declared}})
    assert (table["x"].tolist(), table.attrs.get("units", {}).get("x")) == (values, unit)


def test_a_letter_that_may_be_a_flag_or_another_unit_is_refused(saved):
    with pytest.raises(InputError, match="may have a flag or a unit"):
        read_table(saved("x,y\n2.9 L,a\n450,b\n"), problem={"attributes": {"x": {"unit": "mL"}}})


def test_bounds_and_blanks_may_be_in_words(saved):
    table = read_table(saved("x,y\nLESS THAN 5,a\n7,a\nNotDone,b\n"))
    assert (table["x"].tolist()[:2], table["x"].isna().sum()) == (["<5", 7], 1)

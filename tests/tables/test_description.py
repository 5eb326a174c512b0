"""A problem file's `[table]`, and the choice of rows."""

import json

import pytest

from probewise.errors import InputError
from probewise.learn import read_table
from tests.support import reflex
from tests.support.commands import run

pytestmark = pytest.mark.filterwarnings("ignore::probewise.tables.table.TableWarning")
WIDE = """id;ward;day;age;hb
;;;years;g/L
1;A;2030-01-30;49,5;141
2;b;2030-01-31 08:00;50;104
3;C;2030-02-01;>89;99
4;;2030-02-02;;120
"""


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        (["age < 50"], [1]),
        (["AGE>=50", "ward != B"], [3]),
        (["ward = a|B"], [1, 2]),
        (["age = 50.0"], [2]),
        (["day <= 2030-01-31"], [1, 2]),
    ],
)
def test_rows_are_chosen_by_their_cells_and_keep_their_units(saved, where, ids):
    table = read_table(saved(WIDE), where=where)
    assert (table["id"].tolist(), table.attrs["units"]["hb"]) == (ids, "g/L")


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("agee < 50", "agee"),
        ("age < 5", "none of 4 rows meets"),
        ("ward < 5", "'A' cannot be compared"),
        ("age < 50 and ward = A", "is not one condition"),
        ("ward = A or ward = B", "is not one condition"),
        ("age < old", "neither a number nor a date"),
    ],
)
def test_a_condition_that_cannot_be_meant_is_refused(saved, where, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(WIDE), where=[where])


def test_in_a_long_table_a_column_chooses_results_and_a_test_chooses_cases(saved):
    rows = ["1,age,30,F", "1,hb,141,F", "1,hb,14,X", "2,age,70,F", "2,hb,104,F"]
    described = {"long": "sample,test,value", "where": ["state = F", "age < 50"]}
    table = read_table(
        saved("\n".join(["sample,test,value,state", *rows])), problem={"table": described}
    )
    assert table.to_dict("list") == {"age": [30], "hb": [141]}


def test_a_problem_file_is_all_that_a_command_needs(tmp_path):
    table = reflex.table(200).assign(note="seen", ward=["A", "B"] * 100)
    table.assign(said=(table["ferritin"] < 20).map({True: 1, False: 2})).to_csv(tmp_path / "t.csv")
    terms = (reflex.EXAMPLES / "ferritin.toml").read_text().partition("[table]")[0]
    (tmp_path / "p.toml").write_text(
        f'{terms}[table]\nwhere = "ward = A"\ngiven_label = "said"\n'
        'given_label_codes = { 1 = "deficient", 2 = "replete" }\n'
    )
    options = "--problem-file", "p.toml", "--where", "age < 70"
    assert (
        run("train", "t.csv", *options, "--policy", "all", "--out", "m", cwd=tmp_path).returncode
        == 0
    )
    done = run(
        "evaluate",
        "t.csv",
        *options,
        "--model",
        "m",
        "--subgroup",
        "age=40",
        "--json",
        cwd=tmp_path,
    )
    figures, kept = json.loads(done.stdout), table.query("ward == 'A' and age < 70")
    assert figures["cases"] == len(kept)
    alarms = kept["ferritin"].between(15, 20, "left").sum()
    assert figures["today"]["errors_by_label"]["replete"]["wrong"] == alarms
    assert [each["subgroup"] for each in figures["subgroups"]] == ["under 40", "40 and over"]


def test_a_header_with_a_column_of_row_names_is_found_without_a_label(saved):
    assert list(read_table(saved(",age,hb\n0,30,141\n1,70,104\n"))) == ["age", "hb"]


def test_a_condition_compares_numbers_and_stops_at_a_bound_that_does_not_settle_it(saved):
    path = saved("id,x\n1,1.50\n2,5.000\n3,<20\n4,>60\n")
    for where, ids in [
        ("x = 1.5|5", [1, 2]),
        ("x = '1.5'|5", [2]),
        ("x >= 20", [4]),
        ("x < 20", [1, 2, 3]),
    ]:
        assert read_table(path, where=[where])["id"].tolist() == ids
    with pytest.raises(InputError, match="'<20' does not settle"):
        read_table(path, where=["x >= 15"])


def test_an_evaluation_warns_of_values_in_hand_that_live_cases_would_wait_for(tmp_path):
    reflex.table(200).assign(status="final", rdw=[13, 14, 15, None] * 50).to_csv(tmp_path / "t.csv")
    terms = (reflex.EXAMPLES / "ferritin.toml").read_text().partition("[table]")[0]
    (tmp_path / "p.toml").write_text(terms)
    command = "evaluate", "t.csv", "--problem-file", "p.toml", "--policy", "all", "--folds", "2"
    done = run(*command, cwd=tmp_path)
    assert "25% lack rdw" in " ".join((done.stdout + done.stderr).split())
    assert "beside label_from" in run(*command, "--positive", "deficient", cwd=tmp_path).stderr

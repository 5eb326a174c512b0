import json
from dataclasses import replace
from importlib.metadata import version

import pandas as pd
import pytest

from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier
from probewise.policies.model_file import read_model
from probewise.progress import unreported
from probewise.tables.layout import Layout
from probewise.tables.past_cases import Roles, read_past_cases
from tests.support.commands import run
from tests.support.samples import ERROR_COSTS, PRICE_FILE, clinic, trained, with_limit

COSTS = ("--error-cost", "sick=600", "--error-cost", "well=200")


@pytest.fixture
def folder(tmp_path):
    X, y = clinic()
    X.assign(label=y).to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "prices.csv").write_text(PRICE_FILE)
    return tmp_path


def train(folder, *more, table="table.csv", out="model"):
    return run(
        "train",
        table,
        "--label",
        "label",
        "--prices",
        "prices.csv",
        "--out",
        out,
        *more,
        cwd=folder,
    )


def test_the_command_gives_the_librarys_model_however_the_table_was_saved(folder):
    text = (
        (folder / "table.csv")
        .read_text()
        .replace(",", ";")
        .replace(".", ",")
        .replace("red", "RED", 3)
    )
    (folder / "excel.csv").write_bytes(f"Ward 4\r\n\r\n{text}".encode("cp1252"))
    trained().save(folder / "library")
    for table in ("table.csv", "excel.csv"):
        assert train(folder, *COSTS, "--policy", "svm-linear", table=table).returncode == 0
        assert (folder / "model").read_bytes() == (folder / "library").read_bytes()


def test_a_limit_from_the_option_or_the_problem_file_gives_the_librarys_model(folder):
    with_limit().save(folder / "library")
    (folder / "problem.toml").write_text('max_miss = { sick = "10%" }')
    for limit in (("--max-miss", "sick=10%"), ("--problem-file", "problem.toml")):
        done = train(folder, *COSTS, "--policy", "svm-linear", *limit)
        assert "Limit: at most 10% of sick cases are missed." in done.stdout
        without_report = replace(read_model(folder / "model"), evaluation=None)
        assert without_report.to_bytes() == (folder / "library").read_bytes()


@pytest.mark.parametrize("policy", ["svm-linear", pytest.param("chart", marks=pytest.mark.slow)])
def test_the_model_that_is_evaluated_and_the_one_that_holds_the_report_have_one_hash(
    folder, policy
):
    options = *COSTS, "--max-miss", "sick=10%", "--policy", policy
    table = "table.csv", "--label", "label", "--prices", "prices.csv"
    evaluated = run("evaluate", *table, *options, "--json", "--report", "e.html", cwd=folder)
    sha256 = json.loads(evaluated.stdout)["model_sha256"]
    for more in ((), ("--report", "t.html")):
        assert sha256 in train(folder, *options, *more).stdout
        stored = read_model(folder / "model")
        assert (stored.content_hash, stored.evaluation["described"]) == (sha256, policy)
    assert run("export", "model", "--report", "m.html", cwd=folder).returncode == 0
    for page in ("e.html", "t.html", "m.html"):
        text = " ".join((folder / page).read_text().split())
        stated = "scan 30.00", "Getting a sick case wrong: 600", "Validated on", sha256
        assert all(each in text for each in (*stated, f"Probewise {version('probewise')}"))


def test_labels_are_merged_columns_left_out_and_a_problem_file_read(folder):
    (folder / "problem.toml").write_text(
        'budget = 9\n[error_costs]\nnegative = 1\n[tests.age]\ndeadline = "2h"\n'
    )
    done = train(
        folder,
        "--positive",
        "SICK",
        "--error-cost",
        "positive=5",
        "--ignore",
        "scan",
        "--problem-file",
        "problem.toml",
    )
    assert done.returncode == 0, done.stderr
    problem = AcquisitionClassifier.load(folder / "model")._model.problem
    assert (problem.labels, problem.budget, problem.tests["age"].deadline) == (
        ("negative", "positive"),
        9,
        7200,
    )
    assert "scan" not in problem.attributes


@pytest.mark.parametrize(
    ("more", "options", "cause"),
    [
        (COSTS[:2], {}, "label 'well' has no error cost"),
        (("--error-cost", "600"), {}, "is not LABEL=COST"),
        ((*COSTS, "--positive", "ill"), {}, "unknown label 'ill'"),
        ((*COSTS, "--problem-file", "prices.csv"), {}, "not valid TOML"),
        (COSTS, {"table": "none.csv"}, "none.csv: no such file"),
        (COSTS, {"out": "table.csv"}, "one of the inputs"),
    ],
)
def test_bad_input_gets_one_line_and_no_model(folder, more, options, cause):
    done = train(folder, *more, **options)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, cause in line, (folder / "model").exists()) == (2, True, False)


def test_evaluate_prints_json_and_writes_a_report(folder):
    done = run(
        "evaluate",
        "table.csv",
        "--label",
        "label",
        "--prices",
        "prices.csv",
        *COSTS,
        "--policy",
        "adg",
        "--json",
        "--report",
        "out/report.html",
        cwd=folder,
    )
    assert {row["policy"] for row in json.loads(done.stdout)["policies"]} == {"adg", "all", "none"}
    assert "The chart nearest to" in (folder / "out/report.html").read_text()


def as_long(folder):
    """The table with one row per result, gzipped, and its labels in a second file."""
    X, y = clinic()
    X.loc[X.index % 3 == 0, "scan"] = None
    cases = X.assign(sample=[f"{n:04}" for n in X.index], label=y)
    cases["seen"] = pd.date_range("2011-01-01", periods=len(X)).strftime("%d.%m.%Y")
    results = cases.melt(["sample", "seen"], list(X), "test", "result").dropna()
    results.to_csv(folder / "results.csv.gz", index=False)
    cases[["sample", "label"]][::-1].to_csv(folder / "labels.csv", index=False)
    return X, y


LONG = ("--long", "sample,test,result", "--labels", "labels.csv", "--time", "seen")


def test_a_long_table_with_its_labels_apart_gives_the_librarys_model_and_is_scored(folder):
    X, y = as_long(folder)
    done = train(folder, *COSTS, *LONG, table="results.csv.gz")
    assert "Today's spend is 33.37 a case" in done.stdout, done.stderr
    assert "6.7% of the table's cells are blank" in done.stdout
    library = AcquisitionClassifier(folder / "prices.csv", ERROR_COSTS, random_state=0).fit(X, y)
    library.save(folder / "library")
    assert (folder / "model").read_bytes() == (folder / "library").read_bytes()

    X, y = clinic(200, seed=1)
    new = X.rename(columns=str.upper).assign(label=y, note="anything", given_label="sick")
    new.to_csv(folder / "new.csv", index=False)
    done = run("evaluate", "new.csv", "--label", "label", "--model", "model", "--json", cwd=folder)
    figures = json.loads(done.stdout)
    total = library.simulate(X, y).mean_total_cost
    assert [row["total_cost"]["mean"] for row in figures["policies"]] == [pytest.approx(total)]
    assert figures["today"]["error_cost"]["mean"] == pytest.approx(200 * (y == "well").mean())


def test_a_long_table_that_is_read_as_wide_is_recognised(folder):
    as_long(folder)
    pd.read_csv(folder / "results.csv.gz").assign(label="sick").to_csv(
        folder / "long.csv", index=False
    )
    done = train(folder, *COSTS, table="long.csv")
    assert done.returncode == 2
    assert "read it with --long sample,test,result" in done.stderr


def test_a_wide_table_takes_its_labels_from_a_second_file_too(tmp_path):
    (tmp_path / "table.csv").write_text("unit,x\n01,5\n1,6\n02,7\n")
    (tmp_path / "labels.csv").write_text("Unit;label\n02;b\n01;a\n03;a\n")
    past = read_past_cases(
        tmp_path / "table.csv", Roles("label"), Layout(), tmp_path / "labels.csv", unreported
    )
    assert (past.X.to_dict("list"), past.y.tolist()) == ({"x": [5, 7]}, ["a", "b"])
    assert ["1 cases of labels.csv have no row" in past.notes[0], "1 of 3" in past.notes[1]] == [
        True
    ] * 2
    for labels, cause in (("7;b\n", "names none of"), ("01;b\n01;a\n", "row 3 contradicts")):
        (tmp_path / "labels.csv").write_text(f"unit;label\n{labels}")
        with pytest.raises(InputError, match=cause):
            read_past_cases(
                tmp_path / "table.csv",
                Roles("label"),
                Layout(),
                tmp_path / "labels.csv",
                unreported,
            )


def test_without_prices_a_list_is_written_to_fill_in_and_no_file_is_replaced(folder):
    table = (folder / "table.csv").read_text().replace("scan", "=scan", 1)
    (folder / "table.csv").write_text(table)
    command = (
        "train",
        "table.csv",
        "--label",
        "label",
        *COSTS,
        "--policy",
        "none",
        "--out",
        "model",
    )
    assert "--write-prices" in run(*command, cwd=folder).stderr
    assert run(*command, "--write-prices", "prices.csv", cwd=folder).returncode == 2
    assert (folder / "prices.csv").read_text() == PRICE_FILE
    assert run(*command, "--write-prices", "new.csv", cwd=folder).returncode == 0
    empty = (folder / "new.csv").read_text()
    assert '"\'=scan",""' in empty
    (folder / "new.csv").write_text(empty.replace('"","",""', '"2","",""'))
    assert "everything costs 10.00" in run(*command, "--prices", "new.csv", cwd=folder).stdout


def test_a_trained_models_own_figures_lead_with_today_and_warn_of_a_loss(folder):
    (folder / "prices.csv").write_text(PRICE_FILE.replace("30.00", "300"))
    done = train(folder, *COSTS, "--policy", "all", "--evaluate")
    assert "Warning: all loses money" in done.stdout
    rows = [
        line.split()[0] for line in done.stdout.split("Wrong, by true label")[1].splitlines()[2:5]
    ]
    assert rows == ["today", "none", "all"]


def test_a_small_tables_chart_is_cross_validated_exported_and_brought_back(folder):
    grown = train(folder, *COSTS, "--max-ends", "3")
    assert "Trained chart on 300 cases" in grown.stdout
    for ending in ("svg", "toml"):
        assert run("export", "model", "--out", f"chart.{ending}", cwd=folder).returncode == 0
    assert "too small to hold cases out" in (folder / "chart.svg").read_text()
    assert "Trained chart" in train(folder, *COSTS, "--chart", "chart.toml", out="own").stdout
    X, y = clinic(50, seed=1)
    runs = [AcquisitionClassifier.load(folder / name).simulate(X, y) for name in ("model", "own")]
    assert list(runs[0].labels) == list(runs[1].labels)
    assert len(set(runs[0].labels)) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--policy", "auto", "--max-ends", "4"], "--max-ends: is only for the policy chart"),
        (["--chart", "table.csv", "--max-ends", "4"], "--chart: is used as it is"),
        (["--chart", "table.csv"], "table.csv: this is not valid TOML"),
    ],
)
def test_options_that_do_not_fit_a_chart_are_refused(folder, options, message):
    done = train(folder, *COSTS, *options)
    assert (done.returncode, message in done.stderr) == (2, True)

import json

import pytest

from probewise.learn import AcquisitionClassifier
from tests.samples import PRICE_FILE, clinic, trained
from tests.service.driver import run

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
    assert "The commonest paths" in (folder / "out/report.html").read_text()

"""`probewise results post`, on files as instruments write them."""

import pytest

from probewise.errors import InputError
from probewise.tables.outcomes import read_outcomes
from probewise.tables.results import ResultsLayout, read_results
from probewise.terms.headings import read_columns
from probewise.terms.problem import Problem
from tests.support.samples import fit

GLUCOSE = {"codes": ["GLU"], "unit": "mg/dL"}


def test_each_cell_counts_or_is_reported_on_its_own(service, name, tmp_path):
    service.publish(name, fit("all", problem={"attributes": {"glucose": GLUCOSE}}))
    cases = [service.open(name, reference=reference) for reference in ("A", "B")]
    (tmp_path / "run.csv").write_text(
        "Reference,AGE,glu (g/L),Iron,Operator\nA,61,0.9,ND,kim\nB,62,1.1,9,kim\nC,63,,7,kim\n"
    )

    def post():
        return service.command("results", "post", tmp_path / "run.csv", "--problem", name)

    done = post()
    assert done.returncode == 1
    assert "Row 2 is held in part: values.iron: 'ND'" in done.stdout
    assert "Skipped 2 cells of the column 'Operator'" in done.stdout
    cases.append(service.open(name, reference="C"))
    assert [service.settled(case["id"])["values"] for case in cases] == [
        {"age": 61, "glucose": 90},
        {"age": 62, "glucose": 110, "iron": 9},
        {"age": 63, "iron": 7},
    ]
    assert "0 accepted, 2 sent before, 1 held" in post().stdout
    (held,) = service.held(problem=name)
    assert held["message"]["values"] == {"iron": "ND"}
    service.post(
        f"/v1/held/{held['id']}/resubmit", message=held["message"] | {"values": {"iron": "<1"}}
    )
    assert service.settled(cases[0]["id"])["values"]["iron"] == "<1"
    assert len(service.history(cases[0], "result")) == 3


def test_two_columns_for_one_attribute_are_held_and_the_rest_counts(service, problem):
    case = service.open(problem)
    item = {"case_id": case["id"], "partial": True, "values": {"iron": 1, "IRON": 2, "age": 61}}
    (answer,) = service.post("/v1/results", items=[item])["items"]
    assert (answer["status"], service.settled(case["id"])["values"]) == ("held", {"age": 61})


@pytest.fixture(scope="module")
def with_units(service):
    attributes = {"glucose": GLUCOSE, "iron": {"unit": "umol/L"}}
    return service.publish("with-units", fit("all", problem={"attributes": attributes}))


def read(tmp_path, text, **layout):
    (path := tmp_path / "run.csv").write_text(text)
    rows, notes = read_results(path, ResultsLayout(**layout), [])
    return [message for _, message in rows], notes


@pytest.mark.parametrize(
    ("text", "status", "values"),
    [
        ("reference,age,glucose\n,-,g/L\n@,61,0.9", "accepted", {"age": 61, "glucose": 90}),
        ("reference,glucose\nUnits,[g/L]\n@,0.9", "accepted", {"glucose": 90}),
        ("reference,glucose,Glucose Unit\n@,0.9,g/L", "accepted", {"glucose": 90}),
        ("reference,unit_GLU,glucose,iron\n@,g/L,0.9,9", "accepted", {"glucose": 90, "iron": 9}),
        ("reference,glucose,glucose (units)\n@,0.9,g/L", "accepted", {"glucose": 90}),
        ("reference,glucose,UOM,age\n@,0.9,G/L,61", "accepted", {"age": 61, "glucose": 90}),
        ("reference,attribute,value,units\n@,GLU,0.9,g/L", "accepted", {"glucose": 90}),
        ("reference,attribute,value\n,,g/L\n@,GLU,0.9", "accepted", {"glucose": 90}),
        ("reference,glucose,Unit\n@,90,ICU", "accepted", {"glucose": 90}),
        ("reference,glucose,Unit\n@,90,7", "accepted", {"glucose": 90}),
        ("reference;glucose\n@;0,9 g/L", "accepted", {"glucose": 90}),
        ("reference,attribute,op,value\n@,GLU,<,20", "accepted", {"glucose": "<20"}),
        ("reference,glucose,op\n@,20,<", "held", {}),
        ("reference,glucose (mg/dL)\n@,0.9 g/L", "held", {}),
        ("reference,glucose,unit\n@,5,mmol/L", "held", {}),
        ("reference,glucose,iron,unit,age\n@,0.9,9,g/L,61", "held", {"age": 61}),
    ],
)
def test_a_unit_counts_wherever_the_file_gives_it(
    service, with_units, name, tmp_path, text, status, values
):
    case = service.open(with_units, reference=name)
    (message,), _ = read(tmp_path, text.replace("@", name))
    (answer,) = service.client.post_results([message | {"problem": with_units}])
    assert (answer.status, service.settled(case["id"])["values"]) == (status, values)


def test_a_first_case_with_only_words_is_no_row_of_units(tmp_path):
    messages, _ = read(tmp_path, "reference,glucose\nA,ERR\nB,90\n")
    assert [(each["values"], each.get("units")) for each in messages] == [
        ({"glucose": "ERR"}, None),
        ({"glucose": "90"}, None),
    ]


def test_what_the_reader_passes_over_is_noted(tmp_path):
    _, notes = read(tmp_path, "reference,attribute,value,Flag\nA,iron,n/a,\nB,iron,9,H\n")
    assert notes == [
        "Skipped the columns 'Flag'.",
        "Skipped 'n/a', which is no value, in 1 of the cells.",
    ]


@pytest.mark.parametrize("id", ["4.20915E+15", "4,20915e+15", "4E+15"])
def test_ids_that_a_spreadsheet_has_rounded_are_refused(tmp_path, id):
    (path := tmp_path / "run.csv").write_text(f"reference;outcome\n{id};sick\n")
    with pytest.raises(InputError, match="a spreadsheet has rounded"):
        read_results(path, ResultsLayout(), [])
    with pytest.raises(InputError, match="a spreadsheet has rounded"):
        read_outcomes(path, None, None, encoding=None, sheet=None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("reference,iron,code\n@,9,F\n@,8,X", "'code' varies from result to result"),
        ("reference,iron,iron flag\n@,9,>", "'iron flag' has '>'"),
        ("reference,iron,Run\n@,9,2030-01-25 11:00", "'Run' holds dates or times"),
        ("reference,iron,observed_at\n@,9,yesterday", "row 2, column 'observed_at': 'yesterday'"),
        ("reference,iron,observed_at\n@,9,03/04/2020", "choose with --dates"),
        ("reference,age,iron,status\n@,61,,final\n@,,,withdrawn", "row 3 has the status"),
    ],
)
def test_nothing_is_posted_from_a_file_that_is_not_understood(
    service, with_units, name, tmp_path, text, cause
):
    case = service.open(with_units, reference=name)
    (tmp_path / "run.csv").write_text(text.replace("@", name))
    done = service.command("results", "post", tmp_path / "run.csv", "--problem", with_units)
    assert (done.returncode, service.settled(case["id"])["values"]) == (2, {})
    assert cause in done.stderr


def test_the_later_of_two_results_counts_by_the_columns_of_its_date_and_time(
    service, with_units, name, tmp_path
):
    case = service.open(with_units, reference=name)
    (tmp_path / "run.csv").write_text(
        "Sample,Test,Result,Date,Time,Reference\n"
        f"{name},iron,11,25.01.2020,11:00,9-30\n{name},iron,1.1,25.01.2020,09:00,9-30\n"
    )
    options = ["--long", "sample,test,result", "--time", "date", "--time", "time"]
    service.command("results", "post", tmp_path / "run.csv", "--problem", with_units, *options)
    assert service.settled(case["id"])["values"] == {"iron": 11}
    assert len(service.history(case, "result")) == 2


def test_a_time_may_be_a_count_of_days_or_of_seconds(tmp_path):
    messages, _ = read(tmp_path, "reference,iron,observed_at\nA,1,43831.75\nB,1,1577901600\n")
    times = [each["observed_at"] for each in messages]
    assert times == ["2020-01-01T18:00:00", "2020-01-01T18:00:00+00:00"]


def test_a_unit_may_follow_its_heading_without_brackets():
    problem = Problem(attributes={"HGB": {"unit": "g/dL", "kind": "number"}})
    columns, skipped = read_columns(problem, {"HGB g/L": 141, "HGB a/b": 1}, {})
    assert (columns, skipped) == ({"HGB g/L": ("HGB", "g/L", None)}, ["HGB a/b"])


def test_rows_about_a_patient_or_an_ignored_test_are_not_sent(tmp_path):
    path = tmp_path / "run.csv"
    path.write_text("reference,attribute,value\nA,iron,5\nA,Patient name,Panza\nA,zinc,7\n")
    messages, _ = read_results(path, ResultsLayout(ignore=["zinc"]), [])
    assert [each["attribute"] for _, each in messages] == ["iron"]

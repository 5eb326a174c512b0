"""`probewise results post`, on files as instruments write them."""

import pytest

from probewise.errors import InputError
from probewise.learn.files.outcomes import read_outcomes
from probewise.learn.files.results import read_results
from tests.samples import fit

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


@pytest.mark.parametrize("id", ["4.20915E+15", "4,20915e+15", "4E+15"])
def test_ids_that_a_spreadsheet_has_rounded_are_refused(tmp_path, id):
    (path := tmp_path / "run.csv").write_text(f"reference;outcome\n{id};sick\n")
    with pytest.raises(InputError, match="a spreadsheet has rounded"):
        read_results(path, "reference", (), decimal=None, encoding=None, sheet=None)
    with pytest.raises(InputError, match="a spreadsheet has rounded"):
        read_outcomes(path, None, None, encoding=None, sheet=None)

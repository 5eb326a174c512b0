"""What is kept of a message that is held."""

import json

import pytest

from probewise.intake.privacy import redacted_text
from probewise.learn.estimator import model_of
from tests.connectors.conftest import stored_text
from tests.support.samples import trained
from tests.support.service import cloud_event

PERSON = {"patient name": "Sancho Panza", "mrn": 90817263, "born": "1961-02-03"}


def kept(body):
    return redacted_text("result", body, [model_of(trained("all")).problem])


@pytest.mark.parametrize(
    "body",
    [
        {"partial": True, "values": {"iron": 1, **PERSON}, "unreadable": {"mrn": "90817263?"}},
        {"partial": True, "values": PERSON},
        {"ordered": [PERSON], "failed": [PERSON]},
        {"steps": [{"test": "iron", "values": {"iron": 1, **PERSON}, **PERSON}]},
        {"values": {"iron": 1, **PERSON}},
        {"values": {"iron": PERSON}},
        {"values": [PERSON]},
        {"attribute": "mrn", "value": 90817263},
        {"attribute": "iron", "value": 1, "patient": PERSON, **PERSON},
        {"reference": PERSON},
        {"attribute": "iron", "value": 1, "pid": 90817263},
        {"attribute": "mrn", "value": 90817263, "unit": "-"},
        {"attribute": "account", "value": 90817263, "unit": "n/a"},
        {"values": {"iron": 1}, "units": {"name": "Sancho Panza"}},
        ["Sancho Panza"],
        b"PID|1||90817263||Panza^Sancho",
        json.dumps({"patient": PERSON, "data": {"values": PERSON}}).encode()[:-3],
    ],
)
def test_nothing_about_a_person_is_kept(body):
    assert not any(word in kept(body) for word in ("Panza", "90817263", "1961"))


@pytest.mark.parametrize(
    "body",
    [
        {"reference": "S-1", "values": {"iron": "ND", "glucos": 90}, "units": {"glucos": "mg/dL"}},
        {"reference": "S-1", "partial": True, "values": {"IRON": "1", "iron unit": "g/L"}},
        {"reference": "S-1", "attribute": "Fe", "value": 11.2, "observed_at": "yesterday"},
        {"refrence": "S-1", "attribute": "color", "value": "red", "staus": "withdrawn"},
    ],
)
def test_what_a_repair_needs_is_kept(body):
    assert json.loads(kept(body)) == body


def test_what_can_be_made_out_of_an_entry_that_is_cut_short_is_kept():
    entry = b'{"id": "7", "data": {"reference": "S-1", "values": {"iron": 11.2, "ag'
    assert json.loads(kept(entry)) == {
        "id": "7",
        "data": {"reference": "S-1", "values": {"iron": 11.2}},
    }


def test_a_row_that_names_no_problem_waits_without_its_patient_and_then_counts(
    service, problem, name
):
    row = {"reference": name, "partial": True, "values": {"Iron": "11.2", **PERSON}}
    assert service.post("/v1/results", items=[row])["items"][0]["status"] == "held"
    assert service.send(cloud_event(row | {"patient": PERSON}))["status"] == "held"
    assert service.send(json.dumps(cloud_event(row))[:-5])["status"] == "held"
    assert service.open(problem, reference=name)["values"] == {"iron": 11.2}
    assert not any(word in stored_text(service) for word in ("Panza", "90817263"))


def test_a_message_that_has_lost_a_part_does_not_pass_as_whole(service, problem):
    case = service.open(problem)
    item = {"case_id": case["id"], "values": {"iron": 1, "zinc": 7}}
    (answer,) = service.post("/v1/results", items=[item])["items"]
    assert service.http.post(f"/v1/held/{answer['held_id']}/resubmit").status_code == 422

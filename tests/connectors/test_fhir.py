import json

import pytest
from fhir.resources.R4B import get_fhir_model_class
from hypothesis import given, settings

from tests.connectors.conftest import stored_text
from tests.connectors.fuzzing import mangled


def valid(answer):
    assert answer.headers["content-type"] == "application/fhir+json"
    get_fhir_model_class(answer.json()["resourceType"]).model_validate(answer.json())
    return answer.json()


def code(name):
    return {"coding": [{"system": "urn:test", "code": name}]}


def observation(case, name="iron", status="final", **more):
    about = {
        "specimen": {"identifier": {"value": case["reference"]}},
        "subject": {"reference": "Patient/77001", "display": "Dulcinea"},
    }
    return {"resourceType": "Observation", "status": status, "code": code(name), **about, **more}


def send(service, case, **fields):
    answer = service.http.post("/fhir/Observation", json=observation(case, **fields))
    valid(answer)
    return answer.status_code, service.settled(case["id"])["values"]


@pytest.mark.parametrize(
    ("fields", "values"),
    [
        (
            {"name": "2345-7", "valueQuantity": {"value": 5, "unit": "mM", "code": "mmol/L"}},
            {"glucose": 90},
        ),
        ({"valueQuantity": {"value": 0.01, "comparator": "<"}}, {"iron": "<0.01"}),
        ({"name": "colour", "valueCodeableConcept": code("371240000")}, {"colour": "red"}),
        ({"dataAbsentReason": code("error")}, {"iron": None}),
        ({"dataAbsentReason": code("temp-unknown")}, {}),
        ({"status": "cancelled"}, {"iron": None}),
        ({"status": "registered"}, {}),
        ({"status": "preliminary", "valueInteger": 5}, {}),
        (
            {
                "name": "panel",
                "component": [
                    {"code": code("age"), "valueInteger": 0},
                    {"code": code("scan"), "valueString": "2.5"},
                ],
            },
            {"age": 0, "scan": 2.5},
        ),
    ],
)
def test_each_kind_of_value_is_read(service, case, fields, values):
    assert send(service, case, **fields) == (201, values)


def test_one_observation_goes_through_its_statuses(service, case):
    steps = [("final", 5), ("final", 5), ("amended", 6), ("corrected", 7), ("entered-in-error", 7)]
    seen = [
        send(service, case, id="o1", status=status, valueInteger=value) for status, value in steps
    ]
    assert seen == [
        (201, {"iron": 5}),
        (200, {"iron": 5}),
        (201, {"iron": 6}),
        (201, {"iron": 7}),
        (201, {}),
    ]


@pytest.mark.parametrize(
    "fields",
    [
        {"status": "done", "valueInteger": 1},
        {"status": "unknown", "valueInteger": 1},
        {"valueQuantity": {"value": 1, "comparator": "<>"}},
        {"valueRatio": {}},
        {"resourceType": "Patient"},
    ],
)
def test_what_cannot_count_is_an_operation_outcome(service, case, fields):
    assert send(service, case, **fields) == (422, {})


@pytest.mark.parametrize(
    ("kind", "status", "values"), [("batch", 200, {"age": 61}), ("transaction", 422, {})]
)
def test_a_bundle_keeps_no_demographics_and_a_transaction_is_all_or_nothing(
    service, case, kind, status, values
):
    entries = [
        {"resource": {"resourceType": "Patient", "id": "77001", "name": [{"family": "Dulcinea"}]}},
        {
            "fullUrl": "urn:uuid:1",
            "resource": {"resourceType": "Specimen", "identifier": [{"value": case["reference"]}]},
        },
        {
            "resource": observation(
                case, "age", valueInteger=61, specimen={"reference": "urn:uuid:1"}
            )
        },
        {"resource": observation(case, valueString="high")},
        {"resource": observation({"reference": "not-yet"}, valueInteger=1)},
    ]
    answer = service.http.post(
        "/fhir", json={"resourceType": "Bundle", "type": kind, "entry": entries}
    )
    statuses = [entry["response"]["status"][:3] for entry in valid(answer).get("entry", ())]
    assert (answer.status_code, service.settled(case["id"])["values"]) == (status, values)
    assert statuses == (["200", "200", "201", "422", "202"] if kind == "batch" else [])
    assert not any(word in stored_text(service) for word in ("Dulcinea", "'77001", '"77001'))


def test_withdrawing_one_observation_leaves_the_other(service, case):
    steps = [("old", "final", 90), ("new", "final", 95), ("old", "entered-in-error", 90)]
    for id, status, value in steps:
        answer = send(service, case, id=id, status=status, valueInteger=value)
    assert answer == (201, {"iron": 95})


@pytest.mark.parametrize("is_early", [False, True])
def test_a_correction_back_to_an_earlier_value_counts(service, case, is_early):
    sample = {"reference": f"{case['reference']}-2"}
    opened = None if is_early else service.open(case["problem"], **sample)
    for value in (90, 95, 90):
        resource = observation(sample, id="o1", status="corrected", valueInteger=value)
        assert service.http.post("/fhir/Observation", json=resource).status_code == 201 + is_early
    opened = opened or service.open(case["problem"], **sample)
    assert service.settled(opened["id"])["values"] == {"iron": 90}


def test_a_copy_of_an_earlier_version_is_a_repeat(service, case):
    answers = [
        send(service, case, id="o1", status="corrected", valueInteger=value, meta={"versionId": n})
        for n, value in (("2", 90), ("3", 95), ("2", 90))
    ]
    assert answers[-1] == (200, {"iron": 95})


@pytest.mark.parametrize(
    "naming",
    [
        {"specimen": {"reference": "Specimen/OWN/_history/OTHER"}},
        {"specimen": {"reference": "https://lab.example/fhir/Specimen/OWN/_history/OTHER"}},
        {"specimen": {"reference": "Specimen?identifier=urn:lab|OWN"}},
        {"specimen": {"reference": "Specimen/OTHER", "identifier": {"value": "OWN"}}},
        {
            "specimen": {"reference": "#OTHER"},
            "contained": [
                {"resourceType": "Specimen", "id": "OTHER", "identifier": [{"value": "OWN"}]}
            ],
        },
    ],
)
def test_a_version_or_a_servers_id_is_not_taken_for_the_sample(service, case, naming):
    other = service.open(case["problem"], reference=f"{case['reference']}-2")
    text = json.dumps(naming).replace("OWN", case["reference"]).replace("OTHER", other["reference"])
    assert send(service, case, valueInteger=5, **json.loads(text)) == (201, {"iron": 5})
    assert service.settled(other["id"])["values"] == {}


def test_our_order_with_another_cases_specimen_is_held(service, case):
    other = service.open(case["problem"], reference=f"{case['reference']}-2")
    based_on = [{"reference": f"ServiceRequest/{other['orders'][0]['id']}"}]
    assert send(service, case, valueInteger=5, basedOn=based_on) == (422, {})
    assert service.settled(other["id"])["values"] == {}
    send(service, case, valueInteger=5, basedOn=based_on, specimen={"reference": "Specimen/789"})
    assert service.settled(other["id"])["values"] == {"iron": 5}


def test_a_patients_id_finds_no_case_unless_the_problem_asks_for_that(service, case):
    by_subject = {"specimen": {}, "subject": {"reference": f"Patient/{case['reference']}"}}
    assert send(service, case, valueInteger=5, **by_subject) == (422, {})
    service.amend(case["problem"], match_by=["specimen", "subject"])
    service.publish(case["problem"])
    assert send(service, case, valueInteger=6, **by_subject) == (201, {"iron": 6})


@pytest.mark.parametrize("link", ["Patient/{}", "Patient?identifier=mrn|{}"])
def test_a_patient_in_the_place_of_a_specimen_or_an_order_finds_no_case(service, case, link):
    patient = {"reference": link.format(case["reference"])}
    assert send(service, case, valueInteger=5, specimen=patient) == (422, {})
    assert send(service, case, valueInteger=5, specimen={}, basedOn=[patient]) == (422, {})


def test_a_result_that_names_only_its_patient_is_held_without_the_number(service, case):
    sent = observation(case, valueInteger=5, specimen={}, subject={"reference": "Patient/MRN-4711"})
    service.http.post("/fhir/Observation", json=sent, params={"problem": case["problem"]})
    assert len(service.held(problem=case["problem"])) == 1
    assert "MRN-4711" not in stored_text(service)


def test_data_that_is_marked_as_a_test_changes_no_case(service, case):
    assert send(service, case, valueInteger=5, meta={"security": [{"code": "HTEST"}]}) == (422, {})


@pytest.mark.parametrize("method", ["DELETE", "PATCH", "GET"])
def test_an_entry_that_is_not_carried_out_says_so(service, case, method):
    entry = {"request": {"method": method, "url": "Observation/o1"}}
    sound = {"resource": observation(case, "age", valueInteger=61)}

    def post(kind, *entries):
        bundle = {"resourceType": "Bundle", "type": kind, "entry": entries}
        return service.http.post("/fhir", json=bundle)

    for answer in (post("batch", entry), post("transaction", sound, entry)):
        assert (answer.status_code, "entered-in-error" in answer.text) == (422, True)
    assert service.settled(case["id"])["values"] == {}
    answers = valid(post("batch", sound, entry | sound))["entry"]
    assert [each["response"]["status"][:3] for each in answers] == ["201", "422"]


def test_orders_are_found_and_answered_and_the_finished_case_is_a_report(service, case):
    query = {
        "category": case["problem"],
        "status": "active",
        "specimen:identifier": case["reference"],
        "_count": 3,
    }
    first = valid(service.http.get("/fhir/ServiceRequest", params=query))
    second = valid(service.http.get(first["link"][1]["url"]))
    assert [entry["resource"]["id"] for entry in first["entry"] + second["entry"]] == [
        order["id"] for order in case["orders"]
    ]
    order = valid(
        service.http.get(
            "/fhir/ServiceRequest", params={"requisition": case["id"], "code": "2345-7"}
        )
    )["entry"][0]["resource"]
    send(
        service,
        case,
        name="GLU",
        valueQuantity={"value": 90, "comparator": ">"},
        specimen={},
        subject={},
        basedOn=[{"reference": f"ServiceRequest/{order['id']}"}],
    )
    assert valid(service.http.get(f"/fhir/ServiceRequest/{order['id']}"))["status"] == "completed"
    assert valid(service.http.get(f"/fhir/DiagnosticReport/{case['id']}"))["status"] == "partial"
    service.finish(service.settled(case["id"]))
    (entry,) = valid(
        service.http.get(
            "/fhir/DiagnosticReport", params={"specimen:identifier": case["reference"]}
        )
    )["entry"]
    report = entry["resource"]
    assert (report["status"], report["conclusion"], report["contained"][0]["valueQuantity"]) == (
        "final",
        "sick",
        {"value": 90, "comparator": ">", "unit": "mg/dL"},
    )


def test_the_capability_statement_lists_only_what_works(service):
    for resource in valid(service.http.get("/fhir/metadata"))["rest"][0]["resource"]:
        for parameter in resource.get("searchParam", ()):
            name = parameter["name"]
            assert (
                valid(
                    service.http.get(
                        f"/fhir/{resource['type']}", params={name: "active", "_count": 1}
                    )
                )["type"]
                == "searchset"
            )
    for path, status in (("/fhir/Patient", 404), ("/fhir/ServiceRequest?patient=1", 422)):
        answer = service.http.get(path)
        assert (answer.status_code, valid(answer)["resourceType"]) == (status, "OperationOutcome")


@pytest.mark.slow
def test_any_json_gets_a_fhir_answer(service, case):
    parts = {
        "component": [{"code": code("colour"), "valueCodeableConcept": code("red")}],
        "effectiveDateTime": "2030-01-01T00:00:00Z",
        "device": {"reference": "d"},
    }
    sound = {
        "resourceType": "Bundle",
        "type": "batch",
        "entry": [
            {
                "resource": observation(
                    case, "GLU", id="1", valueQuantity={"value": 1, "code": "g/L"}, **parts
                )
            }
        ],
    }

    @settings(max_examples=200)
    @given(mangled(sound))
    def fuzz(document):
        answer = service.http.post("/fhir", content=json.dumps(document))
        assert (
            answer.status_code < 500,
            valid(answer)["resourceType"] in ("Bundle", "OperationOutcome"),
        ) == (True, True)

    fuzz()
    assert service.settled(case["id"])["set_aside"] is None


def entry_statuses(service, *entries, kind="batch"):
    bundle = {"resourceType": "Bundle", "type": kind, "entry": entries}
    answer = service.http.post("/fhir", json=bundle)
    return [each["response"]["status"][:3] for each in valid(answer).get("entry", ())] or [
        str(answer.status_code)
    ]


def test_a_conditional_create_leaves_the_observation_that_exists(service, case):
    identifier, query = [{"system": "urn:lab", "value": case["id"]}], f"urn:lab|{case['id']}"

    def entry(value, **more):
        resource = observation(case, valueInteger=value, identifier=identifier, **more)
        request = {"method": "POST", "url": "Observation", "ifNoneExist": f"identifier={query}"}
        return {"resource": resource, "request": request}

    assert entry_statuses(service, entry(5, id="first"), entry(6)) == ["201", "200"]
    headers = {"If-None-Exist": f"identifier={case['id']}"}
    again = service.http.post("/fhir/Observation", json=entry(7)["resource"], headers=headers)
    assert (again.status_code, service.settled(case["id"])["values"]) == (200, {"iron": 5})


def test_an_update_is_carried_out_only_if_its_condition_holds(service, case):
    def put(value, url=f"Observation/{case['id']}", **conditions):
        resource = observation(case, valueInteger=value, identifier=[{"value": case["id"]}])
        return {"resource": resource, "request": {"method": "PUT", "url": url, **conditions}}

    entries = put(5, ifNoneMatch="*"), put(6, ifNoneMatch="*"), put(7, ifMatch='W/"2"')
    assert entry_statuses(service, *entries) == ["201", "412", "412"]
    assert entry_statuses(service, put(7, ifMatch='W/"2"'), kind="transaction") == ["412"]
    assert service.settled(case["id"])["values"] == {"iron": 5}
    assert entry_statuses(service, *(put(n, ifMatch='W/"1"') for n in (8, 9))) == ["201", "412"]
    entry_statuses(service, put(10, f"Observation?identifier={case['id']}"))
    assert service.get(f"/fhir/Observation/{case['id']}")["valueInteger"] == 10
    assert service.settled(case["id"])["values"] == {"iron": 10}
    assert not any(each["data"]["retest"] for each in service.history(case, "result"))


def test_two_findings_under_one_code_are_held(service, case):
    found = [{"code": code("colour"), "valueString": each} for each in ("red", "green")]
    assert send(service, case, name="panel", component=found) == (422, {})


def test_a_unit_whose_code_and_text_disagree_is_held(service, case):
    quantity = {"value": 1, "system": "http://unitsofmeasure.org", "code": "g/L", "unit": "mg/dL"}
    assert send(service, case, name="GLU", valueQuantity=quantity) == (422, {})

"""Updates, reading back and searches, also through the two usual Python clients."""

import pytest
from fhirclient.models import bundle, servicerequest
from fhirclient.models.observation import Observation
from fhirclient.server import FHIRServer
from fhirpy import SyncFHIRClient

from tests.connectors.conftest import stored_text
from tests.connectors.test_fhir import code, observation, send, valid
from tests.support.samples import fit

LOINC = "http://loinc.org"


def transaction(*resources):
    request = {"method": "POST", "url": "Observation"}
    entries = [{"resource": each, "request": request} for each in resources]
    return {"resourceType": "Bundle", "type": "transaction", "entry": entries}


def values(service, case):
    return service.settled(case["id"])["values"]


def put(service, case, id, /, **fields):
    answer = service.http.put(f"/fhir/Observation/{id}", json=observation(case, **fields))
    valid(answer)
    return answer.status_code, values(service, case)


def test_fhirclient_sends_a_bundle_updates_reads_and_searches(service, case):
    server = FHIRServer(None, f"{service.stack.url}/fhir")
    server.session.headers["Authorization"] = f"Bearer {service.key('instrument')}"
    server.prepare()
    answer = bundle.Bundle(transaction(observation(case, valueInteger=5))).create(server)
    stored = Observation.read_from(answer["entry"][0]["response"]["location"], server)
    assert (stored.valueInteger, values(service, case)) == (5, {"iron": 5})
    stored.valueInteger = 6
    stored.update()
    assert values(service, case) == {"iron": 6}
    search = servicerequest.ServiceRequest.where({"specimen": case["reference"], "_count": "2"})
    assert [each.id for each in search.perform_resources_iter(server)] == [
        order["id"] for order in case["orders"]
    ]
    server.session.close()


def test_fhirpy_sends_a_bundle_updates_reads_and_searches(service, case):
    client = SyncFHIRClient(f"{service.stack.url}/fhir", f"Bearer {service.key('instrument')}")
    client.resource("Bundle", **transaction(observation(case, "age", valueInteger=61))).save()
    sent = client.resource("Observation", **observation(case, valueInteger=5))
    sent.save()
    sent.refresh()
    sent["valueInteger"] = 6
    sent.save()
    assert values(service, case) == {"age": 61, "iron": 6}
    assert client.resources("Observation").search(_id=sent.id).get()["valueInteger"] == 6
    orders = client.resources("ServiceRequest").search(specimen__identifier=case["reference"])
    assert orders.count() == len(orders.limit(2).fetch_all()) == len(case["orders"])
    assert not any(each["data"]["retest"] for each in service.history(case, "result"))


def test_an_observation_is_created_updated_and_read_back_under_its_id(service, case, name):
    first = service.http.put(f"/fhir/Observation/{name}", json=observation(case, valueInteger=5))
    assert (first.status_code, first.headers["location"]) == (
        201,
        f"{service.stack.url}/fhir/Observation/{name}",
    )
    assert put(service, case, name, valueInteger=6) == (200, {"iron": 6})
    assert put(service, case, name, valueInteger=7, status="amended") == (200, {"iron": 7})
    assert put(service, case, name, valueInteger=5) == (200, {"iron": 7})  # a late copy
    assert valid(service.http.get(first.headers["location"])) == {
        "resourceType": "Observation",
        "id": name,
        "meta": {"versionId": "3"},
        "status": "amended",
        "code": code("iron"),
        "specimen": {"identifier": {"value": case["reference"]}},
        "valueInteger": 7,
    }
    stale = service.http.put(
        first.headers["location"],
        json=observation(case, status="amended", valueInteger=8),
        headers={"If-Match": first.headers["etag"]},
    )
    assert (stale.status_code, values(service, case)) == (412, {"iron": 7})


def test_an_update_cannot_put_one_value_on_two_samples(service, case, name):
    other = service.open(case["problem"], reference=f"{name}-2")
    put(service, case, name, valueInteger=5)
    assert put(service, other, name, valueInteger=5) == (422, {})
    assert put(service, case, name, valueInteger=5, status="entered-in-error") == (200, {})
    assert put(service, other, name, valueInteger=5) == (200, {"iron": 5})

    early = observation({"reference": f"{name}-3"}, valueInteger=1)
    assert service.http.put(f"/fhir/Observation/{name}.b", json=early).status_code == 202
    assert put(service, case, f"{name}.b", valueInteger=1) == (422, {})


def test_posts_that_share_an_id_each_read_back_as_their_own_sample(service, case, name):
    other = service.open(case["problem"], reference=f"{name}-2")
    locations = [
        service.http.post(
            "/fhir/Observation/", json=observation(each, id=name, valueInteger=value)
        ).headers["location"]
        for each, value in ((case, 5), (other, 6))
    ]
    assert [service.get(each)["valueInteger"] for each in locations] == [5, 6]


def test_one_of_two_runs_without_ids_is_withdrawn_but_not_corrected_on_a_guess(service, case):
    first, _ = (
        service.http.post("/fhir/Observation", json=observation(case, valueInteger=n)).json()["id"]
        for n in (5, 6)
    )
    assert put(service, case, first, valueInteger=4, status="corrected") == (422, {"iron": 6})
    assert put(service, case, first, valueInteger=5, status="entered-in-error") == (
        200,
        {"iron": 6},
    )


@pytest.mark.parametrize(
    ("address", "fields"), [("one", {"id": "two"}), ("no_id", {}), ("unused", {"name": "zinc"})]
)
def test_a_put_that_could_not_be_read_back_is_refused(service, case, address, fields):
    assert put(service, case, address, valueInteger=5, **fields) == (422, {})
    assert service.http.get(f"/fhir/Observation/{address}").status_code == 404


def test_the_copy_has_nothing_about_the_person_and_is_for_those_who_may_see_it(service, case, name):
    parts = [
        {"code": code("age"), "valueInteger": 61},
        {"code": code("x"), "valueString": "Toboso"},
    ]
    put(service, case, name, name="panel", component=parts, note=[{"text": "Rocinante"}])
    assert service.get(f"/fhir/Observation/{name}")["component"] == parts[:1]
    assert not any(word in stored_text(service) for word in ("Dulcinea", "Toboso", "Rocinante"))
    elsewhere = [service.publish(f"{name}-other")]
    keys = (
        service.key("auditor"),
        service.key("instrument"),
        service.key("auditor", problems=elsewhere),
    )
    statuses = []
    for key in keys:
        with service.http_as(key) as client:
            statuses.append(client.get(f"/fhir/Observation/{name}").status_code)
    assert statuses == [200, 404, 404]


NEGATED = {"modifierExtension": [{"url": "urn:test:negated", "valueBoolean": True}]}


@pytest.mark.parametrize(
    "fields",
    [
        NEGATED,
        {"implicitRules": "urn:test:negated"},
        {"component": [{"code": code("age"), "valueInteger": 1, **NEGATED}]},
        {"contained": [{"resourceType": "Specimen", "id": "s", **NEGATED}]},
    ],
)
def test_what_an_unknown_modifier_may_change_is_refused(service, case, fields):
    answer = service.http.post(
        "/fhir/Observation", json=observation(case, valueInteger=5, **fields)
    )
    assert (answer.status_code, "urn:test:negated" in answer.text) == (422, True)
    sound = transaction(observation(case, valueInteger=5))
    sound["entry"][0] |= NEGATED
    assert service.http.post("/fhir/", json=sound).status_code == 422
    assert values(service, case) == {}


def test_a_code_with_a_system_matches_only_in_that_system(service, name):
    codes = {
        "iron": {"codes": [f"{LOINC}|2498-4"]},
        "colour": {"category_codes": {"http://snomed.info/sct|371240000": "red"}},
    }
    service.publish(name, fit("all", problem={"attributes": codes}))
    case = service.open(name, reference=name)

    def coded(system, text):
        return {"coding": [{"system": system, "code": text}]}

    assert send(service, case, code=coded("urn:other", "2498-4"), valueInteger=5) == (200, {})
    assert send(service, case, name="colour", valueCodeableConcept=code("371240000")) == (422, {})
    send(service, case, code=coded(LOINC, "2498-4"), valueInteger=5)
    red = coded("http://snomed.info/sct", "371240000")
    assert send(service, case, name="colour", valueCodeableConcept=red) == (
        201,
        {"iron": 5, "colour": "red"},
    )
    found = {
        each: service.get("/fhir/ServiceRequest", category=name, code=each).get("entry", [])
        for each in (f"{LOINC}|2498-4", "2498-4", f"{LOINC}|", "urn:other|2498-4", "|2498-4")
    }
    assert [len(each) for each in found.values()] == [1, 1, 1, 0, 0]
    assert found["2498-4"][0]["resource"]["code"]["coding"] == coded(LOINC, "2498-4")["coding"]


def test_searches_take_lists_and_count_and_filter_before_they_page(service, case, name):
    second, third = service.open(name, reference=f"{name},b"), service.open(name)
    service.act(third, "cancel", reason="spilt")
    each = len(case["orders"])

    def total(query, kind="ServiceRequest"):
        found = valid(service.http.get(f"/fhir/{kind}?category={name},other&{query}&_count=0"))
        assert "entry" not in found
        return found["total"]

    totals = {
        "status=active,revoked": 3 * each,
        "status=active,revoked&status=revoked": each,
        "status=draft": 0,
        f"specimen=Specimen/{name}": each,
        f"specimen:identifier=urn:lab|{name},{third['id']}": 2 * each,
        f"specimen={name}\\,b": each,
        f"requisition={case['id']},{second['id']},nonsense": 2 * each,
        f"_id={case['orders'][0]['id']},{second['orders'][0]['short_id']}": 2,
        "code=iron,2345-7": 6,
    }
    assert {query: total(query) for query in totals} == totals
    assert total(f"_id={case['id']},{third['id']}&specimen={name}", "DiagnosticReport") == 1
    page = service.get("/fhir/ServiceRequest", category=name, code="scan", _count=3)
    assert (len(page["entry"]), page["total"], len(page["link"])) == (3, 3, 1)

"""What the FHIR reader makes of each element of an Observation. No service is needed for that."""

from datetime import UTC, date, datetime

import pytest
from fhir.resources.R4B.observation import Observation
from hypothesis import given, settings
from hypothesis import strategies as st

from probewise.connectors.fhir.conditions import Conditions
from probewise.connectors.fhir.elements import Bundle
from probewise.connectors.fhir.observations import read, read_entry
from probewise.errors import InputError

IRON = {
    "resourceType": "Observation",
    "status": "final",
    "code": {"coding": [{"code": "iron"}]},
    "specimen": {"identifier": {"value": "S-1"}},
    "valueQuantity": {"value": 12},
}
FLAGS = "http://terminology.hl7.org/CodeSystem/v3-ObservationInterpretation"
HARMLESS = {
    "meta": {"profile": ["urn:a"], "source": "urn:b"},
    "text": {"status": "generated", "div": '<div xmlns="http://www.w3.org/1999/xhtml">12</div>'},
    "extension": [{"url": "urn:c", "valueString": "x"}],
    "_status": {"extension": [{"url": "urn:c", "valueString": "x"}]},
    "identifier": [{"use": "official", "type": {"coding": [{"code": "FILL"}]}, "value": "1"}],
    "category": [{"text": "laboratory"}],
    "subject": {"reference": "Patient/1", "display": "Dulcinea"},
    "encounter": {"reference": "Encounter/1"},
    "performer": [{"display": "Lab"}],
    "interpretation": [{"coding": [{"system": FLAGS, "code": "H"}, {"code": "local-7"}]}],
    "note": [{"text": "Called Dulcinea"}],
    "method": {"text": "ferrozine"},
    "referenceRange": [{"low": {"value": 9}}],
    "hasMember": [{"reference": "Observation/2"}],
    "derivedFrom": [{"reference": "Observation/3"}],
    "issued": "2030-01-01T09:00:00Z",
}


def observation(**elements):
    sent = {name: each for name, each in (IRON | elements).items() if each is not None}
    group = read(sent, Conditions(), is_update=False).group
    return group.with_doubts_applied("").observations[0]


def with_specimen(**elements):
    specimen = {"resourceType": "Specimen", "id": "s", "identifier": [{"value": "S-1"}]}
    return {"specimen": {"reference": "#s"}, "contained": [specimen | elements]}


@pytest.mark.parametrize(
    ("part", "elements"),
    [
        ("valueRange", {"valueQuantity": None, "valueRange": {"low": {"value": 1}}}),
        ("valueString", {"valueString": "13"}),
        ("valueQuantity.comperator", {"valueQuantity": {"value": 12, "comperator": "<"}}),
        ("valueQuantity.system", {"valueQuantity": {"value": 1, "system": "urn:x", "code": "g"}}),
        ("effectiveDatetime", {"effectiveDatetime": "2030-01-01"}),
        ("effectiveTiming", {"effectiveTiming": {"event": ["2030-01-01"]}}),
        ("effectivePeriod.begin", {"effectivePeriod": {"begin": "2030-01-01"}}),
        ("effectiveDateTime", {"effectiveDateTime": "01/02/2030"}),
        (
            "effective[x]",
            {"effectiveDateTime": "2030-01-01", "effectivePeriod": {"end": "2030-01-02"}},
        ),
        ("issued", {"issued": "soon"}),
        ("dataAbsentReason", {"dataAbsentReason": {"text": "error"}}),
        ("focus", {"focus": [{"reference": "Patient/fetus"}]}),
        ("interpretation", {"interpretation": [{"coding": [{"system": FLAGS, "code": "QCF"}]}]}),
        ("SUBSETTED", {"meta": {"tag": [{"code": "SUBSETTED"}]}}),
        ("Specimen.status", with_specimen(status="unsatisfactory")),
        ("Specimen.condition", with_specimen(condition=[{"coding": [{"code": "HEM"}]}])),
        (
            "valueRatio",
            {"valueQuantity": None, "component": [{"code": IRON["code"], "valueRatio": {}}]},
        ),
    ],
)
def test_an_element_that_may_change_a_value_holds_it_and_is_named(part, elements):
    assert part in observation(**elements).unusable


@settings(max_examples=40)
@given(st.sets(st.sampled_from(sorted(HARMLESS))), st.floats(-1e9, 1e9))
def test_a_value_reads_back_beside_any_of_the_ordinary_elements(names, value):
    elements = {name: HARMLESS[name] for name in names} | {"valueQuantity": {"value": value}}
    Observation.model_validate(IRON | elements)
    found = observation(**elements)
    assert (found.value, found.unusable) == (value, None)
    assert "Dulcinea" not in found.model_dump_json()


@pytest.mark.parametrize(
    ("quantity", "unit"),
    [
        ({"system": "http://snomed.info/sct", "code": "258814008", "unit": "umol/L"}, "umol/L"),
        ({"system": "urn:local", "code": "g/L", "unit": "umol/L"}, "umol/L"),
        ({"system": "http://unitsofmeasure.org", "code": "umol/L", "unit": "µM"}, "umol/L"),
    ],
)
def test_a_code_is_ucum_only_if_its_system_says_so(quantity, unit):
    assert observation(valueQuantity={"value": 96, **quantity}).unit == unit


def test_a_value_off_the_scale_is_a_bound():
    assert observation(interpretation=[{"coding": [{"code": ">"}]}]).value == ">12.0"


@pytest.mark.parametrize(
    ("elements", "time"),
    [
        ({"effectiveInstant": "2030-01-01T09:00:00Z"}, datetime(2030, 1, 1, 9, tzinfo=UTC)),
        ({"effectiveDateTime": "2030-01-01T09:00:00"}, datetime.fromisoformat("2030-01-01 09:00")),
        ({"effectivePeriod": {"start": "2030-01-01", "end": "2030-01-02"}}, date(2030, 1, 2)),
        (with_specimen(collection={"collectedDateTime": "2030-01-03"}), date(2030, 1, 3)),
    ],
)
def test_each_kind_of_time_is_read_as_it_is_stated(elements, time):
    assert observation(**elements).observed_at == time


def entry_in_bundle(entry, *others):
    bundle = Bundle(resourceType="Bundle", type="batch", entry=[entry, *others])
    return read_entry(bundle.entry[0], bundle)


@pytest.mark.parametrize(
    ("cause", "entry"),
    [
        ("request.ifNonExist", {"resource": IRON, "request": {"ifNonExist": "identifier=1"}}),
        ("ifNoneExist", {"resource": IRON, "request": {"ifNoneExist": "code=iron"}}),
        ("request.url", {"resource": IRON, "request": {"method": "PUT", "url": "Observation?a=1"}}),
        (
            "request.url",
            {"resource": IRON | {"id": "a"}, "request": {"method": "PUT", "url": "Observation/b"}},
        ),
        ("contained", {"resource": {"resourceType": "DiagnosticReport", "contained": [IRON]}}),
        ("hasMember", {"resource": IRON | {"hasMember": [{"reference": "#a"}]}}),
        ("resourceType", {"resource": IRON | {"resourceType": "observation"}}),
        (
            "Patient",
            {
                "resource": IRON
                | {"specimen": {"identifier": {"type": {"coding": [{"code": "MR"}]}}}}
            },
        ),
    ],
)
def test_an_entry_that_cannot_be_carried_out_as_it_asks_is_refused(cause, entry):
    with pytest.raises(InputError, match=cause):
        entry_in_bundle(entry)


def test_a_value_of_a_report_that_is_in_error_is_held():
    report = {
        "resourceType": "DiagnosticReport",
        "status": "entered-in-error",
        "result": [{"reference": "urn:uuid:1"}],
    }
    group = entry_in_bundle({"fullUrl": "urn:uuid:1", "resource": IRON}, {"resource": report}).group
    assert "DiagnosticReport.status" in group.with_doubts_applied("").observations[0].unusable

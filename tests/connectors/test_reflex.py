"""A reflex problem in a running service, over HL7 and FHIR."""

from itertools import product

import pytest

from probewise.connectors.hl7.outgoing import Route, label_message
from probewise.connectors.patients import sex_observation
from probewise.errors import InputError
from probewise.intake.patients import is_excluded
from probewise.station import Station
from probewise.terms.problem import Problem
from tests.connectors import hl7
from tests.connectors.conftest import stored_text
from tests.support import reflex
from tests.support.reflex import IN_DOUBT, NORMAL
from tests.support.service import until

PATIENT = "PID|1||MRN77777||Toboso^Dulcinea||19640312|F"


@pytest.fixture
def iron(service, name):
    return service.publish(name, reflex.trained())


def send(service, problem, kind, *segments, patient=PATIENT):
    text = hl7.message(kind, *segments, sent="20260311090000+0100").replace(hl7.PERSON, patient)
    return hl7.post(service, text, problem=problem, unfiltered=True)["MSA.F1"]


def blood_count(sample, values):
    obx = (hl7.obx(name, values[name]) for name in ("hgb", "mcv", "rdw"))
    return "ORU^R01", f"OBR|1||{sample}|58410-2^CBC^LN", *obx


def order(sample, code, control="NW"):
    return f"ORC|{control}|{sample}", f"OBR|1|{sample}||{code}"


def case_of(service, problem, sample):
    (found,) = service.get("/v1/cases", problem=problem, reference=sample)["items"]
    return service.settled(found["id"])


def test_a_blood_count_opens_its_case_and_only_age_and_sex_are_kept(service, iron):
    assert send(service, iron, *blood_count("A", NORMAL)) == "AA"
    case = case_of(service, iron, "A")
    assert case["values"] == NORMAL | {"age": 61}  # on the eve of her birthday
    assert (case["label"], case["basis"], case["spent"]) == ("replete", "predicted", "0.00")
    assert not any(word in stored_text(service) for word in ("Dulcinea", "MRN77777", "19640312"))
    report = service.get(f"/fhir/DiagnosticReport/{case['id']}")
    assert report["conclusion"] == "replete (predicted, not measured)"
    assert "predicted, not measured" in service.command("cases", "list", "--problem", iron).stdout


def test_a_physicians_ferritin_is_awaited_until_it_is_cancelled(service, iron):
    assert send(service, iron, "OML^O21", *order("B", "58410-2"), *order("B", "2276-4")) == "AA"
    assert case_of(service, iron, "B")["awaited"] == ["hgb", "mcv", "rdw", "ferritin"]
    send(service, iron, *blood_count("B", IN_DOUBT))
    case = case_of(service, iron, "B")
    assert (case["awaited"], case["orders"]) == (["ferritin"], [])
    assert send(service, iron, "OML^O21", *order("B", "2276-4", "CA")) == "AA"
    assert [each["test"] for each in case_of(service, iron, "B")["orders"]] == ["ferritin"]


def test_a_ferritin_that_is_added_after_a_predicted_label_counts(service, iron):
    send(service, iron, *blood_count("C", NORMAL))
    assert case_of(service, iron, "C")["label"] == "replete"
    assert send(service, iron, "OML^O21", *order("C", "2276-4")) == "AA"
    send(service, iron, "ORU^R01", "OBR|1||C|2276-4", hl7.obx("2276-4", 14.9))
    case = case_of(service, iron, "C")
    assert (case["label"], case["basis"], case["outcome"]) == ("deficient", "measured", "deficient")
    refused = service.http.post(f"/v1/cases/{case['id']}/outcome", json={"label": "replete"})
    assert (refused.status_code, "as measured" in refused.text) == (409, True)


def test_a_physicians_ferritin_counts_before_the_case_opens_and_beside_the_blood_count(
    service, iron
):
    for sample in "DE":
        assert send(service, iron, "OML^O21", *order(sample, "2276-4")) == "AA"
    send(service, iron, "OML^O21", *order("E", "2276-4", "CA"))
    assert service.get("/v1/cases", problem=iron)["items"] == []
    send(service, iron, *blood_count("D", IN_DOUBT))
    send(service, iron, *blood_count("E", IN_DOUBT))
    send(service, iron, *blood_count("F", IN_DOUBT), "OBR|2||F|2276-4" + "|" * 21 + "I")
    cases = [case_of(service, iron, sample) for sample in "DEF"]
    assert [(each["awaited"], len(each["orders"])) for each in cases] == [
        (["ferritin"], 0),
        ([], 1),
        (["ferritin"], 0),
    ]


def test_two_tubes_share_a_case_by_their_orders_number(service, iron):
    service.amend(iron, match_by=["order"])
    tubes = *order("N", "58410-2"), "SPM|1|EDTA", *order("N", "2276-4"), "SPM|1|SST"
    send(service, iron, "OML^O21", *tubes)
    send(service, iron, *blood_count("N", IN_DOUBT), "SPM|1|EDTA")
    send(service, iron, "ORU^R01", "OBR|1|N||2276-4", hl7.obx("2276-4", 8), "SPM|1|SST")
    case = case_of(service, iron, "N")
    assert (case["label"], case["orders"]) == ("deficient", [])


def test_another_patient_refers_even_a_measured_case_but_a_birthday_changes_nothing(service, iron):
    send(service, iron, *blood_count("G", IN_DOUBT))
    ferritin = "ORU^R01", "OBR|1||G|2276-4", hl7.obx("2276-4", 90)
    assert send(service, iron, *ferritin, patient=PATIENT.replace("0312", "0311")) == "AA"
    case = case_of(service, iron, "G")
    assert (case["label"], case["values"]["age"]) == ("replete", 61)
    other = PATIENT.replace("1964", "2005")
    assert send(service, iron, *blood_count("G", NORMAL), patient=other) == "AE"
    case = case_of(service, iron, "G")
    assert (case["status"], case["values"]["hgb"]) == ("referred", 12.6)
    assert "mixed up" in service.held(problem=iron)[0]["reason"]
    assert service.result(case, values={"age": 61}, status="corrected")["label"] == "replete"


def test_a_mans_messages_under_a_womans_sample_change_no_order(service, iron):
    send(service, iron, *blood_count("K", IN_DOUBT))
    (ours,), man = case_of(service, iron, "K")["orders"], PATIENT.replace("|F", "|M")
    for code in ("58410-2", "2276-4"):
        assert send(service, iron, "OML^O21", *order("K", code, "CA"), patient=man) == "AE"
    assert case_of(service, iron, "K")["orders"] == [ours]
    ferritin = "ORU^R01", f"OBR|1|{ours['id']}||2276-4", hl7.obx("2276-4", 8)
    assert send(service, iron, *ferritin, patient=man) == "AE"


def test_a_physicians_cancellation_ends_neither_our_order_nor_an_early_result(service, iron):
    send(service, iron, "ORU^R01", "OBR|1||P|2276-4", hl7.obx("2276-4", 8))
    send(service, iron, *blood_count("Q", IN_DOUBT))
    case_of(service, iron, "Q")
    for sample, control in product("PQ", ("NW", "CA")):
        assert send(service, iron, "OML^O21", *order(sample, "2276-4", control)) == "AA"
    send(service, iron, *blood_count("P", NORMAL))
    assert case_of(service, iron, "P")["label"] == "deficient"
    assert [each["status"] for each in case_of(service, iron, "Q")["orders"]] == ["open"]


@pytest.mark.parametrize("again", [("CA", "NW"), ("CA",)])
def test_a_blood_count_that_is_run_after_all_has_a_case_with_the_physicians_order(
    service, iron, again
):
    send(service, iron, "OML^O21", *order("W", "58410-2"), *order("W", "2276-4"))
    send(service, iron, "OML^O21", *order("W", "2276-4", "CA"), *order("W", "2276-4"))
    send(service, iron, "OML^O21", *(s for each in again for s in order("W", "58410-2", each)))
    send(service, iron, *blood_count("W", IN_DOUBT))
    found = service.get("/v1/cases", problem=iron, reference="W")["items"]
    new, old = (service.settled(each["id"]) for each in found)
    assert (old["status"], new["awaited"], new["orders"]) == ("cancelled", ["ferritin"], [])


def test_an_order_does_not_take_another_patients_specimen(service, iron):
    pending = PATIENT.replace("PID|1", "PID|2"), "OBR|2||Y|2276-4" + "|" * 21 + "I"
    send(service, iron, *blood_count("X", IN_DOUBT), "SPM|1|X", *pending)
    assert [each["test"] for each in case_of(service, iron, "X")["orders"]] == ["ferritin"]


def test_a_later_blood_count_under_a_used_name_does_not_join_the_ended_case(service, iron):
    send(service, iron, *blood_count("R", NORMAL))
    assert case_of(service, iron, "R")["label"] == "replete"
    assert send(service, iron, "OML^O21", *order("R", "58410-2")) == "AA"
    service.amend(iron, known_deadline="1s")
    until(lambda: send(service, iron, "OML^O21", *order("R", "58410-2")) == "AE")


def test_a_cancelled_blood_count_cancels_its_case(service, iron):
    send(service, iron, "OML^O21", *order("V", "58410-2"))
    text = hl7.message("OML^O21", *order("V", "58410-2", "CA")).replace(hl7.PERSON, "PID|1")
    answer = service.http_as(service.key("instrument")).post(f"/hl7?problem={iron}", content=text)
    assert "MSA|AA" in answer.text
    assert case_of(service, iron, "V")["status"] == "cancelled"


def test_patients_whom_the_problem_does_not_allow_get_no_case(service, iron):
    service.amend(iron, attributes={"age": {"range": [18, 70]}})
    for patient in (PATIENT.replace("|F", "|M"), PATIENT.replace("1964", "1950")):
        assert send(service, iron, *blood_count("M", NORMAL), patient=patient) == "AA"
    assert service.get("/v1/cases", problem=iron)["items"] == service.held(problem=iron) == []


def test_a_fhir_patient_gives_age_and_sex(service, iron, name):
    case = service.open(iron, reference=name)
    patient = {"resourceType": "Patient", "gender": "female", "birthDate": "1964-03-12"}
    observation = {
        "resourceType": "Observation",
        "status": "final",
        "code": {"coding": [{"code": "718-7"}]},
        "specimen": {"identifier": {"value": name}},
        "subject": {"reference": "urn:uuid:1"},
        "effectiveDateTime": "2026-03-12",
        "valueQuantity": {"value": 14.4},
    }
    entries = [{"fullUrl": "urn:uuid:1", "resource": patient}, {"resource": observation}]
    service.post("/fhir", resourceType="Bundle", type="transaction", entry=entries)
    assert service.settled(case["id"])["values"] == {"hgb": 14.4, "age": 62, "sex": "F"}
    assert "1964-03-12" not in stored_text(service)


def test_a_wait_ends_at_its_deadline(service, iron):
    service.amend(iron, known_deadline="1s")
    case = service.open(iron, values=IN_DOUBT, ordered=["hgb", "ferritin"])
    until(lambda: service.settled(case["id"])["orders"])


def test_the_monitor_goes_by_the_fully_tested_cases_and_their_subgroups(service, iron):
    def run(values, ferritin):
        return service.result(service.open(iron, values=values), values={"ferritin": ferritin})

    run(IN_DOUBT, 8)
    run(NORMAL, 8)
    service.amend(iron, fully_tested_share=1)
    for values, ferritin in [(IN_DOUBT, 8), (NORMAL, 8), (NORMAL, 80)]:
        run(values, ferritin)
    (figures,) = service.get(f"/v1/problems/{iron}/savings")["items"]
    own = figures["misses"][0]
    assert (own["outcome"], own["cases"], own["missed"]) == ("deficient", 2, 1)
    assert own["wrong_answers"] == 2
    assert (own["false_alarms"]["cases"], own["false_alarms"]["raised"]) == (1, 0)
    assert [
        (each["subgroup"], each["cases"], each["spend"], each["misses"][0]["missed"])
        for each in figures["subgroups"]
    ] == [("under 50", 2, 13.63, 0), ("50 and over", 3, pytest.approx(9.09, abs=0.01), 1)]
    labels = f'attribute="age",problem="{iron}",subgroup="under 50"'
    assert f"probewise_subgroup_cases{{{labels}}} 2.0" in service.http.get("/metrics").text
    assert "age 50 and over" in service.command("problems", "show", "--problem", iron).stdout


def test_a_station_needs_the_values_in_hand(service, iron, tmp_path):
    environment = service.stack.environment
    url, key = environment["PROBEWISE_URL"], environment["PROBEWISE_API_KEY"]
    with Station(iron, url, key, spool=tmp_path) as station:
        with pytest.raises(InputError, match="lacks 'hgb'"):
            station.start("S", values={"age": 31, "sex": "F"})
        unit = station.run("S", lambda _: 14.9, values=IN_DOUBT)
        assert (unit.label, unit.basis) == ("deficient", "measured")
        assert station.flush()
    assert case_of(service, iron, "S")["outcome"] == "deficient"


def test_an_hl7_label_says_that_it_is_predicted(service, iron):
    case = service.open(iron, reference="H", values=NORMAL)
    (announced,) = until(lambda: service.stream("probewise.label", case))
    message = hl7.valid(label_message(announced, Route("P")))
    assert (message["OBX.F5"], message["OBX.F17.R1.C2"]) == ("replete", "predicted, not measured")


@pytest.mark.parametrize(("codes", "excluded"), [({}, []), ({"F": "Frau"}, ["M"])])
def test_categories_without_a_mapping_exclude_no_sex(codes, excluded):
    sex = {"codes": ["patient.sex"], "categories": ["Frau"], "category_codes": codes}
    problem = Problem(attributes={"sex": sex | {"kind": "category"}})
    assert [each for each in "FM" if is_excluded(sex_observation(each, ""), problem)] == excluded

"""A case's way through the real API, queue and workers."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import rfc8785
from cloudevents.core.formats.json import JSONFormat
from cloudevents.core.v1.event import CloudEvent

from probewise.broker import RESULTS
from tests.support.samples import trained, work_up
from tests.support.service import ROW, cloud_event, open_orders, until


def test_a_case_ends_as_the_library_says_and_its_history_is_a_hash_chain(service, name):
    case = service.finish(service.open(service.publish(name, trained()), reference="S-1"))
    ordered, last = work_up(trained(), ROW)
    assert tuple(order["test"] for order in case["orders"]) == ordered
    assert (case["label"], case["probabilities"]) == (last.label, last.probabilities)
    history, previous = service.history(case), None
    assert {event["type"] for event in history} == {
        "opened",
        "decision",
        "order",
        "result",
        "charge",
        "label",
    }
    for sequence, event in enumerate(history, start=1):
        recorded = event.pop("hash")
        assert (event["sequence"], event["previous_hash"]) == (sequence, previous)
        assert recorded == (previous := hashlib.sha256(rfc8785.dumps(event)).hexdigest())


def test_a_case_can_live_on_the_streams_alone(service, problem):
    opening = cloud_event(
        {"problem": problem, "reference": "S-1", "values": {"age": 61}}, type="probewise.open"
    )
    case = {"id": service.send(opening)["case_id"]}
    until(lambda: len(service.stream("probewise.order", case)) == 4)
    for order in service.stream("probewise.order", case):
        assert JSONFormat().read(CloudEvent, json.dumps(order)).get_data()["reference"] == "S-1"
        test = order["data"]["test"]
        assert (
            service.send(cloud_event({"attribute": test, "value": ROW[test]}, case["id"]))["status"]
            == "accepted"
        )
    (label,) = until(lambda: service.stream("probewise.label", case))
    assert (label["data"]["label"], label["data"]["spent"], label["data"]["problem"]) == (
        "sick",
        "42.37",
        problem,
    )
    assert service.history(case)[0]["actor"] == "stream:lab"
    assert [
        m for m in service.client.items("/v1/events", limit=1000) if m.get("subject") == case["id"]
    ] == service.stream(case=case)


def test_a_repeated_event_changes_nothing_and_a_reused_id_is_held(service, problem, name):
    case = service.open(problem)
    first = cloud_event({"attribute": "age", "value": 50}, case["id"], id=name)
    other = cloud_event({"attribute": "age", "value": 51}, case["id"], id=name)
    assert [service.send(event)["status"] for event in (first, first, other)] == [
        "accepted",
        "repeat",
        "held",
    ]
    assert service.send({**other, "source": "elsewhere"})["status"] == "accepted"
    assert [
        event["data"]["value"] for event in service.history(service.settled(case["id"]), "result")
    ] == [50, 51]


def test_a_held_entry_that_is_sent_again_is_held_once_and_then_used(service, name):
    entry = cloud_event({"problem": name, "reference": "S-1"}, type="probewise.open")
    pipeline = service.redis.pipeline()
    for _ in range(2):
        pipeline.xadd(RESULTS, {"event": json.dumps(entry)})
    receipts = [*map(service.receipt, pipeline.execute()), service.send(entry)]
    (held,) = service.held(problem=name)
    assert [(each["status"], each["held_id"]) for each in receipts] == [("held", held["id"])] * 3
    service.publish(name)
    assert [service.send(entry)["status"] for _ in range(2)] == ["accepted", "repeat"]
    assert (len(list(service.client.cases(problem=name))), service.held(problem=name)) == (1, [])


def test_a_result_that_was_held_and_repaired_is_a_repeat_when_it_comes_again(service, problem):
    case = service.open(problem)
    message = {"case_id": case["id"], "attribute": "age", "value": "6O", "id": "r1"}
    first, second = (service.post("/v1/results", items=[message])["items"][0] for _ in range(2))
    assert first == second
    service.post(f"/v1/held/{first['held_id']}/resubmit", message=message | {"value": 60})
    assert service.post("/v1/results", items=[message])["items"][0]["status"] == "repeat"
    assert (service.settled(case["id"])["values"], service.held(problem=problem)) == (
        {"age": 60},
        [],
    )


def test_entries_that_cannot_be_used_are_held_and_block_nothing(service, problem):
    case = service.open(problem)
    result = {"attribute": "age", "value": 50}
    unusable = [
        (b"\xff\x00 not json", "not valid JSON"),
        (b"[]", "valid dictionary"),
        (b"[" * 100_000, "nested"),
        (b" " * 1_000_001, "PROBEWISE_MAX_REQUEST_BYTES"),
        (
            json.dumps(cloud_event(result | {"value": float("nan")}, case["id"])),
            "data.value: must be a finite",
        ),
        (
            json.dumps(cloud_event(result | {"instrument": "a\x00"}, case["id"])),
            "data.instrument: must not contain a NUL",
        ),
        (json.dumps(cloud_event(result, case["id"], type="other")), "type"),
        (json.dumps(cloud_event(result, "nobody")), "there is no case"),
        (
            json.dumps(cloud_event(result | {"attribute": "height"}, case["id"])),
            "unknown attribute",
        ),
        (
            json.dumps(cloud_event(result | {"reference": "other"}, case["id"])),
            "reference: is not that of case",
        ),
        (
            json.dumps(cloud_event({"problem": "none"}, type="probewise.open")),
            "there is no problem",
        ),
    ]
    entries = [
        (service.redis.xadd(RESULTS, {"event": content}), cause) for content, cause in unusable
    ]
    entries.append((service.redis.xadd(RESULTS, {"other": "field"}), "no field"))
    assert service.send(cloud_event(result, case["id"]))["status"] == "accepted"
    held = {message["id"]: message for message in service.held()}
    for entry, cause in entries:
        assert cause in held[service.receipt(entry)["held_id"]]["reason"]
    assert service.settled(case["id"])["values"] == {"age": 50}


def test_a_reference_is_unique_until_its_case_is_cancelled_or_reworked(service, problem):
    def open_case(**more):
        return service.http.post("/v1/cases", json={"problem": problem, "reference": "S-1", **more})

    with ThreadPoolExecutor() as pool:
        answers = sorted(
            pool.map(lambda _: open_case(), range(6)), key=lambda answer: answer.status_code
        )
    first = answers[0].json()
    assert [(a.status_code, a.json().get("case_id")) for a in answers] == [(201, None)] + [
        (409, first["id"])
    ] * 5
    second = open_case(supersedes=first["id"]).json()
    reworked = service.settled(first["id"])
    assert (reworked["status"], reworked["superseded_by"]) == ("cancelled", second["id"])
    service.post(f"/v1/cases/{second['id']}/cancel", reason="dropped")
    assert open_case().status_code == 201


def test_an_idempotency_key_gives_the_first_response_and_refuses_another_body(
    service, problem, name
):
    def post(client=service.http, **more):
        return client.post(
            "/v1/cases", json={"problem": problem, **more}, headers={"Idempotency-Key": name}
        )

    with ThreadPoolExecutor() as pool:
        assert (
            len(
                {
                    (answer.status_code, answer.text)
                    for answer in pool.map(lambda _: post(), range(6))
                }
            )
            == 1
        )
    refused = post(reference="other")
    assert (refused.status_code, refused.json()["field"]) == (422, "Idempotency-Key")
    assert len(list(service.client.cases(problem=problem))) == 1
    with service.http_as(service.key("instrument")) as someone_else:
        assert post(someone_else).json()["id"] != post().json()["id"]


def test_a_results_id_absorbs_repeats_and_refuses_other_content(service, problem):
    path = f"/v1/cases/{service.open(problem)['id']}/results"
    answers = [
        service.http.post(path, json={"attribute": "age", "value": v, "id": "r1"})
        for v in (50, "50", 51)
    ]
    assert [(a.status_code, a.json()["status"]) for a in answers] == [
        (202, "accepted"),
        (202, "repeat"),
        (409, 409),
    ]


@pytest.mark.parametrize(
    ("path", "body", "status", "field"),
    [
        ("/v1/cases", '{"problem": "none"}', 404, "problem"),
        ("/v1/cases", '{"problem": 7}', 422, "problem"),
        ("/v1/cases", "{}", 422, "problem"),
        ("/v1/cases", "", 422, "body"),
        ("/v1/cases", "{", 422, "body"),
        ("/v1/cases", '{"problem": "PROBLEM", "referense": "x"}', 422, "referense"),
        ("/v1/cases", r'{"problem": "PROBLEM", "reference": "a\u0000"}', 422, "reference"),
        ("/v1/cases", r'{"problem": "PROBLEM", "reference": "\ud800"}', 422, "reference"),
        ("/v1/cases", '{"problem": "PROBLEM", "values": {"height": 1}}', 422, "values.height"),
        ("/v1/cases", '{"problem": "PROBLEM", "values": {"age": NaN}}', 422, "values.age"),
        ("/v1/cases", '{"problem": "PROBLEM", "values": {"age": 1, "age": 2}}', 422, "body"),
        ("/v1/cases", '{"problem": "PROBLEM", "supersedes": "x"}', 404, "supersedes"),
        pytest.param(
            "/v1/cases", '{"problem": "' + "x" * 1_000_000 + '"}', 413, "body", id="large"
        ),
        pytest.param(
            "/v1/cases", '{"values": ' + "[" * 40 + "]" * 40 + "}", 422, "values", id="deep"
        ),
        ("/v1/cases/nobody/results", '{"attribute": "age", "value": 1}', 404, "case_id"),
        ("/v1/cases/a%00b/results", '{"attribute": "age", "value": 1}', 422, "case_id"),
        ("/v1/cases/CASE/results", '{"attribute": "height", "value": 1}', 422, "attribute"),
        ("/v1/cases/CASE/results", '{"attribute": "age", "value": 1e999}', 422, "value"),
        ("/v1/cases/CASE/results", '{"attribute": "age", "value": "old"}', 422, "value"),
        ("/v1/cases/CASE/results", '{"attribute": "age", "value": {}}', 422, "value"),
        ("/v1/cases/CASE/results", '{"attribute": "colour", "value": 3}', 422, "value"),
        (
            "/v1/cases/CASE/results",
            '{"attribute": "age", "value": 1, "status": "F"}',
            422,
            "status",
        ),
        (
            "/v1/cases/CASE/results",
            '{"attribute": "age", "value": 1, "order_id": "x"}',
            422,
            "order_id",
        ),
        (
            "/v1/cases/CASE/results",
            '{"attribute": "age", "value": 1, "observed_at": "2030-01-01T25:00"}',
            422,
            "observed_at",
        ),
        pytest.param("/v1/results", json.dumps({"items": [{}] * 1001}), 413, "items", id="batch"),
        ("/v1/cases/CASE/label", '{"label": "ill", "reason": "x"}', 422, "label"),
        ("/v1/cases/CASE/cancel", '{"reason": " "}', 422, "reason"),
        ("/v1/problems/PROBLEM/models", "not a model", 422, None),
    ],
)
def test_a_bad_request_gets_a_problem_document_that_names_the_field(
    service, problem, path, body, status, field
):
    case = service.open(problem)
    answer = service.http.post(
        path.replace("CASE", case["id"]).replace("PROBLEM", problem),
        content=body.replace("PROBLEM", problem),
    )
    assert (answer.status_code, answer.json().get("field")) == (status, field)
    assert answer.headers["content-type"] == "application/problem+json"
    assert service.settled(case["id"]) == case


def test_a_large_body_without_a_stated_length_is_refused(service):
    assert service.http.post("/v1/cases", content=iter([b" " * 600_000] * 2)).status_code == 413


def test_a_number_beyond_what_json_hashing_takes_is_stored(service, problem):
    assert service.open(problem, values={"age": 10**30 + 1})["values"] == {"age": 1e30}


def test_a_batch_gets_an_answer_for_each_item(service, problem):
    case = service.open(problem, reference="S-1")
    items = [
        {"case_id": case["id"], "attribute": "age", "value": 50},
        {"problem": problem, "reference": "S-1", "values": {"iron": "<2", "scan": None}},
        {"order_id": open_orders(case)[1]["id"], "attribute": "colour", "value": "RED"},
        {"problem": problem, "reference": "S-2", "attribute": "age", "value": 50},
        {"case_id": case["id"], "attribute": "glucose", "value": "1,234"},
        "nonsense",
    ]
    assert [a["status"] for a in service.post("/v1/results", items=items)["items"]] == [
        "accepted"
    ] * 3 + ["held"] * 3
    assert service.settled(case["id"])["values"] == {
        "age": 50,
        "iron": "<2",
        "scan": None,
        "colour": "red",
    }


def test_a_result_that_comes_before_its_case_is_part_of_the_opening(service, problem):
    service.post(
        "/v1/results",
        items=[{"problem": problem, "reference": "S-1", "attribute": "scan", "value": 2}],
    )
    assert "no case has the reference" in service.held(problem=problem)[0]["reason"]
    case = service.open(problem, reference="S-1")
    assert (case["values"], case["spent"], len(case["orders"])) == ({"scan": 2}, "0.00", 4)
    assert service.held(problem=problem) == []


def test_a_result_held_for_too_long_waits_for_a_person(service, problem):
    (answer,) = service.post(
        "/v1/results", items=[{"problem": problem, "reference": "S-1", "values": {"scan": 2}}]
    )["items"]
    service.sql(
        "UPDATE held SET received_at = now() - interval '8 days' WHERE id = %s", answer["held_id"]
    )
    case = service.open(problem, reference="S-1")
    assert case["values"] == {}
    assert service.post(f"/v1/held/{answer['held_id']}/resubmit")["status"] == "applied"
    assert service.settled(case["id"])["values"] == {"scan": 2}


def test_results_that_race_their_cases_are_all_applied(service, problem):
    def send(number):
        about = {"problem": problem, "reference": f"S-{number // 2}"}
        service.post("/v1/cases", **about) if number % 2 else service.post(
            "/v1/results", items=[about | {"values": {"age": 5}}]
        )

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(send, range(80)))
    until(
        lambda: [case.values for case in service.client.cases(problem=problem)] == [{"age": 5}] * 40
    )


def test_a_held_result_can_be_repaired_once_or_discarded(service, problem):
    case = service.open(problem)
    message = {"case_id": case["id"], "attribute": "age", "value": "6O"}
    one, two = (
        f"/v1/held/{a['held_id']}"
        for a in service.post("/v1/results", items=[message] * 2)["items"]
    )
    attempts = [
        service.http.post(f"{one}/resubmit", json={"message": message | {"value": v}})
        for v in ("6O", 60, 60)
    ]
    assert [attempt.status_code for attempt in attempts] == [422, 200, 409]
    assert service.post(f"{two}/discard", reason="typed twice")["message"] == message
    assert (service.settled(case["id"])["values"], service.held(problem=problem)) == (
        {"age": 60},
        [],
    )


def test_a_case_that_workers_cannot_read_is_set_aside_and_loses_nothing(service, problem):
    broken, sound = service.open(problem), service.open(problem)
    ((state,),) = service.sql("SELECT state FROM cases WHERE id = %s", broken["id"])
    service.sql("UPDATE cases SET state = '{}' WHERE id = %s", broken["id"])
    service.post(
        "/v1/results", items=[{"case_id": case["id"], "values": ROW} for case in (broken, sound)]
    )
    assert service.settled(sound["id"])["label"] == "sick"
    until(
        lambda: service.sql(
            "SELECT 1 FROM inbox WHERE case_id = %s AND fault IS NOT NULL", broken["id"]
        )
    )
    service.sql("UPDATE cases SET state = %s WHERE id = %s", state, broken["id"])
    assert [case.id for case in service.client.cases(problem=problem, set_aside=True)] == [
        broken["id"]
    ]
    assert service.act(broken, "retry")["label"] == "sick"


def test_a_case_with_an_unreadable_input_can_be_cancelled_and_keeps_its_reference(service, problem):
    case = service.open(problem, reference="S-1")
    service.sql(
        "INSERT INTO inbox (case_id, problem, actor, input, fault) "
        "VALUES (%s, %s, 'system', %s, 'unreadable')",
        *(case["id"], problem, '{"kind": "unheard of"}'),
    )
    try:
        again = service.http.post("/v1/cases", json={"problem": problem, "reference": "S-1"})
        cancel = service.http.post(f"/v1/cases/{case['id']}/cancel", json={"reason": "damaged"})
    finally:
        service.sql("DELETE FROM inbox WHERE case_id = %s", case["id"])
    assert (again.status_code, cancel.status_code) == (409, 202)


def test_a_case_whose_state_is_damaged_can_be_reworked(service, problem):
    case = service.open(problem, reference="S-1")
    ((state,),) = service.sql("SELECT state FROM cases WHERE id = %s", case["id"])
    service.sql("UPDATE cases SET state = '{}' WHERE id = %s", case["id"])
    try:
        service.open(problem, reference="S-1", supersedes=case["id"])
        until(lambda: service.sql("SELECT fault FROM inbox WHERE case_id = %s", case["id"])[0][0])
    finally:
        service.sql("UPDATE cases SET state = %s WHERE id = %s", state, case["id"])
    assert service.act(case, "retry")["status"] == "cancelled"

"""`?wait=` on a POST, and requests that share a commit."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import psycopg

from probewise.broker import RESULTS
from probewise.client import Client
from tests.support.service import ROW, cloud_event, until


def post(service, path, headers=None, wait=60, **body):
    return service.http.post(path, params={"wait": wait}, json=body, headers=headers)


def together(service, requests):
    """Each is (path, body, headers). They are sent at once, so that most share a batch."""

    async def send_all():
        async with httpx.AsyncClient(
            base_url=service.stack.url, headers=service.http.headers, timeout=90
        ) as http:
            return await asyncio.gather(
                *(http.post(path, json=body, headers=headers) for path, body, headers in requests)
            )

    return asyncio.run(send_all())


def test_each_post_about_a_case_can_wait_for_what_comes_of_it(service, problem):
    opened = post(service, "/v1/cases", problem=problem)
    case = opened.json()
    path = f"/v1/cases/{case['id']}"
    assert (opened.status_code, opened.headers["location"]) == (201, path)
    assert (case["status"], len(case["orders"])) == ("waiting", 5)
    answer = post(service, f"{path}/results", attribute="age", value=61).json()
    assert (answer["status"], answer["case"]["values"]) == ("accepted", {"age": 61})
    rest = {name: value for name, value in ROW.items() if name != "age"}
    items = [{"case_id": case["id"], "values": rest}, {"reference": "nobody", "values": rest}]
    used, held = post(service, "/v1/results", items=items).json()["items"]
    assert (used["case"]["label"], held["status"], "case" in held) == ("sick", "held", False)
    assert post(service, f"{path}/label", label="well", reason="Seen.").json()["label"] == "well"
    assert "case" not in service.post(f"{path}/results", attribute="age", value=61)


def test_a_repeat_may_wait_otherwise_and_gets_the_case_as_it_is_now(service, problem):
    case, key = service.open(problem), {"Idempotency-Key": "once"}
    path = f"/v1/cases/{case['id']}/results"
    service.http.post(path, json={"attribute": "age", "value": 61}, headers=key)
    service.result(case, attribute="scan", value=2.9)
    again = post(service, path, key, attribute="age", value=61)
    assert again.headers["idempotent-replayed"] == "true"
    assert again.json()["case"]["values"] == {"age": 61, "scan": 2.9}
    assert len(service.history(case, "result")) == 2


def test_a_wait_that_runs_out_is_still_a_success(service, problem):
    case = service.open(problem)
    with psycopg.connect(service.stack.owner_database_url) as connection:
        connection.execute("SELECT FROM cases WHERE id = %s FOR NO KEY UPDATE", [case["id"]])
        answer = post(service, f"/v1/cases/{case['id']}/results", wait=0.05, values=ROW)
    assert (answer.status_code, answer.json()["case"]["status"]) == (202, "deciding")
    assert service.settled(case["id"])["label"] == "sick"


def test_the_client_takes_one_request_a_step(service, problem):
    methods = []
    with Client(service.stack.url, service.stack.api_key) as client:
        client._http.event_hooks["request"] = [lambda request: methods.append(request.method)]
        assert client.run(problem, "S-1", ROW.get).label == "sick"
    assert methods == ["POST"] * 6


def test_requests_that_come_together_keep_their_own_senders_and_answers(service, problem, name):
    service.publish(name)
    stranger = {"Authorization": f"Bearer {service.key('instrument', problems=[name])}"}
    paths = [f"/v1/cases/{service.open(problem)['id']}/results" for _ in range(4)]
    age = {"attribute": "age", "value": 61}
    expected_and_sent = [
        (202, (paths[0], age, {})),
        (422, (paths[1], {"attribute": "age", "value": "old"}, {})),
        (404, (paths[2], age, stranger)),
        (401, (paths[2], age, {"Authorization": "Bearer wrong"})),
        *[(202, (paths[3], age, {"Idempotency-Key": "twins"}))] * 4,
        *[
            (201, ("/v1/cases", {"problem": name, "reference": f"R{n}"}, stranger))
            for n in range(8)
        ],
    ]
    rivals = [("/v1/cases", {"problem": problem, "reference": "one"}, {})] * 4
    answers = together(service, [sent for _, sent in expected_and_sent] + rivals)
    statuses = [answer.status_code for answer in answers]
    assert statuses[:-4] == [status for status, _ in expected_and_sent]
    assert sorted(statuses[-4:]) == [201, 409, 409, 409]
    assert [a.json()["reference"] for a in answers[8:16]] == [f"R{n}" for n in range(8)]
    cases = [service.settled(path.split("/")[3]) for path in paths]
    assert [len(service.history(case, "result")) for case in cases] == [1, 0, 0, 1]
    opened = service.history(service.settled(answers[8].json()["id"]), "opened")
    assert opened[0]["actor"].startswith("key:instrument-")


def test_a_request_that_waits_for_a_lock_holds_up_no_other(service, problem):
    with ThreadPoolExecutor() as pool, psycopg.connect(service.stack.owner_database_url) as other:
        other.execute(
            "INSERT INTO case_references VALUES ('locked', %s, gen_random_uuid())", [problem]
        )
        blocked = pool.submit(service.open, problem, reference="locked")
        until(
            lambda: service.sql(
                "SELECT 1 FROM pg_locks WHERE locktype = 'transactionid' AND NOT granted"
            )
        )
        assert (service.open(problem)["status"], blocked.done()) == ("waiting", False)
        other.rollback()
        assert blocked.result(60)["status"] == "waiting"


def test_openings_and_results_in_one_batch_count_in_their_order(service, problem):
    def opening(reference, **more):
        data = {"problem": problem, "reference": reference, **more}
        return cloud_event(data, type="probewise.open")

    def age(reference, value):
        return cloud_event({"problem": problem, "reference": reference, "values": {"age": value}})

    old = service.open(problem, reference="A")
    events = [age("A", 1), opening("B"), opening("A", supersedes=old["id"]), age("A", 2)]
    events += [opening("C"), age("B", 3), opening("D"), opening("C"), age("D", 4)]
    with service.redis.pipeline() as pipeline:  # one transaction, and so one batch
        for event in events:
            pipeline.xadd(RESULTS, {"event": json.dumps(event)})
        receipts = list(map(service.receipt, pipeline.execute()))
    assert [n for n, receipt in enumerate(receipts) if receipt["status"] != "accepted"] == [7]
    cases = [service.settled(receipts[n]["case_id"]) for n in (0, 2, 1, 6)]
    assert [case["values"] for case in cases] == [{"age": n} for n in (1, 2, 3, 4)]

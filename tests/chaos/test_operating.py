"""Backlogs, outages, shutdowns and backups, on a stack that these tests may disturb."""

import asyncio
import json
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from redis import Redis
from redis.exceptions import NoPermissionError

from probewise.broker import RESULTS
from tests.chaos.producer import PROBLEM, Producer
from tests.conftest import missing, own_service
from tests.support.samples import trained
from tests.support.service import ROW, cloud_event, until

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def service():
    with own_service(
        PROBEWISE_MAX_BACKLOG="300",
        PROBEWISE_BATCH_CASES="20",
        PROBEWISE_STALL_SECONDS="3",
        PROBEWISE_MAX_HELD="5",
    ) as running:
        yield running


@contextmanager
def stopped(service, *names):
    children = [service.stack.children[name] for name in names]
    for child in children:
        child.send(child.stop_signal)
        child.reap(30)
    yield
    for child in children:
        child.start()
    until(service.stack.is_ready)


def checks(service):
    return service.http.get("/readyz").json()["checks"]


def test_a_backlog_is_refused_past_its_limit_and_starves_no_other_problem(service, problem, name):
    service.publish(name)
    with stopped(service, "worker-1"):
        until(lambda: checks(service)["workers"] == "none is running")
        answers = (service.http.post("/v1/cases", json={"problem": problem}) for _ in range(3000))
        refused = next(answer for answer in answers if answer.status_code == 429)
        assert (refused.headers["retry-after"], "PROBEWISE_MAX_BACKLOG" in refused.text) == (
            "2",
            True,
        )
        late = service.post("/v1/cases", problem=name)
        assert service.get(f"/v1/cases/{late['id']}", wait=0.1)["status"] == "deciding"
    opened_at = service.settled(late["id"])["opened_at"]
    assert (
        len(list(service.client.cases(problem=problem, opened_before=opened_at))) <= 20
    )  # one batch of 300
    until(lambda: service.http.post("/v1/cases", json={"problem": problem}).status_code == 201)


def test_a_worker_for_named_problems_leaves_the_others_and_readiness_says_so(
    service, problem, name
):
    service.publish(name)
    with stopped(service, "worker-1"):
        other = service.post("/v1/cases", problem=name)
        worker = service.stack.service("named", "worker", "--problem", problem)
        assert service.finish(service.open(problem))["label"] == "sick"
        until(lambda: checks(service)["workers"].startswith("none serves"))
        assert service.get(f"/v1/cases/{other['id']}")["status"] == "deciding"
        worker.send(signal.SIGTERM)
    assert service.settled(other["id"])["status"] == "waiting"
    service.stack.children.pop("named").reap(30)


def test_a_sender_with_too_many_held_is_refused_and_can_send_the_same_again(service, problem):
    case = service.open(problem)
    good, bad = ({"case_id": case["id"], "values": {name: 61}} for name in ("age", "weight"))
    with service.http_as(service.key("instrument")) as http:
        assert http.post("/v1/results", json={"items": [bad] * 5}).status_code == 202
        refused = http.post("/v1/results", json={"items": [good, bad]})
        assert (refused.status_code, "PROBEWISE_MAX_HELD" in refused.text) == (429, True)
        assert service.settled(case["id"])["values"] == {}
        assert service.post("/v1/results", items=[bad])["items"][0]["status"] == "held"
        assert http.post("/v1/results", json={"items": [good]}).status_code == 202

    events = [cloud_event(data, source="noisy") for data in [*[bad] * 6, good]]
    with service.redis.pipeline() as pipeline:
        for event in events:
            pipeline.xadd(RESULTS, {"event": json.dumps(event)})
        entries = pipeline.execute()
    assert service.receipt(entries[6])["status"] == "accepted"
    (refusal,) = service.stream("probewise.refusal")
    assert refusal["data"]["id"] == events[5]["id"]
    assert events[5]["id"] not in [m["data"]["id"] for m in service.stream("probewise.receipt")]
    service.post(f"/v1/held/{service.receipt(entries[0])['held_id']}/discard", reason="Noise.")
    assert service.send(events[5])["status"] == "held"


def test_a_thousand_long_polls_hold_no_connections_and_are_all_woken(service, problem):
    async def poll(case_id):
        reader, writer = await asyncio.open_connection("127.0.0.1", service.http.base_url.port)
        headers = (
            f"Host: test\r\nAuthorization: Bearer {service.stack.api_key}\r\nConnection: close"
        )
        writer.write(f"GET /v1/cases/{case_id}?wait=120 HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        await writer.drain()
        return reader, writer

    async def main():
        with stopped(service, "worker-1"):
            case = service.post("/v1/cases", problem=problem)
            polls = [await poll(case["id"]) for _ in range(1000)]
            service.get("/v1/problems")
            query = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'probewise_service'"
            assert service.sql(query)[0][0] <= 11
        answers = await asyncio.wait_for(
            asyncio.gather(*(reader.read() for reader, _ in polls)), 90
        )
        for _, writer in polls:
            writer.close()
        assert all(b'"status":"waiting"' in answer for answer in answers)

    asyncio.run(main())


def test_readiness_tells_which_part_is_wrong(service):
    with stopped(service, "redis"):
        assert checks(service)["broker"] != "ok"
        until(lambda: checks(service)["workers"] == "stalled")
    with stopped(service, "postgres"):
        assert (checks(service)["database"], service.http.get("/v1/cases").status_code) == (
            "cannot be reached",
            503,
        )
        assert service.http.get("/healthz").status_code == 200
    service.sql("UPDATE alembic_version SET version_num = '9' || version_num")
    assert "newer than this software" in checks(service)["schema"]
    service.sql("UPDATE alembic_version SET version_num = substr(version_num, 2)")


def test_sigterm_answers_the_requests_in_hand_and_workers_exit_cleanly(service, problem):
    api, worker = (service.stack.children[name] for name in ("api", "worker-1"))
    with ThreadPoolExecutor() as pool, stopped(service, "worker-1"):
        assert worker.process.returncode == 0
        case, sent = service.post("/v1/cases", problem=problem), []
        trace = {"trace": lambda event, _: sent.append(event)}
        poll = pool.submit(service.http.get, f"/v1/cases/{case['id']}?wait=120", extensions=trace)
        until(lambda: "http11.receive_response_headers.started" in sent)
        httpx.get(f"{service.stack.url}/healthz")
        api.send(signal.SIGTERM)
        assert poll.result(60).json()["status"] == "deciding"
        api.reap(30)
        api.start()


def test_the_stream_is_trimmed_only_of_what_has_reached_the_inbox(service, problem):
    case = service.open(problem)
    with stopped(service, "postgres"):
        for number in range(450):
            last = service.redis.xadd(
                RESULTS,
                {
                    "event": json.dumps(
                        cloud_event({"attribute": "age", "value": number}, case["id"])
                    )
                },
            )
        until(lambda: service.redis.xpending(RESULTS, "probewise")["pending"])
        assert service.redis.xlen(RESULTS) >= 450
    service.receipt(last)
    until(lambda: service.redis.xlen(RESULTS) <= 100)
    until(
        lambda: (
            service.sql(
                "SELECT count(*) FROM events WHERE case_id = %s AND type = 'result'", case["id"]
            )
            == [(450,)]
        )
    )


def test_an_emptied_redis_gets_open_orders_and_recent_labels_again_under_their_first_ids(
    service, problem
):
    waiting, labelled = (
        service.result(service.open(problem), attribute="age", value=5),
        service.finish(service.open(problem)),
    )
    (label,) = until(lambda: service.stream("probewise.label", labelled))
    service.redis.flushall()
    assert until(lambda: service.stream(case=labelled)) == [label]
    assert [m["id"] for m in service.stream(case=waiting)] == [
        order["id"] for order in waiting["orders"][1:]
    ]


def test_the_acl_file_lets_a_producer_only_add_and_a_consumer_only_read(service):

    for line in (ROOT / "deploy/redis-users.acl").read_text().splitlines()[1:]:
        service.redis.execute_command(
            "ACL", "SETUSER", *line.replace("PASSWORD", "secret").split()[1:]
        )
    producer, consumer = (
        Redis.from_url(f"redis://{user}:secret@{service.stack.redis_url.split('@')[1]}", protocol=2)
        for user in ("producer", "consumer")
    )
    assert service.receipt(producer.xadd(RESULTS, {"event": "{}"}))["status"] == "held"
    assert consumer.xread({"probewise:events": "0"})
    for client, command in (
        (producer, "XRANGE probewise:events - +"),
        (producer, "LPUSH probewise:tasks x"),
        (consumer, "XADD probewise:events * a b"),
    ):
        with pytest.raises(NoPermissionError):
            client.execute_command(*command.split())


def test_a_backup_taken_under_load_restores_and_its_open_cases_finish(service):
    programs, dump = (
        Path(service.stack.children["postgres"].command[0]).parent,
        service.stack.folder / "backup",
    )
    service.publish(PROBLEM, trained("auto"))
    with Producer(service, seed=0) as producer:
        until(lambda: len(producer.finished) > 30)
        subprocess.run(
            [programs / "pg_dump", "-Fc", "-f", dump, service.stack.owner_database_url], check=True
        )
    with stopped(service, "api", "worker-1"):
        service.redis.flushall()
        service.sql(
            "DROP SCHEMA public CASCADE; CREATE SCHEMA public; GRANT USAGE ON SCHEMA public "
            "TO PUBLIC"
        )
        subprocess.run(
            [
                programs / "pg_restore",
                "--exit-on-error",
                "-d",
                service.stack.owner_database_url,
                dump,
            ],
            check=True,
        )
    assert service.command("audit", "accept-restore", "--reason", "A drill.").returncode == 0
    unfinished = [case for case in service.client.cases(problem=PROBLEM) if not case.finished]
    assert unfinished
    for case in unfinished:  # one that had lost a test before the backup may be referred for it
        ended = service.finish(service.settled(case.id), ROW)
        assert ended["label"] or ended["referral"]["cause"] == "missing-test"
    assert service.command("audit", "verify").returncode == 0


def test_several_machines_share_one_postgres_and_one_redis():
    can_isolate = (
        shutil.which("ip")
        and not subprocess.run(
            ["unshare", "--net", "--mount", "true"], capture_output=True
        ).returncode
    )
    if not can_isolate:
        missing("root and iproute2, to make network namespaces")
    command = ["unshare", "--net", "--mount", sys.executable, "-m", "tests.chaos.machines"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=240)
    assert done.stdout == "all cases labelled, and the job done\n", done.stderr

"""Webhooks, to receivers that the tests start on loopback."""

from datetime import UTC, datetime, timedelta

import pytest
from standardwebhooks import Webhook

from probewise.config.targets import check_target
from probewise.errors import InputError
from probewise.worker.deliveries import pause_after
from probewise.worker.webhooks import seconds_to_wait
from tests.conftest import own_service
from tests.support.receiver import receiving
from tests.support.service import ROW, until


@pytest.fixture(scope="module")
def receiver():
    with receiving() as server:
        yield server


@pytest.fixture(scope="module")
def allowing(receiver):
    with own_service(
        PROBEWISE_WEBHOOK_ALLOW=receiver.url, PROBEWISE_DELIVERY_SECONDS="3"
    ) as service:
        yield service


@pytest.mark.slow
def test_messages_are_signed_retried_under_one_id_and_not_delayed_by_a_dead_receiver(
    allowing, receiver, name
):
    kinds = {
        "dead": {},
        "all": {},
        "changes": {"types": ["probewise.label.changed"]},
        "other": {"problems": ["other"]},
    }
    kinds |= dict.fromkeys(("flaky", "moved"), kinds["changes"])
    hooks = {
        path: allowing.post("/v1/webhooks", url=f"{receiver.url}/{path}", **more)
        for path, more in kinds.items()
    }

    def received(path):
        return [
            Webhook(hooks[path]["secret"]).verify(*call)
            for call in receiver.calls.get(f"/hooks/{path}", [])
        ]

    def log(path):
        return allowing.get(f"/v1/webhooks/{hooks[path]['id']}/deliveries")["items"]

    case = allowing.open(allowing.publish(name))
    until(lambda: received("dead"))
    allowing.result(allowing.finish(case), values={"scan": -3, "glucose": 80}, status="corrected")
    until(lambda: len(received("all")) == 7)
    assert received("all") == allowing.stream(case=case)
    assert {delivery["status"] for delivery in log("dead")} == {"pending"}
    until(lambda: [delivery["status"] for delivery in log("flaky")] == ["delivered"])
    assert [attempt[-8:] for attempt in log("flaky")[0]["attempts"]] == [
        "HTTP 500",
        "HTTP 500",
        "HTTP 204",
    ]
    assert len({headers["webhook-id"] for _, headers in receiver.calls["/hooks/flaky"]}) == 1
    assert [message["data"]["previous_label"] for message in received("changes")] == ["sick"]
    assert (
        log("moved")[0]["attempts"][0][-8:],
        "/hooks/target" in receiver.calls,
        received("other"),
    ) == ("HTTP 307", False, [])
    assert hooks["all"]["secret"] not in str(allowing.get("/v1/webhooks")) + str(
        allowing.get("/v1/administration/events")
    )
    assert allowing.http.delete(f"/v1/webhooks/{hooks['dead']['id']}").status_code == 204


@pytest.mark.slow
def test_a_receiver_can_stop_or_pause_its_messages_but_not_hold_an_attempt_open(
    allowing, receiver, name
):
    allowing.publish(name)
    hooks = {
        path: allowing.post("/v1/webhooks", url=f"{receiver.url}/{path}", problems=[name])["id"]
        for path in ("gone", "busy", "dripping")
    }

    def log(path):
        return allowing.get(f"/v1/webhooks/{hooks[path]}/deliveries")["items"]

    case = allowing.open(name)
    attempts = until(lambda: [line for each in log("dripping") for line in each["attempts"]])
    assert attempts[0].endswith("no answer within 3 s")
    assert [len(receiver.calls[f"/hooks/{path}"]) for path in ("gone", "busy")] == [1, 1]
    began, _, answer = log("busy")[0]["attempts"][0].partition(" ")
    wait = datetime.fromisoformat(log("busy")[0]["due_at"]) - datetime.fromisoformat(began)
    assert (answer, wait >= timedelta(seconds=600)) == ("HTTP 429", True)
    stopped = [each["id"] for each in allowing.get("/v1/webhooks")["items"] if each["stopped_at"]]
    assert stopped == [hooks["gone"]]

    allowing.http.post(f"/v1/webhooks/{hooks['gone']}/retry")
    until(lambda: [each["status"] for each in log("gone")] == ["delivered"] * len(case["orders"]))


@pytest.mark.slow
def test_a_label_is_not_tried_again_after_the_message_that_takes_it_back(allowing, receiver, name):
    wanted = {"types": ["probewise.label"], "problems": [allowing.publish(name)]}
    hook = allowing.post("/v1/webhooks", url=f"{receiver.url}/once-down", **wanted)
    allowing.sql("UPDATE webhooks SET paused_until = 'infinity' WHERE id = %s", hook["id"])
    allowing.act(allowing.open(name, values=ROW), "cancel", reason="wrong patient")

    def log():
        found = allowing.get(f"/v1/webhooks/{hook['id']}/deliveries")["items"]
        return [each["status"] for each in found]

    until(lambda: log() == ["pending"] * 2)
    allowing.post(f"/v1/webhooks/{hook['id']}/retry")
    until(lambda: log() == ["delivered"] * 2)
    sent = [Webhook(hook["secret"]).verify(*call) for call in receiver.calls["/hooks/once-down"]]
    assert [each["type"] for each in sent] == ["probewise.label", "probewise.withdrawal"]


@pytest.mark.slow
def test_only_a_cases_latest_label_is_published_again_after_redis_was_emptied(allowing, name):
    case = allowing.open(allowing.publish(name), values=ROW)
    allowing.act(case, "label", label="well", reason="seen")
    until(lambda: not allowing.sql("SELECT FROM outbox"))
    allowing.redis.flushall()
    again = until(lambda: allowing.stream(case=case))
    assert [each["data"]["label"] for each in again] == ["well"]


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("120", 120),
        ("Tue, 01 Jan 2030 00:05:00 GMT", 300),
        ("Mon, 31 Dec 2029 00:00:00 GMT", 0),
        ("9" * 400, 86_400),
        ("soon", 0),
    ],
)
def test_retry_after_is_seconds_or_a_date_and_at_most_a_day(header, seconds):
    assert seconds_to_wait(header, datetime(2030, 1, 1, tzinfo=UTC)) == seconds


def test_messages_that_failed_together_come_back_apart():
    pauses = {pause_after(attempts=4) for _ in range(20)}
    assert (len(pauses), min(pauses) >= 6.4, max(pauses) <= 8) == (20, True, True)


def test_by_default_no_target_is_allowed(service, receiver):
    refused = service.http.post("/v1/webhooks", json={"url": receiver.url})
    assert (refused.status_code, "PROBEWISE_WEBHOOK_ALLOW" in refused.text) == (422, True)


@pytest.mark.parametrize(
    "url",
    [
        "{}0/hooks",
        "{}/hooksmore",
        "{}/hooks/../admin",
        "{}/hooks/%2e%2e/admin",
        "{}/",
        "{}@127.0.0.1/hooks",
        "not a url",
    ],
)
def test_a_target_that_only_looks_like_an_allowed_one_is_refused(receiver, url):
    with pytest.raises(InputError):
        check_target(url.format(receiver.url.removesuffix("/hooks")), receiver.url)

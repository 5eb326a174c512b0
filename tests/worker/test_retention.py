"""Days pass by moving the rows' own times back. A pass of pruning takes place every second."""

import pytest

from tests.conftest import own_service
from tests.support.service import ROW, cloud_event, until

pytestmark = pytest.mark.slow
_TIMES = {
    "feed": "created_at",
    "seen": "created_at",
    "idempotency": "created_at",
    "held": "received_at resolved_at",
    "deliveries": "due_at",
}


@pytest.fixture(scope="module")
def service():
    with own_service(
        PROBEWISE_KEEP_RESOLVED_DAYS="0.0001", PROBEWISE_KEEP_HELD_DAYS="500"
    ) as running:
        yield running


def let_pass(service, days, times=_TIMES):
    for table, columns in times.items():
        changes = ", ".join(f"{name} = {name} - interval '{days} days'" for name in columns.split())
        service.sql(f"UPDATE {table} SET {changes}")


def count(service, rows):
    return service.sql(f"SELECT count(*) FROM {rows}")[0][0]


def feed(service, **params):
    return [(m["type"], m.get("subject")) for m in service.client.items("/v1/events", **params)]


def test_each_kind_goes_in_its_time_and_what_is_still_needed_stays(service, problem):
    labelled = service.client.run(problem, "done", ROW.get).model_dump()
    waiting = service.result(service.open(problem), attribute="age", value=61, id="first")
    unusable = [service.send(cloud_event({"values": {"x": 1}}, waiting["id"])) for _ in range(2)]
    service.post(f"/v1/held/{unusable[0]['held_id']}/discard", reason="Noise.")
    ((last,),) = service.sql("SELECT max(position) FROM feed")
    cursors = {n: service.get("/v1/events", limit=n)["next"] for n in (2, last - 1, last)}
    service.sql(
        "INSERT INTO webhooks (url, secret, types, position, stopped_at) "
        "VALUES ('', '', '{}', 0, now())"
    )
    service.sql(
        "INSERT INTO deliveries (webhook_id, position, status, due_at) SELECT id, n, status, now() "
        "FROM webhooks, (VALUES (1, 'delivered'), (2, 'failed'), (3, 'pending')) rows (n, status)"
    )
    history = service.history(labelled)

    let_pass(service, 100)  # as if the rows were from before the upgrade, which was yesterday
    let_pass(service, 1, {"retention": "began_at"})
    until(lambda: count(service, "held") == 1)  # so passes do take place
    assert (count(service, "feed"), count(service, "deliveries")) == (last, 3)

    let_pass(service, 100, {"retention": "began_at"})
    kept_in_feed = 1 + 4 + 1  # the pending delivery's, open orders, the last
    until(lambda: (count(service, "feed"), count(service, "idempotency")) == (kept_in_feed, 0))
    assert service.sql("SELECT position FROM deliveries") == [(3,)]
    assert count(service, "seen") == 3
    missed = service.http.get("/v1/events", params={"after": cursors[2]})
    assert (missed.status_code, missed.json()["resume_after"]) == (409, int(cursors[last - 1]))
    kept = [("probewise.receipt", waiting["id"])]
    assert feed(service) == feed(service, after=cursors[last - 1]) == kept
    service.redis.flushall()
    assert len(until(lambda: service.stream("probewise.order", waiting))) == 4

    service.finish(waiting)
    assert until(lambda: feed(service, after=cursors[last])) == [("probewise.label", waiting["id"])]
    let_pass(service, 450, _TIMES | {"retention": "began_at"})
    until(lambda: (count(service, "feed"), count(service, "seen"), service.held()) == (2, 0, []))
    discarded = service.get("/v1/administration/events")["items"][-1]
    assert (discarded["actor"], discarded["data"]["held_id"]) == (
        "probewise",
        unusable[1]["held_id"],
    )
    assert service.history(labelled) == history

    # The audit would name what this test has faked: a webhook, and the age of the last messages.
    service.sql("DELETE FROM deliveries; DELETE FROM webhooks; UPDATE feed SET created_at = now()")
    verified = service.command("audit", "verify")
    assert verified.returncode == 0, verified.stdout


def test_a_reader_of_a_quiet_problem_is_refused_only_if_it_has_missed_something(service, name):
    quiet, busy = service.publish(name), service.publish(f"{name}-busy")
    for problem in (quiet, busy, busy):
        service.open(problem, values=ROW)
    until(lambda: not count(service, "outbox"))
    with service.http_as(service.key("instrument", problems=[quiet])) as reader:
        cursor = reader.get("/v1/events").json()["next"]

        def after_pruning(case):
            until(lambda: not count(service, "outbox"))
            let_pass(service, 100, _TIMES | {"retention": "began_at"})
            until(lambda: count(service, "feed") == 1)
            assert feed(service) == [("probewise.label", case["id"])]
            return reader.get("/v1/events", params={"after": cursor})

        assert after_pruning(service.open(busy, values=ROW)).json() == {"items": [], "next": None}
        service.open(quiet, values=ROW)
        assert after_pruning(service.open(busy, values=ROW)).status_code == 409

"""One case's trouble stays with that case. See sabotage/sitecustomize.py for the faults."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.conftest import own_service
from tests.support.samples import fit
from tests.support.service import ROW, until

pytestmark = pytest.mark.slow
MOST_EVENTS = 60
NEVER_DECIDED, NEVER_TALLIED, NEVER_STORED, SLOW = -14, -15, -16, 77.5


@pytest.fixture(scope="module")
def service():
    with own_service(
        PYTHONPATH=str(Path(__file__).with_name("sabotage")),
        CHAOS_SLOW_UNITS="1",
        PROBEWISE_DECISION_SECONDS="1.5",
        PROBEWISE_MAX_CASE_EVENTS=str(MOST_EVENTS),
        PROBEWISE_BATCH_SECONDS="0.1",
    ) as running:
        yield running


def one_batch_with(service, problem, age):
    """Five cases that get their results in one transaction. The third has this age."""
    cases = [service.open(problem) for _ in range(5)]
    items = [{"case_id": case["id"], "values": ROW} for case in cases]
    items[2]["values"] = ROW | {"age": age}
    service.post("/v1/results", items=items)
    odd_one = cases.pop(2)
    assert [service.settled(case["id"])["label"] for case in cases] == ["sick"] * 4
    return odd_one


def set_aside(service, case):
    return until(lambda: service.get(f"/v1/cases/{case['id']}")["set_aside"])


def test_a_case_on_which_the_model_never_returns_is_referred(service, problem):
    case = service.settled(one_batch_with(service, problem, NEVER_DECIDED)["id"])
    assert (case["status"], case["flagged"], case["spent"]) == ("referred", True, "43.37")
    assert "PROBEWISE_DECISION_SECONDS" in case["summary"]


def test_cases_that_turn_slow_let_another_problem_through_and_lose_nothing(service, problem, name):
    service.publish(name)
    opened = [service.post("/v1/cases", problem=problem) for _ in range(40)]
    for _ in range(4):  # quick inputs, from which the worker learns to take all 40 at once
        items = [{"case_id": case["id"], "values": {"scan": 2.9}} for case in opened]
        service.http.post("/v1/results?wait=60", json={"items": items})
    other = service.open(name)
    items = [{"case_id": case["id"], "values": ROW | {"age": SLOW}} for case in opened]
    service.post("/v1/results", items=[*items, {"case_id": other["id"], "values": ROW}])
    through_at = service.settled(other["id"])["finished_at"]
    slow = [service.settled(case["id"]) for case in opened]
    assert {(case["status"], case["spent"]) for case in slow} == {("labelled", "43.37")}
    assert sum(case["finished_at"] < through_at for case in slow) < 10


def test_a_case_that_cannot_be_tallied_is_set_aside(service, problem):
    assert "cannot be tallied" in set_aside(
        service, one_batch_with(service, problem, NEVER_TALLIED)
    )
    assert (
        sum(row["charges"] for row in service.get("/v1/spend", problem=problem)["items"]) == 4 * 6
    )


def test_a_case_that_cannot_be_stored_is_set_aside_and_loses_nothing(service, problem):
    service.sql(
        f"ALTER TABLE events ADD CONSTRAINT odd CHECK (strpos(body, ':{NEVER_STORED}}}') = 0)"
    )
    case = one_batch_with(service, problem, NEVER_STORED)
    assert "CheckViolation" in set_aside(service, case)
    service.sql("ALTER TABLE events DROP CONSTRAINT odd")
    assert service.act(case, "retry")["values"] == ROW | {"age": NEVER_STORED}


def test_loading_the_units_may_take_longer_than_a_transaction_may_be_silent(service, name):
    service.publish(name, fit("all", problem={"attributes": {"glucose": {"unit": "mg/dL"}}}))
    case = service.result(service.open(name), attribute="glucose", value=1.1, unit="g/L")
    assert case["values"] == {"glucose": 110}
    refused = service.http.post(
        f"/v1/cases/{case['id']}/results", json={"attribute": "glucose", "value": 1, "unit": "mph"}
    )
    assert (refused.status_code, "cannot be converted" in refused.text) == (422, True)


@pytest.mark.parametrize("seconds", [[300], [300, 0]], ids=["renewing", "giving back"])
def test_leases_do_not_lock_the_results_out(service, problem, seconds):
    case = service.open(problem)
    for lease_seconds in seconds * MOST_EVENTS:
        path = f"/v1/orders/{case['orders'][0]['id']}/lease"
        service.post(path, station="bench", lease_seconds=lease_seconds)
    assert service.finish(service.settled(case["id"]))["label"] == "sick"
    assert (len(service.history(case, "order.claimed")) == 1) == (seconds == [300])


def test_batches_that_come_together_do_not_pass_the_limit_on_events(service, problem):
    case = service.open(problem)

    def post(batch):
        about = {"case_id": case["id"], "attribute": "age"}
        items = [about | {"value": 10 * batch + n, "id": f"{batch}.{n}"} for n in range(10)]
        return service.post("/v1/results", items=items)["items"]

    with ThreadPoolExecutor(8) as pool:
        answers = [answer for batch in pool.map(post, range(8)) for answer in batch]
    accepted = [answer for answer in answers if answer["status"] == "accepted"]
    # The last result that has room may bring a charge, a decision and an order with it.
    assert MOST_EVENTS / 2 < service.settled(case["id"])["sequence"] <= MOST_EVENTS + 3
    assert len(service.history(case, "result")) == len(accepted)
    held = service.held(problem=problem)
    assert len(held) == 80 - len(accepted)
    assert all("PROBEWISE_MAX_CASE_EVENTS" in message["reason"] for message in held)

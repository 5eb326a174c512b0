"""Who may do what."""

import re
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from fastapi import APIRouter

from probewise.api.app import ROUTERS
from probewise.api.guard import GuardedRoute
from probewise.connectors import routers as connectors
from tests.service.driver import ROW, until

ROUTES = [
    (method, route)
    for router in [*ROUTERS, *connectors.ROUTERS]
    for route in router.routes
    for method in route.methods
]
OPEN = {"/healthz", "/readyz"}


def test_a_route_that_declares_no_roles_cannot_be_added(service):
    with pytest.raises(TypeError, match="who may call it"):
        APIRouter(route_class=GuardedRoute).get("/new")(lambda: None)
    described = service.get("/openapi.json")["paths"]
    assert all("x-roles" in operation for path in described.values() for operation in path.values())
    assert all(isinstance(route, GuardedRoute) for _, route in ROUTES)


@pytest.mark.parametrize("role", [None, "admin", "operator", "instrument", "auditor", "metrics"])
def test_every_route_lets_in_only_the_roles_that_it_declares(service, role):
    allowed = set()
    with service.http_as(service.key(role) if role else "wrong") as client:
        for method, route in ROUTES:
            status = client.request(method, re.sub(r"{[\w:]+}", "1", route.path)).status_code
            expected = route.path in OPEN or role in route.declared["x-roles"]
            assert (status not in (401, 403)) == expected, (method, route.path)
            assert status < 500
            allowed |= {(method, route.path)} if expected and route.path not in OPEN else set()
    if role == "auditor":
        assert {method for method, _ in allowed} == {"GET"}
    if role == "instrument":
        assert not {("GET", "/v1/cases/{case_id}/events"), ("GET", "/v1/cases")} & allowed
    if role in (None, "metrics"):
        assert allowed == ({("GET", "/metrics")} if role else set())


def test_an_instrument_cannot_read_history_through_the_past_of_a_case(service, problem):
    with service.http_as(service.key("instrument")) as client:
        assert (
            client.get(
                f"/v1/cases/{service.open(problem)['id']}", params={"at": "2999-01-01T00:00:00Z"}
            ).status_code
            == 403
        )


def test_a_key_that_is_limited_to_a_problem_reaches_nothing_of_another(service, problem, name):
    other = service.open(problem, reference="S-1")
    until(lambda: service.stream(case=other))
    with service.http_as(service.key("admin", problems=[service.publish(name)])) as client:
        for path in (
            f"/v1/cases/{other['id']}",
            f"/v1/cases/{other['id']}/events",
            f"/v1/problems/{problem}",
            f"/v1/problems/{problem}/models/1/file",
        ):
            assert client.get(path).status_code == 404
        for path in ("/v1/cases", "/v1/orders", "/v1/events", "/v1/held", "/v1/spend"):
            assert client.get(path).json()["items"] == []
        assert client.post("/v1/cases", json={"problem": problem}).status_code == 404
        assert (
            client.post(f"/v1/cases/{other['id']}/results", json={"values": ROW}).status_code == 404
        )
        assert client.post("/v1/keys", json={"name": name, "role": "admin"}).status_code == 403
        early = {"problem": problem, "reference": "S-2", "values": ROW}
        answers = client.post(
            "/v1/results", json={"items": [early, early | {"reference": "S-1"}]}
        ).json()["items"]
        assert [(answer["status"], answer["case_id"]) for answer in answers] == [("held", None)] * 2
    assert service.open(problem, reference="S-2")["values"] == {}


def test_a_key_stops_working_when_it_is_revoked_or_expires(service, name):
    made = service.command("keys", "create", name, "--role", "auditor")
    with service.http_as(made.stdout.strip()) as client:
        assert client.get("/v1/cases").status_code == 200
        assert service.command("keys", "revoke", name).returncode == 0
        assert client.get("/v1/cases").status_code == 401
    with service.http_as(
        service.key("auditor", expires_at=(datetime.now(UTC) - timedelta(seconds=1)).isoformat())
    ) as client:
        assert client.get("/v1/cases").status_code == 401
    assert httpx.get(f"{service.stack.url}/metrics").headers["www-authenticate"] == "Bearer"


def test_a_key_is_shown_once_and_is_in_no_table_or_log(service, name):
    answers = [
        service.http.post(
            "/v1/keys", json={"name": name, "role": "metrics"}, headers={"Idempotency-Key": name}
        )
        for _ in range(2)
    ]
    secret = answers[0].json()["key"]
    assert (answers[1].status_code, "key" in answers[1].json()) == (201, False)
    for table in ("api_keys", "events", "idempotency"):
        rows = str(service.sql(f"SELECT * FROM {table}"))
        assert name in rows
        assert secret not in rows
    for log in (service.stack.folder / "logs").iterdir():
        assert not {secret, service.stack.api_key} & set(re.findall(r"pw_[\w-]+", log.read_text()))

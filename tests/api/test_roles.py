"""Who may do what."""

import re
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from fastapi import APIRouter

from probewise.api.app import ROUTERS
from probewise.api.guard import GuardedRoute
from probewise.connectors import routers as connectors
from probewise.console import pages
from tests.support.service import ROW, cloud_event, until

# Who besides an admin may call each route: (o)perator, (i)nstrument, (a)uditor, (m)etrics.
# A star means that the key must not be limited to some problems.
MATRIX = """
POST    /v1/cases                                       o i
GET     /v1/cases                                       o   a
GET     /v1/cases/{case_id}                             o i a
GET     /v1/cases/{case_id}/events                      o   a
POST    /v1/cases/{case_id}/results                     o i
POST    /v1/cases/{case_id}/outcome                     o i
POST    /v1/cases/{case_id}/label                       o
POST    /v1/cases/{case_id}/orders                      o
POST    /v1/cases/{case_id}/confirm                     o
POST    /v1/cases/{case_id}/cancel                      o
POST    /v1/cases/{case_id}/retry                       o
POST    /v1/results                                     o i
POST    /v1/outcomes                                    o i
GET     /v1/outcomes                                    o   a
GET     /v1/orders                                      o i a
POST    /v1/orders/claim                                o i
POST    /v1/orders/{order_id}/lease                     o i
POST    /v1/station-reports                             o i
GET     /v1/problems/{name}/in-force                    o i
GET     /v1/problems/{name}/suspects                    o   a
GET     /v1/held                                        o   a
POST    /v1/held/{held_id}/resubmit                     o
POST    /v1/held/{held_id}/discard                      o
GET     /v1/events                                      o i a
GET     /v1/spend                                       o   a
GET     /v1/problems                                    o i a
GET     /v1/problems/{name}                             o i a
PATCH   /v1/problems/{name}
POST    /v1/problems/{name}/availability                o
GET     /v1/problems/{name}/revisions/{revision}        o   a
GET     /v1/problems/{name}/savings                     o   a
GET     /v1/problems/{name}/shadow                      o   a
GET     /v1/problems/{name}/roll-out                    o   a
GET     /v1/problems/{name}/training-table              o   a
GET     /v1/problems/{name}/models                      o   a
POST    /v1/problems/{name}/models
POST    /v1/problems/{name}/models/{version}/activate
POST    /v1/problems/{name}/models/{version}/shadow
DELETE  /v1/problems/{name}/models/{version}/shadow
POST    /v1/problems/{name}/models/{version}/signatures o
GET     /v1/problems/{name}/models/{version}/file           a
GET     /v1/problems/{name}/models/{version}/comparison o   a
POST    /v1/jobs                                        o   a
GET     /v1/jobs                                        o   a
GET     /v1/jobs/{job_id}                               o   a
POST    /v1/jobs/{job_id}/cancel                        o   a
PUT     /v1/jobs/{job_id}/history                           a
GET     /v1/jobs/{job_id}/file                          o   a
GET     /v1/keys                                            a   *
POST    /v1/keys                                                *
POST    /v1/keys/{name}/revoke                                  *
GET     /v1/webhooks                                            *
POST    /v1/webhooks                                            *
DELETE  /v1/webhooks/{webhook_id}                               *
GET     /v1/webhooks/{webhook_id}/deliveries                a   *
POST    /v1/webhooks/{webhook_id}/retry                         *
GET     /v1/administration/events                           a   *
GET     /v1/checkpoints                                     a
GET     /v1/checkpoints/latest                              a
GET     /metrics                                        o   a m *
POST    /hl7                                            o i
GET     /hl7/orders                                     o i a
GET     /hl7/orders/{order_id}                          o i a
POST    /openhtf                                        o i
POST    /fhir                                           o i
POST    /fhir/Bundle                                    o i
POST    /fhir/Observation                               o i
GET     /fhir/Observation                               o i a
GET     /fhir/Observation/{id}                          o i a
PUT     /fhir/Observation/{id}                          o i
GET     /fhir/metadata                                  o i a
GET     /fhir/ServiceRequest                            o i a
GET     /fhir/ServiceRequest/{order_id}                 o i a
GET     /fhir/DiagnosticReport                          o   a
GET     /fhir/DiagnosticReport/{case_id}                o i a
GET     /fhir/{rest:path}                               o i
POST    /fhir/{rest:path}                               o i
PUT     /fhir/{rest:path}                               o i
DELETE  /fhir/{rest:path}                               o i
"""
CONSOLE_MATRIX = """
GET     /                                               o i a m
GET     /cases                                          o   a
GET     /cases/{case_id}                                o   a
POST    /cases/{case_id}/outcome                        o i
POST    /cases/{case_id}/{action}                       o
GET     /review                                         o   a
GET     /scan                                           o i a
POST    /scan                                           o i
GET     /worklist                                       o i a
POST    /worklist                                       o i
GET     /worklist/{case_id}                             o i a
POST    /worklist/{case_id}                             o i
POST    /orders/{order_id}/claim                        o i
GET     /held                                           o   a
POST    /held/{held_id}/resubmit                        o
POST    /held/{held_id}/discard                         o
GET     /terms                                          o   a
GET     /terms/{name}                                   o   a
POST    /terms/{name}
POST    /terms/{name}/availability                      o
GET     /models                                         o   a
POST    /models
GET     /models/{name}/{version}                        o   a
POST    /models/{name}/{version}/activate
GET     /models/{name}/{version}/report                 o   a
GET     /models/{name}/{version}/shadow                 o   a
GET     /models/{name}/{version}/shadow/report          o   a
POST    /models/{name}/{version}/shadow
POST    /models/{name}/{version}/signatures             o
POST    /models/{name}/{version}/live-share
GET     /what-if                                        o   a
GET     /jobs                                           o   a
POST    /jobs                                           o   a
POST    /jobs/{job_id}/cancel                           o   a
GET     /jobs/{job_id}/file                             o   a
POST    /jobs/{job_id}/publish
POST    /sign-out                                       o i a m
"""
WITHOUT_A_KEY = {
    ("GET", "/healthz"),
    ("GET", "/readyz"),
    ("GET", "/sign-in"),
    ("POST", "/sign-in"),
    ("GET", "/static/{path:path}"),
}
ROLES = ["admin", "operator", "instrument", "auditor", "metrics"]
ROUTES = [
    route for router in [*ROUTERS, *connectors.ROUTERS, *pages.ROUTERS] for route in router.routes
]


def rows_of(matrix):
    lines = map(str.split, matrix.strip().splitlines())
    return {(method, path): marks for method, path, *marks in lines}


def let_in(client, matrix, **options):
    """The routes that do not turn the client away."""
    admitted = set()
    for method, path in rows_of(matrix):
        status = client.request(method, re.sub(r"{[\w:]+}", "1", path), **options).status_code
        assert status < 500, (method, path)
        if status not in (401, 403):
            admitted.add((method, path))
    return admitted


def allowed(role, matrix):
    return {
        route for route, marks in rows_of(matrix).items() if role == "admin" or role[0] in marks
    }


def test_a_route_that_declares_no_roles_cannot_be_added(service):
    with pytest.raises(TypeError, match="who may call it"):
        APIRouter(route_class=GuardedRoute).get("/new")(lambda: None)
    described = service.get("/openapi.json")["paths"]
    assert all("x-roles" in operation for path in described.values() for operation in path.values())
    assert all(isinstance(route, GuardedRoute) for route in ROUTES)


def test_the_matrix_has_every_route():
    served = {(method, route.path) for route in ROUTES for method in route.methods}
    assert served == {*rows_of(MATRIX), *rows_of(CONSOLE_MATRIX), *WITHOUT_A_KEY}


@pytest.mark.slow
@pytest.mark.parametrize("role", ROLES)
def test_each_role_is_let_in_where_the_matrix_says(service, role):
    key = service.key(role)
    with service.http_as(key) as client:
        assert let_in(client, MATRIX) == allowed(role, MATRIX)
    with httpx.Client(base_url=service.stack.url) as browser:
        token = re.compile(r'name="csrf" value="(\w+)"')
        browser.post(
            "/sign-in", data={"csrf": token.search(browser.get("/sign-in").text)[1], "key": key}
        )
        form = {"csrf": token.search(browser.get("/", follow_redirects=True).text)[1]}
        assert let_in(browser, CONSOLE_MATRIX, data=form) == allowed(role, CONSOLE_MATRIX)


def test_a_wrong_key_is_let_in_nowhere(service):
    with service.http_as("wrong") as client:
        assert let_in(client, MATRIX) == set()


def test_a_limited_key_is_kept_from_what_is_about_all_problems(service):
    with service.http_as(service.key("admin", problems=["1"])) as client:
        kept_out = rows_of(MATRIX).keys() - let_in(client, MATRIX)
    assert kept_out == {route for route, marks in rows_of(MATRIX).items() if "*" in marks}


def test_only_an_operator_cancels_a_case_by_superseding_it_under_another_reference(
    service, problem
):
    named, unnamed = service.open(problem, reference="S-1"), service.open(problem)
    labelled = service.finish(service.open(problem, reference="S-2"))

    def supersede(client, case, reference):
        body = {"problem": problem, "reference": reference, "supersedes": case["id"]}
        status = client.post("/v1/cases", json=body).status_code
        return status, service.settled(case["id"])["status"]

    on_the_stream = {"problem": problem, "supersedes": named["id"]}
    assert service.send(cloud_event(on_the_stream, type="probewise.open"))["status"] == "held"
    with service.http_as(service.key("instrument")) as instrument:
        assert supersede(instrument, named, "other") == (403, "waiting")
        assert supersede(instrument, named, None) == (403, "waiting")
        assert supersede(instrument, unnamed, None) == (403, "waiting")
        assert supersede(instrument, labelled, "S-2b") == (201, "labelled")
        assert supersede(instrument, named, "S-1") == (201, "cancelled")
    with service.http_as(service.key("operator")) as operator:
        assert supersede(operator, unnamed, "other") == (201, "cancelled")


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
    assert (service.held(problem=problem), len(service.held(problem=name))) == ([], 2)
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

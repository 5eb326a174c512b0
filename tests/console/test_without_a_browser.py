"""The console's guard, and its forms as a browser without scripts sends them."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import httpx

from tests.support.samples import clinic, records, trained
from tests.support.service import open_orders, until


@contextmanager
def signed_in(service, role="operator"):
    """Yields the client, and a function that posts a form."""
    with httpx.Client(base_url=service.stack.url, timeout=60) as client:

        def post(path, fields):
            token = re.search(r'name="csrf" value="(\w+)"', client.get("/sign-in").text)[1]
            return client.post(path, data={"csrf": token, **fields})

        post("/sign-in", {"key": service.key(role)})
        yield client, post


def test_the_session_is_guarded_by_its_cookie_its_token_and_its_key(service, problem, name):
    case, key = service.open(problem), service.post("/v1/keys", name=name, role="operator")["key"]
    with httpx.Client(base_url=service.stack.url) as client:

        def token(path):
            return re.search(r'name="csrf" value="(\w+)"', client.get(path).text)[1]

        assert client.post("/sign-in", data={"key": key}).status_code == 403
        signed_in = client.post(
            "/sign-in", data={"key": key, "csrf": token("/sign-in"), "next": "//elsewhere.example"}
        )
        assert signed_in.headers["location"] == "/"
        assert re.search("HttpOnly.*SameSite=lax", signed_in.headers["set-cookie"])
        assert key not in signed_in.headers["set-cookie"]
        assert (
            client.post(
                f"/cases/{case['id']}/cancel", data={"reason": "x", "csrf": "wrong"}
            ).status_code
            == 403
        )
        assert (
            client.post(f"/models/{problem}/1/activate", data={"csrf": token("/")}).status_code
            == 403
        )
        assert client.get("/v1/cases").status_code == 401
        service.post(f"/v1/keys/{name}/revoke")
        assert client.get("/cases").headers["location"] == "/sign-in?next=%2Fcases"
    assert service.settled(case["id"])["status"] == "waiting"


def test_of_eight_saves_at_the_same_moment_one_counts(service, problem):
    case = service.open(problem)
    (order,) = (each for each in open_orders(case) if each["test"] == "age")
    with signed_in(service) as (_, post), ThreadPoolExecutor(8) as pool:
        forms = [{"order_id": order["id"], "value:age": age} for age in range(30, 38)]
        answers = list(pool.map(lambda form: post("/worklist", form).status_code, forms))
    assert sorted(answers) == [303, *[409] * 7]
    case = service.settled(case["id"])
    assert (case["values"], case["spent"]) == ({"age": 30 + answers.index(303)}, "1.00")


def test_a_form_sent_after_signing_out_says_that_nothing_was_stored(service, problem):
    case = service.open(problem)
    with signed_in(service) as (client, post):
        post("/sign-out", {})
        answer = post(f"/cases/{case['id']}/cancel", {"reason": "x"})
        assert "Nothing was stored" in client.get(answer.headers["location"]).text
    assert service.settled(case["id"]) == case


def test_a_repair_can_be_sent_as_json(service, problem):
    case = service.open(problem, reference="S-1")
    service.post(
        "/v1/results", items=[{"problem": problem, "reference": "S-1", "values": {"a": 1}}]
    )
    (held,) = service.held(problem=problem)
    message = f'{{"case_id": "{case["id"]}", "values": {{"age": 61}}}}'
    with signed_in(service) as (_, post):
        assert post(f"/held/{held['id']}/resubmit", {"message": message}).status_code == 303
    assert service.settled(case["id"])["values"] == {"age": 61}


def test_only_the_consoles_own_files_are_served(service):
    for name in ("console.css", "console.js", "console.svg"):
        assert httpx.get(f"{service.stack.url}/static/{name}").status_code == 200
    assert httpx.get(f"{service.stack.url}/static/%2e%2e/guard.py").status_code == 404


def test_a_model_that_would_drop_a_safeguard_is_activated_only_on_request(service, name, tmp_path):
    service.amend(service.publish(name), fully_tested_share=0.5, prices={"scan": 45})
    trained("all").amend(fully_tested_share=0.1).save(tmp_path / "model")
    service.client.publish(name, tmp_path / "model", activate=False)

    def share():
        return service.get(f"/v1/problems/{name}")["definition"]["fully_tested_share"]

    with signed_in(service, "admin") as (_, post):
        path, form = f"/models/{name}/2/activate", {"form_id": f"activate-{name}-2"}
        asked = post(path, form)
        assert ("share: from 50% to 10%" in asked.text, 'name="own_terms"' in asked.text) == (
            True,
            True,
        )
        assert share() == 0.5
        preview = post(path, form := form | {"own_terms": "yes"}).text
        assert ("scan: from 45.00 to 30.00" in preview, share()) == (True, 0.5)
        stamp = re.search(r'name="confirm"\s+value="([^"]+)"', preview)[1]
        post(path, form | {"confirm": stamp, "reason": "as agreed"})
        assert share() == 0.1


def test_times_and_days_are_shown_in_the_problems_zone(service, problem, name):
    zone = "Etc/GMT+12" if datetime.now(UTC).hour < 11 else "Etc/GMT-14"  # not UTC's date
    service.amend(problem, time_zone=zone)
    case = service.open(problem, reference=name)
    opened = datetime.fromisoformat(service.history(case)[0]["time"]).astimezone(ZoneInfo(zone))
    day = {"problem": problem, "first_day": str(opened.date()), "last_day": str(opened.date())}
    with signed_in(service) as (client, _):
        for page in (client.get(f"/cases/{case['id']}"), client.get("/cases", params=day)):
            assert f"{opened:%Y-%m-%d %H:%M:%S %Z}" in page.text
            assert zone in page.text
        for path in ("/?period=today", "/worklist", "/review", "/held", f"/terms/{problem}"):
            assert client.get(path).status_code == 200


def test_jobs_are_started_and_followed_and_a_retrained_model_is_published(service, problem):
    X, y = clinic(60)
    service.open_many(problem, list(map(str, range(60))), lambda n: records(X)[int(n)])
    told = ({"problem": problem, "reference": str(n), "label": y[n]} for n in range(60))
    service.client.post_outcomes(told)
    service.all_settled(problem)
    with signed_in(service, "admin") as (client, post):
        wrong = post("/jobs", {"kind": "archive", "form_id": "archive", "opened_before": "March"})
        assert (wrong.status_code, "Give a day" in wrong.text) == (422, True)
        assert "name a case" in post("/jobs", {"kind": "bring-back", "form_id": "bring-back"}).text
        asked = {"problem": problem, "version": "1", "opened_before": "2999-01-01"}
        for kind in ("compare", "shadow-report", "roll-out-report", "training-table", "retrain"):
            assert post("/jobs", {"kind": kind, **asked}).status_code == 303
        started = [job for job in service.get("/v1/jobs")["items"] if job["problem"] == problem]
        retraining, table, *_ = map(service.ended, started)
        until(lambda: "Version 1 against version 1" in client.get("/jobs").text)
        shown = client.get("/jobs").text
        assert "Trained all on 60 cases of the service, and no history." in shown
        assert "Exported 60 cases." in shown
        assert client.get(f"/jobs/{table['id']}/file").text.count("\n") == 61
        published = post(f"/jobs/{retraining['id']}/publish", {})
        assert "It is published as" in client.get("/jobs").text
    assert published.headers["location"] == f"/models/{problem}/2"
    model = service.model(problem, 2)
    assert (model["sha256"], model["active"]) == (retraining["result"]["sha256"], False)

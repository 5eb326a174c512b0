"""The console in a real Chromium."""

import re
import shutil

import httpx
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from probewise.console.pages import ROUTERS
from probewise.learn import evaluate
from tests.conftest import missing
from tests.samples import clinic, trained, with_limit, work_up
from tests.service.driver import ROW

NASTY = "<b>x</b>"


@pytest.fixture(scope="module")
def browser():
    found = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    ) or missing("Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found)


@pytest.fixture
def sign_in(browser, service, problem):
    context = browser.new_context(
        base_url=service.stack.url, viewport={"width": 768, "height": 1024}
    )
    page, requests = context.new_page(), []
    page.on("request", lambda request: requests.append(request.url))

    def as_role(role="admin", path="/"):
        page.goto(path)
        page.get_by_label("API key").fill(service.key(role, problems=[problem]))
        page.keyboard.press("Enter")
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        return page

    yield as_role
    context.close()
    assert all(url.startswith(service.stack.url) for url in requests)


def test_a_technician_works_a_case_up_with_the_keyboard_alone(service, problem, sign_in):
    service.open(service.publish(problem, trained()), reference=NASTY)
    page, (ordered, last) = sign_in("instrument"), work_up(trained(), ROW)
    while not page.evaluate("document.activeElement.name?.startsWith('value:')"):
        page.keyboard.press("Tab")
    for test in ordered:
        expect(page.get_by_label(test)).to_be_focused()
        page.keyboard.type(str(ROW[test]))
        page.keyboard.press("Tab")
        with page.expect_navigation():
            page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text(
        re.compile(f"Saved for {NASTY}.\\s+It is labelled {last.label}")
    )


def test_a_mistyped_value_is_explained_and_stores_nothing(service, problem, sign_in):
    case, page = service.open(problem), sign_in("operator", "/worklist?test=age")
    page.get_by_label("age").fill("1,234")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("'1,234' is ambiguous")
    assert service.settled(case["id"]) == case


def test_a_case_is_found_told_and_printed_with_its_reference_as_text(service, problem, sign_in):
    case = service.finish(service.open(service.publish(problem, trained("auto")), reference=NASTY))
    page = sign_in("auditor", "/cases")
    page.get_by_label("Reference or id").fill(NASTY)
    page.keyboard.press("Enter")
    page.get_by_role("link", name=NASTY).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(NASTY)
    expect(page.locator(".timeline > li")).to_have_count(case["sequence"])
    expect(page.locator(".chart circle")).to_have_count(len(case["orders"]) + 1)
    expect(page.get_by_text("Give the label")).to_have_count(0)
    page.emulate_media(media="print")
    expect(page.get_by_role("navigation")).to_be_hidden()
    expect(page.get_by_text("Expected saving").first).to_be_visible()


def test_a_referred_case_is_labelled_from_the_queue_and_the_overview_follows_by_itself(
    service, problem, sign_in
):
    service.amend(problem, mode="refer-everything")
    case, page = service.open(problem, reference="S-1"), sign_in("operator", "/review")
    page.get_by_role("link", name="S-1").click()
    page.get_by_role("combobox", name="Label").select_option("well")
    page.get_by_label("Reason for the label").fill("looks fine")
    page.get_by_role("button", name="Save label").click()
    expect(page.get_by_text("given by a person")).to_be_visible()
    page.goto("/")
    service.act(case, "outcome", label="sick")
    expect(page.get_by_text("1 of 1")).to_be_visible(timeout=30_000)
    card = page.locator("section", has=page.get_by_role("heading", name=f"{problem} model"))
    expect(card).to_contain_text("43.37 so far; today's practice spends 43.37 a case")


def test_a_held_result_is_repaired(service, problem, sign_in):
    service.open(problem, reference="S-1")
    service.post(
        "/v1/results", items=[{"problem": problem, "reference": "S-l", "values": {"age": 61}}]
    )
    page = sign_in("operator", "/held")
    message = page.get_by_label("Message")
    message.fill(message.input_value().replace("S-l", "S-1"))
    page.get_by_role("button", name="Resubmit").click()
    expect(page.get_by_text("Result: age = 61")).to_be_visible()


def test_a_model_is_rolled_back_after_reading_its_report_and_what_if_opens_no_case(
    service, problem, sign_in
):
    service.publish(
        problem,
        trained(),
        evaluation=evaluate(trained(), *clinic(100), policies=["svm-linear", "all"]),
    )
    page = sign_in("admin", "/what-if")
    page.get_by_label("scan").fill("2.9")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text(
        trained().decide({"scan": 2.9}).reasons["summary"]
    )
    page.goto("/models")
    page.get_by_role("link", name="Report").first.click()
    expect(page.get_by_text("The commonest paths")).to_be_visible(timeout=30_000)
    page.go_back()
    page.get_by_role("button", name="Roll back to 1").click()
    expect(page.get_by_role("button", name="Activate 2")).to_be_visible()
    assert list(service.client.cases(problem=problem)) == []


def test_activating_keeps_the_amendments_and_says_that_they_outdate_the_evidence(
    service, problem, sign_in
):
    service.publish(problem, with_limit())
    service.publish(problem, trained())
    service.amend(problem, prices={"scan": 45})
    page = sign_in("admin", "/models")
    page.get_by_role("button", name="Roll back to 2").click()
    expect(page.get_by_role("button", name="Activate 3")).to_be_visible()
    expect(page.get_by_text("no longer current: prices changed")).to_be_visible()
    assert service.get(f"/v1/problems/{problem}")["definition"]["tests"]["scan"]["price"] == "45.00"


@pytest.mark.parametrize("with_data", [False, True])
def test_every_page_is_accessible_and_fits_a_tablet(service, problem, sign_in, with_data):
    paths = [
        "/",
        "/cases",
        "/worklist",
        "/review",
        "/held",
        "/models",
        "/what-if",
        "/cases/none",
        "/sign-in",
    ]
    if with_data:
        service.open(problem, reference=NASTY * 20)
        case = service.result(
            service.finish(service.open(problem)), attribute="scan", status="withdrawn"
        )
        service.post("/v1/results", items=[{"problem": problem, "reference": NASTY, "values": ROW}])
        paths.append(f"/cases/{case['id']}")
    page = sign_in()
    for path in paths:
        page.goto(path)
        results = Axe().run(page)
        assert results.violations_count == 0, (path, results.generate_report())
        assert page.evaluate("document.documentElement.scrollWidth") <= 768, path
        assert page.locator("b", has_text=re.compile("^x$")).count() == 0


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


@pytest.mark.parametrize("role", ["admin", "operator", "instrument", "auditor", "metrics"])
def test_every_page_and_form_lets_in_only_the_roles_that_it_declares(service, role):
    with httpx.Client(base_url=service.stack.url) as client:

        def form():
            return {"csrf": re.search(r'name="csrf" value="(\w+)"', client.get("/sign-in").text)[1]}

        client.post("/sign-in", data=form() | {"key": service.key(role)})
        for route in (route for router in ROUTERS[1:] for route in router.routes):
            (method,) = route.methods
            status = client.request(
                method, re.sub(r"{\w+}", "1", route.path), data=form() if method == "POST" else None
            ).status_code
            assert (status != 403, status < 500) == (role in route.declared["x-roles"], True), (
                route.path
            )
            assert not (role == "auditor" and method == "POST" and status != 403)

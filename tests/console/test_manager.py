"""Changing the terms, replacing a model, searching, and asking what if."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from probewise.learn import AcquisitionClassifier, evaluate
from tests.console.driver import NASTY, press, tile, type_by_hand
from tests.support.programs import planned
from tests.support.samples import clinic, fit, trained, with_limit
from tests.support.service import ROW

pytestmark = pytest.mark.slow
LINES = """(cell) => {
    const range = document.createRange();
    range.selectNodeContents(cell);
    return range.getClientRects().length;
}"""
WELL = {"age": 35, "colour": "green", "glucose": 80, "iron": 20, "scan": -2}


def terms(service, problem):
    return service.get(f"/v1/problems/{problem}")["definition"]


def confirm(page, form, *previewed):
    """Previews the form's change, and makes it."""
    press(form, "Preview")
    for text in previewed:
        expect(form.get_by_role("status")).to_contain_text(text)
    type_by_hand(page, "as agreed")
    expect(form.get_by_role("status")).to_have_count(0)
    expect(page.get_by_role("status")).to_have_text("The change is in force.")
    expect(form.locator(":focus")).to_have_count(1)


def activate(page, button, *previewed):
    press(page, button)
    for text in ("takes the place of", *previewed):
        expect(page.locator(".preview")).to_contain_text(text)
    type_by_hand(page, "as agreed")


def test_a_price_changes_only_after_its_preview_and_with_a_reason(service, problem, sign_in):
    service.finish(service.open(problem))
    page = sign_in("admin", "/terms")
    form = page.locator("#prices")
    form.get_by_label("scan").fill("45,00")
    form.get_by_label("age").fill("free")
    press(form, "Preview")
    expect(form.get_by_role("alert")).to_contain_text("'free' is not an amount")
    form.get_by_label("age").fill("0.004")
    press(form, "Preview")
    expect(form.get_by_role("status")).to_contain_text("age: from 1.00 to 0.004.")
    expect(form.get_by_role("status")).to_contain_text("43.37 at the present prices, and 57.374")
    press(form, "Make this change")
    expect(form.get_by_role("alert")).to_have_text("Give a reason.")
    form.get_by_label("Reason").fill("a new contract")
    service.amend(problem, prices={"scan": 40})
    press(form, "Make this change")
    expect(form.get_by_role("status")).to_contain_text("scan: from 40.00 to 45.00.")
    assert terms(service, problem)["tests"]["age"]["price"] == "1.00"
    press(form, "Make this change")
    expect(page.get_by_text("Reason: a new contract")).to_be_visible()
    tests = terms(service, problem)["tests"]
    assert (tests["age"]["price"], tests["scan"]["price"]) == ("0.004", "45.00")


def test_the_switch_and_the_share_are_changed_and_every_role_sees_the_banner(
    service, problem, sign_in
):
    page, bench = sign_in("admin", "/terms"), sign_in("instrument")
    page.get_by_label("New share").fill("5")
    confirm(page, page.locator("#share"), "from 0% to 5%")
    page.get_by_label("Mode").select_option("order-everything")
    page.get_by_label("Until").fill("2199-01-02T03:04")
    confirm(page, page.locator("#mode"), "Every case gets every test until 2199-01-02 03:04:00")
    changed = terms(service, problem)
    assert (changed["fully_tested_share"], changed["mode"], changed["mode_until"]) == (
        0.05,
        "order-everything",
        "2199-01-02T03:04:00Z",
    )
    expect(bench.locator("#banners")).to_contain_text("The model is off.")
    page.get_by_label("Mode").select_option("model")
    confirm(page, page.locator("#mode"), "The model decides")
    expect(page.locator("#banners")).to_be_hidden()


def test_an_operator_marks_a_test_as_down_and_as_back(service, problem, sign_in):
    service.open(problem)
    page = sign_in("operator", "/terms")
    expect(page.get_by_role("button", name=re.compile("Preview|Retire"))).to_have_count(1)
    form = page.locator("#availability")
    form.get_by_label("Test").select_option("scan")
    confirm(page, form, "scan is down.", "This cancels 1 open order.")
    expect(page.locator("#banners")).to_contain_text("down: 'scan'")
    form.get_by_label("Test").select_option("scan")
    form.get_by_label("Mark it as").select_option("yes")
    confirm(page, form, "scan is available again.")
    assert "unavailable" not in terms(service, problem)


def test_a_model_is_uploaded_compared_and_activated(service, problem, sign_in, tmp_path):
    service.act(service.finish(service.open(problem)), "outcome", label="sick")
    service.amend(problem, prices={"scan": 45})
    trained().save(tmp_path / "new.probewise")
    (tmp_path / "notes.txt").write_text("not a model")
    page = sign_in("admin", "/models")
    page.get_by_label("Model file").set_input_files(tmp_path / "notes.txt")
    press(page, "Upload")
    expect(page.get_by_role("alert")).to_contain_text("model file")
    page.get_by_label("Model file").set_input_files(tmp_path / "new.probewise")
    press(page, "Upload")
    expect(page.get_by_text("Against the active version 1: too few cases to tell")).to_be_visible()
    expect(page.get_by_role("row", name="Spend")).to_contain_text("58.37")
    expect(page.get_by_text("Its terms are those in force.")).to_be_visible()
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.get_by_role("rowheader", name="Spend").evaluate(LINES) == 1
    assert service.get(f"/v1/problems/{problem}")["model_version"] == 1
    activate(page, "Activate 2")
    expect(page.get_by_role("status")).to_contain_text("open with version 2")
    assert service.open(problem)["model_version"] == 2


def test_every_model_has_something_behind_report(service, problem, sign_in):
    figures = evaluate(trained(), *clinic(100), policies=["svm-linear", "all"])
    service.publish(problem, trained(), evaluation=figures)
    page = sign_in("auditor", "/models")
    page.get_by_role("link", name="Report").first.click()
    expect(page.get_by_text("The chart nearest to svm-linear")).to_be_visible()
    page.go_back()
    page.get_by_role("link", name="Report").last.click()
    expect(page.get_by_text("over 300 past cases")).to_be_visible()
    expect(page.get_by_text("probewise train --evaluate")).to_be_visible()


def test_activating_keeps_the_amendments_and_says_that_they_outdate_the_evidence(
    service, problem, sign_in
):
    service.publish(problem, with_limit())
    service.publish(problem, trained())
    service.amend(problem, prices={"scan": 45})
    page = sign_in("admin", "/models")
    activate(page, "Roll back to 2", "no longer current: prices changed")
    expect(page.get_by_role("button", name="Activate 3")).to_be_visible()
    expect(page.get_by_text("no longer current: prices changed")).to_be_visible()
    assert terms(service, problem)["tests"]["scan"]["price"] == "45.00"


def test_activating_shows_every_term_that_will_differ_and_changes_keep_their_reasons(
    service, problem, sign_in, tmp_path
):
    service.http.patch(f"/v1/problems/{problem}?reason=a+contract", json={"prices": {"scan": 45}})
    X, y = clinic()
    other = AcquisitionClassifier({"scan": 28, "age": 1}, {"ill": 600, "well": 200}, "all")
    other.fit(X[["scan", "age"]], np.where(y == "sick", "ill", y)).save(tmp_path / "model")
    service.client.publish(problem, tmp_path / "model", activate=False)
    page = sign_in("admin", "/models")
    press(page, "Activate 2")
    price, labels = (
        "The price of scan: from 45.00 to 28.00.",
        "The labels: from sick, well to ill, well.",
    )
    expect(
        page.locator(".preview p", has_text=re.compile(f"{price}|{labels}|iron is gone"))
    ).to_have_count(4)
    assert service.get(f"/v1/problems/{problem}")["model_version"] == 1
    type_by_hand(page, "it is cheaper")
    expect(page.get_by_role("status")).to_contain_text("open with version 2")
    page.goto("/terms")
    changes = page.locator("section", has=page.get_by_role("heading", name="Changes")).locator("p")
    expect(changes).to_contain_text(["Reason: it is cheaper", "Reason: a contract"])
    expect(changes).to_contain_text([price, "The price of scan: from 30.00 to 45.00."])


def test_a_broken_limit_shows_on_every_page_and_before_a_rollback(service, problem, sign_in):
    service.amend(service.publish(problem, with_limit()), fallback="none")
    for values in [ROW, *[WELL] * 8]:
        service.act(service.open(problem, values=values), "outcome", label="sick")
    broken = "limit is broken: it misses more than 10% of the sick cases"
    expect(sign_in("instrument").locator("#banners")).to_contain_text(broken)
    page = sign_in("admin", f"/models/{problem}/2")
    expect(page.locator("main .warning")).to_contain_text(
        re.compile(r"10% is broken.*8 of 9", re.S)
    )
    page.get_by_role("link", name="8", exact=True).click()
    expect(page.locator(".pager span").first).to_have_text("1 to 8 of 8")
    service.post(f"/v1/problems/{problem}/models/1/activate")
    page.goto("/models")
    press(page, "Activate 2")
    expect(page.locator(".preview")).to_contain_text(broken)


def test_the_overview_does_not_call_a_limit_kept_under_other_terms(service, problem, sign_in):
    service.publish(problem, with_limit())
    service.open_many(problem, references := [f"S{n}" for n in range(90)], lambda _: ROW)
    service.client.post_outcomes(
        {"problem": problem, "reference": r, "label": "sick"} for r in references
    )
    page = sign_in("auditor")
    expect(tile(page, "Missed")).to_contain_text("10%, within")
    service.amend(problem, prices={"scan": 400})
    expect(tile(page, "Missed")).to_contain_text("10%, not shown under the present terms")
    expect(page.get_by_text("no longer current: prices changed")).to_be_visible()


def test_a_new_problem_is_asked_about_and_can_be_retired(service, problem, sign_in, tmp_path):
    trained().save(tmp_path / "model")
    page = sign_in("admin", "/models", problems=[problem, slip := problem.upper()])
    page.get_by_label("Model file").set_input_files(tmp_path / "model")
    for typed, answer in (
        ("my clinic", "must start with a letter"),
        (slip, f"Did you mean '{problem}'?"),
    ):
        page.get_by_label("Problem").fill(typed)
        press(page, "Upload")
        expect(page.get_by_role("alert")).to_contain_text(answer)
    assert service.http.get(f"/v1/problems/{slip}").status_code == 404
    press(page, f"Create {slip}, and let it order tests at once")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{slip}, version 1")
    case = service.open(slip)
    page.goto(f"/terms/{slip}")
    press(page, "Retire it")
    expect(page.locator(".preview")).to_contain_text("Open cases go on")
    type_by_hand(page, "a slip")
    expect(page.get_by_role("heading", name="This problem is retired")).to_be_visible()
    refused = service.http.post("/v1/cases", json={"problem": slip})
    assert (refused.status_code, service.finish(case)["status"]) == (409, "labelled")
    page.goto("/models")
    expect(page.locator("h2")).to_have_text([problem, "Upload a model"])
    assert service.command("problems", "set", "--problem", slip, "--no-retired").returncode == 0
    assert service.open(slip)["status"] == "waiting"


def test_every_count_opens_its_cases(service, problem, sign_in):
    for reference, values, outcome in [
        ("hit", ROW, "sick"),
        ("miss", WELL, "sick"),
        ("well", WELL, "well"),
    ]:
        service.act(
            service.open(problem, reference=reference, values=values), "outcome", label=outcome
        )
    service.open(problem, reference="open")
    page = sign_in("auditor", viewport={"width": 768, "height": 900}, has_touch=True)
    for link, found in [
        (tile(page, "Missed").get_by_role("link", name="1"), ["miss"]),
        (tile(page, "Missed").get_by_role("link", name="3"), ["well", "miss", "hit"]),
        (tile(page, "Total spend").get_by_role("link"), ["open", "well", "miss", "hit"]),
        (page.get_by_role("row", name="well 2").get_by_role("link"), ["well", "miss"]),
        (page.get_by_role("row", name="sick 1 of 2").get_by_role("link").last, ["miss", "hit"]),
    ]:
        page.goto("/?period=today")
        link.tap()
        expect(page.locator("tbody a")).to_have_text(found)
    expect(page.get_by_label("Outcome", exact=True)).to_have_value("sick")
    page.get_by_label("Label", exact=True).select_option("sick")
    press(page, "Search")
    expect(page.locator("tbody a")).to_have_text(["hit"])
    expect(page.locator("tbody").get_by_text(re.compile(r"\d{4}-\d\d-\d\d .* UTC"))).to_be_visible()


def test_cases_are_found_by_part_of_a_reference_and_paged_both_ways(service, problem, sign_in):
    for number in range(1, 103):
        service.client.open_case(problem, f"Lot-Ö_{number}")
    service.open(problem, reference="Lot-Ö-other")
    page = sign_in("auditor", "/cases")
    page.get_by_label("Reference or id").fill("t-ö_")
    page.keyboard.press("Enter")
    for link, count, first in [
        ("Older cases", "51 to 100 of 102", "Lot-Ö_52"),
        ("Older cases", "101 to 102 of 102", "Lot-Ö_2"),
        ("Newer cases", "51 to 100 of 102", "Lot-Ö_52"),
        ("Newer cases", "1 to 50 of 102", "Lot-Ö_102"),
    ]:
        expect(page.locator(".pager").first).to_contain_text("of 102")
        page.get_by_role("link", name=link).click()
        expect(page.locator(".pager span").first).to_have_text(count)
        expect(page.locator("tbody a").first).to_have_text(first)


def test_a_case_is_told_and_printed_with_its_reference_as_text(service, problem, sign_in):
    case = service.finish(service.open(service.publish(problem, trained("auto")), reference=NASTY))
    page = sign_in("auditor", "/cases")
    page.get_by_role("link", name=NASTY).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(NASTY)
    expect(page.locator(".timeline > li")).to_have_count(case["sequence"])
    expect(page.locator(".chart circle")).to_have_count(len(case["orders"]) + 1)
    expect(page.get_by_text(re.compile("Give the label|Correct or withdraw"))).to_have_count(0)
    page.emulate_media(media="print")
    expect(page.get_by_role("navigation")).to_be_hidden()
    expect(page.get_by_text("Expected saving").first).to_be_visible()


def test_what_if_agrees_with_a_real_case_and_keeps_the_focus(service, problem, name, sign_in):
    service.amend(problem, budget="30.50")
    service.publish(name, fit("none"))
    page = sign_in("auditor", f"/what-if?problem={problem}", problems=[problem, name])
    page.get_by_label("scan").fill(str(ROW["scan"]))
    page.keyboard.press("Enter")
    answer = page.get_by_role("status")
    assert list(service.client.cases(problem=problem)) == []
    real = service.open(problem, values={"scan": ROW["scan"]})
    assert len(real["orders"]) == 4
    expect(answer.get_by_role("heading")).to_have_text(real["summary"])
    expect(page.get_by_label("scan")).to_be_focused()
    expect(page).to_have_url(re.compile("scan=2.9"))
    page.get_by_label("Problem").select_option(name)
    expect(answer).to_contain_text(f"For a case of {name}")
    expect(page.get_by_label("scan")).to_have_value("")


def test_a_lines_skips_are_shown_and_must_be_accepted(service, name, sign_in, tmp_path):
    planned().save(tmp_path / "line.probewise")
    page = sign_in("admin", "/models", problems=[name])
    page.get_by_label("Problem").fill(name)
    page.get_by_label("Model file").set_input_files(tmp_path / "line.probewise")
    press(page, "Upload")
    press(page, f"Create {name}, in shadow")
    expect(page.get_by_role("alert")).to_contain_text("40 250 V (42.9% of the saving)")
    press(page, "No skipped test prepares a later one")
    expect(page.get_by_role("row", name="40 250 V")).to_contain_text("43%")
    assert terms(service, name)["mode"] == "shadow"

"""Changing the terms, replacing a model, searching, and asking what if."""

import re

import pytest
from playwright.sync_api import expect

from probewise.learn import evaluate
from tests.console.driver import NASTY, press
from tests.support.programs import planned
from tests.support.samples import clinic, fit, trained, with_limit
from tests.support.service import ROW

pytestmark = pytest.mark.slow


def terms(service, problem):
    return service.get(f"/v1/problems/{problem}")["definition"]


def confirm(page, form, *previewed):
    """Previews the form's change, and makes it."""
    press(form, "Preview")
    for text in previewed:
        expect(form.get_by_role("status")).to_contain_text(text)
    page.keyboard.type("as agreed\n")
    expect(form.get_by_role("status")).to_have_count(0)
    expect(page.get_by_role("status")).to_have_text("The change is in force.")


def test_a_price_changes_only_after_its_preview_and_with_a_reason(service, problem, sign_in):
    service.finish(service.open(problem))
    page = sign_in("admin", "/terms")
    form = page.locator("#prices")
    form.get_by_label("scan").fill("45")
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
    expect(page.locator("#banners")).to_have_count(0)


def test_an_operator_marks_a_test_as_down_and_as_back(service, problem, sign_in):
    service.open(problem)
    page = sign_in("operator", "/terms")
    expect(page.get_by_role("button", name="Preview")).to_have_count(1)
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
    expect(page.get_by_text("tests.scan.price stays at 45.00")).to_be_visible()
    assert service.get(f"/v1/problems/{problem}")["model_version"] == 1
    press(page, "Activate 2")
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
    press(page, "Roll back to 2")
    expect(page.get_by_role("button", name="Activate 3")).to_be_visible()
    expect(page.get_by_text("no longer current: prices changed")).to_be_visible()
    assert terms(service, problem)["tests"]["scan"]["price"] == "45.00"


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


def test_what_if_counts_the_budget_and_follows_the_chosen_problem(service, problem, name, sign_in):
    service.amend(problem, budget="30.50")
    service.publish(name, fit("none"))
    page = sign_in("auditor", f"/what-if?problem={problem}", problems=[problem, name])
    page.get_by_label("scan").fill(str(ROW["scan"]))
    page.keyboard.press("Enter")
    answer = page.get_by_role("status")
    expect(answer).to_contain_text("cost 30.00. The budget is 30.50.")
    expect(answer.get_by_role("heading")).to_contain_text("Label sick.")  # the cheapest costs 1.00
    page.get_by_label("Problem").select_option(name)
    expect(answer).to_contain_text(f"For {name}. The tests for these values cost 0.00.")
    expect(page.get_by_label("scan")).to_have_value("")
    assert list(service.client.cases(problem=problem)) == []


def test_a_lines_skips_are_shown_and_must_be_accepted(service, name, sign_in, tmp_path):
    planned().save(tmp_path / "line.probewise")
    page = sign_in("admin", "/models", problems=[name])
    page.get_by_label("Problem").fill(name)
    page.get_by_label("Model file").set_input_files(tmp_path / "line.probewise")
    press(page, "Upload")
    expect(page.get_by_role("alert")).to_contain_text("40 250 V (42.9% of the saving)")
    page.get_by_label("Model file").set_input_files(tmp_path / "line.probewise")
    page.get_by_label("No skipped test prepares a later one").check()
    press(page, "Upload")
    expect(page.get_by_role("row", name="40 250 V")).to_contain_text("43%")

"""A technician's day."""

import re
import time
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from probewise.console.formats import age
from tests.console.driver import (
    NASTY,
    at_order,
    in_both_browsers,
    key_name,
    press,
    refresh,
    row,
    scan,
    tile,
    type_by_hand,
    with_a_panel,
)
from tests.support.samples import trained, work_up
from tests.support.service import ROW, until

pytestmark = pytest.mark.slow


def test_a_case_is_opened_by_its_barcode_and_worked_up_with_the_keyboard_alone(
    service, problem, sign_in
):
    service.publish(problem, trained())
    page, (ordered, last) = sign_in("instrument"), work_up(trained(), ROW)
    scan(page, NASTY)
    expect(page.get_by_role("button", name="Open the case")).to_be_focused()
    page.keyboard.press("Enter")
    for test in ordered:
        expect(page.get_by_label(test, exact=True)).to_be_focused()
        type_by_hand(page, ROW[test])
    expect(page.get_by_role("status")).to_have_text(
        f"Saved for {NASTY}: {test} = {ROW[test]}. "
        f"It is labelled {last.label}, and needs no more tests."
    )
    expect(page.get_by_text("Timeline")).to_have_count(0)
    (case,) = service.client.cases(problem=problem)
    assert (case.reference, case.values) == (NASTY, {test: ROW[test] for test in ordered})


def test_a_barcode_in_another_letter_case_offers_its_case_before_a_new_one(
    service, problem, sign_in
):
    service.open(problem, reference="Ärm-17")
    page = sign_in("operator", "/models")
    page.get_by_label("Barcode").fill("äRM-17")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="Ärm-17")).to_be_visible()
    expect(page.get_by_role("button", name="Open the case")).not_to_be_focused()


def test_an_order_is_claimed_and_released_and_others_see_who_holds_it(service, problem, sign_in):
    service.open(problem, reference="S-1")
    mine, theirs = (sign_in("instrument", "/worklist?test=age") for _ in range(2))
    press(mine, "Claim")
    expect(row(theirs, "S-1")).to_contain_text(f"claimed by {key_name(mine)}")
    expect(theirs.get_by_role("button", name=re.compile("Claim|Release"))).to_have_count(0)
    assert service.client.claim(problem, "robot", tests=["age"]) == []
    press(mine, "Release")
    expect(mine.get_by_role("button", name="Claim")).to_be_visible()
    assert len(service.client.claim(problem, "robot", tests=["age"])) == 1


def test_a_panel_shows_the_part_that_is_in_and_asks_for_the_rest(service, problem, sign_in):
    case = service.open(service.publish(problem, with_a_panel()), reference="S-1")
    service.result(case, values={"glucose": 131.5})
    page = sign_in("operator", at_order(case, "blood"))
    expect(row(page, "S-1", "blood")).to_contain_text(re.compile(r"glucose\s+131.5"))
    expect(page.get_by_label("glucose")).to_have_count(0)
    press(row(page, "S-1", "blood"), "Unobtainable")
    expect(page.get_by_role("status")).to_contain_text("iron could not be obtained")
    case = service.settled(case["id"])
    assert (case["values"], case["spent"]) == ({"glucose": 131.5, "iron": None}, "8.00")


def test_a_value_is_corrected_and_withdrawn_with_a_reason_and_at_no_charge(
    service, problem, sign_in
):
    case = service.result(service.open(problem, reference="S-1"), values={"age": 61})
    page = sign_in("operator", f"/cases/{case['id']}")
    for value, reason in (("46", "a slip"), ("61", "it was right"), ("46", "no, a slip")):
        page.get_by_text("Correct or withdraw").click()
        page.get_by_label("Right value").fill(value)
        press(page, "Correct")
        expect(page.get_by_role("alert")).to_have_text("Give a reason.")
        type_by_hand(page, reason)
        expect(page.get_by_text(f"Correction: age = {value}")).to_have_count(
            2 if "no" in reason else 1
        )
        assert service.settled(case["id"])["values"] == {"age": int(value)}
    page.get_by_text("Correct or withdraw").click()
    page.get_by_label("Reason for the change").fill("wrong tube")
    press(page, "Withdraw")
    expect(page.get_by_text("The value of age was withdrawn")).to_contain_text("wrong tube")
    case = service.settled(case["id"])
    assert (case["values"], case["spent"]) == ({}, "1.00")


def test_a_referred_case_is_labelled_from_the_queue_and_given_its_outcome(
    service, problem, sign_in
):
    service.amend(problem, mode="refer-everything")
    case, page = service.open(problem, reference="S-1"), sign_in("operator", "/review")
    page.get_by_role("link", name="S-1").click()
    page.get_by_role("combobox", name="Label").select_option("well")
    page.get_by_label("Reason for the label").fill("looks fine")
    press(page, "Save label")
    expect(tile(page, "Label")).to_contain_text("given by a person")
    page.get_by_text("Post the outcome").click()
    page.get_by_label("Outcome").select_option("sick")
    press(page, "Save outcome")
    expect(tile(page, "Outcome")).to_contain_text("sick")
    case = service.settled(case["id"])
    assert (case["label"], case["outcome"]) == ("well", "sick")


def test_the_worklist_keeps_its_filter_and_page_and_stays_live_after_a_save(
    service, problem, sign_in
):
    opened = [service.client.open_case(problem, f"S-{number}") for number in range(1, 33)]
    for case in opened:
        service.settled(case.id)
    page = sign_in("operator", "/worklist?test=age")
    page.get_by_role("link", name="More orders").click()
    expect(page.get_by_text("31 to 32 of 32")).to_be_visible()
    row(page, "S-31").get_by_role("link").click()
    expect(page.get_by_label("age")).to_be_focused()
    type_by_hand(page, 61)
    expect(page.get_by_role("link", name="Back to the worklist")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#orders a span")).to_have_text(["S-32"])
    service.open(problem, reference="S-33")
    expect(page.locator("#orders a span")).to_have_text(["S-32", "S-33"])
    expect(page.locator("#orders a strong")).to_have_text(["age"] * 2)
    page.get_by_role("link", name="Earlier orders").click()
    expect(page.get_by_text("1 to 30 of 32")).to_be_visible()


def test_a_case_shows_its_held_result_which_is_repaired_in_a_form(service, problem, sign_in):
    case = service.open(problem, reference="S-1")
    sent = {"problem": problem, "reference": "S-1", "values": {"agee": 61, "iron": "high"}}
    service.post("/v1/results", items=[sent])
    page = sign_in("operator", f"/cases/{case['id']}")
    expect(page.locator("#held")).to_contain_text("unknown attribute 'agee'")
    page.get_by_role("link", name="Repair it").click()
    page.get_by_label("Attribute", exact=True).first.fill("age")
    press(page, "Resubmit")
    iron = page.locator(".field", has=page.locator("[name='value:iron']"))
    expect(iron.get_by_role("alert")).to_contain_text("'high' is not a number")
    type_by_hand(page, 11.2)
    expect(page.get_by_text("Result: age = 61")).to_be_visible()
    assert service.settled(case["id"])["values"] == {"age": 61, "iron": 11.2}
    assert service.held(problem=problem) == []
    repair = page.locator(".timeline > li", has_text="Repaired and resubmitted")
    expect(repair).to_contain_text(
        re.compile(f"key:{key_name(page)}.*unknown attribute 'agee'", re.S)
    )
    expect(repair.locator("pre")).to_contain_text(["high", "11.2"])


@pytest.mark.parametrize(
    ("choice", "value", "spent"),
    [
        ("Keep what is there, and discard this", 61, "1.00"),
        ("Correct it to this, at no charge", 46, "1.00"),
        ("Use it as sent; a retest costs 1.00", 46, "2.00"),
    ],
)
def test_a_repair_asks_before_it_replaces_a_value(service, problem, sign_in, choice, value, spent):
    case = service.open(problem, reference="S-1")
    service.post("/v1/results", items=[{"case_id": case["id"], "values": {"age": "4b"}}])
    page = sign_in("operator", "/held")
    page.locator("[name='value:age']").fill("46")
    typed = service.result(case, values={"age": 61})
    press(page, "Resubmit")
    expect(page.get_by_role("alert")).to_contain_text("entered age: 61")
    assert service.settled(case["id"]) == typed
    press(page, choice)
    expect(page.get_by_role("status")).to_contain_text("message")
    case = service.settled(case["id"])
    assert (case["values"], case["spent"], service.held(problem=problem)) == (
        {"age": value},
        spent,
        [],
    )


@in_both_browsers
def test_a_repair_is_saved_after_signing_in_again_in_another_tab(service, problem, sign_in):
    case = service.open(problem, reference="S-1")
    service.post("/v1/results", items=[{"case_id": case["id"], "values": {"age": "4b"}}])
    page = sign_in("operator", "/held")
    [cookie] = page.context.cookies()
    assert cookie["expires"] - time.time() == pytest.approx(7 * 86_400, abs=600)
    page.locator("[name='value:age']").fill("46")
    service.post(f"/v1/keys/{key_name(page)}/revoke")
    press(page, "Resubmit")
    expect(page.get_by_role("link", name="Sign in in another tab")).to_be_visible()
    other = page.context.new_page()
    other.goto("/sign-in")
    other.get_by_label("API key").fill(service.key("operator", problems=[problem]))
    other.keyboard.press("Enter")
    expect(other.get_by_role("button", name="Sign out")).to_be_visible()
    other.wait_for_load_state()
    other.close()
    press(page, "Resubmit")
    expect(page.get_by_text("Result: age = 46")).to_be_visible()


def test_overdue_orders_come_first_and_one_that_never_came_stays(service, problem, name, sign_in):
    service.amend(problem, time_zone="Asia/Tokyo")
    service.open(service.publish(name), reference="on time")
    service.amend(problem, tests={"age": {"deadline": "1s"}})
    lost = service.open(problem, reference="lost")
    service.amend(problem, tests={"age": {"deadline": "1s", "reorders": 1}})
    until(lambda: service.history(lost, "order.expired"))
    late = service.open(problem, reference="late")
    service.amend(problem, tests={"age": {"deadline": "1d"}})
    until(lambda: service.history(late, "order.expired"))
    page = sign_in("operator", "/worklist?test=age", problems=[problem, name])
    expect(page.locator("#orders a span")).to_have_text(["late", "lost", "on time"])
    expect(row(page, "late")).to_contain_text(re.compile(r"overdue\s+waiting 0 min.* JST", re.S))
    expect(row(page, "lost")).to_contain_text("never came")
    expect(row(page, "on time")).to_contain_text(" UTC")
    page.get_by_label("Orders").select_option("never came")
    press(page, "Filter")
    expect(page.locator("#orders a span")).to_have_text(["lost"])
    row(page, "lost").get_by_role("link").click()
    expect(page.get_by_label("age")).to_be_focused()
    type_by_hand(page, 61)
    press(page, "Record it anyway")
    expect(page.get_by_role("status")).to_contain_text("Saved for lost: age = 61.")


@pytest.mark.parametrize(
    ("minutes", "text"),
    [(0, "0 min"), (61, "1 h 1 min"), (1440, "1 day 0 h"), (4500, "3 days 3 h")],
)
def test_a_wait_is_told_in_days_and_hours(minutes, text):
    assert age(datetime.now(UTC) - timedelta(minutes=minutes, seconds=1)) == text


def test_selected_text_does_not_stop_the_refresh(service, problem, sign_in):
    case = service.open(problem, reference="S-1")
    page = sign_in("operator", "/worklist?test=age")
    row(page, "S-1").locator("a span").select_text()
    service.result(case, values={"age": 61})
    refresh(page)
    expect(row(page, "S-1")).to_contain_text("fulfilled")
    assert page.evaluate("getSelection().toString()") == "S-1"


def test_a_message_is_discarded_and_a_colleagues_stale_repair_is_refused(service, problem, sign_in):
    case = service.open(problem, reference="S-1")
    service.post("/v1/results", items=[{"problem": problem, "reference": "S-l", "values": ROW}])
    first, second = (sign_in("operator", "/held") for _ in range(2))
    first.get_by_text("Discard", exact=True).click()
    first.get_by_label("Reason").fill("a test message")
    press(first, "Discard it")
    expect(first.get_by_text("No message is held")).to_be_visible()
    second.get_by_label("Reference").fill("S-1")
    press(second, "Resubmit")
    expect(second.get_by_role("alert")).to_contain_text("has been discarded")
    assert service.settled(case["id"]) == case


def test_a_live_page_says_when_it_is_not_current(service, problem, sign_in):
    service.open(problem, reference="S-1")
    page = sign_in("operator", "/worklist?test=age")
    page.route("**/worklist?*", lambda route: route.fulfill(status=502, body="Bad Gateway"))
    expect(page.get_by_text("cannot be reached")).to_be_visible()
    expect(row(page, "S-1")).to_be_visible()
    page.unroute_all()
    refresh(page)
    expect(page.get_by_text("cannot be reached")).to_be_hidden()

"""A result never lands on another sample, and no notice says what is not so."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.driver import (
    at_order,
    in_both_browsers,
    key_name,
    press,
    refresh,
    row,
    type_by_hand,
    with_a_panel,
)
from tests.support.samples import trained
from tests.support.service import ROW

pytestmark = pytest.mark.slow


@pytest.fixture
def samples(service, problem):
    return [service.open(problem, reference=f"S-{number}") for number in (1, 2, 3)]


def now(service, case):
    return service.settled(case["id"])


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def places(page):
    return page.locator("#orders > li").evaluate_all(
        "rows => rows.map((row) => [row.id, row.getBoundingClientRect().top])"
    )


@in_both_browsers
def test_going_back_never_shows_a_value_under_another_test(service, samples, sign_in):
    page = sign_in("operator", at_order(samples[0], "glucose"))
    page.get_by_label("glucose").fill("131.5")
    page.get_by_role("link", name="Review").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Review")
    service.result(samples[0], values={"age": 61})
    page.evaluate("history.back()")
    expect(page.get_by_role("heading", level=1)).to_contain_text("S-1")
    expect(page.get_by_label("iron")).to_have_value("")


def leave_first_row(service, problem, samples, page):
    """Does all that could move a row, and checks that none has moved."""
    before = places(page)
    service.result(samples[0], values={"age": 61})
    service.post(
        "/v1/results", items=[{"problem": problem, "reference": "S-2", "values": {"x": 1}}]
    )
    service.client.claim(problem, "a robot with a very long name " * 3, tests=["age"])
    service.amend(problem, unavailable=["scan"])
    service.open(problem, reference="S-4")
    refresh(page)
    expect(row(page, "S-1")).to_contain_text("fulfilled")
    expect(row(page, "S-2")).to_contain_text("result held")
    expect(page.locator("#changed")).to_contain_text("Tests that are down: 'scan'")
    assert places(page)[:3] == before
    expect(page.locator("#orders input:visible")).to_have_count(0)


@in_both_browsers
def test_no_row_moves_under_a_resting_pointer(service, problem, samples, sign_in):
    page = sign_in("operator", "/worklist?test=age")
    spot = middle(row(page, "S-2").get_by_role("link"))
    page.mouse.move(*spot)
    leave_first_row(service, problem, samples, page)
    page.mouse.click(*spot)
    expect(row(page, "S-2", "age").get_by_label("age")).to_be_focused()
    expect(page.get_by_role("heading", level=1)).to_contain_text("S-2")


def test_no_row_moves_under_a_finger_even_after_days(service, problem, samples, sign_in):
    phone = {"has_touch": True, "is_mobile": True, "viewport": {"width": 390, "height": 800}}
    page = sign_in("operator", "/worklist?test=age", **phone)
    page.clock.install()
    page.reload()
    spot = middle(row(page, "S-2").get_by_role("link"))
    leave_first_row(service, problem, samples, page)
    before = places(page)
    page.clock.fast_forward(3 * 24 * 3600 * 1000)
    expect(page.locator("#live.htmx-request")).to_have_count(0)
    refresh(page)
    assert places(page) == before
    page.touchscreen.tap(*spot)
    expect(page.get_by_role("heading", level=1)).to_contain_text("S-2")
    page.get_by_role("link", name="Back to the worklist").tap()
    expect(page.locator("#orders a span")).to_have_text(["S-2", "S-3", "S-4"])


def test_a_tap_brings_no_other_tests_button_under_the_finger(service, samples, sign_in):
    phone = {"has_touch": True, "is_mobile": True, "viewport": {"width": 390, "height": 500}}
    page = sign_in("operator", at_order(samples[0], "age"), **phone)
    spot = middle(row(page, "S-1", "age").get_by_role("button", name="Unobtainable"))
    before = places(page)
    page.touchscreen.tap(*spot)
    expect(page.get_by_role("status")).to_contain_text("age could not be obtained")
    assert places(page) == before


def test_after_a_result_the_focus_goes_down_and_never_up(service, samples, sign_in):
    *_, last_but_one, last = (order["test"] for order in samples[0]["orders"])
    page = sign_in("operator", at_order(samples[0], last_but_one))
    for test in (last_but_one, last):
        expect(page.get_by_label(test, exact=True)).to_be_focused()
        type_by_hand(page, ROW[test])
    expect(page.get_by_role("link", name="Back to the worklist")).to_be_focused()


def test_the_review_queue_says_that_it_has_changed_and_does_not_move(service, problem, sign_in):
    service.amend(problem, mode="refer-everything")
    service.open(problem, reference="S-1")
    page = sign_in("operator", "/review")
    service.open(problem, reference="S-2")
    expect(page.locator("#changed")).to_contain_text("The lists have changed.")
    expect(page.locator("tbody a")).to_have_text(["S-1"])
    press(page, "Renew the page")
    expect(page.locator("tbody a")).to_have_text(["S-2", "S-1"])


@in_both_browsers
def test_the_second_to_save_an_order_is_told_and_can_correct_it_for_free(service, samples, sign_in):
    first, second = (sign_in("operator", at_order(samples[0], "age")) for _ in range(2))
    second.get_by_label("age").fill("46")
    before = places(second)
    type_by_hand(first, 61)
    expect(first.get_by_role("status")).to_contain_text("Saved for S-1: age = 61.")
    refresh(second)
    expect(row(second, "S-1", "age").locator(".state")).to_have_text("fulfilled")
    expect(second.get_by_label("age")).to_be_focused()
    assert places(second) == before
    second.keyboard.press("Enter")
    expect(second.get_by_role("alert")).to_contain_text(f"key:{key_name(first)} entered age: 61")
    assert (now(service, samples[0])["values"], now(service, samples[0])["spent"]) == (
        {"age": 61},
        "1.00",
    )
    press(second, "Correct it to mine, at no charge")
    expect(second.get_by_role("status")).to_contain_text("Corrected for S-1: age = 46.")
    case = now(service, samples[0])
    assert (case["values"], case["spent"]) == ({"age": 46}, "1.00")


@pytest.mark.parametrize(
    ("choice", "age", "spent"),
    [("Keep what is there", 61, "1.00"), ("Mine is a retest, at 1.00", 46, "2.00")],
)
def test_the_second_to_save_can_give_way_or_retest(service, samples, sign_in, choice, age, spent):
    page = sign_in("instrument", at_order(samples[0], "age", "worklist"))
    page.get_by_label("age").fill("46")
    service.result(samples[0], values={"age": 61})
    page.keyboard.press("Enter")
    press(page, choice)
    expect(page.get_by_role("status")).to_contain_text("for S-1")
    case = now(service, samples[0])
    assert (case["values"], case["spent"]) == ({"age": age}, spent)


def test_giving_way_on_part_of_a_panel_saves_the_rest(service, problem, sign_in):
    case = service.open(service.publish(problem, with_a_panel()), reference="S-1")
    page = sign_in("operator", at_order(case, "blood"))
    page.get_by_label("glucose").fill("131.50")
    page.get_by_label("iron").fill("11.2")
    service.result(case, values={"glucose": 131.5})
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("That is what you typed.")
    press(page, "Keep what is there, and save my others")
    expect(page.get_by_role("status")).to_contain_text("S-1: glucose = 131.5, iron = 11.2.")
    case = now(service, case)
    assert (case["values"], case["spent"]) == ({"glucose": 131.5, "iron": 11.2}, "8.00")


def test_a_choice_holds_only_for_the_entry_that_was_shown(service, samples, sign_in):
    page = sign_in("operator", at_order(samples[0], "age"))
    page.get_by_label("age").fill("46")
    service.result(samples[0], values={"age": 61})
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("age: 61")
    service.result(samples[0], values={"age": 62}, status="corrected")
    press(page, "Correct it to mine, at no charge")
    expect(page.get_by_role("alert")).to_contain_text("age: 62")
    assert now(service, samples[0])["values"] == {"age": 62}


def test_saving_an_order_that_a_colleague_has_claimed_asks_first(
    service, problem, samples, sign_in
):
    service.client.claim(problem, "robot", tests=["age"])
    page = sign_in("operator", at_order(samples[0], "age"))
    type_by_hand(page, 61)
    expect(page.get_by_role("alert")).to_contain_text("robot has claimed this order until")
    assert now(service, samples[0])["values"] == {}
    press(page, "Save mine")
    expect(page.get_by_role("status")).to_contain_text("Saved for S-1: age = 61.")


@in_both_browsers
def test_a_stale_label_form_does_not_overwrite_a_colleagues_label(service, problem, sign_in):
    service.amend(problem, mode="refer-everything")
    case = service.open(problem, reference="S-1")
    page = sign_in("operator", f"/cases/{case['id']}")
    service.act(case, "label", label="sick", reason="seen on the slide")
    refresh(page)
    page.get_by_label("Label", exact=True).select_option("well")
    page.get_by_label("Reason for the label").fill("looks fine")
    press(page, "Save label")
    expect(page.get_by_role("alert")).to_contain_text("the label: sick. Reason: seen on the slide")
    assert now(service, case)["label"] == "sick"
    press(page, "Go on with mine")
    expect(page.get_by_role("status")).to_contain_text("It is labelled well")


def test_a_stale_withdrawal_asks_before_it_removes_a_newer_value(service, samples, sign_in):
    service.result(samples[0], values={"age": 61})
    page = sign_in("operator", f"/cases/{samples[0]['id']}")
    page.get_by_text("Correct or withdraw").click()
    page.get_by_label("Reason for the change").fill("wrong tube")
    service.result(samples[0], values={"age": 16}, status="corrected")
    press(page, "Withdraw")
    expect(page.get_by_role("alert")).to_contain_text("entered age: 16")
    assert now(service, samples[0])["values"] == {"age": 16}
    press(page, "Go on with mine")
    expect(page.get_by_role("status")).to_contain_text("Withdrawn for S-1: age.")
    assert now(service, samples[0])["values"] == {}


def test_unobtainable_with_a_typed_value_stores_neither(service, samples, sign_in):
    page = sign_in("operator", at_order(samples[0], "age"))
    page.get_by_label("age").fill("61")
    press(row(page, "S-1", "age"), "Unobtainable")
    expect(page.get_by_role("alert")).to_contain_text("Clear this")
    assert now(service, samples[0]) == samples[0]
    page.get_by_label("age").clear()
    press(row(page, "S-1", "age"), "Unobtainable")
    expect(row(page, "S-1", "age")).to_contain_text("could not be obtained")
    assert now(service, samples[0])["values"] == {"age": None}


@in_both_browsers
def test_what_is_typed_survives_an_error_another_rows_save_and_a_refresh(service, problem, sign_in):
    case = service.open(service.publish(problem, with_a_panel()), reference="S-1")
    page = sign_in("operator", at_order(case, "blood"))
    page.get_by_label("colour").select_option("red")
    page.get_by_label("glucose").fill("131.5")
    page.get_by_label("iron").fill("1,234")
    page.keyboard.press("Enter")
    error = page.locator(".field", has=page.get_by_label("iron")).get_by_role("alert")
    expect(error).to_contain_text("'1,234' is ambiguous")
    expect(page.get_by_label("iron")).to_be_focused()
    page.get_by_label("age").fill("40")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Saved for S-1: age = 40.")
    refresh(page)
    expect(page.get_by_label("glucose")).to_have_value("131.5")
    expect(error).to_be_visible()
    expect(page.get_by_label("colour")).to_have_value("red")
    assert now(service, case)["values"] == {"age": 40}


def test_a_referral_for_want_of_a_test_is_not_called_finished(service, problem, sign_in):
    service.publish(problem, trained())
    rules = [{"name": "always", "order": ["age", "scan"]}]
    service.amend(problem, rules=rules, unavailable=["scan", "glucose", "iron", "colour"])
    page = sign_in("operator", at_order(service.open(problem, reference="S-1"), "age"))
    page.get_by_label("age").fill("61")
    page.keyboard.press("Enter")
    notice = page.get_by_role("status")
    expect(notice).to_contain_text("It is referred")
    expect(notice).to_contain_text("A test that cannot be had is required")
    expect(notice).to_have_class(re.compile("warning"))


def test_a_result_for_a_cancelled_case_is_never_called_saved(service, samples, sign_in):
    page = sign_in("operator", at_order(samples[0], "age"))
    page.get_by_label("age").fill("61")
    service.act(samples[0], "cancel", reason="the tube broke")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("The case has been cancelled")
    assert now(service, samples[0])["spent"] == "0.00"
    press(page, "Record it anyway")
    notice = page.get_by_role("status")
    expect(notice).to_contain_text("does not count")
    expect(notice).to_have_class(re.compile("warning"))
    assert now(service, samples[0])["values"] == {}


def test_a_withdrawn_label_is_listed_as_flagged(service, problem, sign_in):
    case = service.finish(service.open(problem, reference="S-1"), ROW)
    service.amend(problem, mode="refer-everything")
    assert service.result(case, attribute="scan", status="withdrawn")["status"] == "referred"
    page = sign_in("auditor", "/review")
    expect(page.locator("h2:has-text('Flagged') + div")).to_contain_text("S-1")
    expect(page.get_by_text("No case is flagged")).to_have_count(0)


def test_a_save_after_the_sign_in_has_ended_says_so_and_can_be_sent_again(
    service, problem, samples, sign_in
):
    page = sign_in("operator", at_order(samples[0], "age"))
    page.get_by_label("age").fill("61")
    service.post(f"/v1/keys/{key_name(page)}/revoke")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was stored: your sign-in has ended")
    assert now(service, samples[0]) == samples[0]
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Sign in in another tab").click()
    opened.value.get_by_label("API key").fill(service.key("operator", problems=[problem]))
    opened.value.keyboard.press("Enter")
    expect(opened.value.get_by_role("button", name="Sign out")).to_be_visible()
    press(row(page, "S-1", "age"), "Save")
    expect(page.get_by_role("status")).to_contain_text("Saved for S-1")


def test_a_save_whose_answer_is_lost_counts_once_when_it_is_sent_again(service, samples, sign_in):
    page = sign_in("operator", at_order(samples[0], "age"))
    page.route("**/worklist", lambda route: (route.fetch(), route.abort()), times=1)
    page.get_by_label("age").fill("61")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("may not be stored")
    refresh(page)
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Saved for S-1")
    assert len(service.history(samples[0], "result")) == 1

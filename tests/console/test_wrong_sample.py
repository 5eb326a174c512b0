"""A result never lands on another sample, and no notice says what is not so."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.driver import in_both_browsers, key_name, press, refresh, row, with_a_panel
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


@in_both_browsers
def test_going_back_never_shows_a_value_under_another_sample(service, samples, sign_in):
    page = sign_in("operator", "/worklist?test=colour")
    row(page, "S-1").get_by_label("colour").select_option("red")
    press(row(page, "S-1"), "Save")
    expect(page.get_by_role("status")).to_contain_text("Saved for S-1.")
    row(page, "S-2").get_by_label("colour").select_option("green")
    page.get_by_role("link", name="Review").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Review")
    service.result(samples[1], values={"colour": "red"})
    page.evaluate("history.back()")
    expect(page.get_by_role("heading", level=1)).to_have_text("Worklist")
    expect(row(page, "S-3").get_by_label("colour")).to_have_value("")
    press(row(page, "S-3"), "Save")
    expect(page.get_by_role("alert")).to_contain_text("Type a value")
    assert now(service, samples[2]) == samples[2]


@in_both_browsers
def test_a_row_stays_under_the_pointer_when_its_result_comes_from_elsewhere(
    service, samples, sign_in
):
    page = sign_in("operator", "/worklist?test=age")
    spot = middle(row(page, "S-1").get_by_role("button", name="Unobtainable"))
    below = row(page, "S-2").bounding_box()
    page.mouse.move(*spot)
    service.result(samples[0], values={"age": 61})
    for _ in range(2):
        refresh(page)
    expect(row(page, "S-1")).to_contain_text("fulfilled")
    assert row(page, "S-2").bounding_box() == below
    page.mouse.click(*spot)
    page.get_by_role("heading", level=1).click()
    refresh(page)
    expect(row(page, "S-1")).to_have_count(0)
    assert now(service, samples[1]) == samples[1]


@in_both_browsers
def test_a_click_is_refused_if_the_list_has_moved_under_a_resting_pointer(
    service, problem, samples, sign_in
):
    page = sign_in("operator", "/worklist?test=age")
    button = row(page, "S-2").get_by_role("button", name="Unobtainable")
    spot = middle(button)
    page.mouse.move(*spot)
    # The banner is made one row high, so that S-1's button comes to lie where S-2's was.
    height = row(page, "S-2").bounding_box()["height"]
    page.evaluate(
        "(height) => document.styleSheets[0].insertRule(`#banners { height: ${height}px }`)", height
    )
    service.amend(problem, unavailable=["scan"])
    refresh(page)
    assert middle(row(page, "S-1").get_by_role("button", name="Unobtainable")) == pytest.approx(
        spot, abs=3
    )
    page.mouse.click(*spot)
    expect(page.get_by_role("alert")).to_contain_text("The list moved")
    assert [now(service, case)["spent"] for case in samples] == ["0.00"] * 3


@in_both_browsers
def test_the_second_to_save_an_order_is_told_and_can_correct_it_for_free(service, samples, sign_in):
    first, second = (sign_in("operator", "/worklist?test=age") for _ in range(2))
    row(second, "S-1").get_by_label("age").fill("16")
    row(first, "S-1").get_by_label("age").fill("61")
    press(row(first, "S-1"), "Save")
    expect(first.get_by_role("status")).to_contain_text("Saved for S-1.")
    refresh(second)
    press(row(second, "S-1"), "Save")
    expect(second.get_by_role("alert")).to_contain_text(f"key:{key_name(first)} entered age: 61")
    assert (now(service, samples[0])["values"], now(service, samples[0])["spent"]) == (
        {"age": 61},
        "1.00",
    )
    press(second, "Correct it to mine, at no charge")
    expect(second.get_by_role("status")).to_contain_text("Corrected for S-1.")
    case = now(service, samples[0])
    assert (case["values"], case["spent"]) == ({"age": 16}, "1.00")


@pytest.mark.parametrize(
    ("typed", "choice", "age", "spent"),
    [
        ("16", "Keep what is there", 61, "1.00"),
        ("16", "Mine is a retest, at 1.00", 16, "2.00"),
    ],
)
def test_the_second_to_save_can_give_way_or_retest(
    service, samples, sign_in, typed, choice, age, spent
):
    page = sign_in("instrument", "/worklist?test=age")
    row(page, "S-1").get_by_label("age").fill(typed)
    service.result(samples[0], values={"age": 61})
    page.keyboard.press("Enter")
    press(page, choice)
    expect(page.get_by_role("status")).to_contain_text("for S-1.")
    case = now(service, samples[0])
    assert (case["values"], case["spent"]) == ({"age": age}, spent)


def test_giving_way_on_part_of_a_panel_saves_the_rest(service, problem, sign_in):
    case = service.open(service.publish(problem, with_a_panel()), reference="S-1")
    page = sign_in("operator", "/worklist?test=blood")
    page.get_by_label("glucose").fill("131.50")
    page.get_by_label("iron").fill("11.2")
    service.result(case, values={"glucose": 131.5})
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("That is what you typed.")
    press(page, "Keep what is there, and save my others")
    expect(page.get_by_role("status")).to_contain_text("Saved for S-1.")
    case = now(service, case)
    assert (case["values"], case["spent"]) == ({"glucose": 131.5, "iron": 11.2}, "8.00")


def test_a_choice_holds_only_for_the_entry_that_was_shown(service, samples, sign_in):
    page = sign_in("operator", "/worklist?test=age")
    row(page, "S-1").get_by_label("age").fill("16")
    service.result(samples[0], values={"age": 61})
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("age: 61")
    service.result(samples[0], values={"age": 62}, status="corrected")
    press(page, "Correct it to mine, at no charge")
    expect(page.get_by_role("alert")).to_contain_text("age: 62")
    assert now(service, samples[0])["values"] == {"age": 62}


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
    expect(page.get_by_role("status")).to_contain_text("Withdrawn for S-1.")
    assert now(service, samples[0])["values"] == {}


def test_unobtainable_with_a_typed_value_stores_neither(service, samples, sign_in):
    page = sign_in("operator", "/worklist?test=age")
    field = row(page, "S-1").get_by_label("age")
    field.fill("61")
    press(row(page, "S-1"), "Unobtainable")
    expect(page.get_by_role("alert")).to_contain_text("Clear this")
    assert now(service, samples[0]) == samples[0]
    field.clear()
    press(row(page, "S-1"), "Unobtainable")
    expect(row(page, "S-1")).to_contain_text("could not be obtained")
    assert now(service, samples[0])["values"] == {"age": None}


@in_both_browsers
def test_what_is_typed_survives_an_error_another_rows_save_and_a_refresh(service, problem, sign_in):
    service.publish(problem, with_a_panel())
    first, second = (service.open(problem, reference=name) for name in ("S-1", "S-2"))
    page = sign_in("operator", "/worklist")
    panel, other = row(page, "S-1", "blood"), row(page, "S-2", "colour")
    other.get_by_label("colour").select_option("red")
    panel.get_by_label("glucose").fill("131.5")
    panel.get_by_label("iron").fill("1,234")
    page.keyboard.press("Enter")
    error = panel.locator(".field", has=page.get_by_label("iron")).get_by_role("alert")
    expect(error).to_contain_text("'1,234' is ambiguous")
    expect(panel.get_by_label("iron")).to_be_focused()
    row(page, "S-2", "age").get_by_label("age").fill("40")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Saved for S-2.")
    refresh(page)
    expect(panel.get_by_label("glucose")).to_have_value("131.5")
    expect(error).to_be_visible()
    expect(other.get_by_label("colour")).to_have_value("red")
    assert (now(service, first), now(service, second)["values"]) == (first, {"age": 40})


def test_a_scanned_barcode_is_never_taken_for_a_value_or_a_reason(service, problem, sign_in):
    case = service.open(problem, reference="S-1")
    for reference in ("20261226001", "R-1002"):
        service.open(problem, reference=reference)
    page = sign_in("operator", f"/cases/{case['id']}")

    def scan(field, barcode):
        field.focus()
        page.keyboard.type(f"{barcode}\n")

    scan(page.get_by_label("glucose"), "5.20261226001")
    expect(page.get_by_role("alert")).to_contain_text("'20261226001' is the barcode of a case")
    page.get_by_text("Cancel the case").click()
    scan(page.get_by_label("Reason for cancelling"), "R-1002")
    expect(page.get_by_text("and not a reason")).to_be_visible()
    for field in ("colour", "age"):  # "R" alone would choose red
        page.goto(f"/cases/{case['id']}")
        scan(page.get_by_label(field, exact=True), "R-1002")
        expect(page.get_by_role("heading", level=1)).to_contain_text("R-1002")
    assert now(service, case) == case


def test_a_referral_for_want_of_a_test_is_not_called_finished(service, problem, sign_in):
    service.publish(problem, trained())
    rules = [{"name": "always", "order": ["age", "scan"]}]
    service.amend(problem, rules=rules, unavailable=["scan", "glucose", "iron", "colour"])
    service.open(problem, reference="S-1")
    page = sign_in("operator", "/worklist")
    page.get_by_label("age").fill("61")
    page.keyboard.press("Enter")
    notice = page.get_by_role("status")
    expect(notice).to_contain_text("It is referred")
    expect(notice).to_contain_text("A test that cannot be had is required")
    expect(notice).to_have_class(re.compile("warning"))


def test_a_result_for_a_cancelled_case_is_never_called_saved(service, samples, sign_in):
    page = sign_in("operator", "/worklist?test=age")
    row(page, "S-1").get_by_label("age").fill("61")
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
    page = sign_in("operator", "/worklist?test=age")
    row(page, "S-1").get_by_label("age").fill("61")
    service.post(f"/v1/keys/{key_name(page)}/revoke")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was stored: your sign-in has ended")
    assert now(service, samples[0]) == samples[0]
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Sign in in another tab").click()
    opened.value.get_by_label("API key").fill(service.key("operator", problems=[problem]))
    opened.value.keyboard.press("Enter")
    expect(opened.value.get_by_role("button", name="Sign out")).to_be_visible()
    refresh(page)
    press(row(page, "S-1"), "Save")
    expect(page.get_by_role("status")).to_contain_text("Saved for S-1.")


def test_a_save_whose_answer_is_lost_counts_once_when_it_is_sent_again(service, samples, sign_in):
    page = sign_in("operator", "/worklist?test=age")
    page.route("**/worklist", lambda route: (route.fetch(), route.abort()), times=1)
    row(page, "S-1").get_by_label("age").fill("61")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("may not be stored")
    refresh(page)
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Saved for S-1.")
    assert len(service.history(samples[0], "result")) == 1

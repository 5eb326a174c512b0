"""A scan leads to its sample or its order, and never becomes a value or a reason."""

import pytest
from playwright.sync_api import expect

from tests.console.driver import at_order, in_both_browsers, press, row, scan, type_by_hand
from tests.support.service import open_orders, until

pytestmark = pytest.mark.slow


@pytest.fixture
def case(service, problem):
    return service.open(problem, reference="26123001")


def heading(page):
    return page.get_by_role("heading", level=1)


@in_both_browsers
def test_the_next_tube_is_never_the_value_of_the_one_before(service, case, sign_in):
    page = sign_in("operator", "/worklist")
    scans = [("glucose", each) for each in ("26123002", "0402", "26E0012", "1234", "AB-7")]
    for test, barcode in [*scans, ("colour", "R-1002")]:  # "R" alone would choose red
        page.goto(at_order(case, test))
        expect(page.get_by_label(test, exact=True)).to_be_focused()
        scan(page, barcode)
        expect(heading(page)).to_have_text(barcode)
    for action, field in (
        ("Cancel the case", "Reason for cancelling"),
        ("Give the label", "Reason for the label"),
    ):
        page.goto(f"/cases/{case['id']}")
        page.get_by_text(action).click()
        page.get_by_label(field).focus()
        scan(page, "NEWTUBE")
        expect(heading(page)).to_have_text("NEWTUBE")
    assert service.settled(case["id"]) == case


def test_a_scan_does_not_take_away_a_value_that_is_not_saved(service, case, sign_in):
    page = sign_in("operator", at_order(case, "glucose"))
    page.get_by_label("glucose").fill("131.5")
    scan(page, "26123002")
    expect(page.get_by_role("alert")).to_contain_text("What you typed is not saved")
    expect(page.get_by_label("glucose")).to_have_value("131.5")
    page.keyboard.press("Enter")
    expect(page.get_by_text("'131.5' came after what looked like a scan")).to_be_visible()
    scan(page, "26123002")
    expect(page.locator("#notice")).to_contain_text("What you typed is not saved")
    press(page, "It is the value")
    expect(page.get_by_role("status")).to_contain_text("Saved for 26123001: glucose = 131.5.")


def test_the_old_sample_takes_nothing_while_the_scanned_one_loads(service, problem, case, sign_in):
    other = service.open(problem, reference="26123002")
    page = sign_in("operator", at_order(case, "glucose"))
    page.evaluate("addEventListener('submit', (e) => e.preventDefault(), {once: true})")  # it hangs
    scan(page, "26123002")
    expect(page.get_by_role("alert")).to_contain_text("Opening 26123002.")
    type_by_hand(page, 96)
    expect(heading(page)).to_have_text("96")
    assert [service.settled(each["id"]) for each in (case, other)] == [case, other]


def test_a_scan_during_a_save_is_followed_once_that_is_done(service, case, sign_in):
    page, saves = sign_in("operator", at_order(case, "glucose")), []
    page.route("**/worklist", lambda route: saves.append(route))
    type_by_hand(page, 96)
    scan(page, "26123002")
    until(lambda: page.evaluate("0") or saves)[0].continue_()
    expect(heading(page)).to_have_text("26123002")
    assert service.settled(case["id"])["values"] == {"glucose": 96}


def test_a_slip_and_a_reason_in_capitals_are_not_taken_for_scans(service, case, sign_in):
    page = sign_in("operator", at_order(case, "glucose"))
    type_by_hand(page, 1315)
    expect(page.get_by_role("alert")).to_contain_text("far outside")
    type_by_hand(page, 131.5)
    expect(page.get_by_role("status")).to_contain_text("glucose = 131.5")
    page.get_by_text("Cancel the case").click()
    page.get_by_label("Reason for cancelling").focus()
    type_by_hand(page, "QC FAILED ON RUN 2")
    expect(page.get_by_role("status")).to_contain_text("Cancelled 26123001")


def test_a_value_that_may_have_begun_before_its_page_is_asked_about(service, case, sign_in):
    page = sign_in("operator", "/worklist")
    page.add_init_script("performance.now = () => 60_000")  # a page that has taken a minute
    page.goto(at_order(case, "glucose"))
    page.keyboard.type("96\n")
    expect(page.get_by_role("alert")).to_contain_text("typed before the page was ready")
    assert service.settled(case["id"]) == case


def test_a_repair_is_asked_about_like_any_other_value(service, case, sign_in):
    service.post("/v1/results", items=[{"case_id": case["id"], "values": {"glucose": "1o5"}}])
    page = sign_in("operator", "/held")
    page.locator("[name='value:glucose']").fill("9999")
    press(page, "Resubmit")
    expect(page.get_by_role("alert")).to_contain_text("'9999' is far outside")
    assert service.settled(case["id"])["values"] == {}
    press(page, "It is the value")
    expect(page.get_by_role("status")).to_contain_text("used for 26123001: glucose = 9999.")


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ("26123002", "far outside the values of training"),
        ("26E0012", "far outside the values of training"),
        ("1315", "far outside the values of training"),
        ("0102", "written like a barcode"),
        ("95.26123002", "written like a barcode"),
        ("26123001", "is the barcode of a case"),
    ],
)
def test_a_slow_scan_or_a_slip_is_asked_about(service, case, sign_in, text, doubt):
    page = sign_in("operator", at_order(case, "glucose"))
    for _ in range(2):  # Enter is no answer
        with page.expect_response("**/worklist"):
            type_by_hand(page, text)
        expect(page.get_by_role("alert")).to_contain_text(doubt)
        page.get_by_label("glucose").select_text()
    assert service.settled(case["id"]) == case
    press(page, "It is the value")
    expect(page.get_by_role("status")).to_contain_text("Saved for 26123001: glucose")
    assert service.settled(case["id"])["values"] == {"glucose": float(text)}


@pytest.mark.parametrize("text", ["102", "96"])
def test_a_reading_that_comes_as_fast_as_a_scan_is_asked_about(service, case, sign_in, text):
    page = sign_in("operator", at_order(case, "glucose"))
    scan(page, text)
    expect(page.get_by_role("alert")).to_contain_text(f"'{text}' came as fast as a scan")
    press(page, "It is the value")
    expect(page.get_by_role("status")).to_contain_text(f"glucose = {text}")


def test_a_value_after_a_slow_scan_is_asked_about(service, case, sign_in):
    page = sign_in("operator", at_order(case, "glucose"))
    type_by_hand(page, "AB-1002")
    expect(page.get_by_role("link", name="Look up AB-1002")).to_be_visible()
    type_by_hand(page, 96)
    expect(page.get_by_role("alert")).to_contain_text("'96' came after what looked like a scan")
    assert service.settled(case["id"]) == case


@pytest.mark.parametrize("barcode", ["ab-1002", "LOT 2201 A"])
def test_a_slow_scan_is_no_reason(service, case, sign_in, barcode):
    page = sign_in("operator", f"/cases/{case['id']}")
    page.get_by_text("Cancel the case").click()
    page.get_by_label("Reason for cancelling").focus()
    type_by_hand(page, barcode)
    expect(page.get_by_role("alert")).to_contain_text("Give the reason in words")
    assert service.settled(case["id"]) == case


@in_both_browsers
def test_only_a_barcode_or_a_filter_that_names_the_test_puts_the_focus_on_it(
    service, case, sign_in
):
    [order] = (each for each in open_orders(case) if each["test"] == "glucose")
    page = sign_in("operator", "/worklist")
    scan(page, "26123001")
    expect(page.get_by_role("link", name="Back to the worklist")).to_be_focused()
    page.goto("/worklist?test=iron")
    scan(page, "26123001", "Tab")
    expect(page.get_by_label("iron")).to_be_focused()
    scan(page, order["short_id"])
    expect(page.get_by_label("glucose")).to_be_focused()
    type_by_hand(page, 131.5)
    expect(page.get_by_role("status")).to_contain_text("Saved for 26123001: glucose = 131.5.")
    page.goto(f"/scan?barcode={order['id']}")
    expect(row(page, "26123001", "glucose")).to_be_focused()


def test_a_sample_is_opened_in_a_second_problem(service, problem, name, case, sign_in):
    page = sign_in(
        "instrument", "/scan?barcode=26123001", problems=[problem, service.publish(name)]
    )
    page.get_by_role("link", name="Open this sample in another problem").click()
    press(page, "Open the case")
    expect(page.get_by_role("status")).to_contain_text("Opened 26123001.")
    assert [each.reference for each in service.client.cases(problem=name)] == ["26123001"]
    expect(page.get_by_role("link", name="another problem")).to_have_count(0)

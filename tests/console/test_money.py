"""The overview's and the metrics' figures, against sums worked out by hand.

Every test costs 43.37: age 1, colour 2, glucose 5.17, iron 3.10, their fee 2.10, and scan 30.
"""

import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from probewise.console.periods import divided, named_periods
from tests.console.driver import in_both_browsers, press, refresh, tile
from tests.support.metrics import samples_of
from tests.support.samples import with_limit
from tests.support.service import ROW

pytestmark = pytest.mark.slow


def starts_with(text):
    return re.compile(rf"^\s*{re.escape(text)}\s")


def metric(service, name, problem, **labels):
    return sum(
        sample.value
        for sample in samples_of(service.http.get("/metrics").text, problem)
        if sample.name == f"probewise_{name}" and labels.items() <= sample.labels.items()
    )


def spend(service, problem, **days):
    rows = service.get("/v1/spend", problem=problem, **days)["items"]
    return sum(Decimal(row["amount"]) for row in rows)


@in_both_browsers
def test_the_totals_count_retests_and_unfinished_cases(service, problem, sign_in):
    _, retested = (service.finish(service.open(problem)) for _ in range(2))
    service.result(retested, values={"scan": 3.1})
    service.result(service.open(problem), values={"age": 61})
    service.act(
        service.result(service.open(problem), values={"colour": "red"}), "cancel", reason="x"
    )
    page = sign_in("metrics")
    expect(tile(page, "Total spend")).to_have_text(starts_with("119.74"))
    expect(tile(page, "Spend per case")).to_have_text(starts_with("58.37"))
    expect(tile(page, "Saved against today")).to_contain_text("-30.00 on 2 cases")
    for status, amount in [("labelled", "116.74"), ("waiting", "1.00"), ("cancelled", "2.00")]:
        expect(page.get_by_role("row", name=status)).to_contain_text(amount)
        assert metric(service, "case_spend", problem, status=status) == float(amount)
    assert spend(service, problem) == Decimal("119.74")
    assert metric(service, "finished_spend_total", problem) == 116.74


@in_both_browsers
def test_a_week_ends_with_sunday_in_utc(service, problem, sign_in):
    today = datetime.now(UTC).date()
    monday = date.fromisocalendar(*today.isocalendar()[:2], 1)
    sunday = monday - timedelta(days=1)
    late = service.result(service.open(problem, reference="late"), values={"age": 61})
    for table in ("spend", "case_totals"):
        service.sql(f"update {table} set day = %s where problem = %s", sunday, problem)
    early = service.result(service.open(problem, reference="early"), values={"colour": "red"})
    for table in ("spend", "case_totals"):
        moved = f"update {table} set day = %s where problem = %s and day > %s"
        service.sql(moved, monday, problem, sunday)
    for case, moment in [(late, f"{sunday} 23:59:59.999999Z"), (early, f"{monday} 00:00:00Z")]:
        service.sql("update cases set opened_at = %s where id = %s", moment, case["id"])
    page = sign_in("auditor")
    for period, amount, reference in [
        ("This week", "2.00", "early"),
        ("Last week", "1.00", "late"),
    ]:
        page.goto("/")
        page.get_by_role("link", name=period).click()
        expect(tile(page, "Total spend")).to_have_text(starts_with(amount))
        page.get_by_role("link", name="waiting").click()
        expect(page.locator("tbody a")).to_have_text([reference])
    assert spend(service, problem, first_day=monday) == 2

    page.goto("/")
    page.get_by_label("First day").fill(str(sunday))
    page.get_by_label("Last day").fill(str(monday))
    press(page, "Show")
    expect(page.locator(".trend").first.locator("title")).to_have_text(
        [f"{sunday}: 1.00", f"{monday}: 2.00"]
    )


@pytest.mark.parametrize(
    ("today", "name", "first", "last"),
    [
        ("2027-01-03", "week", "2026-12-28", "2027-01-03"),  # a Sunday
        ("2027-01-04", "week", "2027-01-04", "2027-01-04"),
        ("2027-01-04", "last-week", "2026-12-28", "2027-01-03"),
        ("2028-03-31", "last-month", "2028-02-01", "2028-02-29"),
        ("2027-01-30", "30-days", "2027-01-01", "2027-01-30"),
    ],
)
def test_named_periods_follow_the_calendar(today, name, first, last):
    assert tuple(map(str, named_periods(date.fromisoformat(today))[name][1])) == (first, last)


def test_a_long_period_is_divided_into_weeks_or_months():
    unit, starts = divided(date(2027, 1, 3), date(2027, 3, 15))
    assert (unit, str(starts[0]), str(starts[-1])) == ("week", "2026-12-28", "2027-03-15")
    unit, starts = divided(date(2025, 1, 31), date(2026, 12, 1))
    assert (unit, len(starts)) == ("month", 24)


def test_a_label_by_hand_saves_nothing_and_a_changed_label_counts_as_it_stands(
    service, problem, sign_in
):
    service.amend(problem, budget=20)  # which leaves out the scan
    case = service.finish(service.open(problem))
    assert (case["spent"], case["label"]) == ("13.37", "sick")
    service.amend(problem, mode="refer-everything")
    service.act(service.open(problem), "label", label="sick", reason="obvious")
    page = sign_in("auditor")
    expect(tile(page, "Spend avoided")).to_have_text(re.compile(r"69%\s+30.00 .* on 1 case"))

    service.act(case, "label", label="well", reason="a second look")
    service.act(case, "outcome", label="sick")
    refresh(page)
    expect(page.get_by_role("row", name="well")).to_have_text(re.compile(r"well\s+1\s*$"))
    expect(tile(page, "Missed")).to_have_text(starts_with("1 of 1"))
    assert [metric(service, "labels", problem, label=each) for each in ("sick", "well")] == [1, 1]


def test_a_price_change_leaves_finished_cases_alone_and_a_small_price_shows(
    service, problem, sign_in
):
    case = service.finish(service.open(problem))
    service.amend(problem, prices={"scan": 100, "age": "0.004"})
    cheap = service.result(service.open(problem), values={"age": 61})
    page = sign_in("auditor", f"/cases/{case['id']}")
    expect(tile(page, "Spent")).to_contain_text("every test: 43.37")
    page.goto(f"/cases/{cheap['id']}")
    expect(tile(page, "Spent")).to_have_text(re.compile(r"0.004\s+every test: 112.374"))
    page.goto("/")
    expect(tile(page, "Spend avoided")).to_have_text(starts_with("0%"))


def test_a_case_that_came_with_every_value_avoids_no_spend(service, problem, sign_in):
    case = service.open(problem, values=ROW)
    page = sign_in("auditor")
    expect(tile(page, "Spend avoided")).to_have_text(re.compile(r"\u2013\s+0.00 against"))
    page.goto(f"/cases/{case['id']}")
    expect(tile(page, "Spent")).to_contain_text("every test: 0.00")


def test_misses_are_shown_against_the_limit(service, problem, sign_in):
    service.publish(problem, with_limit())
    well = {"age": 35, "colour": "green", "glucose": 80, "iron": 20, "scan": -2}
    for values in [ROW, *[well] * 8]:
        service.act(service.open(problem, values=values), "outcome", label="sick")
    missed = tile(sign_in("metrics"), "Missed sick")
    expect(missed).to_have_text(starts_with("8 of 9"))
    expect(missed).to_contain_text("Limit on sick: 10%, broken.")

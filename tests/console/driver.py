"""What the console's tests do again and again."""

from functools import cache

import pytest

from tests.support.samples import PRICES, fit

in_both_browsers = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)
NASTY = "<b>x</b>"


@cache
def with_a_panel():
    """Orders every test at once. One of them, `blood`, yields glucose and iron."""
    tests = {name: PRICES["tests"][name] for name in ("age", "colour", "scan")}
    blood = {"price": 8, "attributes": ["glucose", "iron"]}
    return fit("all", {"tests": {**tests, "blood": blood}})


def row(page, reference, test=""):
    """Of a list of orders."""
    rows = page.locator("#orders > li", has=page.get_by_role("link", name=reference, exact=True))
    return rows.filter(has=page.locator(".what strong", has_text=test))


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def refresh(page):
    """Has a live page refresh itself now, as it does on coming into view, and waits for that."""
    page.evaluate(
        """() => new Promise((done) => {
            let isFresh = false;
            document.addEventListener("htmx:beforeSend", () => (isFresh = true));
            document.addEventListener("htmx:afterSettle", () => isFresh && done());
            document.dispatchEvent(new Event("visibilitychange"));
        })"""
    )


def tile(page, name):
    return page.locator(".figures > div", has=page.locator("dt", has_text=name)).locator("dd")


def key_name(page):
    return page.locator("#sign-out span").text_content()

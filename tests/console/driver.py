"""What the console's tests do again and again."""

import re
from functools import cache

import pytest

from tests.support.samples import PRICES, fit
from tests.support.service import open_orders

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
    what = re.compile(rf"^\s*{re.escape(reference)}\s+{re.escape(test)}")
    return page.locator("#orders > li", has=page.locator(".what > :first-child", has_text=what))


def at_order(case, test, section="cases"):
    """The address to which the worklist leads for an order."""
    [order] = (each for each in open_orders(case) if each["test"] == test)
    return f"/{section}/{case['id']}?order_id={order['id']}"


def type_by_hand(page, text):
    """Types the text and Enter, with other keys around it, as no scanner does."""
    page.keyboard.press("F2")
    page.keyboard.type(str(text))
    page.keyboard.press("F2")
    page.keyboard.press("Enter")


def scan(page, barcode, ending="Enter"):
    """The keys all get the same time, so that a busy machine cannot make the scanner slow."""
    stop_the_clock = "Object.defineProperty(KeyboardEvent.prototype, 'timeStamp', {value: 1e9})"
    page.wait_for_load_state()
    page.evaluate(f"void {stop_the_clock}")
    page.keyboard.type(barcode)
    page.keyboard.press(ending)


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

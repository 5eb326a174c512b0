"""The console in real browsers."""

import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import missing

expect.set_options(timeout=20_000)
_PROGRAMS = {  # in order of preference; the headless shell needs half the time of the whole browser
    "chromium": ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"],
    "firefox": ["firefox-esr", "firefox"],
}
_OPTIONS = {
    "chromium": {"args": ["--disable-gpu", "--disable-software-rasterizer"]},
    "firefox": {
        "channel": "moz-firefox",  # an ordinary Firefox, over WebDriver BiDi
        "firefox_user_prefs": {  # no processes and pages ahead of need
            "dom.ipc.processPrelaunch.enabled": False,
            "browser.newtabpage.enabled": False,
            "browser.newtab.preload": False,
        },
    },
}


@pytest.fixture(scope="module")
def browser(request):
    """Chromium, unless the test is marked with `in_both_browsers`."""
    kind = getattr(request, "param", "chromium")
    program = next(filter(None, map(shutil.which, _PROGRAMS[kind])), None) or missing(kind)
    with sync_playwright() as playwright:
        launched = getattr(playwright, kind).launch(executable_path=program, **_OPTIONS[kind])
        yield launched
        launched.close()


@pytest.fixture
def sign_in(browser, service, problem):
    """Each call is another person, with a key and a browser profile of their own."""
    requests, errors = [], []

    def as_role(role="admin", path="/", *, problems=None, key=None, **options):
        options = {"viewport": {"width": 1280, "height": 900}, **options}
        context = stack.enter_context(browser.new_context(base_url=service.stack.url, **options))
        page = context.new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(path)
        page.get_by_label("API key").fill(key or service.key(role, problems=problems or [problem]))
        page.keyboard.press("Enter")
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        page.wait_for_load_state()
        return page

    with ExitStack() as stack:
        yield as_role
    assert errors == []
    assert all(url.startswith((service.stack.url, "data:")) for url in requests)

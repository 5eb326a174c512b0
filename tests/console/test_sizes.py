"""Every page, with ordinary and with very long names: accessible, on the screen, and legible."""

import re

import numpy as np
import pandas as pd
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from probewise.learn import AcquisitionClassifier, evaluate
from tests.console.driver import NASTY

pytestmark = pytest.mark.slow
NAMES = [f"Insertion_loss_of_port_{number:03d}_".ljust(60, "x") for number in range(100)]
GOOD, BAD = "Accepted_".ljust(60, "y"), "Rejected_".ljust(60, "z")
OVERLAPS = """() => {
    const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
    const boxes = [];
    for (let node; (node = walker.nextNode()); ) {
        const parent = node.parentElement;
        if (!node.data.trim() || !parent.checkVisibility() || parent.closest("svg")) continue;
        const range = document.createRange();
        range.selectNodeContents(node);
        const isCut = getComputedStyle(parent).overflowX === "hidden";
        for (const box of isCut ? parent.getClientRects() : range.getClientRects())
            boxes.push({ text: node.data.trim(), box });
    }
    boxes.sort((a, b) => a.box.top - b.box.top);
    const found = [];
    boxes.forEach((a, at) => {
        for (let b; (b = boxes[++at]) && b.box.top < a.box.bottom - 4; )
            if (b.box.left < a.box.right - 2 && a.box.left < b.box.right - 2)
                found.push([a.text, b.text]);
    });
    return found;
}"""


@pytest.fixture(scope="module")
def wide(service):
    """A problem with 100 attributes, and the addresses of its pages."""
    rng = np.random.default_rng(0)
    is_bad = rng.random(120) < 0.4
    X = pd.DataFrame(rng.normal(size=(120, 100)).round(2), columns=NAMES)
    X[NAMES[0]] += 6 * is_bad
    y = np.where(is_bad, BAD, GOOD)
    model = AcquisitionClassifier(dict.fromkeys(NAMES, 1), {BAD: 50, GOOD: 20}, random_state=0)
    figures = evaluate(model.fit(X, y), X, y, policies=["auto", "all"], folds=2)
    name = service.publish("final-inspection-".ljust(60, "w"), model, evaluation=figures)
    finished = service.finish(service.open(name, reference=NASTY * 8), X.iloc[0].to_dict())
    service.act(finished, "outcome", label=BAD)
    service.amend(name, mode="order-everything", unavailable=NAMES[-5:])
    waiting = service.result(service.open(name, reference="S" * 60), values={NAMES[1]: 1})
    sent = {"problem": name, "reference": "S" * 60, "values": {NAMES[2]: NASTY}}
    service.post("/v1/results", items=[sent])
    cases = [f"/cases/{case['id']}" for case in (finished, waiting)]
    return name, [*cases, f"/terms/{name}", f"/models/{name}/1", f"/models/{name}/1/report"]


def paths(*more):
    lists = ["/", "/cases", "/worklist", "/review", "/held", "/models", "/what-if"]
    return [*lists, "/scan?barcode=new", *more]


def test_long_names_neither_overlap_nor_leave_the_screen(wide, sign_in):
    name, own_pages = wide
    page = sign_in(problems=[name])
    for path in paths(*own_pages):
        assert page.goto(path).ok, path
        assert page.locator("b", has_text=re.compile("^x$")).count() == 0
        for width in (1280, 768, 390):
            page.set_viewport_size({"width": width, "height": 900})
            assert page.evaluate("document.documentElement.scrollWidth") <= width, (path, width)
            assert page.evaluate(OVERLAPS) == [], (path, width)


def test_a_decision_says_how_many_tests_it_leaves_unlisted(wide, sign_in):
    name, (finished, *_) = wide
    page = sign_in(path=finished, problems=[name])
    expect(page.locator("caption").first).to_contain_text("Only 5 of the 100 tests")
    expect(page.locator("caption").last).to_contain_text("Only 5 of the 99 tests")
    expect(page.get_by_text("99 tests not run")).to_be_visible()


def test_a_report_counts_the_tests_that_are_never_ordered_and_does_not_name_them(wide, sign_in):
    name, (*_, report) = wide
    page = sign_in(problems=[name])
    page.goto(report)
    expect(page.get_by_text("80 more of today's tests are never ordered")).to_be_visible()
    expect(page.get_by_text(NAMES[99]).filter(visible=True)).to_have_count(0)


@pytest.mark.parametrize(("scheme", "paper"), [("light", "243, 246, 248"), ("dark", "14, 22, 29")])
def test_every_page_is_accessible(service, problem, sign_in, scheme, paper):
    page = sign_in(color_scheme=scheme)
    expect(page.locator("body")).to_have_css("background-color", f"rgb({paper})")
    case = service.finish(service.open(problem, reference="S-1"))
    service.result(case, attribute="scan", status="withdrawn")
    service.post(
        "/v1/results", items=[{"problem": problem, "reference": "S-1", "values": {"x": 1}}]
    )
    service.amend(problem, mode="order-everything")
    others = f"/cases/{case['id']}", "/terms", f"/models/{problem}/1", "/cases/none", "/sign-in"
    for path in paths(*others):
        page.goto(path)
        results = Axe().run(page)
        assert results.violations_count == 0, (path, results.generate_report())

"""A chart in the running service, and on the console's pages."""

from playwright.sync_api import expect

from tests.support.charts import by_hand

MARK = "#b4530a"


def test_the_pages_draw_the_chart_and_mark_the_path_of_a_case_that_goes_on_after_a_failure(
    service, name, sign_in
):
    problem = service.publish(name, by_hand())
    case = service.result(service.open(problem), values={"glucose": None})
    assert (case["status"], case["referral"]["tests"]) == ("referred", ["glucose"])
    service.result(case, values={"glucose": 110})
    assert service.result(case, values={"colour": "green"})["label"] == "well"
    page = sign_in(problems=[problem], path=f"/models/{problem}/1")
    expect(page.locator("svg.flow-chart")).to_contain_text("300 cases that did not shape")
    page.goto(f"/cases/{case['id']}")
    expect(page.locator("#flow-chart p")).to_contain_text("colour is green, so label well.")
    marked = page.locator(f"svg.flow-chart text[fill='{MARK}']")
    assert " ".join(marked.all_text_contents()) == "green at least 95 and at most 125"

    rule = {"name": "low", "when": {"attribute": "iron", "below": 9}, "label": "sick"}
    service.amend(problem, rules=[rule])
    forced = service.open(problem, values={"glucose": 110, "colour": "green", "iron": 8})
    page.goto(f"/cases/{forced['id']}")
    expect(page.locator("#flow-chart p")).to_contain_text("Label sick. Required by rule")
    assert " ".join(marked.all_text_contents()) == "at least 95 and at most 125"

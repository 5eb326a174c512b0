"""What the console says of a reflex problem."""

from playwright.sync_api import expect

from tests.support import reflex
from tests.support.reflex import NORMAL


def test_every_page_says_what_is_predicted_or_awaited_and_what_the_sample_shows(
    service, name, sign_in
):
    iron = service.publish(name, reflex.trained())
    skipped, waiting = service.open(iron, values=NORMAL), service.open(iron, values={"age": 30})
    service.amend(iron, fully_tested_share=1)
    service.result(service.open(iron, values=NORMAL), values={"ferritin": 8})
    page = sign_in(problems=[iron])
    expect(page.locator(".figures.main")).to_contain_text("1 of 1")
    expect(page.locator(f"#subgroups-{iron}")).to_contain_text("age 50 and over")
    for subgroup, count in (("age 50 and over", 2), ("age under 50", 0)):
        page.goto(f"/cases?problem={iron}&answer=any&subgroup={subgroup}")
        expect(page.locator("tbody a")).to_have_count(count)
    page.goto("/")
    page.locator(".figures.main dd").last.get_by_role("link").first.click()
    expect(page.locator("tbody tr")).to_contain_text(["deficient (measured)"])
    for path, text in [
        ("/cases", "replete (predicted, not measured)"),
        (f"/cases/{skipped['id']}", "automatic (predicted, not measured)"),
        (f"/cases/{waiting['id']}", "Wait for hgb, mcv, rdw, sex"),
        ("/what-if", "Wait for age, hgb, mcv, rdw, sex"),
    ]:
        page.goto(path)
        expect(page.locator("main")).to_contain_text(text)

"""A model goes from its upload to live, on the page of models."""

import pytest
from playwright.sync_api import expect

from tests.console.driver import NASTY, press
from tests.going_live.driver import post_todays
from tests.support.samples import clinic, trained

pytestmark = pytest.mark.slow


def test_a_model_goes_through_every_stage(service, sign_in, name, tmp_path):
    trained().save(path := tmp_path / "model.probewise")
    manager = sign_in("admin", "/models", problems=[name])
    manager.get_by_label("Problem").fill(name)
    manager.get_by_label("Model file").set_input_files(path)
    press(manager, "Upload")
    press(manager, f"Create {name}, in shadow")
    stage = manager.locator(".stages [aria-current=step]")
    expect(stage).to_have_text("in shadow")
    service.amend(name, signatures=1)
    X, y = clinic(30, seed=3)
    post_todays(service, name, X, y, ["well"] * 30, prefix=NASTY)

    def preview_share(percent):
        manager.goto("/models")
        manager.get_by_label("Live share of version 1").fill(percent)
        press(manager, "Preview")

    def set_share(percent):
        preview_share(percent)
        manager.get_by_label("Reason").fill("As agreed.")
        press(manager, "Make this change")

    preview_share("20")
    expect(manager.get_by_role("alert")).to_contain_text("needs 1 approval")

    key = service.key("operator", problems=[name])
    director = sign_in(path="/models", key=key)
    director.get_by_role("link", name="In shadow").click()
    expect(director.locator("#shadow")).to_contain_text("Of 30 cases in shadow")
    expect(director.locator("#disagreements a").first).to_contain_text(NASTY)
    director.get_by_role("link", name="full report").click()
    expect(director.get_by_role("heading", name="What was watched")).to_be_visible()
    director.goto(f"/models/{name}/1")
    director.get_by_label("Meaning").select_option("approved")
    director.get_by_label("Your key, again").fill(other := service.key("admin"))
    press(director, "Sign")
    expect(director.get_by_text("not the key that you signed in with")).to_be_visible()
    assert other not in director.content()
    director.get_by_label("Your key, again").fill(key)
    press(director, "Sign")
    expect(director.locator("#signatures")).to_contain_text("signed it as approved")

    set_share("20")
    expect(stage).to_have_text("partly live (20%)")
    expect(manager.locator("#banners")).to_contain_text("20% of new cases follow the model")
    set_share("100")
    expect(stage).to_have_text("live")

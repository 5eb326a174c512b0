"""Signing a model, and the approvals that it takes to leave shadow."""

import json

import pytest

from probewise.errors import ConflictError
from tests.connectors.conftest import stored_text
from tests.going_live.driver import said, set_share
from tests.support.samples import fit, trained


@pytest.fixture
def guarded(service, name):
    """A problem in shadow that needs two approvals."""
    service.publish(name, shadow=True)
    service.amend(name, signatures=2)
    return name


def approve(service, name, version=1, times=2):
    for _ in range(times):
        service.sign(name, version, service.key("operator"))


def goes_live(service, name, version=None, **changes):
    path = f"/v1/problems/{name}" + (f"?version={version}" if version else "")
    return service.http.patch(path, json=changes or {"live_share": 0.2}).is_success


def test_only_approvals_by_others_than_the_publisher_count_and_each_once(service, guarded):
    director, reviewer = service.key("operator"), service.key("admin")
    assert "by its publisher" in service.sign(guarded, 1, service.stack.api_key)["caveat"]
    service.sign(guarded, 1, director)
    service.sign(guarded, 1, director)
    service.sign(guarded, 1, reviewer, "reviewed")
    for way_out in (
        {"live_share": 0.2},
        {"mode": "model"},
        {"mode": None},
        {"live_share": 1, "signatures": 0},
    ):
        assert not goes_live(service, guarded, **way_out)
    service.sign(guarded, 1, reviewer)
    assert service.model(guarded, 1)["stage"] == "signed"
    assert goes_live(service, guarded)
    service.sign(guarded, 1, director, "withdrawn")
    assert not goes_live(service, guarded, live_share=0.3)
    assert goes_live(service, guarded, live_share=0.1)


def test_an_amendment_that_outdates_the_evidence_outdates_the_signatures(service, guarded):
    approve(service, guarded)
    assert not goes_live(service, guarded, live_share=0.2, prices={"scan": 5})
    service.amend(guarded, time_zone="Europe/Berlin")
    assert service.model(guarded, 1)["approvals"] == 2
    service.amend(guarded, prices={"scan": 5})
    assert {tuple(s["outdated_by"]) for s in service.model(guarded, 1)["signatures"]} == {
        ("prices",)
    }
    refusal = said(service, "problems", "set", "--problem", guarded, "--live-share", "20%", code=1)
    assert "A change of 'prices' has outdated" in refusal


def test_a_new_version_needs_its_own_approvals_by_any_way_in(service, guarded):
    approve(service, guarded)
    service.amend(guarded, mode="model", live_share=1)
    with pytest.raises(ConflictError, match="needs 2 approvals"):
        service.publish(guarded, trained())
    service.publish(guarded, trained(), shadow=True)
    assert not goes_live(service, guarded, 2)
    assert service.http.post(f"/v1/problems/{guarded}/models/2/activate").status_code == 409
    approve(service, guarded, 2)
    assert goes_live(service, guarded, 2, live_share=1)
    assert [service.model(guarded, n)["stage"] for n in (1, 2)] == ["replaced", "live"]


def test_a_first_model_that_asks_for_signatures_starts_in_shadow(service, name, tmp_path):
    fit("all", problem={"signatures": 1}).save(path := tmp_path / "model")
    assert "is in shadow" in said(service, "publish", path, "--problem", name)
    assert service.open(name)["status"] == "shadow"


def test_a_signature_needs_the_callers_key_again_and_is_of_what_was_seen(service, guarded):
    key, model = service.key("operator"), service.model(guarded, 1)
    body = {
        "key": key,
        "meaning": "approved",
        "sha256": model["sha256"],
        "revision": model["revision"],
    }
    with service.http_as(key) as signer:
        for changed, status in (
            ({"key": "wrong"}, 403),
            ({"key": service.stack.api_key}, 403),
            ({"sha256": "0" * 64}, 409),
            ({"revision": 1}, 409),
        ):
            answer = signer.post(f"/v1/problems/{guarded}/models/1/signatures", json=body | changed)
            assert (answer.status_code, key in answer.text) == (status, False)
    assert service.model(guarded, 1)["signatures"] == []


def test_the_command_signs_with_the_key_that_is_typed_and_keeps_none(service, guarded):
    key = service.post("/v1/keys", name=f"director-{guarded}", role="operator")["key"]
    sign = "models", "sign", 1, "--problem", guarded, "--comment", "Seen on 3 May."
    assert "no key was given" in said(service, *sign, code=2)
    said(service, *sign, stdin="wrong\n", code=1)
    shown = said(service, *sign, stdin=f"{key}\n")
    assert f"key:director-{guarded} signed it as approved" in shown
    [model] = json.loads(said(service, "models", "list", "--problem", guarded, "--json"))["items"]
    [signature] = model["signatures"]
    assert (signature["sha256"], signature["comment"]) == (model["sha256"], "Seen on 3 May.")
    assert key not in shown + stored_text(service)


def test_a_model_goes_live_with_the_terms_that_were_watched_and_signed(service, name, tmp_path):
    service.publish(name, trained("all"))
    service.amend(name, prices={"scan": 5}, signatures=1)
    trained().save(model := tmp_path / "model")
    said(service, "publish", model, "--problem", name, "--shadow", "--no-keep-terms")
    service.sign(name, 2, service.key("operator"))
    for share in (0.2, 1, 1):
        set_share(service, name, 2, share)
    live = service.get(f"/v1/problems/{name}")
    assert (live["model_version"], float(live["definition"]["tests"]["scan"]["price"])) == (2, 30)

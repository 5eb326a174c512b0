"""Cases that the safeguards refer, through a real service."""

import re

import pytest

from tests.console.test_without_a_browser import signed_in
from tests.deciding.test_safeguards import IN_DOUBT
from tests.support.samples import trained
from tests.support.service import ROW, open_orders, until

BARCODE = ROW | {"glucose": 26123002}


def test_an_operator_confirms_a_value_and_the_history_verifies_and_replays(
    service, problem, tmp_path
):
    case = service.open(problem, values=BARCODE)
    assert (case["status"], case["label"]) == ("referred", None)
    assert case["referral"] == {"cause": "unusual-value", "attributes": ["glucose"], "tests": []}
    [message] = until(lambda: service.stream("probewise.referral", case))
    assert message["data"]["cause"] == "unusual-value"

    for change, status in (
        ({"value": 131.5}, 409),
        ({"value": "x"}, 422),
        ({"attribute": "x"}, 422),
    ):
        body = {"attribute": "glucose", "value": 26123002, "reason": "run twice"} | change
        assert service.http.post(f"/v1/cases/{case['id']}/confirm", json=body).status_code == status
    case = service.act(case, "confirm", attribute="glucose", value=26123002, reason="run twice")
    assert (case["label"], case["automatic"], case["referral"]) == ("sick", True, None)

    bundle = tmp_path / "bundle"
    assert service.command("audit", "export", "--case", case["id"], "--out", bundle).returncode == 0
    for check in ("verify", "replay"):
        done = service.command("audit", check, bundle)
        assert done.returncode == 0, done.stdout + done.stderr


def test_the_console_asks_about_the_value_and_confirms_it(service, problem):
    case = service.open(problem, values=BARCODE)
    with signed_in(service) as (client, post):
        page = client.get(f"/cases/{case['id']}").text
        assert "Confirm glucose" in page
        value = re.search(r'name="value" value="([\d.]+)"', page)[1]
        form = {"attribute": "glucose", "value": value, "reason": "run twice"}
        page = client.get(post(f"/cases/{case['id']}/confirm", form).headers["location"]).text
    assert "It is labelled sick" in page
    assert "Confirm glucose" not in page


def test_a_case_whose_test_goes_down_is_referred_with_that_reason(service, name):
    case = service.open(service.publish(name, trained("auto")), values=IN_DOUBT)
    assert [order["test"] for order in open_orders(case)] == ["scan"]
    service.post(f"/v1/problems/{name}/availability", test="scan", available=False)
    case = service.settled(case["id"])
    assert case["referral"] == {"cause": "missing-test", "attributes": [], "tests": ["scan"]}
    assert "The model would order scan, but it is unavailable." in case["summary"]


@pytest.mark.parametrize("is_early", [False, True])
def test_no_label_is_given_past_a_value_that_is_held(service, name, is_early):
    service.publish(name, trained("auto"))
    values = {"colour": "mauve", "scan": 4.5}
    row = {"problem": name, "reference": "A", "id": "1", "partial": True, "values": values}
    if is_early:
        service.client.post_results([row])
    case = service.open(name, reference="A", values=IN_DOUBT)
    service.client.post_results([row])
    case = service.settled(case["id"])
    assert case["referral"] == {"cause": "held-result", "attributes": ["colour"], "tests": []}
    assert service.history(case, "label") == []

    [held] = service.held(problem=name)
    repaired = held["message"] | {"values": {"colour": "red"}}
    service.post(f"/v1/held/{held['id']}/resubmit", message=repaired)
    assert service.settled(case["id"])["label"] == "sick"
    if not is_early:  # the sender does not know of the repair, and sends the same again
        service.client.post_results([row])
        assert service.settled(case["id"])["label"] == "sick"

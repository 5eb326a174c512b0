"""Repeating a request whose failure may pass."""

import httpx
import pytest
import stamina

from probewise import errors
from probewise.client._sending import send


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr("time.sleep", taken.append)
    return taken


def answered_with(*responses, retries):
    left = iter(responses)
    transport = httpx.MockTransport(lambda _: next(left))
    with httpx.Client(transport=transport, base_url="http://lab") as http:
        return send(http, http.build_request("GET", "/v1/cases"), retries)


def test_a_retry_waits_as_long_as_the_service_asks_up_to_half_a_minute(pauses):
    busy = [httpx.Response(429, headers={"Retry-After": seconds}) for seconds in ("7", "900")]
    assert answered_with(*busy, httpx.Response(200), retries=2).status_code == 200
    assert pauses == [pytest.approx(7.075, abs=0.025), pytest.approx(30.15, abs=0.05)]


def test_pauses_double_up_to_five_seconds_and_stay_random(pauses):
    answered_with(*[httpx.Response(503)] * 9, httpx.Response(200), retries=9)
    longest = [0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 5, 5, 5]
    assert all(most / 2 <= pause <= most for pause, most in zip(pauses, longest, strict=True))
    assert len(set(pauses[-3:])) == 3


def test_the_last_failure_is_raised_once_the_retries_are_used_up(pauses):
    with pytest.raises(errors.OverloadedError):
        answered_with(httpx.Response(503), httpx.Response(429), httpx.Response(200), retries=1)
    assert len(pauses) == 1


def test_a_refusal_is_not_repeated(pauses):
    with pytest.raises(errors.ConflictError):
        answered_with(httpx.Response(409), httpx.Response(200), retries=3)
    assert pauses == []


def test_our_retries_print_nothing_and_the_users_own_are_still_reported(pauses, capsys, caplog):
    answered_with(httpx.Response(503), httpx.Response(200), retries=1)
    assert (*capsys.readouterr(), caplog.text) == ("", "", "")
    for attempt in stamina.retry_context(on=KeyError, attempts=2):
        with attempt:
            {2: "the second attempt"}[attempt.num]
    assert "retry_scheduled" in "".join([*capsys.readouterr(), caplog.text])

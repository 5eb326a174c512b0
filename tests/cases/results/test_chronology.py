"""Which result counts where times lack a zone, or are only dates."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.cases.bench import Bench, types
from tests.support.samples import trained

NOW = datetime(2030, 1, 1, tzinfo=UTC)  # as on the bench


def after(*times, zone=None):
    """Send the values 1, 2, ... with these times. Return what counts, or else "held"."""
    bench = Bench(trained("all"), time_zone=zone)
    for value, time in enumerate(times, 1):
        bench.send("iron", value, observed_at=time)
    bench.conforming()
    return "held" if "result.held" in types(bench.events) else bench.case.values["iron"]


@pytest.mark.parametrize(
    ("earlier", "later", "zone"),
    [
        ("2029-03-02T09:00", "2029-03-02T11:00", None),
        ("2030-01-01T07:00", "2030-01-01T09:00", None),  # ahead of UTC, but not of Tokyo
        ("2029-03-01T09:00", "2029-03-03T09:00Z", None),
        ("2029-03-01", "2029-03-02", None),
        ("2029-03-01T23:00", "2029-03-02", None),
        ("2029-03-02T09:00-05:00", "2029-03-02T10:00", "America/New_York"),
        ("2029-03-02T10:00", "2029-03-02T09:00-05:00", "Europe/Berlin"),
        ("2029-07-02T10:00", "2029-07-02T08:30Z", "Europe/Berlin"),  # summer time
        ("2029-03-01", "2029-03-01T23:30Z", "Europe/Berlin"),
        ("2029-10-28T02:30", "2029-10-28T03:10", "Europe/Berlin"),
    ],
)
def test_the_later_result_counts_in_either_order_of_arrival(earlier, later, zone):
    assert (after(earlier, later, zone=zone), after(later, earlier, zone=zone)) == (2, 1)


@pytest.mark.parametrize(
    ("one", "other", "zone"),
    [
        ("2029-03-02T09:00-05:00", "2029-03-02T10:00", None),
        ("2029-10-28T02:10", "2029-10-28T02:40", "Europe/Berlin"),  # that hour comes twice
    ],
)
def test_a_turn_that_is_not_known_is_not_guessed(one, other, zone):
    assert (after(one, other, zone=zone), after(other, one, zone=zone)) == ("held", "held")


def test_a_local_time_is_before_whatever_is_observed_after_its_receipt():
    bench = Bench(trained("all"))
    bench.send("iron", 1, observed_at="2030-01-01T08:00")
    bench.wait(10)
    bench.send("iron", 2, observed_at=bench.now)
    assert (bench.case.values, bench.case.held) == ({"iron": 2}, [])


def test_a_rerun_that_agrees_leaves_its_turn_open_for_the_next_result():
    bench = Bench(trained("all"))
    for value, time in ((5, "14:03Z"), (5, "10:00")):
        bench.send("iron", value, observed_at=f"2029-03-02T{time}")
    assert bench.case.held == []
    bench.send("iron", 7, observed_at="2029-03-02T14:30Z")
    assert (bench.case.values, bench.case.held) == ({"iron": 5}, ["iron"])


def test_a_local_time_that_is_ahead_in_every_zone_counts_as_none():
    assert after("2031-01-01T08:00", "2029-12-31T08:00") == 2


def test_a_value_that_comes_again_with_a_finer_time_is_no_retest():
    bench = Bench(trained("all"))
    bench.send("iron", 1, observed_at="2029-03-02")
    assert "charge" not in types(bench.send("iron", 1, observed_at="2029-03-02T09:00Z"))


def test_a_withdrawal_that_fits_two_attempts_withdraws_no_value_by_a_guess():
    bench = Bench(trained("all"))
    for value, time in ((1, "08:00Z"), (2, "09:00Z")):
        bench.send("iron", value, observed_at=f"2029-03-02T{time}")
    bench.send("iron", status="withdrawn", observed_at="2029-03-02T09:00")
    assert bench.case.held == ["iron"]


@settings(max_examples=60)
@given(
    zone=st.sampled_from(["Pacific/Auckland", "Asia/Kolkata", "Europe/Berlin", "Pacific/Honolulu"]),
    is_zone_set=st.booleans(),
    runs=st.lists(
        st.tuples(st.integers(1, 3000), st.booleans()),
        min_size=2,
        max_size=4,
        unique_by=lambda run: run[0],
    ),
)
def test_the_latest_run_counts_or_the_case_is_held(zone, is_zone_set, runs):
    """Each run is some minutes old, and is stated with or without its offset."""
    times = [(NOW - timedelta(minutes=age)).astimezone(ZoneInfo(zone)) for age, _ in runs]
    stated = [
        time.replace(tzinfo=None) if is_local else time
        for time, (_, is_local) in zip(times, runs, strict=True)
    ]
    latest, is_mixed = times.index(max(times)) + 1, len({is_local for _, is_local in runs}) > 1
    allowed = (latest, "held") if is_mixed and not is_zone_set else (latest,)
    assert after(*stated, zone=zone if is_zone_set else None) in allowed

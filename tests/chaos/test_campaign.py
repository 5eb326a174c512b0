"""The short form of `make chaos`, which alone judges how fast work resumes."""

from tests.chaos.campaign import FAULTS, campaign


def test_nothing_is_lost_under_each_kind_of_fault():
    assert campaign(FAULTS, seed=1)[0] == []


def test_the_check_fails_when_entries_are_acknowledged_before_their_commit():
    broken, _ = campaign(["kill_all_workers"] * 2, seed=1, acknowledge_first=True, patience=6)
    assert any("did not end as the library says" in violation for violation in broken)

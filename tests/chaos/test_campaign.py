"""The short form of `make chaos`, which alone judges how fast work resumes."""

import pytest

from tests.chaos import disk
from tests.chaos.campaign import campaign
from tests.chaos.faults import FAULTS
from tests.conftest import missing

pytestmark = pytest.mark.slow


def test_nothing_is_lost_under_each_kind_of_fault():
    left_out = {"kill_api"}  # the station's fault kills it too
    left_out |= set() if disk.can_mount() else {"fill_the_disk"}
    faults = [fault for fault in FAULTS if fault not in left_out]
    assert campaign([*faults, "restore_a_backup"], seed=1)[0] == []
    if "fill_the_disk" in left_out:
        missing("root, to fill a disk; the other faults have passed")


def test_the_check_fails_when_entries_are_acknowledged_before_their_commit():
    broken, _ = campaign(["kill_all_workers"] * 2, seed=1, acknowledge_first=True, patience=6)
    assert any("did not end as the library says" in violation for violation in broken)

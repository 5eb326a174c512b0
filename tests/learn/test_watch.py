"""The bounds on a live miss rate."""

import numpy as np
import pytest

from probewise.learn.miss_limit.bounds import anytime_lower_bound, anytime_upper_bound
from probewise.learn.miss_limit.posting import is_representative
from probewise.learn.miss_limit.watch import Ending, miss_rate
from probewise.learn.problem import Problem

PROBLEM = Problem(labels=("sick", "well"), max_miss={"sick": 0.05})


def endings(stratum="routine", **counts):
    """A name is the answer and the outcome, such as well_sick for a miss."""
    parts = ((name.split("_"), count) for name, count in counts.items())
    return {Ending(stratum, answer, outcome, answer): n for (answer, outcome), n in parts}


@pytest.mark.parametrize("bound", [anytime_lower_bound, anytime_upper_bound])
def test_a_bound_that_is_read_after_every_case_seldom_passes_the_true_rate(bound):
    """The exact chance over 1,500 cases, from the distribution of the paths that never passed."""
    rate, alive, edge = 0.05, np.ones(1), 0
    for cases in range(1, 1501):
        alive = np.convolve(alive, [1 - rate, rate])
        if bound is anytime_lower_bound:  # the fewest misses that put the bound above the rate
            while edge <= cases and bound(edge, cases, 0.95) <= rate:
                edge += 1
            alive[edge:] = 0
        else:
            while bound(edge, cases, 0.95) < rate:
                edge += 1
            alive[:edge] = 0
    assert 0.01 < 1 - alive.sum() <= 0.05


@pytest.mark.parametrize(
    ("missed", "found", "status"), [(1, 32, "undecided"), (2, 398, "within"), (15, 85, "broken")]
)
def test_the_status_follows_the_bounds(missed, found, status):
    rate = miss_rate(endings(well_sick=missed, sick_sick=found, well_well=50), PROBLEM, "sick")
    assert (rate.missed, rate.cases, rate.status) == (missed, missed + found, status)


def test_outcomes_of_a_random_part_of_the_cases_are_used():
    counts = endings(sick_sick=40, sick_well=5, sick_=110, well_sick=2, well_well=70, well_=130)
    assert (miss_rate(counts, PROBLEM, "sick").cases, is_representative(counts, "routine")) == (
        42,
        True,
    )


def test_outcomes_that_follow_only_the_alarms_do_not_show_the_limit():
    sampled = endings("sampled", sick_sick=6, well_well=10)
    counts = endings(sick_sick=400, sick_well=40, well_=900, well_sick=1) | sampled
    rate = miss_rate(counts, PROBLEM, "sick")
    assert (rate.missed, rate.cases, rate.status) == (0, 6, "undecided")
    assert (rate.known_misses, rate.cases_left_out) == (1, 401)
    assert not is_representative(counts, "routine")


@pytest.mark.parametrize(("complaints", "status"), [(4, "undecided"), (60, "broken")])
def test_complaints_alone_break_the_limit_only_if_they_are_too_many_in_any_case(complaints, status):
    counts = endings(sick_=300, well_=700, well_sick=complaints)
    assert miss_rate(counts, PROBLEM, "sick").status == status


def test_a_referral_is_no_miss_and_other_peoples_labels_are_left_out():
    counts = endings(_sick=9, well_sick=1) | endings("other", well_sick=5, sick_sick=5)
    rate = miss_rate(counts, PROBLEM, "sick")
    assert (rate.missed, rate.cases, rate.cases_left_out, rate.known_misses) == (1, 10, 10, 6)

"""The bounds on a live miss rate."""

import numpy as np
import pytest

from probewise.deciding.miss_rate.bounds import anytime_lower_bound, anytime_upper_bound
from probewise.deciding.miss_rate.monitor import Ending, miss_rate
from probewise.terms.problem import Problem
from probewise.training.retraining.posting import is_representative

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


def posted(rate, after_sick, after_well, sick=100_000):
    """The counts to expect, if so many of the sick are missed and so many cases get an outcome."""
    called_well, called_sick = (sick * rate, 2 * sick), (sick * (1 - rate), sick / 5)
    counts = {}
    for answer, share, (ill, healthy) in (
        ("well", after_well, called_well),
        ("sick", after_sick, called_sick),
    ):
        counts |= {f"{answer}_sick": ill * share, f"{answer}_well": healthy * share}
        counts[f"{answer}_"] = (ill + healthy) * (1 - share)
    return endings(**{name: round(count) for name, count in counts.items()})


@pytest.mark.parametrize("shares", [(1, 0.91), (0.91, 1), (1, 0.5), (0.3, 1), (1, 0.2)])
def test_the_bounds_hold_and_stay_sharp_when_outcomes_come_more_often_after_one_answer(shares):
    rate = miss_rate(posted(0.05, *shares), PROBLEM, "sick")
    assert 0.04 < rate.low < 0.05 < rate.high < 0.062
    assert miss_rate(posted(0.1, *shares, sick=2000), PROBLEM, "sick").status == "broken"


def test_a_referral_whose_outcome_is_seldom_posted_still_counts_among_the_cases():
    counts = endings(well_sick=400, well_well=9000, sick_sick=4600, _sick=500, _=4500)
    rate = miss_rate(counts, PROBLEM, "sick")
    assert rate.low < 400 / 10_000 < rate.high < 0.05


def test_outcomes_that_follow_a_corrected_label_do_not_break_the_limit():
    """Further tests put all 40 misses right, and only then is an outcome always posted."""
    counts = endings("sampled", sick_sick=960, well_well=400, well_=1600)
    counts[Ending("sampled", "well", "sick", "sick")] = 40
    assert miss_rate(counts, PROBLEM, "sick").low < 0.04


def test_labels_that_are_corrected_after_their_outcome_do_not_hide_misses():
    """A fifth of the cases called well get an outcome, so 20 misses stand for 100."""
    counts = endings(sick_sick=900, well_well=380, well_=1600)
    counts[Ending("routine", "well", "sick", "sick")] = 20
    assert miss_rate(counts, PROBLEM, "sick").high > 0.1


def test_alarms_and_many_complaints_do_not_break_a_limit_that_holds():
    counts = endings(sick_sick=2000, well_=300, well_sick=80)
    assert miss_rate(counts, PROBLEM, "sick").status == "undecided"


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

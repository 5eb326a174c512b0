from collections import Counter

import pytest

from probewise.worker.schedule import Schedule


def run(schedule, seconds_a_case, batches):
    """Every problem always has work. Returns each batch's problem and seconds."""
    taken = []
    for _ in range(batches):
        problem = schedule.in_turn(list(seconds_a_case))[0]
        cases = schedule.size(problem)
        seconds = cases * seconds_a_case[problem]
        schedule.resize(problem, cases, seconds)
        schedule.charge(problem, seconds)
        taken.append((problem, seconds))
    return taken


def test_busy_problems_get_equal_time_whatever_a_case_costs():
    used = Counter()
    for problem, seconds in run(Schedule(0.2, 250), {"a": 0.0001, "b": 0.03, "c": 2}, 2000):
        used[problem] += seconds
    assert max(used.values()) - min(used.values()) <= 2  # the longest batch


@pytest.mark.parametrize(("seconds_a_case", "size"), [(0.0001, 250), (0.03, 6), (2, 1)])
def test_a_batch_grows_to_what_fits_its_time(seconds_a_case, size):
    schedule = Schedule(0.2, 250)
    taken = run(schedule, {"a": seconds_a_case}, 10)
    assert schedule.size("a") == size
    assert max(seconds for _, seconds in taken) <= max(0.2, seconds_a_case)


def test_a_batch_shrinks_at_once_when_cases_get_dearer_and_not_when_few_wait():
    schedule = Schedule(0.2, 250)
    run(schedule, {"a": 0.0001}, 10)
    schedule.resize("a", 1, 0.01)
    assert schedule.size("a") == 250
    schedule.resize("a", 250, 0.5)
    assert schedule.size("a") == 100


def test_a_problem_that_was_idle_goes_next_but_has_saved_no_time_up():
    schedule = Schedule(0.2, 250)
    run(schedule, {"busy": 0.2}, 100)
    turns = [problem for problem, _ in run(schedule, {"busy": 0.2, "idle": 0.2}, 20)]
    assert (turns[0], turns.count("idle")) == ("idle", 10)

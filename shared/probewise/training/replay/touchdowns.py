"""A *touchdown* is one run of a program, on a unit at each of the tester's sites.

It pays for a test if any of its units needs that test. Units that follow each other in a table are
taken to share a touchdown.
"""

import numpy as np

from probewise.deciding.arrays import Flags, Floats
from probewise.terms.problem import Problem


def run_in_touchdown(ordered: Flags, problem: Problem) -> Flags:
    """Find, from the (n, T) tests that each unit needs, those that its touchdown runs."""
    if problem.sites == 1 or not len(ordered):
        return ordered
    by_touchdown = np.logical_or.reduceat(ordered, np.arange(0, len(ordered), problem.sites))
    return by_touchdown.repeat(problem.sites, axis=0)[: len(ordered)]


def has_times(problem: Problem) -> bool:
    return all(test.seconds is not None for test in problem.tests.values())


def seconds_of_tests(problem: Problem) -> Floats:
    """Return the (T,) times of the tests or, if one has none, their prices."""
    are_timed = has_times(problem)
    return np.array([t.seconds if are_timed else t.price for t in problem.tests.values()], float)


def seconds_of_touchdowns(run: Flags, problem: Problem) -> Floats:
    """Return the (n,) times of touchdowns that run these (n, T) tests."""
    other = problem.program.other_seconds if problem.program and has_times(problem) else 0
    return run @ seconds_of_tests(problem) + other


def caveat_on_times(problem: Problem) -> str:
    """Return what must follow a statement of seconds, if they are not all measured."""
    if not has_times(problem):
        return ", if prices are seconds"
    is_guess = problem.program and problem.program.times_are_guessed
    return ", by a guess at the times of tests that the logs do not time" if is_guess else ""

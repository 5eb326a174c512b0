"""What the past units show of each test: how many got it, which failed it, and its Cpk."""

import warnings
from collections import Counter

import numpy as np

from probewise.deciding.arrays import Arrays, Flags, Floats
from probewise.deciding.rules import broken_spec_limits
from probewise.deciding.training_set import Training
from probewise.errors import InputError
from probewise.policies.limits.branches import fit_branches
from probewise.policies.limits.failures import fit_failures

_SELDOM_BLANK = 0.01  # of passed units; a test that more of them lack does not always apply


def fit_line(training: Training, policy: str) -> Arrays:
    """Learn all that the policies for lines have in common."""
    if not training.problem.has_spec_limits:
        raise InputError(
            f"the policy {policy} needs spec limits; give --limits FILE, or limits in the "
            "problem file"
        )

    def fit() -> Arrays:
        broken, passed = broken_readings(training), _passed(training)
        return {
            **fit_failures(training, broken),
            **fit_branches(training.tariff, training.values, passed),
            **fit_record(training, broken),
            "always_read": always_read(training),
            "cpk": _cpk(training),
        }

    return training.once("line", fit)


def broken_readings(training: Training) -> Flags:
    """Find the (n, A) readings that are outside their spec limits."""
    problem, values = training.problem, training.values
    return broken_spec_limits(problem, values, np.zeros(values.shape, np.int8))


def always_read(training: Training) -> Flags:
    """Find the (A,) readings that nearly every passed unit has. The others do not always apply."""
    return seldom_blank(training.values[_passed(training)])


def seldom_blank(values: Floats) -> Flags:
    return np.asarray(np.isnan(values).mean(axis=0) < _SELDOM_BLANK)


def fit_record(training: Training, broken: Flags) -> Arrays:
    """Count each test's units and failures, and each *pattern*: the tests that one unit failed.

    A pattern's rate is among the units that got the rarest of its tests.
    """
    by_test, weights = training.tariff.yielding.T, training.weights
    tested, failed = ~np.isnan(training.values) @ by_test > 0, broken @ by_test > 0
    units = weights @ tested
    patterns: Counter[tuple[int, ...]] = Counter()
    for row in np.flatnonzero(failed.any(axis=1)):
        patterns[tuple(np.flatnonzero(failed[row]).tolist())] += weights[row]
    pairs = [(at, test) for at, tests in enumerate(patterns) for test in tests]
    rates = [count / (units[list(tests)].min() + 1) for tests, count in patterns.items()]
    return {
        "tested": tested.sum(axis=0),
        "failed": failed.sum(axis=0),
        "pattern_tests": np.array(pairs, np.intp).reshape(-1, 2),
        "pattern_rates": np.array(rates, float),
    }


def _passed(training: Training) -> Flags:
    passed: Flags = training.labels != training.problem.fail_position
    return passed


def _cpk(training: Training) -> Floats:
    """Work out each test's (T,) margin on passed units, over three standard deviations.

    A test with several readings has the lowest. One without a varying number has NaN.
    """
    limits = [attribute.limits for attribute in training.problem.attributes.values()]
    ends = np.array([(each.low, each.high) if each else (None, None) for each in limits], float)
    values = training.values[_passed(training)]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of empty columns
        mean, deviation = np.nanmean(values, axis=0), np.nanstd(values, axis=0, ddof=1)
        varies = np.nanmin(values, axis=0) < np.nanmax(values, axis=0)
        margin = np.fmin(mean - ends[:, 0], ends[:, 1] - mean)
        cpk = np.where(varies, margin / (3 * deviation), np.nan)
    return training.tariff.yielding.T.reduced(np.fmin, cpk, np.nan)

"""Finds where a program's earlier readings foretell a test's failures well enough to beat the plan.

Such a test gets a *threshold*: it runs for a unit whose chance of failing it is at least that. A
test that always runs has the threshold 0, and one that never does has infinity. The past units are
taken through the program to see how their chances are spread, and which of them really failed.
A threshold must gain by both the normal model's count and the real one.
"""

import numpy as np

from probewise.deciding.arrays import Arrays, Flags, Floats, Indices
from probewise.deciding.tariff import Tariff
from probewise.deciding.training_set import Training
from probewise.policies.limits.choice import Worth
from probewise.policies.limits.readings import Readings
from probewise.policies.limits.record import broken_readings

_THRESHOLDS = np.geomspace(1e-6, 1, 31)
_LEAST_GAIN = 0.05  # of a test's price; for less, the plan's plain choice stands
_MOST_WORK = 2e9  # multiplications in one pass through the program; more units are left out
_TARGETS = 32  # readings for which it is asked whether a skipped test would help to foretell them
_INFORMERS = (1, 2, 3, 5, 8)  # the numbers of such tests that are tried


class Thresholds:
    """Chooses thresholds for a tariff's tests, beside its best fixed `plan`."""

    def __init__(self, arrays: Arrays, tariff: Tariff, informers: Flags) -> None:
        self._tariff, self._worth = tariff, (worth := Worth(arrays, tariff))
        self.plan = worth.with_firsts(worth.best_plan() | informers)
        self._own_share = worth.caught_by_no_other(self.plan) / (worth.failure_rates + 1e-300)
        self._defects = arrays["lone_defects"] @ tariff.yielding.T
        self._is_fixed = tariff.never_skipped | informers
        self._is_fixed |= ~self.plan & tariff.incurs.any(axis=1)
        for test, firsts in worth.firsts.items():
            self._is_fixed[list(firsts)] = True
            self._is_fixed[test] |= not self.plan[test]

    def of_test(self, test: int, table: Floats) -> tuple[float, float]:
        """Choose a test's threshold, and return it with its gain for a unit over the plan.

        `table` has three rows for the ranges between the thresholds: the share of the units, their
        chances added up, and their real failures.
        """
        worth, price = self._worth, self._tariff.prices[test]
        below = table.cumsum(axis=1, dtype=float)
        (share, foretold, failed), above = below[:, :-1], below[:, -1:] - below[:, :-1]
        no_site_needs_it = share**self._tariff.problem.sites
        if self.plan[test]:
            missed = np.maximum(foretold + share * self._defects[test], failed)
            missed += share * worth.unseen[test]
            gains = price * no_site_needs_it - worth.escape_cost * missed
        else:
            caught = above[1:].min(axis=0) * self._own_share[test]
            gains = worth.escape_cost * caught - price * (1 - no_site_needs_it)
        best = int(gains.round(12).argmax())
        if self._is_fixed[test] or gains[best] <= _LEAST_GAIN * price:
            return 0 if self.plan[test] else np.inf, 0
        return float(_THRESHOLDS[best]), float(gains[best])


def thresholds_of(arrays: Arrays, tariff: Tariff) -> Floats:
    """Return the (T,) thresholds at a tariff's prices and costs."""
    choosing = Thresholds(arrays, tariff, arrays["informers"])
    thresholds = np.where(choosing.plan, 0, np.inf)
    for test, table in zip(arrays["foreseen_tests"], arrays["foreseen"], strict=True):
        thresholds[test] = choosing.of_test(test, table)[0]
    return thresholds


def fit_foresight(training: Training, arrays: Arrays) -> Arrays:
    """Tabulate the chances, with the *informers* that pay: tests that only foretell others."""
    tariff, readings = training.tariff, Readings(arrays, training.problem)
    work = training.values.shape[1] * max(readings.loadings.shape[1], 1) ** 2
    units = training.sample(int(_MOST_WORK / work))
    plan = Worth(arrays, tariff).best_plan()
    ranked = _informers(arrays, tariff, readings, plan)
    tried = []
    for count in sorted({0, *(min(count, len(ranked)) for count in _INFORMERS)}):
        informers = np.isin(np.arange(len(plan)), ranked[:count])
        choosing = Thresholds(arrays, tariff, informers)
        tables, gain = _tables(units, arrays["trust"], readings, choosing)
        gain -= float(tariff.prices @ (choosing.plan & ~plan))
        tried.append((gain * (1 - _LEAST_GAIN) ** bool(count), informers, tables))
    _, informers, tables = max(tried, key=lambda each: each[0])
    return {
        "informers": informers,
        "foreseen_tests": np.array(list(tables), np.intp),
        "foreseen": np.reshape(list(tables.values()), (-1, 3, len(_THRESHOLDS) + 1)),
    }


def _tables(
    units: Training, trust: Floats, readings: Readings, choosing: Thresholds
) -> tuple[dict[int, Floats], float]:
    """Take the units through the program, and return each test's table, and the whole gain.

    Each unit's shared factors are estimated reading by reading, as in a Kalman filter.
    """
    tariff, scores, broken = units.tariff, readings.scores(units.values), broken_readings(units)
    size, factors = len(scores), readings.loadings.shape[1]
    mean, covariance = np.zeros((size, factors)), np.tile(np.eye(factors), (size, 1, 1))
    can_fail = trust * readings.outside(np.zeros(len(trust)), np.ones(len(trust))) > 1e-7
    is_alive, tables, gain = np.ones(size, bool), dict[int, Floats](), 0.0
    for test in tariff.in_order.tolist() if factors else ():
        columns, runs = tariff.yielding.row(test), np.full(size, choosing.plan[test])
        fails = broken[:, columns].any(axis=1)
        weights = units.weights * (is_alive & ~np.isnan(units.values[:, columns]).all(axis=1))
        if (risky := columns[can_fail[columns]]).size and weights.any():
            loadings = readings.loadings[risky]
            variance = (covariance @ loadings.T * loadings.T).sum(axis=1) + readings.noise[risky]
            chance = readings.outside(mean @ loadings.T, variance, risky) @ trust[risky]
            ranges, shares = _THRESHOLDS.searchsorted(chance, side="right"), weights / weights.sum()
            parts = (shares, shares * chance, shares * fails)
            tables[test] = np.array([np.bincount(ranges, p, len(_THRESHOLDS) + 1) for p in parts])
            threshold, its_gain = choosing.of_test(test, tables[test])
            runs, gain = chance >= threshold, gain + its_gain
        is_alive &= ~(runs & fails)
        for column in columns if runs.any() else ():
            loading, is_read = readings.loadings[column], runs & ~np.isnan(scores[:, column])
            spread = covariance @ loading
            pull = spread * (is_read / (spread @ loading + readings.noise[column]))[:, None]
            mean += pull * (np.nan_to_num(scores[:, column]) - mean @ loading)[:, None]
            covariance -= pull[:, :, None] * spread[:, None]
    return tables, gain


def _informers(arrays: Arrays, tariff: Tariff, readings: Readings, plan: Flags) -> Indices:
    """Rank the plan's skips by how much they would tell, for their price, about later failures."""
    loadings, noise, count = readings.loadings, readings.noise, len(readings.noise)
    tests = tariff.yielding.reduced(np.minimum, np.arange(len(plan)), 0).astype(np.intp)
    places, prices = np.where(tariff.in_hand, -1, tariff.places[tests]), tariff.prices[tests]
    chances = arrays["trust"] * readings.outside(np.zeros(count), np.ones(count))
    stakes = np.minimum(prices, Worth(arrays, tariff).escape_cost * chances)
    targets = (-stakes).argsort(kind="stable")[:_TARGETS]
    is_before, is_read = places < places[targets, None], plan[tests] | tariff.in_hand
    ranked: list[int] = []
    while len(ranked) < max(_INFORMERS):
        gains = np.zeros(count)
        for target, earlier in zip(targets, is_before, strict=True):
            seen, own = loadings * (earlier & is_read)[:, None], loadings[target]
            covariance = np.linalg.inv(np.eye(len(own)) + seen.T @ (seen / noise[:, None]))
            spread, explained = loadings @ covariance, own @ own - own @ covariance @ own
            more = (spread @ own) ** 2 / ((spread * loadings).sum(axis=1) + noise)
            # A failure lies far out, so only a good forecast helps: the square is a rough measure.
            gains += stakes[target] * earlier * ((explained + more) ** 2 - explained**2)
        gains = np.where(is_read, -1, gains - prices / 2)
        if gains.max() <= 0:
            break
        ranked.append(int(tests[gains.argmax()]))
        is_read |= tests == ranked[-1]
    return np.array(ranked, np.intp)

"""The chance that each test fails a unit, given its readings so far.

It has three parts: the usual spread may reach past a spec limit; the unit may have a defect that
the history has shown; or it may have one that nobody has seen yet. Only the units that got a
test count for it, so a history that stops at the first failure says nothing of the tests after it.
"""

from typing import NamedTuple

import numpy as np

from probewise.deciding.arrays import Arrays, Flags, Floats, Indices
from probewise.deciding.batch import Batch, chunks
from probewise.deciding.tariff import Tariff
from probewise.deciding.training_set import Training
from probewise.policies.limits.readings import Readings, fit_readings

UNSEEN = 0.5  # failures that each test is taken to have had besides its own, as in Jeffreys' prior
_MOST_DEFECTS = 64  # that break several spec limits; rarer ones count for each alone
_ROUNDS = 50


def fit_failures(training: Training, broken: Flags) -> Arrays:
    problem, values, weights = training.problem, training.values, training.weights
    is_shown = ~np.isnan(values)
    shown = weights @ is_shown
    spread = fit_readings(problem, values, broken)
    readings = Readings(spread, problem)
    expected, foreseen = np.zeros(len(shown)), []
    for rows in chunks(len(values)):
        chances = readings.chance_outside_in_hindsight(values[rows])
        expected += weights[rows] @ (chances * is_shown[rows])
        foreseen.append(chances[broken[rows]])
    units, columns = broken.nonzero()
    by_spread, trust = _blame(np.concatenate(foreseen), columns, weights[units], expected, shown)

    patterns, pattern_of = _distinct_rows(broken, units)
    rates = np.zeros(patterns.shape)
    np.add.at(rates, (pattern_of, columns), weights[units] * (1 - by_spread) / (shown[columns] + 1))
    size = np.where(patterns.sum(axis=1) > 1, rates.max(axis=1, initial=0), 0)
    joint = (-size).argsort(kind="stable")[: min(np.count_nonzero(size), _MOST_DEFECTS)]

    unexplained = ~broken.any(axis=1) & (training.labels == problem.fail_position)
    return {
        **spread,
        "trust": trust,
        "shown": shown,
        "lone_defects": np.delete(rates, joint, axis=0).sum(axis=0),
        "joint_defects": rates[joint],
        "unexplained": np.array(np.average(unexplained, weights=weights)),
    }


def _distinct_rows(flags: Flags, rows: Indices) -> tuple[Flags, Indices]:
    """Return the different ones of these `rows`, sorted, and the position of each among those."""
    packed = {row: np.packbits(flags[row]).tobytes() for row in set(rows.tolist())}
    examples = dict(sorted((pattern, row) for row, pattern in packed.items()))
    position = {pattern: at for at, pattern in enumerate(examples)}
    return flags[list(examples.values())], np.array(
        [position[packed[row]] for row in rows.tolist()], np.intp
    )


def _blame(
    foreseen: Floats, columns: Indices, weights: Floats, expected: Floats, shown: Floats
) -> tuple[Floats, Floats]:
    """Fits `trust` times the spread's chance, plus a rate of defects, to the failures, by EM.

    Returns how far each failure is due to the spread, and (A,) the trust.
    """
    by_spread = np.full(len(foreseen), 0.5)
    for _ in range(_ROUNDS):
        of_spread, of_defects = (
            np.bincount(columns, weights * share, len(shown))
            for share in (by_spread, 1 - by_spread)
        )
        trust = (of_spread + 1) / (expected + 1)
        chance = trust[columns] * foreseen
        by_spread = chance / (chance + ((of_defects + UNSEEN) / (shown + 1))[columns])
    return by_spread, trust


class Chances(NamedTuple):
    """The chances of n units, given their readings so far."""

    by_test: Floats  # (n, T) that the test finds a broken spec limit
    by_spread: Floats  # (n, A) the part of that which other readings can foretell
    fails: Floats  # (n,) that the unit is bad


class Failures:
    """The fitted chances that each of a tariff's T tests fails."""

    def __init__(self, arrays: Arrays, tariff: Tariff) -> None:
        problem = tariff.problem
        self._readings = Readings(arrays, problem)
        self._has_spec_limits = np.array([bool(a.limits) for a in problem.attributes.values()])
        self._trust, self._yields = arrays["trust"], tariff.yielding
        self._lone = arrays["lone_defects"] * self._has_spec_limits
        self._unexplained = float(arrays["unexplained"])
        self._unseen = UNSEEN / (arrays["shown"] + 1) * self._has_spec_limits
        # A panel's pins share one chance of a new defect, and one of each known defect.
        pins = self._has_spec_limits @ self._yields.T
        self._unseen /= self._yields.reduced(np.maximum, pins, 1).clip(1)
        joint = arrays["joint_defects"] * self._has_spec_limits
        self._joint_breaks = (joint > 0).astype(float)  # (K, A)
        self._joint_by_test = self._yields.T.reduced(np.maximum, joint, 0)
        self._joint = joint.max(axis=1)

    def chances(self, cases: Batch) -> Chances:
        is_open = ~cases.closed
        by_spread = self._trust * self._readings.chance_outside(cases.values)
        alone = (by_spread + self._lone + self._unseen) * is_open
        by_test, in_all = alone @ self._yields.T, alone.sum(axis=1)
        if self._joint.size:  # one passed spec limit rules out a defect that would have broken it
            is_possible = ~np.isnan(cases.values) @ self._joint_breaks.T == 0
            by_test += is_possible @ self._joint_by_test
            in_all += is_possible @ self._joint
        passes = np.exp(-in_all) * (1 - self._unexplained)
        return Chances(np.minimum(by_test, 1), by_spread, 1 - passes)

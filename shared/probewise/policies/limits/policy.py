"""The policies for production lines, where only a broken spec limit fails a unit.

docs/explanation/spec-limits.md describes them.
"""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from probewise.deciding.arrays import Arrays, Flags, Floats
from probewise.deciding.program_order import FOLLOWS_PLAN, MOST_TESTS_IN_TURN, ROUND_GROWTH
from probewise.deciding.protocol import Decider, Policy
from probewise.deciding.tariff import Tariff
from probewise.deciding.training_set import Training
from probewise.policies.limits.choice import Worth
from probewise.policies.limits.deciders import ByThresholds, InAnyOrder
from probewise.policies.limits.foresight import fit_foresight, thresholds_of
from probewise.policies.limits.record import fit_line


@dataclass
class LinePolicy(Policy):
    learns_from_blanks = True
    labels_by_limits = True

    def fit(self, training: Training) -> Arrays:
        is_long = len(training.problem.tests) > MOST_TESTS_IN_TURN
        growth = {"round_growth": np.array(ROUND_GROWTH)} if is_long else {}
        return {**growth, **fit_line(training, self.name)}


@dataclass
class FixedPlan(LinePolicy):
    """A policy that runs the same tests on every unit, up to its first failure."""

    @staticmethod
    @abstractmethod
    def tests(arrays: Arrays, tariff: Tariff, worth: Worth) -> Flags:
        """Choose the (T,) tests to run."""

    @classmethod
    def bind(cls, arrays: Arrays, tariff: Tariff) -> Decider:
        worth = Worth(arrays, tariff)
        kept = worth.with_firsts(cls.tests(arrays, tariff, worth) | tariff.never_skipped)
        return ByThresholds(arrays, tariff, np.where(kept, 0, np.inf), cls.merit(tariff, worth))

    @staticmethod
    def merit(tariff: Tariff, worth: Worth) -> Floats:
        """Rank the (T,) tests, where no program orders them: most failures for the price first."""
        return np.log((worth.failure_rates + worth.unseen + 1e-12) / (tariff.prices + 1e-12))


@dataclass
class Plan(FixedPlan):
    """The best fixed plan. It keeps the tests whose escapes would cost more than they do."""

    name = "plan"

    @staticmethod
    def tests(arrays: Arrays, tariff: Tariff, worth: Worth) -> Flags:
        return worth.best_plan()


@dataclass
class DropByCpk(FixedPlan):
    """The usual rule of thumb. It skips the tests that never failed and have a wide margin.

    Args:
        least_cpk: A skipped test's margin is at least this many times three standard deviations.
    """

    name = "drop-by-cpk"

    least_cpk: float = 1.67

    def fit(self, training: Training) -> Arrays:
        return {**super().fit(training), "least_cpk": np.array(float(self.least_cpk))}

    @staticmethod
    def tests(arrays: Arrays, tariff: Tariff, worth: Worth) -> Flags:
        return np.asarray((arrays["failed"] > 0) | ~(arrays["cpk"] >= arrays["least_cpk"]))


@dataclass
class StopOnFirstFail(FixedPlan):
    """Every test, in the order of the table, up to a unit's first failure."""

    name = "stop-on-first-fail"

    @staticmethod
    def tests(arrays: Arrays, tariff: Tariff, worth: Worth) -> Flags:
        return np.ones(len(tariff.tests), bool)

    @staticmethod
    def merit(tariff: Tariff, worth: Worth) -> Floats:
        return -tariff.places.astype(float)


@dataclass
class Limits(LinePolicy):
    """A policy that decides unit by unit which tests are worth their price.

    Under a program, it departs from the best fixed plan only where readings foretell failures.
    """

    name = "limits"

    def fit(self, training: Training) -> Arrays:
        arrays = super().fit(training)
        return {**arrays, **fit_foresight(training, arrays)} if training.problem.program else arrays

    @staticmethod
    def bind(arrays: Arrays, tariff: Tariff) -> Decider:
        if FOLLOWS_PLAN in arrays:
            return Plan.bind(arrays, tariff)
        if tariff.problem.program:
            return ByThresholds(arrays, tariff, thresholds_of(arrays, tariff))
        return InAnyOrder(arrays, tariff)

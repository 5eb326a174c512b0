"""A model's domain: the values that its training has seen, and the failures that were common."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from probewise.deciding.arrays import Arrays, Flags, Floats
from probewise.terms.problem import Problem

COMMON_FAILURE = 0.1  # the share of a test's runs from which its failures count as common
_LEAST_FAILURES = 10
_NARROW = 1.6  # the most that the top fifth of a narrow attribute begins above the bottom fifth
_BEYOND_NARROW = 10  # times
_BEYOND_WIDE = 300  # times the span between those fifths
_BEYOND_ONE_VALUE = 1e6  # where they are the same, and so give no scale


@dataclass(frozen=True)
class Domain:
    """The values that training has seen, for A attributes of at most C categories each."""

    seen: Floats  # (2, A) the lowest and the highest value or category code in training
    usual: Floats  # (2, A) a value beyond these is far outside what was seen
    categories: Flags  # (A, C) those that occurred; all true for a number
    often_fails: Flags  # (A,) training has enough cases in which it could not be obtained
    is_estimated: bool = False

    @property
    def arrays(self) -> Arrays:
        return {
            "domain_seen": self.seen,
            "domain_usual": self.usual,
            "domain_categories": self.categories,
            "domain_often_fails": self.often_fails,
        }

    @classmethod
    def of(cls, problem: Problem, arrays: Arrays) -> Self | None:
        """Read a model's domain from its arrays. A model that is still being trained has none."""
        if "domain_seen" in arrays:
            parts = ("seen", "usual", "categories", "often_fails")
            return cls(**{part: arrays[f"domain_{part}"] for part in parts})  # type: ignore[arg-type]
        return cls._estimated(problem, arrays) if "profile_edges" in arrays else None

    @classmethod
    def _estimated(cls, problem: Problem, arrays: Arrays) -> Self:
        """Estimate the domain of a model file before format 3, which records none.

        Such a file has each attribute's quintiles, the shares of its first four categories, and
        for some policies how often it failed. Quintiles say little about the tails, so these
        bounds are much wider than those of training.
        """
        low, high = arrays["profile_edges"][:, [0, -1]].T
        reach = _BEYOND_WIDE * np.maximum(high - low, np.abs(low) / 10)
        reach = np.where(low == high, np.maximum(reach, _BEYOND_ONE_VALUE), reach)
        is_narrow = (low > 0) & (low < high) & (high < _NARROW * low)
        usual = np.where(
            is_narrow, [low / _BEYOND_NARROW, high * _BEYOND_NARROW], [low - reach, high + reach]
        )
        seen, categories = usual.clip(-1e30, 1e30), no_categories_missing(problem)
        for column, attribute in enumerate(problem.attributes.values()):
            if count := len(attribute.categories):
                seen[:, column] = usual[:, column] = 0, count - 1
                shares = arrays["profile"][0, column, :-1][:count]
                categories[column, : len(shares)] = shares > 1e-8
        often_fails = arrays.get("unobtainable", np.zeros(len(low))) >= COMMON_FAILURE
        if "always_read" in arrays:
            often_fails = ~arrays["always_read"]
        return cls(seen, usual, categories, often_fails, is_estimated=True)

    def unusual(self, values: Floats, sides: NDArray[np.int8]) -> Flags:
        """Find the (n, A) numbers far outside those of training, and the categories it lacked."""
        unusual = outside(self.usual, values, sides)
        if self.is_estimated:  # many tables have zeros, which quintiles do not show
            unusual &= values != 0
        for column in np.flatnonzero(~self.categories.all(axis=1)):
            codes = values[:, column]
            unusual[:, column] = np.isin(codes, np.flatnonzero(~self.categories[column]))
        return unusual

    def accepted(self, problem: Problem, usual: Floats | None = None) -> Floats:
        """Return the (2, A) ranges of the numbers that are both possible and `usual`."""
        (low, high), (least, most) = (
            self.usual if usual is None else usual,
            possible_ranges(problem),
        )
        return np.array([np.maximum(low, least), np.minimum(high, most)])

    def results_to_try(self, problem: Problem, column: int) -> Floats:
        """List an attribute's extreme results: its categories, or both ends of its range."""
        count = len(list(problem.attributes.values())[column].categories)
        return np.arange(count, dtype=float) if count else self.seen[:, column]

    def never_varied(self, problem: Problem) -> Flags:
        """Find the (A,) attributes with one value in training, which say whom a model is for."""
        attributes = problem.attributes.values()
        counts = np.array([len(each.categories) for each in attributes])
        occurred = counts - (~self.categories).sum(axis=1)
        never_varied: Flags = np.where(counts > 0, occurred == 1, self.seen[0] == self.seen[1])
        never_varied &= [each.limits is None for each in attributes]
        return never_varied

    def outside_population(
        self, problem: Problem, values: Floats, sides: NDArray[np.int8], refused: Flags
    ) -> Flags:
        """Find the (n, A) values that differ in an attribute which never varied in training.

        No policy has a reason to order such an attribute, like the sex in a model of women. So a
        table's value counts as if it had been sent with the case.
        """
        found: Flags = (refused | self.unusual(values, sides)) & self.never_varied(problem)
        return found


def often_fails(values: Floats, not_ordered: Flags | None) -> Flags:
    """Find the (A,) attributes whose failures are common in a table's (n, A) values."""
    ran = np.ones(values.shape, bool) if not_ordered is None else ~not_ordered
    failures = (np.isnan(values) & ran).sum(axis=0)
    return np.asarray(failures >= np.maximum(COMMON_FAILURE * ran.sum(axis=0), _LEAST_FAILURES))


def no_categories_missing(problem: Problem) -> Flags:
    most = max(len(attribute.categories) for attribute in problem.attributes.values())
    return np.ones((len(problem.attributes), max(most, 1)), bool)


def possible_ranges(problem: Problem) -> Floats:
    """Return the (2, A) ranges that the problem declares, with infinity where it declares none."""
    ranges = [attribute.range or (-np.inf, np.inf) for attribute in problem.attributes.values()]
    return np.array(ranges).T


def outside(ranges: Floats, values: Floats, sides: NDArray[np.int8]) -> Flags:
    """Find the (n, A) values outside (2, A) `ranges`. A bound is outside if all it allows is."""
    low, high = ranges
    found: Flags = ((values < low) & (sides <= 0)) | ((values > high) & (sides >= 0))
    return found

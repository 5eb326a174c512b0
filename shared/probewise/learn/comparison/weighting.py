"""Means over cases of which some stand in for others. This is post-stratified sampling."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.miss_rate.monitor import MOST_UNEVEN, NEARLY_ALL
from probewise.learn.comparison.sequence import RunningMean

Room = tuple[Floats, Floats]
"""How far what is not known could lower each case's amount, and how far raise it."""

_LEAST_TO_SET_THE_SHARE = 5  # outcomes of one kind


@dataclass(frozen=True)
class Weighting:
    """How much each of n cases counts."""

    weights: Floats  # 0 for a case that others stand in for, or that is left out
    is_counted: Flags
    is_unknown: Flags  # it counts, but may lie anywhere within its room
    pools: Indices  # the same for cases that stand in for each other; 0 for the rest

    @classmethod
    def even(cls, is_unknown: Flags) -> "Weighting":
        ones = np.ones(len(is_unknown))
        return cls(ones, ones > 0, is_unknown, np.zeros(len(ones), np.intp))

    def by_outcomes(self, needs_outcome: Flags, has_outcome: Flags, kinds: Indices) -> "Weighting":
        """Let the cases with an outcome stand in for those of their kind that lack theirs.

        A kind without any outcome is unknown.
        """
        awaits = needs_outcome & (self.weights > 0)
        of_all, of_known = (in_own(kinds, self.weights * a) for a in (awaits, awaits & has_outcome))
        is_weighted = awaits & (of_known > 0) & (of_all > of_known)
        factors = np.where(is_weighted, has_outcome * of_all / of_known.clip(1), 1)
        pools = np.where(self.pools > 0, self.pools, is_weighted * (self.pools.max() + 1 + kinds))
        is_unknown = self.is_unknown | (awaits & (of_known == 0))
        return Weighting(self.weights * factors, self.is_counted, is_unknown, pools)

    def mean(self, values: Floats | Flags, among: Flags | bool = True) -> float:
        return round(float(np.average(values, weights=self.weights * ~self.is_unknown * among)), 6)

    def effective_cases(self, among: Flags | bool = True) -> float:
        """Count the known cases in units of the heaviest, since all may depend on those alone."""
        weights = self.weights * ~self.is_unknown * among
        return float(weights.sum() / weights.max()) if weights.any() else 0.0

    def running_mean(
        self,
        values: Floats,
        dearest: float,
        room: Room | None = None,
        *,
        among: Flags | bool = True,
        plus: Floats | None = None,
        groups: Indices | None = None,
    ) -> RunningMean:
        """Estimate the mean of `values`, and of the amounts `plus`, which every case has.

        A rare case may not have come up. So each end allows for one more case with the amount
        `dearest`, and in each pool for one more stand-in at the end of its `room`. Cases of one of
        the `groups` are not independent.
        """
        weights, pools = self.weights, self.pools
        total = float((weights * among).sum())
        mean = float(np.average(values, weights=weights * among))
        deviations = (values - mean) * among
        stands_in, in_pool = (pools > 0) & (weights > 0), in_own(pools, weights)
        of_all = float(deviations @ stands_in) / max(stands_in.sum(), 1)
        pooled = np.where(
            in_pool > 0, in_own(pools, weights * deviations) / in_pool.clip(1), of_all
        )
        stood_for = pooled * (pools > 0)
        terms = (stood_for + weights * (deviations - stood_for)) * self.is_counted
        down, up = room or (np.zeros(len(values)), np.zeros(len(values)))
        estimated = (mean + stood_for) * bool(room)
        gaps = [self._unseen * among * gap.clip(0) for gap in (down + estimated, up - estimated)]
        unknown = weights * self.is_unknown * among / total
        if plus is not None:
            mean, terms = mean + float(plus.mean()), terms + plus - plus.mean()
        units = int(self.is_counted.sum())
        if groups is not None:
            terms, units = np.bincount(groups, terms).astype(float), len(np.unique(groups))
        return RunningMean(
            mean,
            float(terms @ terms) / total**2,
            units,
            min(total / float((weights * among).max()), units),
            rare=dearest / total,
            unseen=(self._by_one_more(gaps[0]) / total, self._by_one_more(gaps[1]) / total),
            room=(float(gaps[0].sum()) / total, float(gaps[1].sum()) / total),
            unknown=(float(unknown @ down), float(unknown @ up)),
        )

    @property
    def _unseen(self) -> Flags:
        """The cases that others stand in for."""
        is_unseen: Flags = self.is_counted & (self.weights == 0)
        return is_unseen

    def _by_one_more(self, gaps: Floats) -> float:
        """Find how far the sum would move if each pool had one more stand-in, off by its `gaps`.

        A pool without any counts as having one, since an interval then reaches past its room.
        """
        unseen, seen, squares = (
            np.bincount(self.pools, each) for each in (self._unseen, self.weights > 0, gaps**2)
        )
        return math.sqrt((squares * unseen / np.maximum(seen + 1, 2) ** 2).sum())


def kinds_for_outcomes(kinds: Indices, has_outcome: Flags, is_wrong: Flags) -> Indices:
    """Part the cases with an outcome from the rest of their kind, if it seems picked by its label.

    Such outcomes follow alarms or complaints, and so must not stand in for others.
    """
    share = in_own(kinds, has_outcome) / in_own(kinds, np.ones(len(kinds)))
    are_complaints = 2 * (is_wrong & has_outcome).sum() > has_outcome.sum()
    is_common = in_own(kinds, has_outcome) >= _LEAST_TO_SET_THE_SHARE
    is_seldom = share <= MOST_UNEVEN * share[is_common].max(initial=0)
    is_picked = (share < NEARLY_ALL) & (is_seldom | are_complaints)
    parted: Indices = kinds * 2 + (is_picked & has_outcome)
    return parted


def codes(keys: Sequence[object] | Flags | Indices) -> Indices:
    """Number the distinct keys, from 0."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)


def in_own(pools: Indices, amounts: Flags | Floats) -> Floats:
    """Add up the (n,) `amounts` over each case's pool."""
    return np.bincount(pools, amounts).astype(float)[pools]

"""How wide an interval must be, if it is to hold however often it is worked out anew.

While cases accumulate, the boundary is H. Robbins's normal mixture with an estimated variance. See
I. Waudby-Smith, D. Arbour, R. Sinha, E. Kennedy and A. Ramdas, "Time-uniform Central Limit Theory
and Asymptotic Confidence Sequences". Once the window is full, old cases drop out, and each new
windowful is a fresh chance of a false verdict. So the boundary goes on rising.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

from probewise.deciding.baseline import Estimate
from probewise.deciding.miss_rate.bounds import zero_of

WINDOW = 20_000
"""The most cases that a comparison takes: the latest."""

ERROR = 0.05
"""The chance that an interval ever leaves out the truth."""

LEAST_CASES = 20
"""With fewer independent cases, an estimated variance cannot be trusted."""

_PRIOR_CASES = 125  # any number is valid; this one is sharpest from 300 to 10,000 cases
_UNSPENT = 0.2  # the share of its error that the mixture has not used when the window is full
_HIGHEST_SCORE = 10.0
_BEYOND_TELLING = 1 - 1e-12  # a handful of cases ask for this confidence, and have no interval
_FORECASTS = [*range(10), *(two * 10**zeros for zeros in range(5) for two in range(10, 100))]


@dataclass(frozen=True)
class RunningMean:
    """A mean over cases that go on coming, with all that is uncertain about it.

    Each pair holds an amount downwards and an amount upwards.
    """

    mean: float
    variance: float  # of the mean, as the cases show it
    cases: int
    effective_cases: float  # fewer, if some weigh more than others
    rare: float = 0  # how far one rare, dear case more would move it
    unseen: tuple[float, float] = (0, 0)  # how far one more stand-in would
    room: tuple[float, float] = (0, 0)  # how far all the cases that others stand in for could
    unknown: tuple[float, float] = (0, 0)  # how far the cases that nothing speaks for could
    passed_over: int = 0  # at least the cases that have dropped out of the window

    def estimate(self, error: float = ERROR) -> Estimate:
        from scipy.special import stdtrit

        mean, confidence = round(self.mean, 6), confidence_now(self.cases, self.passed_over, error)
        if confidence > _BEYOND_TELLING:
            return Estimate(mean=mean, low=None, high=None)
        score = float(stdtrit(max(self.effective_cases - 1, 1), confidence))
        spread = math.sqrt(self.variance + self.rare**2)
        down, up = (
            min(score * math.hypot(spread, unseen), score * spread + room) + unknown
            for unseen, room, unknown in zip(self.unseen, self.room, self.unknown, strict=True)
        )
        return Estimate(mean=mean, low=round(mean - down, 6), high=round(mean + up, 6))

    def sign(self) -> int:
        """Return the sign that the interval shows, or 0 if it includes 0."""
        return sign_of(self.estimate()) if self.effective_cases >= LEAST_CASES else 0

    def cases_needed(self) -> int | None:
        """Forecast how many more cases like these would show the sign, if under a million would."""
        return cases_until(lambda times: bool(self.grown(times).sign()), self.cases)

    def grown(self, times: float) -> "RunningMean":
        return replace(
            self,
            variance=self.variance / times,
            cases=round(self.cases * times),
            effective_cases=self.effective_cases * times,
            rare=self.rare / times,
            unseen=(self.unseen[0] / times, self.unseen[1] / times),
        )


def less(new: RunningMean, old: RunningMean) -> RunningMean:
    """Take the difference between the means of two independent sets of cases."""
    return combined([(1, new), (-1, old)], min(new.effective_cases, old.effective_cases))


def combined(parts: Sequence[tuple[float, RunningMean]], effective_cases: float) -> RunningMean:
    """Add up the means of independent sets of cases, each times its factor."""

    def joined(name: str, join: Callable[[Iterable[float]], float]) -> tuple[float, float]:
        down, up = (
            join(abs(f) * getattr(each, name)[end if f > 0 else 1 - end] for f, each in parts)
            for end in (0, 1)
        )
        return down, up

    return RunningMean(
        sum(factor * each.mean for factor, each in parts),
        sum(factor**2 * each.variance for factor, each in parts),
        sum(each.cases for _, each in parts),
        effective_cases,
        rare=max(abs(factor) * each.rare for factor, each in parts),
        unseen=joined("unseen", max),
        room=joined("room", sum),
        unknown=joined("unknown", sum),
    )


def as_difference_of_shares(estimate: Estimate) -> Estimate:
    """Cut an interval to what is possible, which is from -1 to 1."""
    low, high = (end and min(max(end, -1), 1) for end in (estimate.low, estimate.high))
    return Estimate(mean=estimate.mean, low=low, high=high)


def sign_of(estimate: Estimate) -> int:
    return ((estimate.low or 0) > 0) - ((estimate.high or 0) < 0)


def cases_until(is_settled: Callable[[float], bool], cases: int) -> int | None:
    """Find how many more cases it takes until `is_settled` holds, to two digits, or None.

    It is called with the factor by which the cases have grown.
    """
    first = bisect_left(_FORECASTS, True, key=lambda more: is_settled(1 + more / cases))
    return _FORECASTS[first] if first < len(_FORECASTS) else None


def confidence_now(cases: int, passed_over: int, error: float) -> float:
    """Find the confidence that each end needs at this look, for `error` over all looks."""
    return NormalDist().cdf(standard_errors(cases, passed_over, error))


def standard_errors(cases: int, passed_over: int, error: float) -> float:
    """Find how many standard errors an interval must reach to each side of its mean.

    The chance that it ever leaves out the truth is then `error`. `passed_over` is at least the
    number of cases that have dropped out of the window.
    """
    ratio = cases / _PRIOR_CASES
    while_growing = math.sqrt((1 + 1 / ratio) * (math.log1p(ratio) - 2 * math.log(error)))
    if not passed_over:
        return while_growing
    windowful = math.ceil(passed_over / cases)
    allowed = _UNSPENT * error / (windowful * (windowful + 1))  # these add up to the unspent error
    return max(while_growing, _sliding_boundary(allowed))


def _sliding_boundary(error: float) -> float:
    """Find the score that a moving mean passes with the chance `error`, in one window's length.

    For a high score z, that chance is about z times the normal density at z, on each side.
    """

    def excess_chance(score: float) -> float:
        return 2 * score * NormalDist().pdf(score) - error

    return zero_of(excess_chance, 1, _HIGHEST_SCORE)

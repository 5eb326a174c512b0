"""A model's live miss rate, from the outcomes that can be used without bias.

Outcomes are often posted only for some cases, such as those that were called sick. Such outcomes
say nothing of the rate, although each miss among them is still a miss.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from probewise.learn.miss_limit.bounds import anytime_lower_bound, anytime_upper_bound
from probewise.learn.problem import Problem

_EVEN_RATIO = 0.9  # of the shares of cases that have an outcome, the lower over the higher
_UNEVEN_BY_CHANCE = 0.01
_LEAST_OUTCOMES = 3  # on each side, for a test of the difference to mean anything
_COMMON_ANSWER = 0.05
_BY_THE_MODEL = ("routine", "sampled")


class Ending(NamedTuple):
    """How a case ended. An empty text is a referral, or an outcome that is not known."""

    stratum: str  # "routine"; "sampled", if fully tested; "other", if the model did not answer
    answer: str
    outcome: str
    label: str  # as it stands


Endings = Mapping[Ending, int]
Status = Literal["within", "broken", "undecided"]


class MissRate(BaseModel):
    """Of one model, for one true label. The bounds stay valid however often they are read."""

    outcome: str
    cases: int = Field(description="That the model answered, and whose outcomes are unbiased.")
    missed: int = Field(description="Of those, by the model's own first answer.")
    low: float
    high: float
    confidence: float = Field(description="Of each bound.")
    limit: float | None
    status: Status | None = Field(description="What the bounds show of the limit.")
    cases_left_out: int = Field(description="With selective outcomes, or another's answer.")
    known_misses: int = Field(description="All cases of this outcome that now have another label.")


def miss_rates(endings: Endings, problem: Problem) -> list[MissRate]:
    return [miss_rate(endings, problem, label) for label in problem.labels]


def miss_rate(endings: Endings, problem: Problem, label: str) -> MissRate:
    usable = [each for each in _BY_THE_MODEL if _has_even_outcomes(endings, each, label)]
    confidence, limit = problem.confidence, problem.max_miss.get(label)

    def count(strata: Sequence[str], outcomes: Sequence[str], *, missed: bool) -> int:
        return _count(
            endings,
            lambda e: (
                e.stratum in strata and e.outcome in outcomes and _misses(e.answer, label) == missed
            ),
        )

    missed = count(usable, [label], missed=True)
    cases = missed + count(usable, [label], missed=False)
    low = anytime_lower_bound(missed, cases, confidence)
    if (all_missed := count(_BY_THE_MODEL, [label], missed=True)) > missed:
        # The rate is at least what it would be if no case without an outcome were a miss.
        most_cases = all_missed + count(_BY_THE_MODEL, [label, ""], missed=False)
        shared = (1 + confidence) / 2
        low = max(
            anytime_lower_bound(missed, cases, shared),
            anytime_lower_bound(all_missed, most_cases, shared),
        )
    high = max(anytime_upper_bound(missed, cases, confidence), low)
    return MissRate(
        outcome=label,
        cases=cases,
        missed=missed,
        low=round(low, 6),
        high=round(high, 6),
        confidence=confidence,
        limit=limit,
        status=None if limit is None else _status(low, high, limit),
        cases_left_out=_count(endings, lambda e: e.outcome == label) - cases,
        known_misses=_count(endings, lambda e: e.outcome == label and _misses(e.label, label)),
    )


def is_representative(endings: Endings, stratum: str) -> bool:
    """Whether the stratum's cases with an outcome can stand for all of its cases."""
    own = {ending: count for ending, count in endings.items() if ending.stratum == stratum}
    least = _COMMON_ANSWER * sum(own.values())
    return all(
        _has_even_outcomes(own, stratum, label)
        for label in {ending.answer for ending in own} - {""}
        if sum(count for ending, count in own.items() if ending.answer == label) >= least
    )


def _status(low: float, high: float, limit: float) -> Status:
    if low > limit:
        return "broken"
    return "within" if high <= limit else "undecided"


def _misses(answer: str, label: str) -> bool:
    return answer not in (label, "")


def _count(endings: Endings, among: Callable[[Ending], bool]) -> int:
    return sum(count for ending, count in endings.items() if among(ending))


def _has_even_outcomes(endings: Endings, stratum: str, label: str) -> bool:
    """Whether outcomes come as often after an answer that would miss `label` as after others."""
    cases, known = [0, 0], [0, 0]
    for ending, count in endings.items():
        if ending.stratum == stratum:
            side = _misses(ending.answer, label)
            cases[side] += count
            known[side] += count * bool(ending.outcome)
    shares = sorted(some / every for some, every in zip(known, cases, strict=True) if every)
    if not shares or shares[0] >= _EVEN_RATIO * shares[-1]:
        # With one side only, nothing shows that a few outcomes were not picked for being misses.
        return len(shares) != 1 or shares[0] >= _EVEN_RATIO
    return min(known) >= _LEAST_OUTCOMES and _chance_of_gap(known, cases) > _UNEVEN_BY_CHANCE


def _chance_of_gap(known: list[int], cases: list[int]) -> float:
    """Two-sided, by the normal approximation for two shares with a correction for continuity."""
    pooled, scale = sum(known) / sum(cases), 1 / cases[0] + 1 / cases[1]
    gap = abs(known[0] / cases[0] - known[1] / cases[1]) - scale / 2
    return math.erfc(max(gap, 0) / math.sqrt(2 * pooled * (1 - pooled) * scale))

"""A model's live miss rate, from outcomes that may be posted more often after some answers.

A case with an outcome stands in for those that got the same answer and have none. That fails where
outcomes follow only alarms or complaints. Such outcomes say nothing of the rate, although each miss
among them is still a miss. Where a test defines the label, only the cases that got it have an
outcome, and someone chose those. The rate then rests on the fully tested share alone.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from operator import attrgetter
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from probewise.deciding.miss_rate.bounds import anytime_lower_bound, anytime_upper_bound
from probewise.deciding.miss_rate.weighted import reweighted
from probewise.terms.problem import Problem

_BY_THE_MODEL = ("routine", "sampled")
_ALARM, _NO_ALARM = "alarm", "no alarm"
NEARLY_ALL = 0.9  # of the cases; with that many outcomes, they were not picked for being misses
MOST_UNEVEN = 0.15  # of the shares of cases that have an outcome, the lower over the higher


class Ending(NamedTuple):
    """How a case ended. An empty text is a referral, or an outcome that is not known."""

    stratum: str  # "routine"; "sampled", if fully tested; "other", if the model did not answer
    answer: str
    outcome: str
    label: str  # as it stands


Endings = Mapping[Ending, int]
Status = Literal["within", "broken", "undecided"]


class FalseAlarms(BaseModel):
    """How often the cases of other labels are given a label, or are referred."""

    cases: int = Field(description="Of other labels, whose outcomes can be used.")
    raised: int = Field(description="Of those, by the model's own first answer.")
    low: float
    high: float


class MissRate(BaseModel):
    """The monitor of one model, for one true label.

    The bounds stay valid however often they are read.
    """

    outcome: str
    cases: int = Field(description="That the model answered, and whose outcomes can be used.")
    missed: int = Field(description="Of those, by the model's own first answer.")
    low: float
    high: float
    confidence: float = Field(description="Of each bound.")
    limit: float | None
    status: Status | None = Field(description="What the bounds show of the maximum miss rate.")
    cases_left_out: int = Field(description="With selective outcomes, or another's answer.")
    known_misses: int = Field(description="All cases of this outcome that now have another label.")
    wrong_answers: int = Field(
        description="All cases of this outcome whose first answer was another label."
    )
    false_alarms: FalseAlarms


def miss_rates(endings: Endings, problem: Problem) -> list[MissRate]:
    return [miss_rate(endings, problem, label) for label in problem.labels]


def miss_rate(endings: Endings, problem: Problem, label: str) -> MissRate:
    limit, own = problem.max_miss.get(label), _rate(endings, problem, label)
    alarms = _rate(_as_alarms(endings, label), problem, _NO_ALARM)
    return MissRate(
        outcome=label,
        **own._asdict(),
        confidence=problem.confidence,
        limit=limit,
        status=None if limit is None else _status(own.low, own.high, limit),
        cases_left_out=_count(endings, lambda e: e.outcome == label) - own.cases,
        known_misses=_count(endings, lambda e: e.outcome == label and is_miss(e.label, label)),
        wrong_answers=sum(_missed(_among(endings, each), label) for each in _BY_THE_MODEL),
        false_alarms=FalseAlarms(
            cases=alarms.cases, raised=alarms.missed, low=alarms.low, high=alarms.high
        ),
    )


class _Rate(NamedTuple):
    cases: int
    missed: int
    low: float
    high: float


def _rate(endings: Endings, problem: Problem, label: str) -> _Rate:
    strata = [_among(endings, stratum) for stratum in _BY_THE_MODEL]
    unbiased = [_among(endings, "sampled")] if problem.label_from else strata
    usable = [stratum for stratum in unbiased if _can_be_weighted(stratum, label)]
    missed = sum(_missed(stratum, label) for stratum in usable)
    cases = sum(_count(stratum, lambda e: e.outcome == label) for stratum in usable)
    # Any one maximum that seems exceeded makes the service fall back, so they share the error.
    error = (1 - problem.confidence) / max(len(problem.max_miss), 1)
    if sum(_missed(stratum, label) for stratum in strata) > missed:
        shared = 1 - error / 2
        low = max(_lowest(usable, label, shared), _lowest_in_any_case(strata, label, shared))
    else:
        low = _lowest(usable, label, 1 - error)
    high = max(_highest(usable, label, problem.confidence), low)
    return _Rate(cases, missed, round(low, 6), round(high, 6))


def _as_alarms(endings: Endings, label: str) -> Endings:
    """Merge all labels but one, so that a false alarm for that one is a miss of the others."""

    def merged(given: str) -> str:
        return _ALARM if given in (label, "") else _NO_ALARM

    counts: Counter[Ending] = Counter()
    for each, count in endings.items():
        outcome = each.outcome and merged(each.outcome)
        counts[Ending(each.stratum, merged(each.answer), outcome, merged(each.label))] += count
    return counts


def is_miss(answer: str, label: str) -> bool:
    """Tell whether `answer` would miss a case of `label`. A referral would not."""
    return answer not in (label, "")


def _status(low: float, high: float, limit: float) -> Status:
    if low > limit:
        return "broken"
    return "within" if high <= limit else "undecided"


def _can_be_weighted(stratum: Endings, label: str) -> bool:
    """Tell whether outcomes seem to be posted by routine, and not on alarms or complaints alone."""
    missing, others = _sides(stratum, label)
    if not (missing and others):  # with one side only, nothing shows how outcomes were picked
        return bool(stratum) and _share_known(stratum) >= NEARLY_ALL
    shares = _share_known(missing), _share_known(others)
    if min(shares) <= MOST_UNEVEN * max(shares):
        return False
    are_mostly_misses = 2 * _missed(missing, label) > _count(missing, lambda e: bool(e.outcome))
    return not are_mostly_misses or _share_known(missing) >= NEARLY_ALL


class _Weighted(NamedTuple):
    """The cases of one label that were missed, or those that were not."""

    cases: float  # how many they are worth, if each weighs `scale`
    scale: float


def _lowest(strata: list[Endings], label: str, confidence: float) -> float:
    return min(
        _bound(anytime_lower_bound, missed, found, confidence)
        for missed, found in _weightings(strata, label, at_worst=False)
    )


def _highest(strata: list[Endings], label: str, confidence: float) -> float:
    return max(
        _bound(anytime_upper_bound, missed, found, confidence)
        for missed, found in _weightings(strata, label, at_worst=True)
    )


def _lowest_in_any_case(strata: list[Endings], label: str, confidence: float) -> float:
    """Bound the rate as if every case without an outcome had been answered rightly."""
    missed = sum(_missed(stratum, label) for stratum in strata)
    found = sum(
        _count(stratum, lambda e: e.outcome in (label, "") and not is_miss(e.answer, label))
        for stratum in strata
    )
    return anytime_lower_bound(missed, missed + found, confidence)


def _bound(
    of_counts: Callable[[float, float, float], float],
    missed: _Weighted,
    found: _Weighted,
    confidence: float,
) -> float:
    """Bound the rate among the cases with an outcome, and correct its odds by the weights."""
    rate = of_counts(missed.cases, missed.cases + found.cases, confidence)
    return reweighted(rate, missed.scale, found.scale)


def _weightings(
    strata: list[Endings], label: str, *, at_worst: bool
) -> Iterator[tuple[_Weighted, _Weighted]]:
    """Weigh the missed and the found cases in two ways, of which the counts cannot tell the right.

    Posting may go by the first answer, or by the label that further tests or a person then gave.
    Cases of a kind that has no outcome at all count as misses `at_worst`, and otherwise as found.
    """
    for kind_of in (attrgetter("answer"), lambda e: (e.answer, e.label or e.answer)):
        missed: list[tuple[float, int]] = []
        found: list[tuple[float, int]] = []
        for stratum in strata:
            missing, others = _sides(stratum, label)
            # Each stratum is a sample of all cases, so it may count by how many misses it can show.
            unit = _share_known(missing or others)
            missed += _weights(missing, label, kind_of, unit, with_unknown=at_worst)
            found += _weights(others, label, kind_of, unit, with_unknown=not at_worst)
        yield _pooled(missed), _pooled(found)


def _weights(
    endings: Endings,
    label: str,
    kind_of: Callable[[Ending], Hashable],
    unit: float,
    *,
    with_unknown: bool,
) -> Iterator[tuple[float, int]]:
    """Give the weight of a case of each kind, and how many of that kind count as `label`."""
    outcomes_by_kind: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for ending, count in endings.items():
        outcomes_by_kind[kind_of(ending)][ending.outcome] += count
    for outcomes in outcomes_by_kind.values():
        if known := outcomes.total() - outcomes[""]:
            yield unit * outcomes.total() / known, outcomes[label]
        elif with_unknown:
            yield unit, outcomes.total()


def _pooled(weights: list[tuple[float, int]]) -> _Weighted:
    """Match the total and variance of the weights, allowing for one more case of the largest."""
    largest = max((weight for weight, _ in weights), default=1.0)
    total = sum(weight * count for weight, count in weights)
    squares = sum(weight**2 * count for weight, count in weights)
    scale = (squares + largest**2) / (total + largest)
    return _Weighted(total / scale, scale)


def _among(endings: Endings, stratum: str) -> Endings:
    return {e: count for e, count in endings.items() if e.stratum == stratum and count}


def _sides(endings: Endings, label: str) -> tuple[Endings, Endings]:
    """Part the endings whose answer would miss a case of `label` from the others."""
    missing = {e: count for e, count in endings.items() if is_miss(e.answer, label)}
    return missing, {e: count for e, count in endings.items() if e not in missing}


def _share_known(endings: Endings) -> float:
    return _count(endings, lambda e: bool(e.outcome)) / sum(endings.values())


def _missed(endings: Endings, label: str) -> int:
    return _count(endings, lambda e: e.outcome == label and is_miss(e.answer, label))


def _count(endings: Endings, among: Callable[[Ending], bool]) -> int:
    return sum(count for ending, count in endings.items() if among(ending))

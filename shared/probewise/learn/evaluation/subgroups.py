"""A policy's spend and errors by subgroup, and the search for one that fares clearly worse."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.stats import hypergeom

from probewise.deciding.arrays import Flags, Floats
from probewise.learn.evaluation.results import Subgroup, SubgroupErrors, WorseSubgroup
from probewise.terms.problem import Problem
from probewise.terms.subgroups import subgroup_names
from probewise.training.replay.cases import WeightedReplay
from probewise.training.subgroups import round_cuts
from probewise.training.tuning.scoring import false_alarm_rate

_CUTS_TO_TRY = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)  # quantiles
_SIGNIFICANCE = 0.05  # for all the subgroups and labels together
_CLEARLY_WORSE = 1.5  # times the miss rate of the other cases


class _Candidate(NamedTuple):
    attribute: str
    name: str
    inside: Flags  # (n,)


def subgroup_figures(weighted: WeightedReplay) -> list[Subgroup]:
    """Give the figures of each subgroup that the problem names, and that has cases."""
    problem = weighted.table.problem
    return [
        Subgroup(
            attribute=attribute,
            subgroup=name,
            cases=round(weighted.sample.counts[inside].sum()),
            spend=weighted.sample.interval_among(inside, weighted.spend.value),
            labels={
                label: _errors(weighted, inside, at) for at, label in enumerate(problem.labels)
            },
        )
        for stated, cuts in problem.subgroups.items()
        for attribute, name, inside in _parts(weighted, stated, cuts)
        if weighted.sample.counts @ inside
    ]


def attributes_in_hand(problem: Problem) -> list[str]:
    """List the attributes that cost nothing: the known ones, and those of free tests."""
    free = (test for test in problem.tests.values() if not (test.price or test.fees))
    return list(dict.fromkeys([*problem.known, *(name for t in free for name in t.attributes)]))


def worse_subgroups(weighted: WeightedReplay) -> list[WorseSubgroup]:
    """Search the attributes in hand for subgroups in which a label is missed clearly more often.

    Each category is tried, and each side of a number's deciles, by Fisher's exact test, with
    Bonferroni's correction for the search. An attribute gives at most one subgroup for each label.
    """
    problem, candidates = weighted.table.problem, list(_candidates(weighted))
    with_misses = [at for at in range(len(problem.labels)) if _missed(weighted, at).any()]
    found: dict[tuple[str, int], WorseSubgroup] = {}
    for label in with_misses if candidates else ():
        chances = _chances(weighted, label, candidates) * len(candidates) * len(with_misses)
        for at in chances.argsort(kind="stable")[: (chances < _SIGNIFICANCE).sum()]:
            attribute, name, inside = candidates[at]
            if (attribute, label) not in found:
                found[attribute, label] = WorseSubgroup(
                    attribute=attribute,
                    subgroup=name,
                    label=problem.labels[label],
                    inside=_errors(weighted, inside, label),
                    outside=_errors(weighted, ~inside, label),
                    p_value=float(f"{chances[at]:.2g}"),
                )
    return list(found.values())


def _candidates(weighted: WeightedReplay) -> Iterator[_Candidate]:
    problem = weighted.table.problem
    for name in attributes_in_hand(problem):
        if problem.attributes[name].categories:
            yield from _parts(weighted, name, ())[:-1]
            continue
        for cut in round_cuts(weighted.table.values[:, problem.columns[name]], _CUTS_TO_TRY):
            yield from _parts(weighted, name, (cut,))[:-1]


def _parts(weighted: WeightedReplay, name: str, cuts: tuple[float, ...]) -> list[_Candidate]:
    """Divide the cases by one attribute. The last part is of those without a value."""
    problem = weighted.table.problem
    attribute = problem.attributes[name]
    values, names = weighted.table.values[:, problem.columns[name]], subgroup_names(attribute, cuts)
    places = values if attribute.categories else np.searchsorted(cuts, values, side="right")
    places = np.where(np.isnan(values), len(names) - 1, places)
    return [_Candidate(name, each, places == place) for place, each in enumerate(names)]


def _chances(weighted: WeightedReplay, label: int, candidates: list[_Candidate]) -> Floats:
    """Find, for each candidate, the chance of so many misses in it if it were like the rest.

    The chance is 1 unless it is clearly worse. Cases count for as many independent ones as they
    are worth, since they may be weighted, or alike within a group.
    """
    sample, missed = weighted.sample, _missed(weighted, label)
    own = weighted.table.labels == label
    weights = sample.counts * own
    weights = weights * min(sample.effective_cases(own, missed, 0.95) / weights.sum(), 1)
    sizes, misses = np.array(
        [(weights @ c.inside, weights @ (c.inside & missed)) for c in candidates]
    ).T
    cases, all_misses = weights.sum(), weights @ missed
    is_worse = misses * (cases - sizes) > _CLEARLY_WORSE * (all_misses - misses) * sizes
    chances = hypergeom.sf(misses.round() - 1, round(cases), round(all_misses), sizes.round())
    return np.where(is_worse, chances, 1)


def _missed(weighted: WeightedReplay, label: int) -> Flags:
    given, sample = weighted.replay.given, weighted.sample
    is_wrong = (given != label) & (given < len(weighted.table.problem.labels))
    missed: Flags = is_wrong & (weighted.table.labels == label) & (sample.counts > 0)
    return missed


def _errors(weighted: WeightedReplay, inside: Flags, label: int) -> SubgroupErrors:
    """Count a label's errors as a maximum miss rate does: a referral is an alarm, and no miss."""
    sample, missed = weighted.sample, _missed(weighted, label)
    own = inside & (weighted.table.labels == label)
    return SubgroupErrors(
        cases=round(sample.counts @ own),
        missed=round(sample.counts @ (own & missed)),
        miss_rate=sample.rate(own, missed),
        false_alarms=false_alarm_rate(sample, weighted.replay.given, label, inside),
    )

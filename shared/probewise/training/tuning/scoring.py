"""Measures a model's misses, false alarms and costs on past cases that it was not fitted to."""

from typing import NamedTuple

import numpy as np

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.folds import stratified_sample
from probewise.deciding.miss_rate.bounds import upper_bound
from probewise.deciding.miss_rate.evidence import LabelEvidence
from probewise.deciding.model import Model
from probewise.training.past_table import PastTable
from probewise.training.replay.cases import Replay, WeightedReplay
from probewise.training.replay.estimates import Interval, Sample
from probewise.training.tuning.holding_out import max_miss_by_position

_MOST_ROWS_FOR_COSTS = 5_000


class Misses(NamedTuple):
    """The misses among the cases of one label. The counts are as in `LabelEvidence`."""

    cases: int = 0
    missed: float = 0
    referred: int = 0
    unknown: int = 0
    effective_cases: float = 0.0
    rate: float = 1.0  # with the unknown cases as misses
    share_unknown: float = 1.0

    def bound(self, confidence: float) -> float:
        return upper_bound(self.rate * self.effective_cases, self.effective_cases, confidence)


class Costs(NamedTuple):
    spend: float
    total: float
    false_alarms: Floats  # (labels,) as in `LabelEvidence`
    sample: Sample  # the cases that gave these figures
    given: Indices  # (n,) their labels, as in a `Replay`


class Scorer:
    def __init__(self, table: PastTable, groups: Indices | None, worth: float = 1) -> None:
        """Take the cases to score on. In a bound, each counts as `worth` cases."""
        self.table, self.max_miss = table, max_miss_by_position(table)
        self._groups, self._worth = groups, worth

    def misses(self, model: Model) -> dict[int, Misses]:
        """Count a model's misses, by the position of each label that has a maximum miss rate."""
        return {label: self._misses(model, label) for label in self.max_miss}

    def costs(self, model: Model) -> Costs:
        evidence = self._evidence(
            model, stratified_sample(self.table.labels, _MOST_ROWS_FOR_COSTS, seed=0)
        )
        sample, spend = evidence.sample, evidence.spend
        total = spend + evidence.error_cost + evidence.waiting_cost
        alarms = false_alarms(sample, evidence.replay.given)
        return Costs(
            sample.mean(spend.value),
            sample.mean(total.value),
            alarms,
            sample,
            evidence.replay.given,
        )

    def by_label(self, misses: dict[int, Misses], costs: Costs) -> dict[str, LabelEvidence]:
        problem = self.table.problem
        alarms = {label: false_alarm_rate(costs.sample, costs.given, label) for label in misses}
        return {
            problem.labels[label]: LabelEvidence(
                limit=self.max_miss[label],
                cases=each.cases,
                missed=each.missed,
                referred=each.referred,
                unknown=each.unknown,
                effective_cases=round(each.effective_cases, 1),
                bound=round(each.bound(problem.confidence), 9),
                false_alarms=round(float(costs.false_alarms[label]), 6),
                false_alarms_low=(rate := alarms[label]) and rate["low"],
                false_alarms_high=rate and rate["high"],
            )
            for label, each in misses.items()
        }

    def _misses(self, model: Model, label: int) -> Misses:
        rows = np.flatnonzero(self.table.labels == label)
        if not rows.size:
            return Misses()
        evidence = self._evidence(model, rows)
        sample, given = evidence.sample, evidence.replay.given
        is_known = (sample.counts > 0) & ~sample.unknown
        referred = is_known & (given == len(model.problem.labels))
        missed = is_known & (given != label) & ~referred
        effective_cases = sample.effective_cases(
            np.ones(len(rows), bool), missed | sample.unknown, model.problem.confidence
        )
        return Misses(
            cases=len(rows),
            missed=round(float(sample.counts @ missed), 1),
            referred=round(sample.counts @ referred),
            unknown=int(sample.unknown.sum()),
            effective_cases=effective_cases * self._worth,
            rate=float(np.average(missed | sample.unknown, weights=sample.counts)),
            share_unknown=sample.mean(sample.unknown),
        )

    def _evidence(self, model: Model, rows: Indices) -> WeightedReplay:
        table, groups = self.table.take(rows), None if self._groups is None else self._groups[rows]
        return WeightedReplay(Replay.of(model, table), table, groups)


def false_alarms(sample: Sample, given: Indices) -> Floats:
    """Return, for each label, the share of the other labels' cases that get it or are referred."""
    count = len(sample.table.problem.labels)
    labels = np.arange(count)[:, None]
    weights = sample.weights * (sample.table.labels != labels)
    alarms = (weights * ((given == labels) | (given == count))).sum(axis=1)
    shares: Floats = alarms / (weights.sum(axis=1) + 1e-300)
    return shares


def false_alarm_rate(
    sample: Sample, given: Indices, label: int, among: Flags | bool = True
) -> Interval | None:
    """Estimate the same for one label, with its interval; perhaps only `among` some cases."""
    is_referred = given == len(sample.table.problem.labels)
    return sample.rate((sample.table.labels != label) & among, (given == label) | is_referred)

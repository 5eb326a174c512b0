"""Finds the cheapest setting at which held-out cases show a model's maximum miss rate.

Settings are tested in a fixed order, from the safest down, and the first that fails ends the
search. So all that pass are within the maximum at the stated confidence, however many were tried.
See A. Angelopoulos, S. Bates, E. Candès, M. Jordan and L. Lei, "Learn then Test", and X. Tong,
Y. Feng and J. Li, "Neyman-Pearson Classification Algorithms and NP Receiver Operating
Characteristics".

Two maxima pull against each other, so no setting is the safest for both. If the first one fails for
just one label, the balance is shifted towards that label until it passes. Each label's bound keeps
its confidence, since its cases are not the other's: whatever those show, it is tested on one fixed
order of settings. Cheaper ones are then not tried, as their order would depend on its own cases.
"""

import math
from bisect import bisect_left
from functools import cache
from itertools import compress

import numpy as np

from probewise.deciding.arrays import Indices
from probewise.deciding.folds import stratified_sample
from probewise.deciding.miss_rate.bounds import cases_needed
from probewise.deciding.miss_rate.evidence import (
    MANY_FALSE_ALARMS,
    HeldOutCases,
    MissRateEvidence,
    deciding_terms,
)
from probewise.deciding.miss_rate.surcharges import WITHHELD, with_surcharges
from probewise.deciding.model import Model
from probewise.progress import Progress
from probewise.terms.amendment import amended
from probewise.terms.problem import Problem
from probewise.training.past_table import PastTable
from probewise.training.tuning.holding_out import HoldOut
from probewise.training.tuning.scoring import Scorer
from probewise.training.tuning.settings import (
    likely_setting,
    raised,
    set_to,
    settings_to_try,
    without_seldom_tests,
)
from probewise.wording import percent

_COMPARED_BY_COST = 4  # the least safe of the settings that pass
_SHIFTS = np.arange(1, 128) / 4  # in steps
_LEAST_SKILL = 0.1  # sensitivity plus specificity less 1, which is 0 for labels given by lot
_MOST_FITTED_ROWS = 10_000  # for choosing the settings


def implied_costs(model: Model, table: PastTable, split: HoldOut) -> Problem | None:
    """Return the problem at about the miss costs that its maximum miss rate will take.

    Return None if those are its own costs.
    """
    surcharges = likely_setting(_switched_on(model), _on_fitted_cases(table, split))
    return with_surcharges(model.problem, surcharges) if surcharges.any() else None


def _switched_on(model: Model) -> Model:
    return model.under(amended(model.problem, {"mode": None}))


def _on_fitted_cases(table: PastTable, split: HoldOut) -> Scorer:
    some = stratified_sample(table.labels[split.fitted], _MOST_FITTED_ROWS, 0)
    return Scorer(table.take(split.fitted[some]), None)


class Tuning:
    def __init__(
        self, model: Model, table: PastTable, split: HoldOut, groups: Indices | None
    ) -> None:
        self._problem, self._split, self._rows = model.problem, split, len(table.labels)
        model = _switched_on(model)
        held_groups = None if groups is None else groups[split.held]
        self._held = Scorer(table.take(split.held), held_groups, split.worth)
        counts = np.bincount(self._held.table.labels, minlength=len(model.problem.labels))
        held_cases = np.asarray(counts * split.worth, float)
        settings = [np.zeros(len(counts))]  # a user's own chart has nothing to tune
        if split.method != "given":
            fitted = _on_fitted_cases(table, split)
            model = without_seldom_tests(model, fitted, held_cases)
            settings = settings_to_try(model, fitted, held_cases)
        self._model = model
        self._settings, self._in_order = settings, len(settings)  # shifted ones may follow
        self._misses = cache(lambda at: self._held.misses(set_to(model, settings[at])))
        self._costs = cache(lambda at: self._held.costs(set_to(model, settings[at])))

    def cheapest_within_max_miss(self, progress: Progress) -> Model | None:
        passed: list[int] = []
        for at in range(len(self._settings)):
            progress(at / len(self._settings))
            if self._failing(at):
                break
            passed.insert(0, at)
        passed = passed or self._rebalanced()
        candidates = list(filter(self._is_better_than_chance, passed[:_COMPARED_BY_COST]))
        if not candidates:
            return None
        return self._with_evidence(min(candidates, key=lambda at: self._costs(at).total))

    def _failing(self, at: int) -> list[int]:
        return [label for label, b in self._bounds(at).items() if b > self._held.max_miss[label]]

    def _rebalanced(self) -> list[int]:
        """Shift the first setting towards the label that fails, and list it if both then pass."""
        failing, first = self._failing(0), self._settings[0]
        if len(self._held.max_miss) != 2 or len(failing) != 1 or self._split.method == "given":
            return []
        shifted = range(len(self._settings), len(self._settings) + len(_SHIFTS))
        self._settings += [raised(self._model, first, failing[0], steps) for steps in _SHIFTS]
        least = bisect_left(shifted, True, key=lambda at: failing[0] not in self._failing(at))
        return [at for at in shifted[least : least + 1] if not self._failing(at)]

    def refusal(self) -> str:
        """Say why no setting shows the maximum miss rate, and what can be had."""
        problem, max_miss = self._problem, self._held.max_miss
        asked = ", ".join(
            f"{percent(maximum)} of {name}" for name, maximum in problem.max_miss.items()
        )
        said = (
            f"A limit of {asked} cases cannot be shown for {self._model.policy} at "
            f"{percent(problem.confidence)} confidence"
        )
        is_met_blindly = all(bound <= max_miss[label] for label, bound in self._bounds(0).items())
        said += ", short of raising an alarm for nearly every case." if is_met_blindly else "."
        if self._split.method == "given":
            return " ".join([said, *(self._best(0, *each) for each in self._bounds(0).items())])
        if len(max_miss) > 1:
            said += (
                " Fewer misses of one label mean more of another, so one limit alone may do better."
            )
        bounds = dict.fromkeys(max_miss, 0.0)
        for at in range(self._in_order):
            bounds = {label: max(bounds[label], new) for label, new in self._bounds(at).items()}
            alarms = self._costs(at).false_alarms[list(max_miss)].max()
            if alarms <= MANY_FALSE_ALARMS and self._is_better_than_chance(at):
                return " ".join([said, *(self._best(at, *each) for each in bounds.items())])
        if self._held.table.not_ordered.any():
            return (
                f"{said} At every setting that these cases can vouch for, most others get the "
                "label too, or are referred. Too few of them may have the tests that the model "
                "would order; more cases that are fully tested at random would settle that."
            )
        return (
            f"{said} At every setting that finds such cases, most others get the label too, or are "
            "referred. Either the tests cannot do better, or false alarms cost too little to avoid."
        )

    def _best(self, at: int, label: int, bound: float) -> str:
        problem, misses = self._problem, self._misses(at)[label]
        name, maximum = problem.labels[label], self._held.max_miss[label]
        alarms = self._costs(at).false_alarms[label]
        said = (
            f"The best limit that can be shown for {name} is about "
            f"{percent(math.ceil(bound * 1000) / 1000)}, with {alarms:.0%} false alarms: "
            f"{misses.missed:,g} of {misses.cases:,} held-out cases are then missed."
        )
        if misses.unknown:
            said += (
                f" Another {misses.unknown:,} count as missed, since they never got a test that "
                "the model would order; cases that are fully tested at random would settle that."
            )
        if misses.rate < maximum < misses.bound(problem.confidence):
            needed = max(misses.effective_cases, cases_needed(maximum, problem.confidence))
            while misses._replace(effective_cases=needed).bound(problem.confidence) > maximum:
                needed *= 1.05
            rows = self._rows / misses.effective_cases
            said += (
                f" They are worth {misses.effective_cases:,.0f} independent cases. At that rate, "
                f"{percent(maximum)} takes {needed:,.0f}, or about {needed * rows:,.0f} rows."
            )
        if self._held.table.not_ordered.any() and not misses.unknown:
            said += " More cases that are fully tested at random would help most."
        return said

    def _bounds(self, at: int) -> dict[int, float]:
        confidence = self._problem.confidence
        return {label: each.bound(confidence) for label, each in self._misses(at).items()}

    def _is_better_than_chance(self, at: int) -> bool:
        alarms = self._costs(at).false_alarms
        misses = self._misses(at).items()
        return all(1 - each.rate - alarms[label] >= _LEAST_SKILL for label, each in misses)

    def _with_evidence(self, at: int) -> Model:
        split, problem, surcharges = self._split, self._problem, self._settings[at]
        miss_costs = (self._model.tariff.loss.max(axis=1) + surcharges).round(2)
        tuned = set_to(self._model, surcharges).under(problem)
        tuned.miss_rate_evidence = MissRateEvidence(
            confidence=problem.confidence,
            labels=self._held.by_label(self._misses(at), self._costs(at)),
            held_out=HeldOutCases(
                method=split.method, fitted_cases=len(split.fitted), cases=len(split.held)
            ),
            miss_costs={problem.labels[label]: miss_costs[label] for label in self._held.max_miss},
            terms=deciding_terms(self._model.problem),
            allows_for_heavy_misses=True,
            withheld_tests=list(compress(problem.tests, tuned.arrays.get(WITHHELD, ()))),
        )
        return tuned

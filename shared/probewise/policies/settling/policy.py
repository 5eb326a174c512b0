"""Order tests until no further result could change a linear classifier's label.

The four orders are those of D. Kletenik and L. Hellerstein, "Adaptive Dual Greedy: Using an LTF
evaluation algorithm to reduce the cost of using SVM". The utility of the first is from
A. Deshpande, L. Hellerstein and D. Kletenik, "Approximation Algorithms for Stochastic Boolean
Function Evaluation and Stochastic Submodular Set Cover".
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from probewise.deciding.arrays import Arrays, Flags, Floats
from probewise.deciding.batch import Batch
from probewise.deciding.protocol import Decider, Policy, PolicyDecisions
from probewise.deciding.tariff import Offer, Tariff
from probewise.deciding.training_set import Training
from probewise.policies.fitting.linear import LINEAR_C, fit_linear
from probewise.policies.fitting.norms import linear_terms
from probewise.policies.fitting.svm import Svm
from probewise.policies.settling.margins import Margins, fit_outcomes

_TINY = 1e-300
_UNCOVERED = "so the guarantee of the label that every test would give no longer covers this case."

Ranking = tuple[Floats, Floats | None]


class _Settler(ABC):
    def __init__(self, arrays: Arrays, tariff: Tariff) -> None:
        self._svm, self._tariff = Svm(arrays), tariff
        self._margins = Margins(arrays, tariff.problem)
        self._weights = linear_terms(arrays)

    @abstractmethod
    def _ranking(self, cases: Batch, offer: Offer) -> Ranking:
        """(n, T) merit, where higher is ordered sooner; and any memo."""

    def decide(self, cases: Batch, offer: Offer) -> PolicyDecisions:
        label, probabilities = self._svm.belief(cases.values)
        unsettled = ~self._margins.settled(cases.values, cases.closed)
        useful = self._useful(cases, offer) & unsettled[:, None]
        order, memo = useful, None
        if useful.any():
            merit, memo = self._ranking(cases, offer)
            order = self._tariff.best(merit, useful)
        last_round = offer.rounds_left == 1
        if last_round.any():
            order[last_round] = self._tariff.cover(cases.closed, useful)[last_round]
        inexact = cases.closed & (np.isnan(cases.values) | (cases.sides != 0))
        outside = self._margins.outside(cases.values)
        notes = {
            f"{name} {what}, {_UNCOVERED}": rows[:, column]
            for what, rows in (
                ("has no exact value", inexact),
                ("is outside its assumed range", outside),
            )
            if rows.any()
            for column, name in enumerate(self._tariff.problem.attributes)
        }
        stuck = unsettled & ~useful.any(axis=1) & ~cases.pending.any(axis=1)
        notes[f"A test that could change the label cannot be had, {_UNCOVERED}"] = stuck
        why = "No test on offer can change it, within the assumed ranges."
        return PolicyDecisions(order, label, probabilities, notes=notes, why_stop=why, memo=memo)

    def _useful(self, cases: Batch, offer: Offer) -> Flags:
        useful: Flags = (~cases.closed & self._margins.matters) @ self._tariff.yields.T > 0
        return useful & offer.open


class _ByIndex(_Settler):
    def _ranking(self, cases: Batch, offer: Offer) -> Ranking:
        return np.broadcast_to(-np.arange(float(len(self._tariff.tests))), offer.cost.shape), None


class _ByPrice(_Settler):
    def _ranking(self, cases: Batch, offer: Offer) -> Ranking:
        return -offer.cost, None


class _ByWeightPerPrice(_Settler):
    def _ranking(self, cases: Batch, offer: Offer) -> Ranking:
        weight = np.sqrt((~cases.closed * self._weights) @ self._tariff.yields.T)
        return np.log(weight + _TINY) - np.log(offer.cost + _TINY), None


class _DualGreedy(_Settler):
    """The decider of Adaptive Dual Greedy.

    What each test has been `paid` follows from the order of arrival, and is rebuilt from it.

    A simulation keeps a memo of the last decisions, so that each result is gone over only once:
    how many results that had, and for each test `paid` and the gain.
    """

    def _ranking(self, cases: Batch, offer: Offer) -> Ranking:
        """Rank the tests by minus the log of (price - paid) / gain."""
        tariff, results = self._tariff, cases.closed.sum(axis=1)
        if cases.memo.size:
            first_step, (paid, first_gain) = (
                cases.memo[:, 0],
                np.hsplit(cases.memo[:, 1:].copy(), 2),
            )
        else:
            first_step, paid, first_gain = np.zeros(len(cases)), np.zeros(offer.cost.shape), None
        by_arrival = np.where(cases.closed, cases.arrival, np.iinfo(np.intp).max).argsort(axis=1)
        turn = by_arrival.argsort(axis=1)
        for later in range(int((results - first_step).max())):
            step = (first_step + later).astype(np.intp)
            rows = np.flatnonzero(step < results)
            then, had = Batch.blank(tariff.problem, len(rows)), turn[rows] < step[rows, None]
            then.values, then.arrival = (
                np.where(had, cases.values[rows], np.nan),
                had.astype(np.intp),
            )
            gain = self._gain(then) if later or first_gain is None else first_gain[rows]
            offered = tariff.offer(then)
            ratio = _ratio(offered, paid[rows], gain)
            chosen = tariff.best(-np.log(ratio + _TINY), self._useful(then, offered) & (gain > 0))
            # A value that the algorithm would not have asked for came free, and pays for nothing.
            bought = chosen & (tariff.yields.T[by_arrival[rows, step[rows]]] > 0)
            paid[rows] += np.where(bought, ratio, 0).sum(axis=1)[:, None] * gain
        gain = self._gain(cases)
        return -np.log(_ratio(offer, paid, gain) + _TINY), np.column_stack([results, paid, gain])

    def _gain(self, cases: Batch) -> Floats:
        return self._margins.gains(cases.values, cases.closed) @ self._tariff.yields.T


def _ratio(offer: Offer, paid: Floats, gain: Floats) -> Floats:
    ratio: Floats = np.maximum(offer.cost - paid, 0).round(9) / np.maximum(gain, 1e-250)
    return ratio


@dataclass(kw_only=True)
class _Settling(Policy):
    classifier: Any = None
    C: Sequence[float] = LINEAR_C

    def fit(self, training: Training) -> Arrays:
        training.refuse_if_too_wide(self.name)
        return {**fit_linear(training, self.classifier, self.C), **fit_outcomes(training)}


@dataclass(kw_only=True)
class Adg(_Settling):
    """Adaptive Dual Greedy, on a linear SVM or on `classifier`: any fitted linear classifier."""

    name = "adg"

    @property
    def rows_to_profile(self) -> int:
        return 200

    @staticmethod
    def bind(arrays: Arrays, tariff: Tariff) -> Decider:
        return _DualGreedy(arrays, tariff)


@dataclass(kw_only=True)
class IndexOrder(_Settling):
    """Settle the label by testing in the order of the table's columns."""

    name = "index-order"

    @staticmethod
    def bind(arrays: Arrays, tariff: Tariff) -> Decider:
        return _ByIndex(arrays, tariff)


@dataclass(kw_only=True)
class CheapestFirst(_Settling):
    """Settle the label by testing from the lowest price up."""

    name = "cheapest-first"

    @staticmethod
    def bind(arrays: Arrays, tariff: Tariff) -> Decider:
        return _ByPrice(arrays, tariff)


@dataclass(kw_only=True)
class WeightPerCost(_Settling):
    """Settle the label by testing from the highest weight per unit of price down."""

    name = "weight-per-cost"

    @staticmethod
    def bind(arrays: Arrays, tariff: Tariff) -> Decider:
        return _ByWeightPerPrice(arrays, tariff)

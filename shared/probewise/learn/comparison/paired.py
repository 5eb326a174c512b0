"""Works up the same live cases with two models, and estimates the differences between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.baseline import Estimate
from probewise.deciding.batch import Batch, Encoder, Known, incidence
from probewise.deciding.model import Model
from probewise.deciding.simulation import simulate
from probewise.deciding.tariff import Tariff
from probewise.terms.amendment import amended
from probewise.terms.problem import Problem
from probewise.training.provenance import were_trained_on
from probewise.training.retraining.live_case import LiveCase

_BEYOND_TELLING = 1 - 1e-12  # a handful of cases ask for this confidence, and have no interval
_LEAST_STAND_INS = 8


class Run(NamedTuple):
    """The replay of one model on n cases. The amounts of a case that is blocked mean nothing."""

    spend: Floats
    error_cost: Floats
    waiting_cost: Floats
    missed: Flags  # got another label than its outcome
    is_blocked: Flags  # lacks a test that the model orders
    needs_chance: Flags  # would lack one, had it not been fully tested
    was_trained_on: Flags

    @classmethod
    def of(cls, model: Model, cases: Sequence[LiveCase], prices_of: Problem) -> "Run":
        """Replay `model` on the cases.

        It decides by its own terms, and is charged by those of `prices_of`.
        """
        problem = amended(model.problem, {"mode": None, "unavailable": None})
        model, names = model.under(problem), problem.attributes

        def marked(by_case: list[list[str]]) -> Flags:
            return incidence([[n for n in each if n in names] for each in by_case], names) > 0

        encoder = Encoder(problem)
        known = [{n: value for n, value in case.values.items() if n in names} for case in cases]
        table, given = encoder.batch(list(map(Known, known))), marked([c.given for c in cases])
        truth = np.array([problem.labels.index(problem.label(case.outcome)) for case in cases])
        run = simulate(model, table.values, truth, given, table.sides, refused=table.refused)
        ordered = run.round_ordered > 0
        needed = ordered @ model.tariff.yielding > 0

        tariff = Tariff(_priced_like(problem, prices_of))
        at_start = Batch.blank(problem, len(cases))
        at_start.reveal(np.arange(len(cases)), given & ~np.isnan(table.values), table.values)
        return cls(
            spend=tariff.bill(ordered, tariff.offer(at_start).fees_due),
            error_cost=tariff.error_cost(truth, run.best_guess, run.referred),
            waiting_cost=run.rounds.astype(float) * float(prices_of.round_cost),
            missed=~run.referred & (run.best_guess != truth),
            is_blocked=np.any(needed & ~table.closed, axis=1),
            needs_chance=np.any(needed & marked([c.only_by_chance for c in cases]), axis=1),
            was_trained_on=were_trained_on(model.arrays, table.values),
        )

    @property
    def is_known_miss(self) -> Flags:
        """The misses that would be known whether or not the case was fully tested."""
        return self.missed & ~self.is_blocked & ~self.needs_chance

    @property
    def total_cost(self) -> Floats:
        return self.spend + self.error_cost + self.waiting_cost


def _priced_like(problem: Problem, other: Problem) -> Problem:
    changes = {
        "prices": {name: t.price for name, t in other.tests.items() if name in problem.tests},
        "fees": {name: fee for name, fee in other.fees.items() if name in problem.fees},
    }
    referral_cost = problem.referral_cost if other.referral_cost is None else other.referral_cost
    costs = {"error_costs": other.error_costs, "referral_cost": referral_cost}
    return amended(problem, changes).model_copy(update=costs)


@dataclass(frozen=True)
class Pairing:
    """The weight of each of n cases in a comparison of two models.

    A case that has, by routine, all the tests that either model orders counts for itself. Among
    the others, those that were fully tested at random stand in for the rest of their pool:
    the cases of one model and share, and if there are enough, of one outcome that were missed or
    not. This is post-stratified sampling. Each case also stands in for those that were answered
    alike and have no outcome.
    """

    weights: Floats  # 0 for a case that others stand in for, or that is left out
    is_counted: Flags
    own_weights: Floats  # what each would count, if no case lacked a test
    pools: Indices  # from 1, the same for cases that stand in for each other; 0 for the rest

    @classmethod
    def of(cls, old: Run, new: Run, cases: Sequence[LiveCase]) -> "Pairing":
        keys = [(case.model_version, case.chance) for case in cases]
        strata = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        is_fresh = ~(old.was_trained_on | new.was_trained_on)
        is_blocked = old.is_blocked | new.is_blocked
        lacks = is_fresh & (is_blocked | old.needs_chance | new.needs_chance)
        stands_in = lacks & ~is_blocked & np.array([case.fully_tested for case in cases])
        # Without any stand-in, the rest of a stratum is only where the two models agree.
        is_counted = is_fresh & ((_in_own(strata, lacks) == 0) | (_in_own(strata, stands_in) > 0))
        pools = strata
        for trait in (old.is_known_miss | new.is_known_miss, [case.outcome for case in cases]):
            pools = _divided(pools, np.unique(trait, return_inverse=True)[1], stands_in)
        own = np.array([1 / case.outcome_share for case in cases])
        stood_for = _in_own(pools, own * lacks) / np.maximum(_in_own(pools, own * stands_in), 1)
        weights = own * np.where(lacks, stands_in * stood_for, 1) * is_counted
        return cls(weights, is_counted, own, (pools + 1) * lacks)

    def mean(self, values: Floats | Flags, among: Flags | bool = True) -> float:
        return round(float(np.average(values, weights=self.weights * among)), 6)

    def effective_cases(self, among: Flags | bool = True) -> float:
        """Count the cases in units of the heaviest, since the models may differ on those alone."""
        weights = self.weights * among
        return float(weights.sum() / weights.max()) if weights.any() else 0.0

    def difference(
        self, values: Floats, unseen: float, confidence: float, among: Flags | bool = True
    ) -> Estimate:
        """Estimate the mean of the paired differences in `values`, with `confidence` in each end.

        The models may differ on a rare, dear case that has not come up, so the interval allows
        for one more case with the difference `unseen`.
        """
        from scipy.special import stdtrit

        mean, weights = self.mean(values, among), self.weights
        if confidence > _BEYOND_TELLING:
            return Estimate(mean=mean, low=None, high=None)
        deviations = (values - mean) * among
        pooled = np.bincount(self.pools, weights * deviations) / np.maximum(
            np.bincount(self.pools, weights), 1
        )
        stood_for = pooled[self.pools] * (self.pools > 0)
        terms = (self.own_weights * stood_for + weights * (deviations - stood_for))[self.is_counted]
        spread = np.sqrt(terms @ terms + (weights.max() * unseen) ** 2) / (weights * among).sum()
        reach = float(stdtrit(max(self.effective_cases(among) - 1, 1), confidence) * spread)
        return Estimate(mean=mean, low=round(mean - reach, 6), high=round(mean + reach, 6))


def _in_own(pools: Indices, amounts: Flags | Floats) -> Floats:
    """Add up the (n,) `amounts` over each case's pool."""
    return np.bincount(pools, amounts).astype(float)[pools]


def _divided(pools: Indices, trait: Indices, stands_in: Flags) -> Indices:
    """Divide each pool by the trait, if that leaves enough stand-ins in every part."""
    parts = pools * (trait.max() + 1) + trait
    stays_whole = _in_own(pools, _in_own(parts, stands_in) < _LEAST_STAND_INS) > 0
    return np.unique(parts - trait * stays_whole, return_inverse=True)[1]

"""Works up the same live cases with two models, and finds how much each case counts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from probewise.deciding.arrays import Flags, Floats
from probewise.deciding.batch import Batch, Encoder, Known, incidence
from probewise.deciding.model import Model
from probewise.deciding.simulation import simulate
from probewise.deciding.tariff import Tariff
from probewise.learn.comparison.weighting import Room, Weighting, codes, in_own
from probewise.terms.amendment import amended
from probewise.terms.problem import Problem
from probewise.training.provenance import were_trained_on
from probewise.training.retraining.live_case import LiveCase


class Run(NamedTuple):
    """The replay of one model on n cases.

    The amounts of a case that is blocked mean nothing, nor do the errors of one without an outcome.
    """

    spend: Floats
    error_cost: Floats
    waiting_cost: Floats
    answer: NDArray[np.str_]  # its best guess, marked if it is referred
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
        places = {"": 0} | {o: problem.labels.index(problem.label(o)) for o in _outcomes(cases)}
        truth = np.array([places[case.outcome] for case in cases])
        cells = table.values, truth, given, table.sides
        run = simulate(model, *cells, refused=table.refused, failed=table.closed)
        ordered = run.round_ordered > 0
        needed = ordered @ model.tariff.yielding > 0

        tariff = Tariff(_priced_like(problem, prices_of))
        at_start = Batch.blank(problem, len(cases))
        at_start.reveal(np.arange(len(cases)), given & ~np.isnan(table.values), table.values)
        return cls(
            spend=tariff.bill(ordered, tariff.offer(at_start).fees_due),
            error_cost=tariff.error_cost(truth, run.best_guess, run.referred),
            waiting_cost=run.rounds.astype(float) * float(prices_of.round_cost),
            answer=np.array([*problem.labels, *(f"{each}?" for each in problem.labels)])[
                run.best_guess + run.referred * len(problem.labels)
            ],
            missed=~run.referred & (run.best_guess != truth),
            is_blocked=np.any(needed & ~table.closed, axis=1),
            needs_chance=np.any(needed & marked([c.only_by_chance for c in cases]), axis=1),
            was_trained_on=were_trained_on(model.arrays, table.values),
        )

    @property
    def is_routine(self) -> Flags:
        """The cases that could be replayed whether or not they were fully tested."""
        return ~(self.is_blocked | self.needs_chance)

    @property
    def total_cost(self) -> Floats:
        return self.spend + self.error_cost + self.waiting_cost


def room_between(old: Run, new: Run, amount: str, worst: Floats, has_outcome: Flags) -> Room:
    """Find the room in an amount that an error raises to `worst` at most.

    Where the old model is known to be right, the new one can only be worse, and so on.
    """
    least, most = (
        [np.where(run.is_routine & has_outcome, getattr(run, amount), end) for run in (old, new)]
        for end in (0, worst)
    )
    return (most[0] - least[1]).clip(0), (most[1] - least[0]).clip(0)


def _priced_like(problem: Problem, other: Problem) -> Problem:
    changes = {
        "prices": {name: t.price for name, t in other.tests.items() if name in problem.tests},
        "fees": {name: fee for name, fee in other.fees.items() if name in problem.fees},
    }
    referral_cost = problem.referral_cost if other.referral_cost is None else other.referral_cost
    costs = {"error_costs": other.error_costs, "referral_cost": referral_cost}
    return amended(problem, changes).model_copy(update=costs)


def _outcomes(cases: Sequence[LiveCase]) -> set[str]:
    return {case.outcome for case in cases} - {""}


def pairing(
    old: Run,
    new: Run,
    cases: Sequence[LiveCase],
    needs_outcome: Flags,
    stakes: Floats,
    defining: str | None,
) -> Weighting:
    """Weigh the cases for a comparison. `defining` is the attribute that gives outcomes, if any.

    A case counts for itself if it has, by routine, all the tests that either model orders, and its
    outcome where it `needs_outcome`.

    Cases that were fully tested at random stand in for the rest of their pool, which lacks a test.
    A pool's cases have one model and share, equal `stakes`, and are known to be missed by the same
    models. So only the errors that are not known are estimated. Cases with an outcome stand in for
    those that were answered alike, and lack theirs.
    """
    strata = codes([(case.model_version, case.chance) for case in cases])
    has_outcome = np.array([bool(case.outcome) for case in cases])
    is_fresh = ~(old.was_trained_on | new.was_trained_on)
    is_blocked, lacks = old.is_blocked | new.is_blocked, ~(old.is_routine & new.is_routine)
    if defining:  # the outcome is then one more test, which someone may have chosen to run
        by_chance = np.array([defining in case.only_by_chance for case in cases])
        is_blocked |= needs_outcome & ~has_outcome
        lacks |= needs_outcome & (by_chance | ~has_outcome)
    lacks &= is_fresh
    stands_in = lacks & ~is_blocked & np.array([case.fully_tested for case in cases])
    # Without any stand-in, the rest of a stratum is only where the two models agree.
    is_counted = is_fresh & ((in_own(strata, lacks) == 0) | (in_own(strata, stands_in) > 0))
    pools = strata
    if not defining and has_outcome[lacks].all():
        known = ((run.missed & run.is_routine).tolist() for run in (old, new))
        pools = codes([*zip(strata.tolist(), stakes.tolist(), *known, strict=True)])
    # A pool without any stand-in is left to all those of its stratum.
    is_left = lacks & (in_own(pools, stands_in) == 0)
    stood_for = sum(
        in_own(within, some) / np.maximum(in_own(within, stands_in), 1)
        for within, some in ((pools, lacks), (strata, is_left))
    )
    weights = np.where(lacks, stands_in * stood_for, 1) * is_counted
    by_tests = Weighting(weights, is_counted, np.zeros(len(cases), bool), (pools + 1) * lacks)
    kinds = codes([(case.model_version, case.answer) for case in cases]) * 2 + lacks
    return by_tests.by_outcomes(needs_outcome, has_outcome, kinds)

"""Works up past cases with a model, and weighs them so that they tell what it would cost live.

A case that the model takes to a test which was never ordered is blocked: what would have happened
next is not in the table. No value is ever made up for it, since that would leak its label.

With spec limits the label itself says more. A unit that passed would have passed every test, so it
is never blocked. A unit that failed is followed to the end, as if it had passed the tests that it
never got, and is unknown only if no other test catches it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.baseline import ROUTINELY
from probewise.deciding.batch import Batch, chunks
from probewise.deciding.model import Model
from probewise.deciding.simulation import Simulation, simulate
from probewise.policies.fitting.selection import Selection
from probewise.progress import Progress, unreported
from probewise.training.past_table import PastTable
from probewise.training.replay.estimates import Amounts, Sample, counts_by_label
from probewise.training.replay.touchdowns import run_in_touchdown

_ENOUGH_SAMPLED = 20  # cases of a label, for them alone to speak for the rest


@dataclass(frozen=True)
class Replay:
    """The replay of a model on n cases.

    For a blocked case, `given` is the label that the model had reached by then.
    """

    round_ordered: Indices  # (n, T) as in a `Simulation`
    given: Indices  # (n,) positions of labels; the number of labels for a referral
    best_guess: Indices  # (n,) the model's label, also where it refers the case
    causes: NDArray[Any]  # (n,) as in a `Simulation`
    probabilities: Floats  # (n, C)
    spend: Floats  # (n,)
    run: Flags  # (n, T) the tests of its touchdown, of which it pays its share
    blocked_in: Indices  # (n,) the round; 0 for a case that is not blocked

    @classmethod
    def of(cls, model: Model, table: PastTable, progress: Progress = unreported) -> Self:
        known = np.zeros(table.values.shape, bool)
        return cls.of_run(model, table, _run(model, table, known, progress), known)

    @classmethod
    def of_run(cls, model: Model, table: PastTable, run: Simulation, known: Flags) -> Self:
        """Find where `run`, which took every blank for a failure, went past what the table has."""
        guess, causes = run.best_guess.copy(), run.causes.copy()
        needed_in = _needed_in(run.round_ordered, table)
        has_spec_limits = model.problem.has_spec_limits
        lacking = table.censored if has_spec_limits else table.not_ordered
        blocked_in = np.where(lacking, needed_in, np.inf).min(axis=1)
        blocked = np.flatnonzero(blocked_in < np.inf)
        probabilities = run.probabilities.copy()
        causes[blocked] = None  # a referral for a value that only the table lacks is no catch
        if has_spec_limits:
            blocked = blocked[:0]
        for rows in (blocked[part] for part in chunks(len(blocked))):
            cases = Batch.blank(model.problem, len(rows))
            seen = known[rows] | (needed_in[rows] <= blocked_in[rows, None])
            cases.reveal(np.arange(len(rows)), seen, table.values[rows])
            cases.sides += seen * table.sides[rows]
            choice = model.believe(cases)
            guess[rows], probabilities[rows] = choice.label, choice.probabilities
        rounds = np.where(blocked_in < np.inf, blocked_in, 0).astype(np.intp)
        given = np.where(run.referred & (rounds == 0), len(model.problem.labels), guess)
        ordered = run.round_ordered > 0
        shared = run_in_touchdown(ordered, model.problem)
        spend = run.spend + (shared & ~ordered) @ model.tariff.prices
        return cls(run.round_ordered, given, guess, causes, probabilities, spend, shared, rounds)

    def take(self, rows: Indices) -> Self:
        return type(self)(*(getattr(self, part.name)[rows] for part in fields(self)))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


class WeightedReplay:
    """A replay of a table, with how much each case counts, and what each can have cost.

    Without `stand_ins`, no case is taken to be like a blocked one, which is then unknown.
    """

    def __init__(
        self,
        replay: Replay,
        table: PastTable,
        groups: Indices | None = None,
        *,
        stand_ins: bool = True,
    ) -> None:
        self.replay, self.table = replay, table
        self.sample = replace(Sample.whole(table, groups), probabilities=replay.probabilities)
        self.lacking = np.full(len(table.labels), -1)  # (n,) for an unknown case, the test
        if replay.blocked_in.any() and table.problem.has_spec_limits:
            self._set_unknown(
                self.sample.counts, (replay.blocked_in > 0) & (replay.given != table.labels)
            )
        elif replay.blocked_in.any() and stand_ins:
            self._weigh()
        elif replay.blocked_in.any():
            self._set_unknown(self.sample.counts, replay.blocked_in > 0)

    def _weigh(self) -> None:
        table, labels = self.table, self.table.labels
        selection = Selection(table.values, table.not_ordered, labels, table.sampled)
        chances = selection.chances(_needed_in(self.replay.round_ordered, table))
        sampled = np.bincount(labels, table.sampled)[labels]
        share = sampled / np.bincount(labels)[labels]
        # Where testing was at someone's discretion, they may have known more than the table
        # shows. Enough sampled cases make it needless to assume that they did not.
        distrusted = (chances.least < ROUTINELY) & (sampled >= _ENOUGH_SAMPLED)
        by_routine = np.where(distrusted, 0, chances.of_all)
        is_whole = chances.are_met & (table.sampled | ~distrusted)
        unknown = chances.is_unheard_of & (share == 0)
        raw = (is_whole | unknown) / np.maximum(share + (1 - share) * by_routine, 1e-12)
        has_no_stand_in = np.bincount(labels, raw > 1)[labels] == 0
        left_over = has_no_stand_in & (raw == 0)
        raw[left_over] = 1
        # A case that lacks only a test which came before the one it needs is no riddle.
        unknown = (unknown | left_over) & (self.replay.blocked_in > 0)
        self._set_unknown(counts_by_label(raw, labels), unknown)

    def _set_unknown(self, counts: Floats, unknown: Flags) -> None:
        table = self.table
        self.sample = replace(self.sample, counts=counts, unknown=unknown)
        in_that_round = self.replay.round_ordered == self.replay.blocked_in[:, None]
        blank_share = table.not_ordered * table.not_ordered.mean(axis=0)
        rarity = (blank_share @ table.tariff.yielding.T) * in_that_round
        self.lacking = np.where(unknown, rarity.argmax(axis=1), -1)

    @property
    def spend(self) -> Amounts:
        replay, tariff = self.replay, self.table.tariff
        so_far = (replay.round_ordered > 0) & (replay.round_ordered <= replay.blocked_in[:, None])
        spent = tariff.bill_afresh(so_far)
        cap = float(tariff.problem.full_price)
        if not (tariff.problem.all_rules or tariff.problem.off_switch):
            cap = min(cap, tariff.budget)
        return self._bounded(replay.spend, spent, np.maximum(replay.spend, cap))

    @property
    def waiting_cost(self) -> Amounts:
        tariff, rounds = self.table.tariff, self.replay.round_ordered.max(axis=1)
        most = np.maximum(rounds, min(tariff.max_rounds, len(tariff.tests)))
        costs = np.array([rounds, self.replay.blocked_in, most], float) * tariff.round_cost
        return self._bounded(*costs)

    @property
    def error_cost(self) -> Amounts:
        return error_costs(self.table, self.replay.given, self.replay.best_guess)

    @property
    def total_cost(self) -> Amounts:
        return self.spend + self.error_cost + self.waiting_cost

    def _bounded(self, value: Floats, least: Floats, most: Floats) -> Amounts:
        """Give `value` its bounds.

        The bounds are for unknown cases. Others are taken to stay within what was seen.
        """
        unknown = self.sample.unknown
        seen = value[self.sample.counts > 0]
        return Amounts(
            value, np.where(unknown, least, seen.min()), np.where(unknown, most, seen.max())
        )


def error_costs(table: PastTable, given: Indices, best_guess: Indices) -> Amounts:
    tariff = table.tariff
    costs = tariff.error_cost(table.labels, best_guess, given == len(tariff.loss))
    possible = tariff.loss[table.labels]
    if tariff.referral_cost < np.inf:
        possible = np.column_stack([possible, np.full(len(possible), tariff.referral_cost)])
    return Amounts(costs, possible.min(axis=1), possible.max(axis=1))


def simulate_table(model: Model, table: PastTable, known: Flags) -> Simulation:
    """Work up a table's cases as an evaluation does, so that a test never ordered is no failure."""
    known = known & ~table.not_ordered
    run = _run(model, table, known, unreported)
    weighted = WeightedReplay(replay := Replay.of_run(model, table, run, known), table)
    names = np.array([*model.problem.labels, None], object)
    return replace(
        run,
        labels=names[replay.given],
        referred=replay.given == len(model.problem.labels),
        causes=replay.causes,
        best_guess=replay.best_guess,
        probabilities=replay.probabilities,
        spend=replay.spend,
        error_cost=weighted.error_cost.value,
        blocked=replay.blocked_in > 0,
        weights=weighted.sample.counts,
    )


def _run(model: Model, table: PastTable, known: Flags, progress: Progress) -> Simulation:
    return simulate(
        model, table.values, table.labels, known, table.sides, progress, refused=table.refused
    )


def _needed_in(round_ordered: Indices, table: PastTable) -> Floats:
    """(n, A) the first round that asks for each attribute: 0 in hand, or infinity."""
    rounds = np.where(round_ordered > 0, round_ordered, np.inf)
    tariff = table.tariff
    return np.where(tariff.in_hand, 0, tariff.yielding.reduced(np.minimum, rounds, np.inf))

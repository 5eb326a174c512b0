"""Runs past cases through a model, revealing only the values that it orders."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probewise.learn.batch import Batch, Flags, Floats, Indices, chunks
from probewise.learn.model import Model
from probewise.learn.money import PLACES
from probewise.learn.training import Progress, part_of, unreported


@dataclass(frozen=True)
class Simulation:
    """What happened to each of n cases.

    Attributes:
        tests: The names of the tests, in the order of the columns of `round_ordered`.
        round_ordered: (n, tests) the round, from 1, in which a test was ordered; 0 for never.
        labels: The label given; None for a referred case.
        referred: Whether the case went to a person.
        probabilities: (n, labels) at the stop.
        spend: Prices and fees paid.
        error_cost: The cost of the wrong label, or of the referral.
        waiting_cost: The rounds times the cost of a round.
    """

    tests: tuple[str, ...]
    round_ordered: Indices
    labels: NDArray[Any]
    referred: Flags
    probabilities: Floats
    spend: Floats
    error_cost: Floats
    waiting_cost: Floats

    @cached_property
    def orders(self) -> list[tuple[str, ...]]:
        """Per case, the tests in the order in which they were ordered."""
        return [
            tuple(self.tests[test] for test in row.argsort(kind="stable") if row[test])
            for row in self.round_ordered
        ]

    @property
    def rounds(self) -> Indices:
        rounds: Indices = self.round_ordered.max(axis=1, initial=0)
        return rounds

    @property
    def total_cost(self) -> Floats:
        return self.spend + self.error_cost + self.waiting_cost

    @property
    def mean_total_cost(self) -> float:
        return float(self.total_cost.mean())

    @property
    def mean_spend(self) -> float:
        return float(self.spend.mean())

    @property
    def mean_error_cost(self) -> float:
        return float(self.error_cost.mean())

    @property
    def mean_tests(self) -> float:
        return float((self.round_ordered > 0).sum(axis=1).mean())


def simulate(
    model: Model,
    values: Floats,
    truth: Indices,
    known: Flags | None = None,
    sides: NDArray[np.int8] | None = None,
    progress: Progress = unreported,
) -> Simulation:
    """Work up the cases in `values` (n, A). An empty cell is paid for and is unobtainable."""
    known = np.zeros(values.shape, bool) if known is None else known
    sides = np.zeros(values.shape, np.int8) if sides is None else sides
    parts, slices = [], chunks(len(values))
    for number, rows in enumerate(slices):
        report = part_of(progress, number, len(slices))
        parts.append(_work_up(model, values[rows], sides[rows], truth[rows], known[rows], report))
    columns = (np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Simulation)[1:])
    return Simulation(model.tariff.tests, *columns)


def _work_up(
    model: Model,
    values: Floats,
    sides: NDArray[np.int8],
    truth: Indices,
    known: Flags,
    progress: Progress,
) -> Simulation:
    tariff, size = model.tariff, len(values)
    cases = Batch.blank(model.problem, size)
    cases.free_blanks = known & np.isnan(values)
    round_ordered = np.zeros(cases.ordered.shape, np.intp)
    label, referred = np.zeros(size, np.intp), np.zeros(size, bool)
    probabilities = np.zeros((size, len(model.problem.labels)))
    rows, revealed = np.arange(size), known
    while rows.size:
        cases.sides[rows] += cases.reveal(rows, revealed, values) * sides[rows]
        # While nothing is known all cases are alike, and one decision serves them all.
        are_alike = not cases.closed.any()
        decisions = model.decide_batch(cases.take(rows[:1] if are_alike else rows))
        label[rows], referred[rows] = decisions.label, decisions.refer
        probabilities[rows] = decisions.by_policy.probabilities
        if (memo := decisions.by_policy.memo) is not None:
            if not cases.memo.size:
                cases.memo = np.zeros((size, memo.shape[1]))
            cases.memo[rows] = memo
        cases.buy(rows, decisions.order, tariff.bill(decisions.order, decisions.offer.fees_due))
        goes_on = np.broadcast_to(~decisions.finished, rows.shape)
        order = np.broadcast_to(decisions.order, (len(rows), len(tariff.tests)))[goes_on]
        rows = rows[goes_on]
        round_ordered[rows] += order * cases.rounds[rows, None]
        revealed = order @ tariff.yields > 0
        progress(1 - float((~cases.closed[rows]).mean(axis=1).sum()) / size)
    # A referral that a rule or the switch forces is free if the problem gives it no cost.
    referral_cost = float(model.problem.referral_cost or 0)
    return Simulation(
        tests=tariff.tests,
        round_ordered=round_ordered,
        labels=np.where(referred, np.array(None), np.array(model.problem.labels, object)[label]),
        referred=referred,
        probabilities=probabilities,
        spend=cases.spent.round(PLACES),
        error_cost=np.where(referred, referral_cost, tariff.loss[truth, label]),
        waiting_cost=cases.rounds.astype(float) * tariff.round_cost,
    )

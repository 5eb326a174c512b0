"""Runs past cases through a model, revealing only the values that it orders."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.batch import Batch, chunks
from probewise.deciding.batch_decisions import BatchDecisions
from probewise.deciding.domain import Domain
from probewise.deciding.rules import broken_spec_limits
from probewise.deciding.tariff import Tariff
from probewise.progress import Progress, part_of, unreported
from probewise.terms.money import PLACES, money_text
from probewise.terms.problem import Problem


class Deciding(Protocol):
    """What a simulation needs of a `Model`, which also simulates, to explain itself."""

    problem: Problem
    tariff: Tariff

    @property
    def domain(self) -> Domain | None: ...

    def decide_batch(self, cases: Batch) -> BatchDecisions: ...


@dataclass(frozen=True)
class Simulation:
    """What happened to each of n cases.

    Attributes:
        tests: The names of the tests, in the order of the columns of `round_ordered`.
        round_ordered: (n, tests) the round, from 1, in which a test was ordered; 0 for never.
        labels: The label given; None for a referred case.
        referred: Whether the case went to a person.
        causes: Why it went to a person, as in a decision's reasons; None for a labelled case.
        best_guess: The position of the model's label, also where the case is referred.
        probabilities: (n, labels) at the stop.
        spend: Prices and fees paid.
        error_cost: The cost of the wrong label, or of the referral. Without a `referral_cost`, a
            referred case costs what its best guess would have, so referring never saves money.
        waiting_cost: The rounds times the cost of a round.
        blocked: Whether the model ordered a test that the past case never got.
        weights: How many cases each counts for in the means. Others stand in for a blocked one.
    """

    tests: tuple[str, ...]
    round_ordered: Indices
    labels: NDArray[Any]
    referred: Flags
    causes: NDArray[Any]
    best_guess: Indices
    probabilities: Floats
    spend: Floats
    error_cost: Floats
    waiting_cost: Floats
    blocked: Flags
    weights: Floats

    @cached_property
    def orders(self) -> list[tuple[str, ...]]:
        """The tests of each case, in the order in which they were ordered."""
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
        return float(np.average(self.total_cost, weights=self.weights))

    @property
    def mean_spend(self) -> float:
        return float(np.average(self.spend, weights=self.weights))

    @property
    def mean_error_cost(self) -> float:
        return float(np.average(self.error_cost, weights=self.weights))

    @property
    def mean_tests(self) -> float:
        return float(np.average((self.round_ordered > 0).sum(axis=1), weights=self.weights))


def simulate(
    model: Deciding,
    values: Floats,
    truth: Indices,
    known: Flags | None = None,
    sides: NDArray[np.int8] | None = None,
    progress: Progress = unreported,
    *,
    refused: Flags | None = None,
    failed: Flags | None = None,
) -> Simulation:
    """Work up the cases in `values` (n, A).

    They start with the problem's values in hand, and with those that are `known`. An empty cell
    is paid for and is unobtainable, unless it stands for a `refused` value. Under a program, it
    may also show that the unit never got the test, unless that is known to have `failed`.
    """
    failed = np.zeros(values.shape, bool) if failed is None else failed
    refused = np.zeros(values.shape, bool) if refused is None else refused
    known = (np.zeros(values.shape, bool) if known is None else known) | model.tariff.in_hand
    sides = np.zeros(values.shape, np.int8) if sides is None else sides
    parts, slices = [], chunks(len(values))
    for number, rows in enumerate(slices):
        report = part_of(progress, number, len(slices))
        cells = values[rows], sides[rows], refused[rows], failed[rows]
        parts.append(_work_up(model, *cells, truth[rows], known[rows], report))
    columns = (np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Simulation)[1:])
    return Simulation(model.tariff.tests, *columns)


def policy_answer(model: Deciding, case: Batch, *, is_labelled: bool) -> dict[str, str | None]:
    """Work out how one case that got every test would have ended otherwise, and at what price.

    A unit stops at a failure, so the policy may want a test that it never got. That test counts as
    passed, which makes the answer a miss where it is in doubt.
    """
    given = case.closed & (case.ordered @ model.tariff.yielding == 0)
    run = simulate(model, case.values, np.zeros(1, np.intp), given, case.sides)
    label = model.problem.labels[run.best_guess[0]] if is_labelled else run.labels[0]
    return {"label": label, "spent": money_text(run.spend[0])}


def _never_run(model: Deciding, values: Floats, sides: NDArray[np.int8]) -> Flags:
    """Find the (n, A) blanks of units that stopped at a failure, and of tests that were sampled."""
    explained = np.zeros(values.shape, bool) | (model.domain.often_fails if model.domain else False)
    if model.problem.has_spec_limits:
        broken = broken_spec_limits(model.problem, values, sides)
        explained |= broken.any(axis=1, keepdims=True)
    never_run: Flags = explained & np.isnan(values)
    return never_run


def _work_up(
    model: Deciding,
    values: Floats,
    sides: NDArray[np.int8],
    refused: Flags,
    failed: Flags,
    truth: Indices,
    known: Flags,
    progress: Progress,
) -> Simulation:
    tariff, size = model.tariff, len(values)
    cases = Batch.blank(model.problem, size)
    cases.free_blanks = known & np.isnan(values)
    if model.problem.program:
        cases.never_run = _never_run(model, values, sides) & ~failed
    round_ordered = np.zeros(cases.ordered.shape, np.intp)
    label, causes = np.zeros(size, np.intp), np.full(size, None)
    probabilities = np.zeros((size, len(model.problem.labels)))
    rows, revealed = np.arange(size), known
    while rows.size:
        new = cases.reveal(rows, revealed, values)
        cases.sides[rows] += new * sides[rows]
        cases.refused[rows] |= new & refused[rows]
        # While nothing is known all cases are alike, and one decision serves them all.
        are_alike = not cases.closed.any()
        decisions = model.decide_batch(cases.take(rows[:1] if are_alike else rows))
        label[rows] = decisions.label
        for at in np.flatnonzero(decisions.refer).tolist():
            causes[rows if are_alike else rows[at]] = decisions.cause(at)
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
        revealed = order @ tariff.yielding > 0
        progress(1 - float((~cases.closed[rows]).mean(axis=1).sum()) / size)
    if model.domain:
        differs = model.domain.outside_population(model.problem, values, sides, refused)
        if model.problem.has_spec_limits:  # a broken spec limit fails a unit, whatever else it is
            differs[label == model.problem.fail_position] = False
        causes[differs.any(axis=1)] = "unusual-value"
        causes[(differs & refused).any(axis=1)] = "invalid-value"
    referred = np.not_equal(causes, np.array(None))
    return Simulation(
        tests=tariff.tests,
        round_ordered=round_ordered,
        labels=np.where(referred, np.array(None), np.array(model.problem.labels, object)[label]),
        referred=referred,
        causes=causes,
        best_guess=label,
        probabilities=probabilities,
        spend=cases.spent.round(PLACES),
        error_cost=tariff.error_cost(truth, label, referred),
        waiting_cost=cases.rounds.astype(float) * tariff.round_cost,
        blocked=np.zeros(size, bool),
        weights=np.ones(size),
    )

"""Works up watched cases with a model, which sees only what it orders, in its own order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from probewise.deciding.arrays import Flags, Indices
from probewise.deciding.batch import Encoder, Known, incidence
from probewise.deciding.model import Model
from probewise.deciding.simulation import simulate
from probewise.learn.shadow.shapes import WatchedCase
from probewise.training.past_table import PastTable
from probewise.training.replay.cases import Replay, WeightedReplay
from probewise.training.replay.practice import NOT_RECORDED, PastPractice


@dataclass(frozen=True)
class Watched:
    """The replay of a model on n cases. Those without an outcome have a placeholder for it."""

    cases: Sequence[WatchedCase]
    table: PastTable
    replay: Replay
    given: Indices  # today's labels, as in a `PastPractice`
    has_outcome: Flags

    @classmethod
    def of(cls, model: Model, cases: Sequence[WatchedCase]) -> Self:
        problem, names = model.problem, model.problem.attributes
        places = {label: at for at, label in enumerate(problem.labels)}
        known = [Known({n: v for n, v in case.values.items() if n in names}) for case in cases]
        cells = Encoder(problem).batch(known)
        is_free = incidence([[n for n in case.free if n in names] for case in cases], names) > 0
        is_free &= ~np.isnan(cells.values)
        # A unit that is not known to be good may fail a test that it never got.
        unknown = problem.fail_position if problem.has_spec_limits else 0
        table = PastTable(
            problem.replaced(prevalence={}),  # these cases show the true one
            cells.values,
            cells.sides,
            np.array([places.get(case.outcome or "", unknown) for case in cases]),
            paid_for=cells.closed & ~is_free,
            not_ordered=~cells.closed,
            sampled=np.zeros(len(cases), bool),
            refused=cells.refused,
        )
        given = np.array([places.get(case.label or "", NOT_RECORDED) for case in cases])
        has_outcome = np.array([case.outcome in places for case in cases])
        run = simulate(
            model,
            cells.values,
            table.labels,
            is_free,
            cells.sides,
            refused=cells.refused,
            failed=cells.closed,
        )
        return cls(cases, table, Replay.of_run(model, table, run, is_free), given, has_outcome)

    def where(self, is_kept: Flags) -> Self:
        rows = np.flatnonzero(is_kept)
        parts = self.table.take(rows), self.replay.take(rows), self.given[rows]
        return type(self)(
            [self.cases[row] for row in rows.tolist()], *parts, self.has_outcome[rows]
        )

    @cached_property
    def weighted(self) -> WeightedReplay:
        return WeightedReplay(self.replay, self.table, stand_ins=False)

    @cached_property
    def practice(self) -> PastPractice:
        return PastPractice(self.table, self.given if self.has_given_label.any() else None)

    @property
    def cannot_tell(self) -> Flags:
        return self.weighted.sample.unknown

    @property
    def has_given_label(self) -> Flags:
        has: Flags = self.given != NOT_RECORDED
        return has

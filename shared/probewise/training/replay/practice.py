"""The baseline: the practice that a table of past cases shows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.baseline import Baseline
from probewise.tables.frames import first_place
from probewise.terms.problem import Problem
from probewise.training.past_table import PastTable, per_case
from probewise.training.replay.cases import error_costs
from probewise.training.replay.estimates import Amounts, Sample, counts_by_label
from probewise.training.replay.touchdowns import run_in_touchdown

NOT_RECORDED = -1


@dataclass(frozen=True)
class PastPractice:
    table: PastTable
    given: Indices | None = None  # (n,) as in a `Replay`, or `NOT_RECORDED`
    groups: Indices | None = None

    def take(self, rows: Indices) -> "PastPractice":
        given, groups = (None if each is None else each[rows] for each in (self.given, self.groups))
        return PastPractice(self.table.take(rows), given, groups)

    @cached_property
    def sample(self) -> Sample:
        return Sample.whole(self.table, self.groups)

    @cached_property
    def ordered(self) -> Flags:
        """A cheap (n, T) set of tests that explains each case's filled cells."""
        tariff, paid_for = self.table.tariff, self.table.paid_for
        return tariff.cover(~paid_for, paid_for @ tariff.yielding.T > 0)

    @cached_property
    def run(self) -> Flags:
        """The (n, T) tests of each case's touchdown."""
        return run_in_touchdown(self.ordered, self.table.problem)

    @cached_property
    def spend(self) -> Floats:
        tariff = self.table.tariff
        return tariff.bill_afresh(self.ordered) + (self.run & ~self.ordered) @ tariff.prices

    @cached_property
    def recorded(self) -> Sample | None:
        """The cases whose given label is known. None unless every label has some."""
        if self.given is None:
            return None
        labels, is_recorded = self.table.labels, self.given != NOT_RECORDED
        shares = np.bincount(labels, is_recorded)[labels] / np.bincount(labels)[labels]
        if not shares.all():
            return None
        counts = counts_by_label(is_recorded / shares, labels)
        return Sample(self.table, counts, np.zeros(len(labels), bool), self.groups)

    @property
    def error_cost(self) -> Amounts:
        assert self.given is not None
        # A past case counts as referred only where a referral has a cost of its own.
        guess = self.given.clip(0, len(self.table.problem.labels) - 1)
        return error_costs(self.table, self.given, guess)

    @property
    def share_ordered(self) -> dict[str, float]:
        return dict(
            zip(self.table.problem.tests, map(self.sample.mean, self.ordered.T), strict=True)
        )

    def baseline(self) -> Baseline:
        paying = self.ordered @ self.table.tariff.incurs > 0
        return Baseline.model_validate(
            {
                "cases": len(self.table.labels),
                "spend": self.sample.interval(Amounts.exact(self.spend)),
                "error_cost": self.recorded and self.recorded.interval(self.error_cost),
                "share_ordered": self.share_ordered,
                "share_paying": dict(
                    zip(self.table.problem.fees, map(self.sample.mean, paying.T), strict=True)
                ),
            }
        )


def given_labels(given: Any, frame: pd.DataFrame, problem: Problem) -> Indices | None:
    """Encode the labels that were given at the time, for `PastPractice.given`.

    An empty entry is a referral if the problem has a cost for one.
    """
    if given is None:
        return None
    column = per_case(given, frame, "given")
    codes, distinct = pd.factorize(column)
    positions = []
    for code, label in enumerate(distinct):
        where = first_place(column, codes == code)
        positions.append(problem.labels.index(problem.label(label, where)))
    if_empty = NOT_RECORDED if problem.referral_cost is None else len(problem.labels)
    found: Indices = np.array([*positions, if_empty])[codes]
    return found

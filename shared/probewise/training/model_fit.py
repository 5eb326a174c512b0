"""From a table of past cases to a finished model: train, tune to the limit, and describe."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.model import Model
from probewise.deciding.protocol import Policy
from probewise.progress import Progress, between
from probewise.tables.last_case import LAST_CASE
from probewise.training.provenance import provenance
from probewise.training.replay.practice import PastPractice
from probewise.training.trainer import Trainer
from probewise.training.tuning.holding_out import HoldOut, hold_out, rehearsal_of, shortage
from probewise.training.tuning.search import Tuning, implied_costs


class Fitted(NamedTuple):
    model: Model
    refusal: str | None = None  # why the limit cannot be shown; the model is then not tuned to it


@dataclass(frozen=True)
class ModelFit:
    """Policies that are fitted here share their split, and the work that they have in common."""

    practice: PastPractice  # the table, with the labels then given
    source: Any  # the table as the user gave it
    seed: int
    times: Floats | None
    groups: Indices | None
    fit_only: Flags  # (n,) must not be held out
    is_rehearsal: bool = False  # leaves the held-out cases unseen, and splits the others again

    @cached_property
    def split(self) -> HoldOut | None:
        """Only a limit on misses needs one."""
        if self._hold_out and self.is_rehearsal:
            return rehearsal_of(
                self._hold_out, self.practice.table, self.seed, self.times, self.groups
            )
        return self._hold_out

    @property
    def shortage(self) -> str | None:
        split = self._hold_out
        return shortage(self.practice.table, split.held, self.fit_only) if split else None

    @cached_property
    def _hold_out(self) -> HoldOut | None:
        table = self.practice.table
        if not table.problem.max_miss:
            return None
        return hold_out(table, self.seed, self.times, self.groups, self.fit_only)

    def fit(self, policy: Policy, progress: Progress) -> Fitted:
        table, trained = self.practice.table, 0.3 if self.split else 0.7
        model, refusal = self._trainer.train(policy, between(progress, 0, trained)), self.shortage
        if self.split and not refusal:
            if policy.learns_from_costs and (costs := implied_costs(model, table, self.split)):
                model = self._trainer.train(policy, between(progress, 0.35, 0.6), as_if=costs)
            tuning = Tuning(model, table, self.split, self.groups)
            tuned = tuning.cheapest_within_max_miss(between(progress, 0.6, 0.8))
            model, refusal = tuned or model, None if tuned else tuning.refusal()
            trained = 0.85
        profile = self._trainer.profile(
            model, policy.rows_to_profile, between(progress, trained, 1)
        )
        last_case = getattr(self.source, "attrs", {}).get(LAST_CASE)
        model.arrays = {**model.arrays, **profile, **provenance(table.values, last_case)}
        model.baseline = self.practice.baseline()
        progress(1)
        return Fitted(model, refusal)

    @cached_property
    def _trainer(self) -> Trainer:
        if self.split is None:
            return Trainer(self.practice.table, self.source, self.seed)
        rows = self.split.fitted
        source = pd.DataFrame(self.source).iloc[rows]
        return Trainer(self.practice.table.take(rows), source, self.seed)

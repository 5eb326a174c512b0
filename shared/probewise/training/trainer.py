"""Turns a table of past cases and a policy into a model.

The steps are: fit the policy, tune it to the maximum miss rate if there is one, and record what
the service needs to know of the table (its profile, its provenance and the baseline).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from probewise.deciding.arrays import Arrays, Floats, Indices
from probewise.deciding.baseline import Baseline
from probewise.deciding.domain import Domain
from probewise.deciding.model import Model
from probewise.deciding.protocol import Policy
from probewise.deciding.training_set import Training
from probewise.policies.auto.mixture.completion import completed
from probewise.policies.chart import stored
from probewise.policies.chart.policy import is_grown_chart
from probewise.progress import Progress, between
from probewise.tables.last_case import LAST_CASE
from probewise.terms.problem import Problem
from probewise.training.definition import without_definition
from probewise.training.domain import fit_domain, with_strays_clipped
from probewise.training.ends import end_counts
from probewise.training.past_table import PastTable
from probewise.training.policy_checks import check_decisions, checked_arrays
from probewise.training.profile import fit_profile
from probewise.training.provenance import provenance
from probewise.training.replay.practice import PastPractice
from probewise.training.shaping import origin_of, split_for_growing
from probewise.training.skips import record_of_skips
from probewise.training.tuning.holding_out import HoldOut
from probewise.training.tuning.search import Tuning, implied_costs


class Trained(NamedTuple):
    model: Model
    refusal: str | None = None  # why the maximum miss rate cannot be shown; it is then not tuned


@dataclass(frozen=True)
class Trainer:
    """A trainer of any number of policies on one table.

    They share the work that they have in common.
    """

    table: PastTable
    source: Any  # the table as the user gave it, for a user's own classifier
    seed: int
    given: Indices | None = None  # the labels given at the time, as in a `PastPractice`
    split: HoldOut | None = None  # of the table, under a maximum miss rate or for a chart
    groups: Indices | None = None
    times: Floats | None = None

    def train(self, policy: Policy, progress: Progress) -> Trained:
        """Take a policy through every step, to a model that can be saved and published."""
        if (trainer := self._for(policy)) is not self:
            return trainer.train(policy, progress)
        if self.split and self.table.problem.max_miss:
            model, refusal = self._tuned(policy, self.split, between(progress, 0, 0.85))
        else:
            model, refusal = self.fit(policy, between(progress, 0, 0.7)), None
        # Live cases get the tests that they need, so the profile is of completed ones. On a line,
        # few units lack a test that applies to them, and they are taken as they are.
        cases = self._as_tested
        if not model.problem.has_spec_limits:
            cases = completed(cases)
        profiling = between(progress, 0.85 if self.split else 0.7, 1)
        profile = fit_profile(model, cases, policy.rows_to_profile, profiling)
        last_case = getattr(self.source, "attrs", {}).get(LAST_CASE)
        model.arrays = {**model.arrays, **profile, **provenance(self.table.values, last_case)}
        if is_grown_chart(policy):
            model.arrays = self._with_chart_record(model)
        model = model.with_arrays(record_of_skips(model, self.table, self.groups, self.seed))
        model.baseline = self._baseline
        progress(1)
        return Trained(model, refusal)

    def fit(self, policy: Policy, progress: Progress, as_if: Problem | None = None) -> Model:
        """Take only the first step, which gives a model that can decide and be scored.

        The policy is fitted to the costs of `as_if`, if there is one.
        """
        if (trainer := self._for(policy)) is not self:
            return trainer.fit(policy, progress, as_if)
        training = self._for_policies
        if training.not_ordered is not None and not policy.learns_from_blanks:
            training = completed(training, between(progress, 0, 0.3))
            progress = between(progress, 0.3, 1)
        seen = replace(training, problem=as_if) if as_if else training
        arrays = checked_arrays(policy, seen.reporting_to(progress))
        model = Model(training.problem, type(policy), {**arrays, **self._domain.arrays})
        check_decisions(model)
        return model

    def _for(self, policy: Policy) -> "Trainer":
        """Return the trainer for a policy. That of a chart holds cases out, to count its ends."""
        if self.split or not is_grown_chart(policy):
            return self
        return self._holding_out or self

    @cached_property
    def _holding_out(self) -> "Trainer | None":
        split = split_for_growing(self.table, self.seed, self.groups)
        return split and replace(self, split=split)

    def _with_chart_record(self, model: Model) -> Arrays:
        """Record where a grown chart comes from, and how its ends do on the held-out cases."""
        record = dict(stored.with_origin(model.arrays, origin_of(self.table, self.split)))
        if self.split and self.split.held.size:
            counts = end_counts(model, self.table.take(self.split.held), "held out")
            record[stored.COUNTS] = stored.packed(counts)
        return record

    def _tuned(self, policy: Policy, split: HoldOut, progress: Progress) -> Trained:
        model = self.fit(policy, between(progress, 0, 0.35))
        if split.shortage:
            return Trained(model, split.shortage)
        if policy.learns_from_costs and (costs := implied_costs(model, self.table, split)):
            model = self.fit(policy, between(progress, 0.4, 0.7), as_if=costs)
        tuning = Tuning(model, self.table, split, self.groups)
        tuned = tuning.cheapest_within_max_miss(between(progress, 0.7, 0.95))
        return Trained(tuned) if tuned else Trained(model, tuning.refusal())

    @cached_property
    def _as_given(self) -> Training:
        table = self.table
        training = Training(
            table.problem,
            table.values,
            table.labels,
            self.seed,
            self.source,
            not_ordered=table.not_ordered,
            times=self.times,
            groups=self.groups,
        )
        if self.split:
            rows = self.split.fitted
            training = replace(training.take(rows), source=pd.DataFrame(self.source).iloc[rows])
        return training if np.any(training.not_ordered) else replace(training, not_ordered=None)

    @cached_property
    def _domain(self) -> Domain:
        return fit_domain(self._as_given)

    @cached_property
    def _as_tested(self) -> Training:
        return with_strays_clipped(self._as_given, self._domain)

    @cached_property
    def _for_policies(self) -> Training:
        return without_definition(self._as_tested)

    @cached_property
    def _baseline(self) -> Baseline:
        return PastPractice(self.table, self.given).baseline()

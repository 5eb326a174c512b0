"""Bounds the share of a line's units that escape, at 95% confidence."""

from dataclasses import replace

import numpy as np

from probewise.deciding.arrays import Flags, Indices
from probewise.deciding.folds import stratified_folds
from probewise.deciding.miss_rate.bounds import upper_bound
from probewise.deciding.model import Model
from probewise.deciding.rules import broken_spec_limits
from probewise.deciding.training_set import Training
from probewise.policies.limits.record import fit_record
from probewise.training.past_table import PastTable
from probewise.training.replay.estimates import Sample

_CONFIDENCE = 0.95
_FOLDS = 5
_LEAST_LOTS = 5


def bound_on_escapes(sample: Sample, escapes: Flags, is_skipped: Flags) -> float:
    """Bound the share of the (n,) `escapes`, for a policy that has these (T,) skips.

    Escapes are too rare to show how much lots differ, so they are taken to differ as all failures
    do. A few lots cannot show that, and the bound is then for more units of lots like those.

    The past tester may itself have only sampled one of the skips. A unit that passed without it is
    no evidence, so each of its failures stands for several, and fewer units count.
    """
    table, everyone = sample.table, np.ones(len(escapes), bool)
    tariff, passed = table.tariff, table.labels != table.problem.fail_position
    shares = np.ones(len(is_skipped))
    if table.problem.program and passed.any():
        got = (table.paid_for[passed] @ tariff.yielding.T > 0).mean(axis=0)
        shares = np.where(is_skipped & ~tariff.is_conditional, got, 1)
    if not shares.all():
        return 1
    broken = broken_spec_limits(table.problem, table.values, table.sides)
    stands_for = ((broken @ tariff.yielding.T > 0) / shares).max(axis=1).clip(1)
    rate = min(float(np.average(escapes * stands_for, weights=sample.weights)), 1)
    has_lots = sample.groups is not None and len(np.unique(sample.groups)) >= _LEAST_LOTS
    by_lots = sample if has_lots and is_skipped.any() else replace(sample, groups=None)
    units = by_lots.effective_cases(everyone, escapes, _CONFIDENCE, sign=~passed) * shares.min()
    return upper_bound(rate * units, units, _CONFIDENCE)


def bound_of_plan(plan: Model, table: PastTable, groups: Indices | None, seed: int) -> float:
    """Bound the escapes of a fixed plan that was chosen on this very table.

    A plan skips just the tests that happened not to fail, so its own units flatter it. Each unit is
    therefore judged by a plan that was chosen without it, and without its lot.
    """
    units = Training(table.problem, table.values, table.labels, seed, None)
    broken = broken_spec_limits(table.problem, table.values, table.sides)
    failed_tests = broken @ table.tariff.yielding.T > 0
    is_caught = np.asarray((failed_tests & plan.sure_tests).any(axis=1))
    folds = stratified_folds(table.labels, _FOLDS, seed)
    if groups is not None and groups.max() > 0:
        held_out = (groups % _FOLDS == fold for fold in range(_FOLDS))
        folds = [(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in held_out if rows.any()]
    for fitted, held in folds:
        kept = plan.with_arrays(fit_record(units.take(fitted), broken[fitted])).sure_tests
        is_caught[held] &= (failed_tests[held] & kept).any(axis=1)
    escapes = (table.labels == table.problem.fail_position) & ~is_caught
    return bound_on_escapes(Sample.whole(table, groups), escapes, ~plan.sure_tests)

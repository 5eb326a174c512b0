"""Counts the cases that come to each end of a chart, and how many of them are wrong."""

import numpy as np

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.batch import Batch
from probewise.deciding.model import Model
from probewise.policies.chart.flow import FlowChart
from probewise.policies.chart.stored import Basis, EndCounts, chart_in
from probewise.policies.chart.walking import Walker
from probewise.training.past_table import PastTable
from probewise.training.replay.cases import Replay, WeightedReplay


def end_counts(
    model: Model, table: PastTable, basis: Basis, by_folds: Replay | None = None
) -> EndCounts:
    """Replay a chart's model on `table`.

    The replay `by_folds`, of charts that the cases did not shape, gives the totals and more errors.
    """
    labels, own = model.problem.labels, Replay.of(model, table)
    replay, own_sample = by_folds or own, WeightedReplay(own, table).sample
    weighted = WeightedReplay(replay, table)
    sample, ends = weighted.sample, ends_reached(model, table, own)
    ends[own_sample.unknown] = -1
    is_wrong, is_own_wrong = (
        (each.given != table.labels) & (each.given < len(labels)) for each in (replay, own)
    )
    chart = chart_in(model.arrays, model.problem)
    counts = tallied(chart, ends, is_wrong | is_own_wrong, own_sample.counts, basis)
    missed, cases = (
        np.bincount(table.labels, each, len(labels)).round().astype(int).tolist()
        for each in (sample.counts * is_wrong, sample.counts)
    )
    counts["totals"] = {
        "spend": sample.mean(weighted.spend.value),
        "referred": round(sample.counts @ (replay.given == len(labels))),
        "missed": {label: [missed[at], cases[at]] for at, label in enumerate(labels)},
    }
    return counts


def ends_reached(model: Model, table: PastTable, replay: Replay) -> Indices:
    """Find the (n,) ends of the replayed cases.

    It is negative for a case that reached none, or that a rule or a safeguard took from the chart.
    """
    problem, chart = model.problem, chart_in(model.arrays, model.problem)
    cases = Batch.of_values(problem, table.values, table.sides)
    seen = ((replay.round_ordered > 0) @ model.tariff.yielding > 0) | model.tariff.in_hand
    cases.arrival = (seen & ~table.not_ordered).astype(np.intp)
    ends = Walker(chart, problem).places(cases) - len(chart.step)
    is_measured = replay.round_ordered[:, model.tariff.is_defining].any(axis=1)
    is_referred = replay.given == len(problem.labels)
    for at, end in enumerate(chart.ends.values()):
        if end.label is not None:
            is_as_drawn = replay.given == problem.labels.index(end.label)
        else:
            is_as_drawn = is_measured & ~is_referred if end.measure else is_referred
        ends[(ends == at) & ~is_as_drawn] = -1
    return ends


def tallied(
    chart: FlowChart, ends: Indices, is_wrong: Flags, counts: Floats, basis: Basis
) -> EndCounts:
    """Add up the (n,) cases by their `ends`, which are negative for a case that reached none."""
    reached, wrong = (
        np.bincount(ends[ends >= 0], each[ends >= 0], len(chart.ends)).round().astype(int).tolist()
        for each in (counts, counts * is_wrong)
    )
    return EndCounts(basis=basis, cases=round(counts.sum()), reached=reached, wrong=wrong)

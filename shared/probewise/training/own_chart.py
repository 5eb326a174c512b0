"""Makes a model of a user's own chart, with evidence from the rows that did not shape it."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from probewise.deciding.arrays import Indices
from probewise.errors import InputError
from probewise.policies.chart import stored
from probewise.policies.chart.file import read_chart
from probewise.policies.chart.flow import FlowChart
from probewise.policies.chart.policy import Chart
from probewise.progress import Progress, between
from probewise.training.cases import TrainingCases
from probewise.training.ends import end_counts
from probewise.training.provenance import with_rows
from probewise.training.shaping import fresh_rows, split_for_growing
from probewise.training.trainer import Trained, Trainer
from probewise.training.tuning.holding_out import HoldOut
from probewise.training.tuning.search import Tuning

_ALL_SHAPED_IT = (
    "This chart was grown on these same cases, so they cannot show a limit for it. If it was grown "
    "with this --max-miss, give the same --seed, --time and --group as then, so that the same "
    "cases are held out. Otherwise grow it again with --max-miss, or give later cases."
)
_MAY_HAVE_SHAPED_IT = (
    "This chart was grown on another table, and cases that shaped it cannot show a limit for it. "
    "If this table has none of those, delete the line grown_on from the chart's file."
)


def train_own_chart(
    cases: TrainingCases, policy: Chart, progress: Progress
) -> tuple[Trained, Indices | None]:
    """Make a model of the user's chart, and return it with the rows that did not shape it."""
    table = cases.table
    assert policy.file is not None
    chart = policy.file
    if not isinstance(chart, FlowChart):
        chart = read_chart(Path(chart), table.tariff)
    fresh = _fresh_rows(cases, chart)
    trainer = Trainer(table, cases.source, cases.seed, cases.given)
    model, _ = trainer.train(replace(policy, file=chart), between(progress, 0, 0.7))
    basis: stored.Basis = "unknown" if fresh is None else "held out" if fresh.size else "shaped it"
    counted = table if fresh is None or not fresh.size else table.take(fresh)
    counts = stored.packed(end_counts(model, counted, basis))
    shaping = table.values[:0] if fresh is None else np.delete(table.values, fresh, axis=0)
    model.arrays = {**with_rows(model.arrays, shaping), stored.COUNTS: counts}
    if not table.problem.max_miss:
        return Trained(model), fresh
    if fresh is None:
        return Trained(model, _MAY_HAVE_SHAPED_IT), fresh
    if not (held := fresh[~cases.fit_only[fresh]]).size:
        return Trained(model, _ALL_SHAPED_IT), fresh
    split = HoldOut("given", np.zeros(0, np.intp), held, None)
    tuning = Tuning(model, table, split, cases.groups)
    shown = tuning.cheapest_within_max_miss(between(progress, 0.7, 1))
    if not shown:
        return Trained(model, tuning.refusal()), fresh
    return Trained(shown), fresh


def _fresh_rows(cases: TrainingCases, chart: FlowChart) -> Indices | None:
    splits = [split_for_growing(cases.table, cases.seed, cases.groups)]
    if chart.grown_on:
        with suppress(InputError):  # then no chart was grown with that split
            splits.append(cases.trainer().split)
    return fresh_rows(chart.grown_on, cases.table, cases.groups, splits)

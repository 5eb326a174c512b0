"""An evaluation's flow charts: ours, the user's own, and the one nearest to another policy."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from probewise.deciding.arrays import Indices
from probewise.deciding.model import Model
from probewise.deciding.protocol import Policy
from probewise.learn.evaluation.nearest import nearest_chart
from probewise.learn.evaluation.results import ChartSize, ComparedChart
from probewise.learn.evaluation.scoring import ScoredPolicy, Scoring
from probewise.learn.evaluation.trials import Trial, Trials
from probewise.learn.exports.view import ChartView, has_chart, view_of
from probewise.policies.chart import stored
from probewise.policies.chart.flow import FlowChart
from probewise.policies.chart.policy import Chart, is_grown_chart
from probewise.policies.chart.stored import EndCounts
from probewise.policies.registry import POLICIES
from probewise.progress import Progress, part_of, unreported
from probewise.training.ends import end_counts
from probewise.training.own_chart import train_own_chart
from probewise.training.past_table import PastTable
from probewise.training.provenance import rows_recorded, were_trained_on
from probewise.training.replay.cases import Replay, WeightedReplay
from probewise.training.shaping import fresh_rows, is_grown_on

SIZES = (4, 8, 16, 32)
_MOST_ARE_RECORDED = 0.9  # of the rows that shaped a chart


class OwnChart(NamedTuple):
    """The model of a user's chart."""

    name: str
    model: Model
    refusal: str | None  # why it does not show the maximum miss rate
    fresh: Indices | None  # the rows of the table that did not shape it, if that can be told

    def scored_on(self, trials: Trials, rows: Indices) -> ScoredPolicy:
        [trial] = trials.replay([self.model], rows, unreported)
        return ScoredPolicy([trial._replace(refusal=self.refusal)], self.model, self.name)


def sizes_beside(policies: Sequence[Policy]) -> list[Policy]:
    """List the charts whose costs show what size is worth, if a chart is to be grown at all."""
    return [Chart(ends) for ends in SIZES] if any(map(is_grown_chart, policies)) else []


def size_figures(trials: Trials, scoring: Scoring) -> list[ChartSize]:
    sizes = list[ChartSize]()
    for by_fold in scoring.sizes:
        weighted = trials.weighted(by_fold, trials.cases.groups)
        size = ChartSize(
            max_ends=int(by_fold[0].model.arrays[stored.MAX_ENDS]),
            total_cost=weighted.sample.interval(weighted.total_cost),
        )
        if trials.table.problem.max_miss:
            size["limit_refusal"] = by_fold[0].refusal
        sizes.append(size)
    return sizes


def own_charts(trials: Trials, policies: Sequence[Chart], progress: Progress) -> list[OwnChart]:
    """Make models of the user's charts. Each goes by its file's name, or by its path."""
    paths = [
        Path("chart.toml" if isinstance(p.file, FlowChart) else p.file or "") for p in policies
    ]
    names, charts = [path.name for path in paths], []
    for at, (policy, path) in enumerate(zip(policies, paths, strict=True)):
        trained, fresh = train_own_chart(trials.cases, policy, part_of(progress, at, len(paths)))
        is_plain = names.count(path.name) == 1 and path.name not in POLICIES
        charts.append(OwnChart(path.name if is_plain else f"file {path}", *trained, fresh))
    return charts


def compared_figures(
    trials: Trials, chart: OwnChart, scored: ScoredPolicy, rival: ScoredPolicy
) -> ComparedChart:
    """Set a user's chart beside `rival`, case by case, on the rows that did not shape it.

    If every row did, all are taken.
    """
    is_fresh = np.isin(rival.rows, rival.rows if chart.fresh is None else chart.fresh)
    rows = rival.rows[is_fresh] if is_fresh.any() else rival.rows

    def on_those_rows(policy: ScoredPolicy) -> WeightedReplay:
        some = ((trial, np.flatnonzero(np.isin(trial.rows, rows))) for trial in policy.trials)
        kept = [Trial(t.model, t.rows[at], t.replay.take(at)) for t, at in some]
        return trials.weighted(kept, trials.cases.groups)

    own, other = on_those_rows(scored), on_those_rows(rival)
    less = other.sample.contributions(other.total_cost.value)
    return ComparedChart(
        policy=chart.name,
        against=rival.name,
        shaped_it=int((~is_fresh).sum()),
        is_fair=chart.fresh is not None and bool(is_fresh.any()),
        cases=len(rows),
        total_cost_change=own.sample.interval(own.total_cost, less=less),
    )


def chart_views(
    trials: Trials, scoring: Scoring, described: ScoredPolicy, progress: Progress
) -> list[ChartView]:
    """Draw the described policy, and then the grown chart if that is another of the policies."""
    others = [
        each for each in scoring.policies if each.name == Chart.name and each is not described
    ]
    policies, views = [described, *others[:1]], []
    for at, policy in enumerate(policies):
        report, model = part_of(progress, at, len(policies)), policy.deployed
        if policy.trials[0].model.policy_class.labels_by_limits:  # its skips say what it does
            continue
        if isinstance(model, Policy):
            model = trials.train_on_all(model, report)
        if not has_chart(model):
            views.append(nearest_chart(trials, model, report))
            continue
        view = view_of(model)
        table = trials.as_seen_under(model.problem, policy.rows)
        if scoring.is_of_saved_model:
            groups = None if trials.cases.groups is None else trials.cases.groups[policy.rows]
            counts = _of_saved_model(model, table, groups) or view["counts"]
            view["counts"] = counts or end_counts(model, table, "shaped it")
        elif not view["counts"]:
            by_folds = Replay.joined([trial.replay for trial in policy.trials])
            view["counts"] = end_counts(model, table, "cross-validated", by_folds)
        views.append(view)
    return list(filter(None, views))


def _of_saved_model(model: Model, table: PastTable, groups: Indices | None) -> EndCounts | None:
    """Count a saved chart's ends on new cases. Its own table gives None."""
    origin = stored.chart_in(model.arrays, model.problem).grown_on
    if (rows := fresh_rows(origin, table, groups, [])) is None:
        if origin and rows_recorded(model.arrays) < _MOST_ARE_RECORDED * origin.shaped:
            return end_counts(model, table, "unknown")
        rows = np.flatnonzero(~were_trained_on(model.arrays, table.values))
    return end_counts(model, table.take(rows), "held out") if rows.size else None


def cases_trained_on(model: Model, table: PastTable) -> int:
    """Count the table's cases that a saved model has learned from, as far as it can tell."""
    origin = stored.chart_in(model.arrays, model.problem).grown_on if has_chart(model) else None
    if origin and is_grown_on(origin, table):
        return origin.shaped
    return int(were_trained_on(model.arrays, table.values).sum())

"""The small chart that comes nearest to what another policy does, and how near that is."""

import numpy as np

from probewise.deciding.arrays import Floats, Indices
from probewise.deciding.domain import often_fails
from probewise.deciding.folds import stratified_folds, stratified_sample
from probewise.deciding.model import Model
from probewise.deciding.tariff import Tariff
from probewise.deciding.training_set import Training
from probewise.learn.evaluation.trials import Trials
from probewise.learn.exports.view import ChartView, viewed
from probewise.policies.chart.flow import FlowChart, Way
from probewise.policies.chart.growing import LIGHT, shortlist
from probewise.policies.chart.policy import Chart
from probewise.policies.chart.population import Population
from probewise.policies.chart.search import Search
from probewise.policies.chart.stored import chart_arrays
from probewise.policies.chart.tree import written_out
from probewise.progress import Progress
from probewise.terms.amendment import amended
from probewise.training.ends import ends_reached, tallied
from probewise.training.past_table import PastTable
from probewise.training.replay.cases import Replay, WeightedReplay

_MOST_ROWS, _LEAST_ROWS = 3_000, 30
_FOLDS = 3  # one of which shows the agreement
_ENDS = 8
_SELDOM = 0.02  # a test that the policy orders for fewer cases is not asked about
_PRICE = 0.1  # of a test that the policy hardly orders, where a different ending costs about 1


def nearest_chart(trials: Trials, model: Model, progress: Progress) -> ChartView | None:
    """Grow a chart that ends the table's cases as `model` does, with the tests that it uses."""
    table = trials.as_seen_under(
        model.problem, stratified_sample(trials.table.labels, _MOST_ROWS, trials.seed)
    )
    replay, tariff = Replay.of(model, table, progress), model.tariff
    sample, ordered = WeightedReplay(replay, table).sample, replay.round_ordered > 0
    rows = np.flatnonzero((sample.counts > 0) & ~sample.unknown)
    if len(rows) < _LEAST_ROWS:
        return None
    ways = [
        *(Way(label=label) for label in model.problem.labels),
        Way(refer=True),
        Way(measure=True),
    ]
    endings = _endings(replay, tariff)
    shaping, held = (rows[part] for part in stratified_folds(endings[rows], _FOLDS, trials.seed)[0])
    shaping = np.setdiff1d(shaping, held)
    shares = ordered[shaping].mean(axis=0)
    chart = _imitation(table.take(shaping), endings[shaping], ways, shares, trials.seed)

    imitator = _as_model(chart, model)
    table, counts = table.take(held), sample.counts[held]
    own = Replay.of(imitator, table)
    differs = _endings(own, tariff) != endings[held]
    has_same_tests = ((own.round_ordered > 0) == ordered[held]).all(axis=1)
    ends = ends_reached(imitator, table, own)
    view = viewed(chart, tariff, model.policy)
    view["counts"] = tallied(chart, ends, differs, counts, "imitation")
    view["agreement"] = {
        "ending": round(float(np.average(~differs, weights=counts)), 6),
        "tests": round(float(np.average(has_same_tests, weights=counts)), 6),
    }
    return view


def _endings(replay: Replay, tariff: Tariff) -> Indices:
    """Number the (n,) endings: the labels, then a referral, then running the defining test."""
    is_measured = replay.round_ordered[:, tariff.is_defining].any(axis=1)
    return np.where(is_measured, len(tariff.loss) + 1, replay.given)


def _as_model(chart: FlowChart, like: Model) -> Model:
    """Make a chart a model, with the terms and the safeguards of another."""
    even = np.ones((len(chart.step) + len(chart.ends), len(like.problem.labels)))
    domain = like.domain.arrays if like.domain else {}
    return Model(like.problem, Chart, {**chart_arrays(chart, even), **domain})


def _imitation(
    table: PastTable, endings: Indices, ways: list[Way], shares: Floats, seed: int
) -> FlowChart:
    """Grow the chart for the (n,) `endings`. `shares` tell how often each test is ordered."""
    problem, tariff = table.problem, table.tariff
    occurring, labels = np.unique(endings, return_inverse=True)
    names = tuple(map(str, occurring))
    as_labels = problem.model_copy(update={"labels": names, "prevalence": {}})
    training = Training(as_labels, table.values, labels, seed, None)
    used = np.where(tariff.in_hand, 1, tariff.yielding.reduced(np.maximum, shares, 0))
    usable = (used >= _SELDOM) & ~tariff.comes_with_the_label
    columns = shortlist(training, used * (_separation(training) + 0.01), usable)
    failing = often_fails(table.values, table.not_ordered)
    prices = dict(zip(tariff.tests, (_PRICE * (1 - shares)).round(4).tolist(), strict=True))
    terms = {"prices": prices, "fees": dict.fromkeys(problem.fees, 0), "round_cost": 0}
    plain = Tariff(amended(problem, {**terms, "budget": None, "max_rounds": None}))
    # A rare ending counts for more, or the chart would leave it out.
    costs = (1 - np.eye(len(names))) / np.sqrt(training.prior)
    search = Search(Population.of(training, None, columns, failing), plain, seed)
    tree = search.cheapest(costs, _ENDS, LIGHT)
    return written_out(tree, tariff, costs, [ways[at] for at in occurring])[0]


def _separation(training: Training) -> Floats:
    """Return the (A,) share of each attribute's variance that lies between the labels."""
    is_there = ~np.isnan(training.values)
    values = np.nan_to_num(training.values).clip(-1e100, 1e100)
    centred = (values - values.sum(axis=0) / np.maximum(is_there.sum(axis=0), 1)) * is_there
    sums = np.eye(len(training.prior))[training.labels].T @ centred
    between = (sums**2 / training.counts[:, None]).sum(axis=0)
    shares: Floats = between / ((centred**2).sum(axis=0) + 1e-300)
    return shares

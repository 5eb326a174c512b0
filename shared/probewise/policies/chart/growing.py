"""Grows a chart for a table: chooses the attributes and the effort, and runs the search."""

import math

import numpy as np
from threadpoolctl import ThreadpoolController

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.domain import often_fails
from probewise.deciding.miss_rate.surcharges import first_costs, with_surcharges
from probewise.deciding.tariff import Tariff
from probewise.deciding.training_set import Training, varying
from probewise.policies.auto.mixture.completion import completed
from probewise.policies.auto.mixture.ensemble import fit_mixture, worth_of
from probewise.policies.chart.population import Population
from probewise.policies.chart.search import Effort, Search
from probewise.policies.chart.tree import Tree
from probewise.progress import between

_LARGE_ROWS = 800
_LEAST_VALUES = 100  # of an attribute, or a quarter of the rows
_ATTRIBUTES = (24, 48)  # at most, in a small table and in a large one
LIGHT, _THOROUGH = Effort(passes=3, ends=300), Effort(passes=5, ends=1000)
_USUAL_ENDS, _MOST_EFFORT = 16, 64  # those efforts are for the first; they grow up to the second
_ENDS_PER_ATTRIBUTE = 10  # in a small table, beside one for each row
_MOST_WORK = 1.5e10  # multiplications in the thorough search; it does less where they are many
_WORK_PER_LABEL = 300  # to score one bin, beside one multiplication for each component
_MISS_COSTS = (0.25, 0.5, 0.7, 1.4, 2, 3, 5, 8, 16, 64)  # multiples of the stated ones
_THREADS = ThreadpoolController()


def grow(training: Training, max_ends: int) -> list[Tree]:
    """Grow the cheapest tree. Under a maximum miss rate, trees for other miss costs follow it."""
    tariff, problem = training.tariff, training.problem
    # The products are too small to gain from threads, whose number would also change the result.
    with _THREADS.limit(limits=1):
        usual, effort = training.once("chart search", lambda: _usual_search(training))
        search = usual.copy()
        effort = effort._replace(ends=effort.ends * min(max_ends, _MOST_EFFORT) // _USUAL_ENDS)
        passes = min(_passes_beyond_usual(max_ends), effort.passes)
        trees = [search.cheapest(tariff.endings, max_ends, effort._replace(passes=passes))]
        stated = first_costs(tariff.loss) * np.isin(problem.labels, list(problem.max_miss))
        for done, times in enumerate(_MISS_COSTS if problem.max_miss else ()):
            training.progress(0.6 + 0.4 * done / len(_MISS_COSTS))
            endings = Tariff(with_surcharges(problem, stated * (times - 1))).endings
            trees.append(search.cheapest(endings, max_ends, effort._replace(passes=1), anew=True))
    training.progress(1)
    return trees


def _usual_search(training: Training) -> tuple[Search, Effort]:
    """Search for a chart of the usual size. Every other size goes on from what that has tried."""
    population = _population(training)
    search = Search(population, training.tariff, training.seed)
    effort = _effort_for(population, *training.values.shape)
    search.cheapest(training.tariff.endings, _USUAL_ENDS, effort)
    return search, effort


def _passes_beyond_usual(max_ends: int) -> int:
    """Give a smaller chart one more pass, and a larger one two for each doubling."""
    if max_ends < _USUAL_ENDS:
        return 1
    return math.ceil(2 * math.log2(max_ends / _USUAL_ENDS))


def _effort_for(population: Population, rows: int, attributes: int) -> Effort:
    """Choose an effort that takes about as long as fitting `auto` to such a table, or less."""
    if rows < _LARGE_ROWS:
        by_size = rows + _ENDS_PER_ATTRIBUTE * attributes
        return LIGHT._replace(ends=min(max(by_size, LIGHT.ends), _THOROUGH.ends))
    per_bin = len(population.weights) + _WORK_PER_LABEL * len(population.label_shares)
    ends = _MOST_WORK / (_THOROUGH.passes * max(population.everyone.size, 1) * per_bin)
    return _THOROUGH._replace(ends=int(np.clip(ends, LIGHT.ends, _THOROUGH.ends)))


def shortlist(training: Training, worth: Floats, usable: Flags) -> Indices:
    """Choose, among the (A,) `usable` attributes that vary, those of most `worth`."""
    values = training.values
    usable = usable & varying(values)
    most = _ATTRIBUTES[len(values) >= _LARGE_ROWS]
    best = np.flatnonzero(usable)[(-worth[usable]).argsort(kind="stable")[:most]]
    return np.sort(best)


def _population(training: Training) -> Population:
    mixture, tariff = fit_mixture(training, between(training.progress, 0, 0.4)), training.tariff
    worth = worth_of(tariff, mixture["information"])
    # What few cases had is mostly filled in, and no question may rest on that.
    had = (~np.isnan(training.values)).sum(axis=0)
    is_common = had >= min(_LEAST_VALUES, len(training.labels) / 4)
    columns = shortlist(training, worth, is_common & ~tariff.comes_with_the_label)
    failing = often_fails(training.values, training.not_ordered)
    return Population.of(completed(training), mixture, columns, failing)

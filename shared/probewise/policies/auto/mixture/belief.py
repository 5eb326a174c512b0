"""The fitted mixture: from known values to weights, and from weights to the chance of outcomes."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache, partial, reduce
from itertools import pairwise
from weakref import proxy

import numpy as np

from probewise.deciding.arrays import Arrays, Floats, Indices
from probewise.deciding.batch import Batch
from probewise.policies.auto import constants
from probewise.policies.auto.mixture.bins import Bins
from probewise.policies.fitting.platt import softmax

_SUMMARIES_KEPT = 1024
_CELLS_AT_ONCE = 15_000  # small enough to stay in the processor's cache


class Mixture:
    def __init__(self, arrays: Arrays) -> None:
        self.bins = Bins(arrays["cuts"])
        self._chances = self.bins.shares(arrays["chances"].astype(float) + 1e-12)
        self.prior: Floats = arrays["weights"]
        self._unobtainable = arrays["unobtainable"]
        self.label_sizes: Indices = np.bincount(arrays["component_labels"])
        self._starts: Indices = self.label_sizes.cumsum() - self.label_sizes
        at_most = self.bins.running(self._chances)
        # Rows for "this bin or lower", "this bin" and "this bin or higher"; and last, the prior.
        rows = [at_most.T, self._chances.T, (1 - at_most + self._chances).T, self.prior[None]]
        self._logs = np.ascontiguousarray(np.log(np.maximum(np.concatenate(rows), 1e-12)))
        # Overlapping panels leave the same few remainders in a great many combinations.
        # The reference is weak, or the tables would outlive their model until the next collection.
        self._summaries = lru_cache(_SUMMARIES_KEPT)(partial(Mixture._summary, proxy(self)))

    def weights(self, cases: Batch) -> Floats:
        """Return the (n, K) chance of each component, given each case's values (Equation 2)."""
        rows, attributes = (~np.isnan(cases.values)).nonzero()
        side = (cases.sides[rows, attributes].astype(np.intp) + 1) * len(self.bins.owner)
        picks = (side + self.bins.columns(attributes, cases.values[rows, attributes])).tolist()
        logs = np.empty((len(cases), len(self.prior)))
        edges = rows.searchsorted(np.arange(len(cases) + 1)).tolist()
        for total, (start, end) in zip(logs, pairwise(edges), strict=True):
            self._logs.take([-1, *picks[start:end]], axis=0).sum(axis=0, out=total)
        return softmax(logs)

    def by_label(self, weights: Floats) -> Floats:
        """Sum (n, K) weights over each label's components, giving (n, C)."""
        return np.add.reduceat(weights, self._starts, axis=1)

    def outcomes(self, attributes: Sequence[int], most: int, *, coarse: bool = False) -> Floats:
        """Build the (K, outcomes) table for observing these attributes together.

        It has at most about `most` outcomes.
        """
        if not attributes:
            return np.ones((len(self.prior), 1))
        tables = [self._table(attribute, coarse) for attribute in attributes]
        if len(tables) == 1 or math.prod(table.shape[1] for table in tables) <= most:
            return reduce(crossed, tables)
        return self._summaries(tuple(attributes), min(most, constants.SUMMARY_OUTCOMES))

    def least_outcomes(self, attributes: Sequence[int]) -> int:
        """Count the outcomes that `outcomes` gives at least, without working them out."""
        labels = len(self.label_sizes)
        in_a_summary = labels * max(constants.COARSE_PANEL_OUTCOMES // labels, 1)
        apart = math.prod(self._table(attribute, coarse=True).shape[1] for attribute in attributes)
        return min(apart, in_a_summary)

    @cached_property
    def _groups(self) -> Indices:
        return self.bins.coarse(self.prior @ self._chances, constants.COARSE)

    def _table(self, attribute: int, coarse: bool) -> Floats:
        table = self._chances[:, self.bins.span(attribute)]
        if coarse:
            groups = self._groups[self.bins.span(attribute)]
            table = table @ np.eye(groups.max() + 1)[groups]
        failing = self._unobtainable[attribute]
        if failing < constants.RARELY:
            return table
        return np.column_stack([table * (1 - failing), np.full(len(table), failing)])

    def _summary(self, attributes: tuple[int, ...], size: int) -> Floats:
        """A panel's results, grouped by the label that they point to and by how strongly.

        Grouping only loses information, so the panel's value is not overrated.
        """
        rng, components = np.random.default_rng(0), len(self.prior)
        source = np.repeat(np.arange(components), constants.SUMMARY_DRAWS)
        tables = [self._table(attribute, coarse=False) for attribute in attributes]
        draws = np.column_stack(
            [draw_outcomes(table[source], rng.random(len(source))) for table in tables]
        )
        which = np.zeros(len(draws), np.intp)  # equal draws are worked out once
        for table, outcomes in zip(tables, draws.T, strict=True):
            so_far = which * table.shape[1] + outcomes
            _, firsts, which = np.unique(so_far, return_index=True, return_inverse=True)
        results = draws[firsts]
        log_tables = [np.ascontiguousarray(np.log(table.T + 1e-300)) for table in tables]
        chances = []
        for some in np.array_split(results, len(results) * components // _CELLS_AT_ONCE + 1):
            logs = np.tile(np.log(self.prior), (len(some), 1))
            for log_table, outcomes in zip(log_tables, some.T, strict=True):
                logs += log_table[outcomes]
            chances.append(self.by_label(softmax(logs)))
        labels = np.concatenate(chances)[which] / self.by_label(self.prior[None])
        top, sure = labels.argmax(axis=1), labels.max(axis=1) / labels.sum(axis=1)
        levels = max(size // labels.shape[1], 1)
        edges = np.quantile(sure, np.arange(1, levels) / levels)
        counts = np.zeros((components, labels.shape[1] * levels))
        np.add.at(
            counts, (source, top * levels + edges.searchsorted(sure)), 1 / constants.SUMMARY_DRAWS
        )
        return counts


def crossed(one: Floats, other: Floats) -> Floats:
    """Cross two tables into the table of their joint outcomes. The second varies fastest."""
    return (one[:, :, None] * other[:, None, :]).reshape(len(one), -1)


def draw_outcomes(chances: Floats, uniform: Floats) -> Indices:
    """Draw one outcome from each row of `chances`."""
    picks: Indices = (chances.cumsum(axis=1)[:, :-1] < uniform[:, None]).sum(axis=1)
    return picks

"""How each attribute's values were spread in training, so that drift from that can be measured.

A test that is ordered only for doubtful cases sees other values than the whole table has. So there
are two spreads: of all the rows, and of the rows for which the policy would order the attribute.
"""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from probewise.learn.batch import Floats, encode_value
from probewise.learn.model import Model
from probewise.learn.problem import Problem
from probewise.learn.simulation import simulate
from probewise.learn.training import Arrays, Progress, Training
from probewise.learn.values import Value

Profile = dict[tuple[str, str], Floats]
"""(attribute, "given" or "ordered") -> the share of its values in each bin."""

BINS = 5
_ROWS_WITH_OVERLAPS = 200  # where panels overlap, nearly every row needs a plan of its own
_PULL = 10  # rows' worth of the whole table's spread, for an attribute that is seldom ordered


def fit_profile(model: Model, training: Training, rows: int, progress: Progress) -> Arrays:
    """`rows` is how many to work up, to see where each attribute is ordered."""
    values = training.values
    edges = np.tile(np.arange(BINS - 1) + 0.5, (values.shape[1], 1))  # for category codes
    for column, attribute in enumerate(training.problem.attributes.values()):
        present = values[~np.isnan(values[:, column]), column]
        if attribute.kind == "number" and present.size:
            edges[column] = np.quantile(present, np.arange(1, BINS) / BINS, method="lower")

    def counts(values: Floats, weights: Floats) -> Floats:
        bins = (values[:, :, None] > edges).sum(axis=2, dtype=np.int8)
        return np.stack([weights @ ((bins == b) & ~np.isnan(values)) for b in range(BINS)], axis=1)

    everyone = counts(values, training.weights) + 1e-9
    everyone /= everyone.sum(axis=1, keepdims=True)
    ordered = _PULL * everyone
    if training.tariff.has_panels and (training.tariff.yields.sum(axis=0) > 1).any():
        rows = min(rows, _ROWS_WITH_OVERLAPS)
    sample = np.random.default_rng(training.seed).permutation(len(values))[:rows]
    if sample.size:
        run = simulate(model, values[sample], training.labels[sample], progress=progress)
        revealed = (run.round_ordered > 0) @ model.tariff.yields > 0
        ordered += counts(np.where(revealed, values[sample], np.nan), training.weights[sample])
    return {
        "profile_edges": edges,
        "profile": np.stack([everyone, ordered / ordered.sum(axis=1)[:, None]]),
    }


class Bins(NamedTuple):
    """The part of a model that sorts values into the bins of its profile."""

    problem: Problem
    edges: Floats  # a row for each attribute

    @staticmethod
    def of(model: Model) -> "Bins":
        return Bins(model.problem, model.arrays["profile_edges"])

    def find(self, name: str, value: Value) -> int:
        attribute = self.problem.attributes[name]
        number = value if isinstance(value, float) else encode_value(attribute, value)[0]
        return bisect_left(self.edges[self.problem.columns[name]].tolist(), number)


def expected_shares(model: Model) -> Profile:
    spreads = model.arrays["profile"]
    return {
        (name, source): spreads[row, column].copy()
        for name, column in model.problem.columns.items()
        for row, source in enumerate(("given", "ordered"))
    }

"""Training rows in bins, and what each attribute tells about the label, alone and in pairs."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri, xlogy

from probewise.learn.batch import Flags, Floats, Indices
from probewise.learn.mixture.bins import Bins
from probewise.learn.problem import Problem

_PAIR_GROUPS = 3
_PAIR_ATTRIBUTES = 200  # pairs are looked for among this many


class Evidence:
    def __init__(self, problem: Problem, cuts: Floats, values: Floats, labels: Indices) -> None:
        self.bins, self.labels, self.label_count = Bins(cuts), labels, len(problem.labels)
        self.present: Flags = ~np.isnan(values)
        self.columns = np.zeros(values.shape, np.intp)  # (n, A), where present
        for attribute, present in enumerate(self.present.T):
            known = values[present, attribute]
            self.columns[present, attribute] = self.bins.columns(np.array([attribute]), known)
        rows = self.present.nonzero()[0]
        self.hits: Any = sparse.csr_array(  # (n, J) which bins each row is in
            (np.ones(len(rows)), (rows, self.columns[self.present])),
            shape=(len(values), len(self.bins.owner)),
        )
        self.counts: Floats = np.eye(self.label_count)[labels].T @ self.hits  # (C, J)
        self.shares = self.bins.shares(self.counts.sum(axis=0) + 0.25)
        self.is_category: Flags = np.array(
            [a.kind == "category" for a in problem.attributes.values()]
        )

    @cached_property
    def normal_scores(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Each bin as a slice of a standard normal: lower and upper edge, mean, mean square."""
        upper = self.bins.running(self.shares)
        low, high = (ndtri(edge.clip(1e-12, 1 - 1e-12)) for edge in (upper - self.shares, upper))
        at_low, at_high = (np.exp(-(edge**2) / 2) / np.sqrt(2 * np.pi) for edge in (low, high))
        mean = (at_low - at_high) / self.shares
        square = np.maximum(1 + (low * at_low - high * at_high) / self.shares, mean**2)
        return low, high, mean, square

    @cached_property
    def alone(self) -> Floats:
        """(A,) mutual information with the label, less what chance would give."""
        bins = self.bins
        by_label = bins.totals(self.counts)
        gain = bins.totals(_entropy_terms(self.counts)) - _entropy_terms(by_label)
        chance = (bins.sizes - 1) * (self.label_count - 1) / 2
        information: Floats = np.maximum(gain - chance, 0) / len(self.labels)
        return information

    @cached_property
    def together(self) -> Floats:
        """(A, A) how much more a pair tells than its two attributes do, where beyond chance."""
        count = len(self.alone)
        chosen = np.sort(np.argsort(-self.alone, kind="stable")[:_PAIR_ATTRIBUTES])
        groups = self.bins.coarse(self.shares, _PAIR_GROUPS)[self.columns[:, chosen]]
        hot = (groups[..., None] == np.arange(_PAIR_GROUPS)) & self.present[:, chosen, None]
        hot = hot.reshape(len(hot), -1).astype(np.float32)
        pairs = np.stack(
            [hot[self.labels == c].T @ hot[self.labels == c] for c in range(self.label_count)]
        )
        pairs = pairs.reshape(-1, len(chosen), _PAIR_GROUPS, len(chosen), _PAIR_GROUPS).astype(
            float
        )
        gain = _entropy_terms(pairs).sum(axis=(1, 3)) - _entropy_terms(pairs.sum(axis=(2, 4)))
        freedom = (_PAIR_GROUPS - 1) ** 2 * (self.label_count - 1)
        chance = freedom / 2 + 3 * np.sqrt(freedom / 2) + 2 * np.log(len(chosen))
        beyond = gain - gain.diagonal() - gain.diagonal()[:, None] - chance
        together = np.zeros((count, count))
        together[np.ix_(chosen, chosen)] = np.maximum(beyond, 0) / len(self.labels)
        return together

    @property
    def information(self) -> Floats:
        """(A,) what an attribute tells alone, and with its best partner."""
        information: Floats = self.alone + self.together.max(axis=1)
        return information


def _entropy_terms(counts: Floats) -> Floats:
    """Minus the label's entropy in each cell, times its rows. The label is the first axis."""
    total = counts.sum(axis=0)
    terms: Floats = xlogy(counts, counts).sum(axis=0) - xlogy(total, total)
    return terms

"""What the greedy planner needs of a fitted model."""

from typing import NamedTuple, Protocol

import numpy as np

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.batch import Batch
from probewise.policies.auto import constants
from probewise.policies.auto.mixture.bins import Bins
from probewise.policies.auto.possible_results import PossibleResults


class Belief(NamedTuple):
    """What a model makes of n cases."""

    probabilities: Floats  # (n, C)
    weights: Floats  # (n, K) of the components; each label's add up to its probability
    counts: Floats  # (n,) of the known values
    sums: Floats  # (n, H) what those values add to the network's first layer

    def take(self, rows: slice) -> "Belief":
        return Belief(
            self.probabilities[rows], self.weights[rows], self.counts[rows], self.sums[rows]
        )


class Believer(Protocol):
    @property
    def possible_results(self) -> PossibleResults:
        """The possible results of each attribute."""

    @property
    def importance(self) -> Floats:
        """The (K, A) importance of the attributes. It adds up to 1 for each component."""

    def belief(self, cases: Batch) -> Belief: ...


def outcome_firsts(bins: Bins, is_category: Flags) -> Indices:
    """Merge each number's bins into the few outcomes that are enough to plan by.

    Return the first bin of each outcome.
    """
    most = constants.PLANNING_OUTCOMES
    place, size = np.arange(len(bins.owner)) - bins.starts[bins.owner], bins.sizes[bins.owner]
    group = np.where((size > most) & ~is_category[bins.owner], place * most // size, place)
    return np.flatnonzero((place == 0) | (np.diff(group, prepend=0) > 0))

"""The fitted blend: from known values to the chance of each label and of each component."""

from collections.abc import Iterator
from functools import cached_property
from itertools import count, pairwise, takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from probewise.deciding.arrays import Arrays, Floats, Indices
from probewise.deciding.batch import Batch
from probewise.policies.auto import constants
from probewise.policies.auto.blend.network import Network
from probewise.policies.auto.mixture.bins import Bins
from probewise.policies.auto.possible_results import PossibleResults
from probewise.policies.fitting.platt import softmax

_LEAST_LOG = -60.0  # of a component's weight beside the best; so no label's weights are all zero


class Votes(NamedTuple):
    """What the M base models make of n cases."""

    shifts: Floats  # (n, 2 M, C) how far each label has moved; all cautious votes, then all bold
    known: Indices  # (n,) usable values
    weights: Floats  # (n, K) of the components, adding up to 1 in each family of mixtures


class BaseModels:
    """Families of mixtures, and then networks. A family's vote is the mean over its mixtures."""

    def __init__(self, arrays: Arrays) -> None:
        self.bins, self._shares = Bins(arrays["cuts"]), arrays["shares"]
        self._label_count = len(arrays["prior"])
        mixtures, families = arrays["component_mixtures"], arrays["component_families"]
        self._log_prior = np.log(arrays["weights"])
        self._firsts = np.flatnonzero(np.diff(mixtures, prepend=-1))
        self._sizes = np.diff([*self._firsts, len(mixtures)])
        self._share_of_family = 1 / np.bincount(families[self._firsts])[families[self._firsts]]
        cells = families * self._label_count + arrays["component_labels"]
        self._cells = np.eye((families.max() + 1) * self._label_count)[cells]
        self._networks = list(stored_networks(arrays))
        # A known value adds one row of this table, to all the base models at once.
        tables = [arrays["log_chances"], *(network.inputs for network in self._networks)]
        self._table = np.concatenate(tables, axis=1, dtype=np.float32)
        edges = np.cumsum([0, *(table.shape[1] for table in tables)]).tolist()
        self._components, *self._units = (slice(*pair) for pair in pairwise(edges))
        self._at_first = self._votes(np.zeros((1, edges[-1])))[0]

    def votes(self, values: Floats, sides: NDArray[np.int8]) -> Votes:
        """Compute the base models' votes on `values` and `sides`, which are as in a `Batch`."""
        sums, present = np.zeros((len(values), self._table.shape[1])), ~np.isnan(values)
        rows, attributes = present.nonzero()
        columns = self.bins.columns(attributes, values[rows, attributes])
        sides = sides[rows, attributes]
        for at in np.flatnonzero(sides).tolist():
            sums[rows[at]] += self._row_for_bound(attributes[at], columns[at], sides[at])
        rows, columns = rows[sides == 0], columns[sides == 0]
        edges = rows.searchsorted(np.arange(len(values) + 1)).tolist()
        for total, (start, end) in zip(sums, pairwise(edges), strict=True):
            total += self._table[columns[start:end]].sum(axis=0, dtype=float)
        votes, weights = self._votes(sums)
        return Votes(votes - self._at_first, present.sum(axis=1), weights)

    def _row_for_bound(self, attribute: int, column: int, side: int) -> Floats:
        """Build the table's row for a value that is only a bound.

        A mixture adds up the bins that the bound allows. A network gets their mean input.
        """
        span = self.bins.span(attribute)
        allowed = slice(span.start, column + 1) if side < 0 else slice(column, span.stop)
        rows = self._table[allowed].astype(float)
        row: Floats = self._shares[allowed] @ rows / self._shares[allowed].sum()
        row[self._components] = np.log(np.exp(rows[:, self._components]).sum(axis=0))
        return row

    def _votes(self, sums: Floats) -> tuple[Floats, Floats]:
        weights = sums[:, self._components] + self._log_prior  # (2), within each mixture
        weights -= np.maximum.reduceat(weights, self._firsts, axis=1).repeat(self._sizes, axis=1)
        np.exp(np.maximum(weights, _LEAST_LOG, out=weights), out=weights)
        scales = self._share_of_family / np.add.reduceat(weights, self._firsts, axis=1)
        weights *= scales.repeat(self._sizes, axis=1)
        chances = [weights @ self._cells]
        for network, units in zip(self._networks, self._units, strict=True):
            chances.append(network.probabilities(sums[:, units]))
        surprise = -np.log(np.hstack(chances) + 1e-30).reshape(len(sums), -1, self._label_count)
        votes = [-scale * np.log1p(surprise / scale) for scale in constants.SURPRISES]
        return np.concatenate(votes, axis=1), weights


class Belief(NamedTuple):
    votes: Votes
    probabilities: Floats  # (n, C)
    weights: Floats  # (n, K) of the components in `Blend.outcomes`; by label, the probabilities


class Blend:
    def __init__(self, arrays: Arrays) -> None:
        self._arrays, self._models = arrays, BaseModels(arrays)
        self._log_prior, self._trust = np.log(arrays["prior"]), arrays["trust"]
        self._by_label = arrays["component_labels"].argsort(kind="stable")
        labels = arrays["component_labels"][self._by_label]
        self._label_sizes = np.bincount(labels)
        self._label_firsts = self._label_sizes.cumsum() - self._label_sizes
        families = arrays["component_families"][self._by_label]
        self._family_weights = total_trust(self._trust)[families] + constants.LEAST_FAMILY_WEIGHT

    def belief(self, cases: Batch) -> Belief:
        votes = self._models.votes(cases.values, cases.sides)
        scores = blended(votes.shifts, votes.known, self._trust, self._arrays["bias"])
        probabilities = softmax(self._log_prior + scores)
        weights = votes.weights.take(self._by_label, axis=1) * self._family_weights
        scales = probabilities / np.add.reduceat(weights, self._label_firsts, axis=1)
        weights *= scales.repeat(self._label_sizes, axis=1)  # (12)
        return Belief(votes, probabilities, weights)

    @cached_property
    def outcomes(self) -> PossibleResults:
        """The possible results of each attribute.

        A number's bins are merged into a few, which is enough to plan by.
        """
        bins, most = self._models.bins, constants.PLANNING_OUTCOMES
        place, size = np.arange(len(bins.owner)) - bins.starts[bins.owner], bins.sizes[bins.owner]
        is_merged = (size > most) & ~self._arrays["is_category"][bins.owner]
        group = np.where(is_merged, place * most // size, place)
        firsts = np.flatnonzero((place == 0) | (np.diff(group, prepend=0) > 0))
        chances = np.exp(self._arrays["log_chances"].T[self._by_label], dtype=float)
        return PossibleResults.whole(
            np.add.reduceat(bins.shares(chances), firsts, axis=1),
            np.bincount(bins.owner[firsts]),
            self._label_sizes,
        )

    @cached_property
    def importance(self) -> Floats:
        """The (K, A) importance of the attributes.

        It adds up to 1 for each component in `outcomes`.
        """
        return self._arrays["importance"][self._by_label].astype(float)


def lateness(known: Indices) -> Floats:
    """Return how far along each case is, as (n, 1): 0 when nothing is known, rising toward 1."""
    return (known / (known + constants.HALF_WAY))[:, None]


def blended(shifts: Floats, known: Indices, trust: Floats, bias: Floats) -> Floats:
    """Return the (n, C) logarithm of Equation 11, less the prior's.

    The rows of `trust` are early and late.
    """
    late = lateness(known)
    scores: Floats = np.einsum("nm,nmc->nc", (1 - late) * trust[0] + late * trust[1], shifts)
    return scores + late * bias


def total_trust(trust: Floats) -> Floats:
    """Sum the trust in each of M base models: early and late, in its cautious and bold vote."""
    total: Floats = trust.reshape(2 * len(constants.SURPRISES), -1).sum(axis=0)
    return total


def network_arrays(number: int, network: Network) -> Arrays:
    return {f"network_{number}_{name}": array for name, array in network._asdict().items()}


def stored_networks(arrays: Arrays) -> Iterator[Network]:
    for number in takewhile(lambda number: f"network_{number}_inputs" in arrays, count()):
        inputs, *rest = (arrays[f"network_{number}_{name}"] for name in Network._fields)
        yield Network(inputs, *(array.astype(float) for array in rest))

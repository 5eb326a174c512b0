"""The planner of release 0.2.0's large models, in which several base models vote.

Each base model is a family of mixtures or a network. It has two votes on each label, both of the
form -s log(1 - log(p) / s) for its chance p: a bold one that is nearly log(p), and a cautious one
in which certainty counts for far less. The labels' log odds move by the sum of the changes in the
votes, each times its trust. The trust and a bias go from early to late values as more is known.
"""

from functools import cached_property
from itertools import count, pairwise, takewhile

import numpy as np

from probewise.deciding.arrays import Arrays, Flags, Floats, Indices
from probewise.deciding.batch import Batch
from probewise.deciding.tariff import Offer
from probewise.policies.auto.belief import Belief, outcome_firsts
from probewise.policies.auto.greedy import GreedyPlanner
from probewise.policies.auto.mixture.bins import Bins
from probewise.policies.auto.network.layers import Network
from probewise.policies.auto.possible_results import PossibleResults
from probewise.policies.fitting.platt import softmax

_SURPRISES = (2.0, 30.0)  # s, in the cautious vote and in the bold one
_HALF_WAY = 5.0  # known values, at which the trust is half-way from early to late
_LEAST_FAMILY_WEIGHT = 0.05
_LEAST_LOG = -60.0  # of a component's weight beside the best; so no label's weights are all zero


class VotingPlanner(GreedyPlanner):
    """Its shares were tuned for its table, and its stopping rule counts every known value.

    It fills its rounds more freely.
    """

    _markup = 0.0

    def _minds_rounds(self, offer: Offer) -> Flags:
        return np.ones(len(offer.open), bool)

    def _gain_shares(self) -> Floats:
        return self._arrays["gain_shares"]

    def _bought(self, belief: Belief, offer: Offer) -> Indices:
        return belief.counts.astype(np.intp)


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
        names = (f"network_{number}" for number in count())
        stored = takewhile(lambda name: f"{name}_inputs" in arrays, names)
        self._networks = [Network.stored_in(arrays, name) for name in stored]
        # A known value adds one row of this table, to all the base models at once.
        tables = [arrays["log_chances"], *(network.inputs for network in self._networks)]
        self._table = np.concatenate(tables, axis=1, dtype=np.float32)
        edges = np.cumsum([0, *(table.shape[1] for table in tables)]).tolist()
        self._components, *self._units = (slice(*pair) for pair in pairwise(edges))
        self._at_first = self._votes(np.zeros((1, edges[-1])))[0]

    def votes(self, cases: Batch) -> tuple[Floats, Floats]:
        """Return the (n, 2 M, C) changes in the votes, and the (n, K) weights of the components.

        All the cautious votes come first. The weights add up to 1 in each family of mixtures.
        """
        sums = np.zeros((len(cases), self._table.shape[1]))
        rows, attributes = (~np.isnan(cases.values)).nonzero()
        values, sides = cases.values[rows, attributes], cases.sides[rows, attributes]
        for at in np.flatnonzero(sides).tolist():
            allowed = self.bins.allowed_by(attributes[at], values[at], sides[at])
            sums[rows[at]] += self._row_for_bound(allowed)
        rows, columns = rows[sides == 0], self.bins.columns(attributes, values)[sides == 0]
        edges = rows.searchsorted(np.arange(len(cases) + 1)).tolist()
        for total, (start, end) in zip(sums, pairwise(edges), strict=True):
            total += self._table[columns[start:end]].sum(axis=0, dtype=float)
        votes, weights = self._votes(sums)
        return votes - self._at_first, weights

    def _row_for_bound(self, allowed: slice) -> Floats:
        """Build the table's row for a value that is only a bound.

        A mixture adds up the bins that the bound allows. A network gets their mean input.
        """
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
        votes = [-scale * np.log1p(surprise / scale) for scale in _SURPRISES]
        return np.concatenate(votes, axis=1), weights


class Votes:
    def __init__(self, arrays: Arrays) -> None:
        self._arrays, self._models = arrays, BaseModels(arrays)
        self._log_prior, self._trust = np.log(arrays["prior"]), arrays["trust"]
        self._by_label = arrays["component_labels"].argsort(kind="stable")
        self._label_sizes = np.bincount(arrays["component_labels"])
        self._label_firsts = self._label_sizes.cumsum() - self._label_sizes
        total_trust = self._trust.reshape(2 * len(_SURPRISES), -1).sum(axis=0)
        families = arrays["component_families"][self._by_label]
        self._family_weights = total_trust[families] + _LEAST_FAMILY_WEIGHT
        self.importance: Floats = arrays["importance"][self._by_label].astype(float)

    def belief(self, cases: Batch) -> Belief:
        (shifts, weights), known = self._models.votes(cases), ~np.isnan(cases.values)
        counts = known.sum(axis=1, keepdims=True)
        late = counts / (counts + _HALF_WAY)
        trust = (1 - late) * self._trust[0] + late * self._trust[1]
        scores = np.einsum("nm,nmc->nc", trust, shifts) + late * self._arrays["bias"]
        probabilities = softmax(self._log_prior + scores)
        weights = weights.take(self._by_label, axis=1) * self._family_weights
        scales = probabilities / np.add.reduceat(weights, self._label_firsts, axis=1)
        weights *= scales.repeat(self._label_sizes, axis=1)
        return Belief(probabilities, weights, counts[:, 0], np.zeros((len(cases), 0)))

    @cached_property
    def possible_results(self) -> PossibleResults:
        bins = self._models.bins
        firsts = outcome_firsts(bins, self._arrays["is_category"])
        chances = np.exp(self._arrays["log_chances"].T[self._by_label], dtype=float)
        return PossibleResults.whole(
            np.add.reduceat(bins.shares(chances), firsts, axis=1),
            np.bincount(bins.owner[firsts]),
            self._label_sizes,
        )

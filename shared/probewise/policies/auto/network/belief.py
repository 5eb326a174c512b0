"""The fitted network beside the mixture: the chance of each label, now and after a test."""

from functools import cached_property
from itertools import pairwise

import numpy as np

from probewise.deciding.arrays import Arrays, Floats, Indices
from probewise.deciding.batch import Batch
from probewise.policies.auto import constants
from probewise.policies.auto.belief import Belief, outcome_firsts
from probewise.policies.auto.mixture.belief import Mixture
from probewise.policies.auto.mixture.bins import Bins
from probewise.policies.auto.network.layers import Network
from probewise.policies.auto.possible_results import PossibleResults
from probewise.policies.fitting.platt import softmax

_TINY = 1e-100


class MixtureWithNetwork(Mixture):
    """A mixture whose chances of the labels are corrected by a network (Equation 11)."""

    def __init__(self, arrays: Arrays) -> None:
        super().__init__(arrays)
        network = Network.stored_in(arrays, "network")
        self._network_bins = Bins(arrays["network_cuts"])
        self._half_way, self._vote = float(arrays["half_way"]), float(arrays["mixtures_vote"])
        log_prior = np.log(arrays["prior"])
        # The network's share in Equation 11, and that equation's constant, go into its last layer.
        share, offset = 1 - self._vote, self._vote * (log_prior - _cautious(log_prior))
        self._network = network._replace(
            output=share * network.output,
            output_bias=share * network.output_bias + offset,
        )
        even = outcome_firsts(self.bins, arrays["is_category"])
        self._firsts = np.union1d(even, arrays["sharp_edges"])
        # A bound or an imagined result allows several of the mixture's bins. It is shown to the
        # network as the mean input of those bins, each counted by its share of all cases.
        self._shares = self.prior @ self._chances
        self._input_masses = arrays["bin_inputs"] * self._shares[:, None]
        self.importance: Floats = arrays["importance"].astype(float)

    def weights(self, cases: Batch) -> Floats:
        return self.belief(cases).weights

    def belief(self, cases: Batch) -> Belief:
        weights, (sums, counts) = super().weights(cases) + _TINY, self._shown(cases)
        of_mixture = self.by_label(weights)
        probabilities = self._pooled(of_mixture, sums, counts)
        weights *= (probabilities / of_mixture).repeat(self.label_sizes, axis=1)  # (12)
        return Belief(probabilities, weights, counts, sums)

    def after(self, belief: Belief, rows: Indices, outcomes: Indices, joint: Floats) -> Floats:
        """Correct m outcomes' (C, m) chances together with each label, by asking the network.

        Each outcome is imagined for one of the cases in `belief`, as `rows` say.
        """
        sums = belief.sums[rows] + self._outcome_inputs[outcomes]
        counts = belief.counts[rows] + 1
        chances = joint.sum(axis=0)
        corrected: Floats = self._pooled((joint / chances).T, sums, counts).T * chances
        return corrected

    @cached_property
    def possible_results(self) -> PossibleResults:
        table = np.add.reduceat(self._chances, self._firsts, axis=1)
        return PossibleResults.whole(
            table, np.bincount(self.bins.owner[self._firsts]), self.label_sizes
        )

    @cached_property
    def _outcome_inputs(self) -> Floats:
        shares = np.add.reduceat(self._shares, self._firsts)
        inputs: Floats = np.add.reduceat(self._input_masses, self._firsts) / shares[:, None]
        return inputs

    def _pooled(self, of_mixture: Floats, sums: Floats, counts: Floats) -> Floats:
        """Pool the mixture's (n, C) chances with the network's, for cases with `counts` values.

        The mixture is sound on a few values, and far too sure on many. So it gives way to the
        network, and keeps only a cautious vote.
        """
        early = np.log(of_mixture + _TINY)
        late = self._vote * _cautious(early) + self._network.scores(sums)
        lateness = (counts / (counts + self._half_way))[:, None]
        return softmax(early + lateness * (late - early))

    def _shown(self, cases: Batch) -> tuple[Floats, Floats]:
        """Add up the (n, H) inputs of each case's known values, and count those values.

        A bound counts for less the more cases it allows, and for nothing if it allows them all.
        """
        rows, attributes = (~np.isnan(cases.values)).nonzero()
        values, sides = cases.values[rows, attributes], cases.sides[rows, attributes]
        inputs = self._network.inputs[self._network_bins.columns(attributes, values)].astype(float)
        edges = rows.searchsorted(np.arange(len(cases) + 1))
        counts = np.subtract(edges[1:], edges[:-1], dtype=float)
        for at in sides.nonzero()[0].tolist():
            allowed = self.bins.allowed_by(attributes[at], values[at], sides[at])
            share = self._shares[allowed].sum()
            weakening = min(share**2, 1)
            counts[rows[at]] -= weakening
            inputs[at] = self._input_masses[allowed].sum(axis=0) * (1 - weakening) / share
        sums = np.zeros((len(cases), inputs.shape[1]))
        for total, (start, end) in zip(sums, pairwise(edges.tolist()), strict=True):
            inputs[start:end].sum(axis=0, out=total)
        return sums, counts


def _cautious(logs: Floats) -> Floats:
    """Squeeze the logs of chances, so that certainty counts for less."""
    squeezed: Floats = -constants.CAUTION * np.log1p(logs / -constants.CAUTION)
    return squeezed

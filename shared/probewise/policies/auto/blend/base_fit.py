"""Fits the blend's base models to one set of rows, and lays them out as arrays."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import rel_entr

from probewise.deciding.arrays import Arrays, Floats
from probewise.deciding.training_set import Training
from probewise.policies.auto import constants
from probewise.policies.auto.blend.belief import network_arrays
from probewise.policies.auto.blend.clusters import fit_clusters
from probewise.policies.auto.blend.components import Components
from probewise.policies.auto.blend.cuts import FineCuts, fit_fine_cuts
from probewise.policies.auto.blend.forest import Forest
from probewise.policies.auto.blend.network import Network
from probewise.policies.auto.blend.network_fit import NetworkTrainer
from probewise.policies.auto.mixture.binned_rows import BinnedRows
from probewise.policies.auto.mixture.completion import donor_rows
from probewise.policies.auto.mixture.ensemble import fit_ensemble, testing_of, worth_of
from probewise.policies.fitting.platt import softmax
from probewise.policies.fitting.selection import Testing
from probewise.progress import Progress, part_of, unreported

FAMILIES = ("ensemble", "clusters", "forest")
Family = list[Components]
"""Mixtures whose chances of each label are averaged."""


class BaseFit:
    def __init__(self, training: Training, cuts: FineCuts | None = None) -> None:
        problem, values, labels = training.problem, training.values, training.labels
        self._training, self._rng = training, np.random.default_rng(training.seed)
        testing = testing_of(training)

        self.cuts = cuts or fit_fine_cuts(training, testing.weights)
        self._as_tested = BinnedRows(problem, self.cuts.cuts, values, labels, testing)
        self.worth = worth_of(training.tariff, self._as_tested.information)
        if cuts is None and len(self.worth) > constants.MOST_ATTRIBUTES:
            kept = (-self.worth).argsort(kind="stable").argsort() < constants.MOST_ATTRIBUTES
            self.cuts = self.cuts.only(kept)
            self._as_tested = BinnedRows(problem, self.cuts.cuts, values, labels, testing)
        self.bins = self._as_tested.bins

    @cached_property
    def ensemble(self) -> Arrays:
        return fit_ensemble(self._training, self._as_tested, unreported)

    @cached_property
    def _values(self) -> Floats:
        """The values, with the cells that were not ordered filled in.

        Only the ensemble allows for such cells, so it fills them in.
        """
        training = self._training
        if training.not_ordered is None:
            return training.values
        return np.take_along_axis(training.values, donor_rows(self.ensemble, training), axis=0)

    @cached_property
    def _binned(self) -> BinnedRows:
        training = self._training
        if training.not_ordered is None:
            return self._as_tested
        complete = Testing.complete(*training.values.shape)
        return BinnedRows(training.problem, self.cuts.cuts, self._values, training.labels, complete)

    def family(self, name: str, progress: Progress) -> Family:
        if name == "clusters":
            return [fit_clusters(self._binned, self._rng, progress)]
        if name == "forest":
            forest, trees = Forest(self._binned), []
            for number in range(constants.TREES):
                trees.append(forest.fit_tree(self._rng))
                part_of(progress, number, constants.TREES)(1)
            return trees
        # Like the others, it has the labels' shares in the table, and not the stated ones.
        training, labels = self._training, self.ensemble["component_labels"]
        progress(1)
        weights = self.ensemble["weights"] * (training.counts / training.prior)[labels]
        return [Components(self.ensemble["chances"], weights / weights.sum(), labels)]

    def network(
        self, recipe: constants.NetworkRecipe, progress: Progress, start: Network | None = None
    ) -> Network:
        if start is None:
            return self._network_trainer.fit(recipe, self._rng, progress)
        return self._network_trainer.resume(start, recipe, self._rng, progress)

    @cached_property
    def _network_trainer(self) -> NetworkTrainer:
        return NetworkTrainer(self._binned, self._values, self.cuts.thresholds, self.worth)

    def importances(self, families: Sequence[Family], network: Network) -> list[Floats]:
        """Find, for each family, the (K, A) importance of the attributes to its components."""
        effects = self._effects(network)
        return [
            np.concatenate([self._importance(mixture, effects) for mixture in family])
            for family in families
        ]

    def arrays(
        self, families: Sequence[Family], importances: Sequence[Floats], networks: Sequence[Network]
    ) -> Arrays:
        """Lay out the base models as a model file holds them."""
        mixtures = [mixture for family in families for mixture in family]
        sizes = [len(mixture.weights) for mixture in mixtures]
        of_mixture = np.repeat(np.arange(len(families)), list(map(len, families)))
        chances, weights, labels = map(np.concatenate, zip(*mixtures, strict=True))
        arrays = {
            "cuts": self.cuts.cuts,
            "shares": self._binned.shares,  # (J,)
            "is_category": self._binned.is_category,  # (A,)
            "unobtainable": self._as_tested.unobtainable,  # (A,)
            "prior": self._training.prior,  # (C,)
            "log_chances": np.log(chances.T + 1e-12).astype(np.float16),  # (J, K)
            "weights": weights,  # (K,)
            "component_labels": labels,  # (K,)
            "component_mixtures": np.arange(len(mixtures)).repeat(sizes),  # (K,)
            "component_families": of_mixture.repeat(sizes),  # (K,)
            "importance": np.concatenate(importances).astype(np.float16),  # (K, A)
        }
        for number, network in enumerate(networks):
            arrays |= network_arrays(number, network)
        return arrays

    def _effects(self, network: Network) -> Floats:
        """(some rows, A) how far each value moves the network, when most others are known."""
        binned, rng = self._binned, np.random.default_rng(self._training.seed)
        columns, present = binned.columns[self._some_rows], binned.present[self._some_rows]
        known = rng.random(columns.shape) < rng.uniform(
            *constants.KNOWN_FOR_IMPORTANCE, (len(columns), 1)
        )
        sums = np.zeros((len(columns), network.inputs.shape[1]), network.inputs.dtype)
        for column, is_known in zip(columns.T, (known & present).T, strict=True):
            sums[is_known] += network.inputs[column[is_known]]
        before, effects = network.probabilities(sums) + 1e-9, np.zeros(columns.shape)
        flips = (np.where(known, -1, 1) * present).astype(np.float32)
        for at in np.flatnonzero(binned.bins.sizes > 1).tolist():
            after = network.probabilities(sums + flips[:, [at]] * network.inputs[columns[:, at]])
            after += 1e-9
            effects[:, at] = (rel_entr(before, after) + rel_entr(after, before)).sum(axis=1)
        return effects

    def _importance(self, mixture: Components, effects: Floats) -> Floats:
        """(K, A) each attribute's share of the effects on each component's rows."""
        fit = self._binned.hits[self._some_rows] @ np.log(mixture.chances.T + 1e-12)
        totals = softmax(fit + np.log(mixture.weights)).T @ effects
        totals += constants.IMPORTANCE_TO_ALL * effects.mean(axis=0)
        shares: Floats = totals / (totals.sum(axis=1, keepdims=True) + 1e-12)
        return shares

    @property
    def _some_rows(self) -> slice:
        return slice(None, None, len(self._training.labels) // constants.ROWS_FOR_IMPORTANCE + 1)

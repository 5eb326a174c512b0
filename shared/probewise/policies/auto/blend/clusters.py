"""Gaussian clusters of each label's rows. They classify whole rows, and draw new cases.

Unlike a component of the mixture, a cluster knows how its numbers go together. Clustering on all
the attributes also finds a gate, since each of its values gets a cluster.
"""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from probewise.deciding.arrays import Floats, Indices
from probewise.deciding.training_set import Training
from probewise.policies.auto import constants
from probewise.policies.auto.network.coding import Coding
from probewise.policies.fitting.platt import softmax


class Cluster(NamedTuple):
    """Some rows of one label, with the spread of their N numbers' levels."""

    label: int
    rows: Indices
    mean: Floats  # (N,)
    root: Floats  # (N, N) the Cholesky factor of the covariance
    log_chances: Floats  # of the values of all the categories


class Clusters:
    """Several clusterings of the same rows, from fine to coarse."""

    def __init__(self, coding: Coding, training: Training) -> None:
        rng = np.random.default_rng(training.seed)
        self._coding, self._training = coding, training
        self._is_number = ~coding.is_category & (coding.bins.sizes > 1)
        self._levels, self._categories = self._coded(coding.columns(training.values))
        scale = np.clip(constants.FEW_LABELS / len(training.counts), constants.FINEST, 1)
        self.each = [
            cluster
            for size in constants.CLUSTER_ROWS
            for cluster in self._described(self._groups(int(size * scale), rng))
        ]

    def probabilities(self, columns: Indices) -> Floats:
        """Give the (n, C) chances of the labels. Each cluster is a Student's t distribution."""
        levels, categories = (each.astype(np.float32) for each in self._coded(columns))
        logs = categories @ np.array([cluster.log_chances for cluster in self.each]).T
        power = (constants.DEGREES_OF_FREEDOM + levels.shape[1]) / 2
        for column, (_, rows, mean, root, _) in zip(logs.T, self.each, strict=True):
            whitening = np.linalg.inv(root).T.astype(np.float32)
            standard = (levels - mean.astype(np.float32)) @ whitening
            distances = np.einsum("na,na->n", standard, standard)
            column += np.log(len(rows)) - np.log(root.diagonal()).sum()
            column -= power * np.log1p(distances / constants.DEGREES_OF_FREEDOM)
        of_label = np.eye(len(self._training.counts))[[cluster.label for cluster in self.each]]
        chances: Floats = softmax(logs) @ of_label
        return chances

    def draw(self, count: int, weights: Floats, rng: np.random.Generator) -> tuple[Floats, Indices]:
        """Draw (count, A) new cases, and say which cluster each comes from.

        A case starts as a row of its cluster, chosen by the (n,) `weights`, and moves a random part
        of the way to a fresh draw. It keeps the row's empty cells.
        """
        table, sizes = self._training.values, np.array([weights[c.rows].sum() for c in self.each])
        # Where rows are few for their attributes, near copies would only repeat their accidents.
        plenty = len(table) / table.shape[1] / constants.ROWS_TO_STAY_NEAR
        least_fresh = max(1 - plenty**2, constants.LEAST_FRESH)
        counts, values, levels = rng.multinomial(count, sizes / sizes.sum()), [], []
        for size, (_, rows, mean, root, _) in zip(counts, self.each, strict=True):
            start = rng.choice(rows, size, p=weights[rows] / weights[rows].sum())
            fresh = rng.uniform(least_fresh, 1, (size, 1))
            noise = rng.normal(size=(size, len(mean))) @ root.T
            levels.append(
                mean + np.sqrt(1 - fresh**2) * (self._levels[start] - mean) + fresh * noise
            )
            others = np.take_along_axis(table, rng.choice(rows, (size, table.shape[1])), axis=0)
            is_swapped = (rng.random(others.shape) < fresh**2) & self._coding.is_category
            values.append(np.where(is_swapped, others, table[start]))
        drawn = np.concatenate(values)
        # Levels become values of the table by their rank, which keeps ties and heavy tails.
        for at, level in zip(
            np.flatnonzero(self._is_number), np.concatenate(levels).T, strict=True
        ):
            rows = np.flatnonzero(~np.isnan(drawn[:, at]))
            drawn[rows[level[rows].argsort()], at] = np.sort(drawn[rows, at])
        return drawn, np.arange(len(counts)).repeat(counts)

    def _coded(self, columns: Indices) -> tuple[Floats, Floats]:
        """Return the numbers' levels, and a column of 0 and 1 for each value of each category."""
        coding = self._coding
        categories = coding.hits(columns)[:, coding.is_category[coding.bins.owner]].toarray()
        return coding.levels[columns[:, self._is_number]], categories

    def _groups(self, size: int, rng: np.random.Generator) -> list[Indices]:
        """Divide each label's rows into groups of about `size`."""
        points, groups = np.hstack([self._levels, 2 * self._categories]), []
        for label, count in enumerate(self._training.counts):
            rows = np.flatnonzero(self._training.labels == label)
            found = np.zeros(count, np.intp)
            if (wanted := min(count // size, constants.MOST_CLUSTERS)) > 1 and points.size:
                mixture = GaussianMixture(
                    wanted,
                    covariance_type="diag",
                    reg_covar=constants.LEAST_CLUSTER_VARIANCE,
                    tol=1e-2,
                    random_state=int(rng.integers(2**31)),
                )
                some = rng.permutation(rows)[: constants.ROWS_FOR_CLUSTERING]
                with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                    found = mixture.fit(points[some]).predict(points[rows])
            groups += [rows[found == each] for each in np.unique(found)]
        return groups

    def _described(self, groups: list[Indices]) -> list[Cluster]:
        """Estimate each group's spread, with the help of the other groups."""
        means = np.array([self._levels[rows].mean(axis=0) for rows in groups])
        deviations = [self._levels[rows] - mean for rows, mean in zip(groups, means, strict=True)]
        within = np.concatenate(deviations)
        pooled = within.T @ within / len(within)
        pooled += constants.LEAST_CLUSTER_VARIANCE * np.eye(len(pooled))
        usual_mean = np.median(means, axis=0)
        usual_variance = np.median([each.var(axis=0) for each in deviations], axis=0) + 1e-3
        labels, pull, clusters = self._training.labels, constants.CLUSTER_TO_ALL, []
        counts = np.eye(len(self._training.counts))[labels].T @ self._categories
        of_label = (counts + pull * self._categories.mean(axis=0)) / (
            self._training.counts[:, None] + pull
        )
        for rows, mean, own in zip(groups, means, deviations, strict=True):
            covariance = (own.T @ own + pull * pooled) / (len(rows) + pull)
            variance = covariance.diagonal()
            # Most attributes say nothing about most clusters, and their own figures are then only
            # noise. They count as far as they beat the usual ones, by Schwarz's criterion.
            ratio, shift = variance / usual_variance, (mean - usual_mean) ** 2 / usual_variance
            differs = expit(len(rows) / 2 * (ratio + shift - 1 - np.log(ratio)) - np.log(len(rows)))
            deviation = np.sqrt(usual_variance + differs * (variance - usual_variance))
            label = int(labels[rows[0]])
            chances = (self._categories[rows].sum(axis=0) + pull * of_label[label]) / (
                len(rows) + pull
            )
            clusters.append(
                Cluster(
                    label,
                    rows,
                    usual_mean + differs * (mean - usual_mean),
                    deviation[:, None] * np.linalg.cholesky(_correlations(covariance, own)),
                    np.log(chances + 1e-6),
                )
            )
        return clusters


def _correlations(covariance: Floats, deviations: Floats) -> Floats:
    """Turn a covariance into correlations, shrunk as far as its (n, N) `deviations` call for.

    See O. Ledoit and M. Wolf, "A Well-Conditioned Estimator for Large-Dimensional Covariance
    Matrices".
    """
    scales = np.sqrt(covariance.diagonal())
    shrinkage = ledoit_wolf_shrinkage(deviations / scales) if min(deviations.shape) > 1 else 1
    shrinkage = np.clip(shrinkage, constants.LEAST_SHRINKAGE, 1)
    correlations: Floats = (1 - shrinkage) * covariance / np.outer(scales, scales)
    np.fill_diagonal(correlations, 1)
    return correlations


def clusters_of(coding: Coding, training: Training) -> Clusters:
    return training.once("clusters", lambda: Clusters(coding, training))

"""Class-weighted support vector machines, tuned by five-fold cross-validation."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from probewise.deciding.arrays import Arrays, Flags, Floats, Indices
from probewise.deciding.folds import stratified_folds, stratified_sample
from probewise.deciding.training_set import Training
from probewise.policies.fitting.features import Features, fit_features
from probewise.policies.fitting.platt import (
    fit_platt,
    one_against_rest,
    platt_probabilities,
    top_label,
)

_MOST_ROWS = 5_000  # LIBSVM's time grows with the square of the rows, or faster
_MOST_FOR_LIBSVM = (
    2_500,
    140_000,
)  # rows and cells; a larger table's linear machines are LIBLINEAR's
_MOST_ITERATIONS = 200_000


def fit_svm(training: Training, grid: Sequence[Mapping[str, Any]]) -> Arrays:
    """Fit the SVM of least held-out error cost among `grid`, which holds arguments of `SVC`.

    A `gamma` of the RBF kernel is a multiple of one over the features' total variance.
    """
    return training.once(repr(grid), lambda: _fit_svm(training, grid))


def _fit_svm(training: Training, grid: Sequence[Mapping[str, Any]]) -> Arrays:
    encoding = fit_features(training, "range")
    linear = grid[0]["kernel"] == "linear"
    rows = stratified_sample(training.labels, _MOST_ROWS, training.seed)
    everything = Features(encoding).of(training.values)
    features, labels = everything[rows], training.labels[rows]
    targets = one_against_rest(training.labels, len(training.counts))
    loss = training.tariff.loss
    stakes = (loss.sum(axis=1) - loss.diagonal())[training.labels] * training.weights
    stakes = np.maximum(stakes / (stakes.mean() or 1), 1e-3)
    prevalent = (training.prior / np.bincount(labels) * len(labels))[labels]
    variance = features.var(axis=0).sum() or 1.0
    grid = [{**o, "gamma": o["gamma"] / variance} if o["kernel"] == "rbf" else o for o in grid]

    most_rows, most_cells = _MOST_FOR_LIBSVM
    if linear and (len(everything) > most_rows or everything.size > most_cells):
        grid = [{"C": options["C"]} for options in grid]

    trials: list[tuple[float, Floats, Mapping[str, Any]]] = []
    folds = stratified_folds(labels, 5, training.seed)
    for options in grid:
        scores = np.empty(targets[rows].shape)
        for done, (fit, held) in enumerate(folds):
            training.progress((len(trials) + done / len(folds)) / (len(grid) + 1))
            machines = _machines(options, features[fit], targets[rows[fit]], stakes[rows[fit]])
            scores[held] = np.column_stack([m.decision_function(features[held]) for m in machines])
        cost = float((loss[labels, top_label(scores)] @ prevalent).round(6))
        trials.append((cost, scores, options))
    _, scores, options = min(trials, key=lambda trial: trial[0])
    sigmoid = fit_platt(scores, targets[rows], prevalent)

    if linear:  # its solver can take all the rows
        machines = _machines(options, everything, targets, stakes)
        learned = {"weights": np.column_stack([machine.coef_[0] for machine in machines])}
    else:
        machines = _machines(options, features, targets[rows], stakes[rows])
        support = np.unique(np.concatenate([machine.support_ for machine in machines]))
        duals = np.zeros((len(support), len(machines)))
        for head, machine in enumerate(machines):
            duals[support.searchsorted(machine.support_), head] = machine.dual_coef_[0]
        shape = "degree" if options["kernel"] == "poly" else "gamma"
        learned = {"support": features[support], "duals": duals, shape: np.array(options[shape])}
    bias = np.array([machine.intercept_[0] for machine in machines])
    return {**encoding, **learned, "bias": bias, "sigmoid": sigmoid}


def _machines(
    options: Mapping[str, Any], features: Floats, targets: Flags, stakes: Floats
) -> list[Any]:
    """Fit one machine for each target.

    Options without a kernel are for LIBLINEAR, whose time grows in line with the table.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import SVC, LinearSVC

    def machine() -> Any:
        if "kernel" not in options:
            return LinearSVC(C=options["C"], dual=False)
        return SVC(**{"gamma": 1.0, "coef0": 1.0, "max_iter": _MOST_ITERATIONS, **options})

    with warnings.catch_warnings():
        # A machine that stops early is still a classifier, and cross-validation judges it.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return [machine().fit(features, target, sample_weight=stakes) for target in targets.T]


class Svm:
    """A trained machine, or any linear classifier, as arrays."""

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self.features = Features(arrays)

    def scores(self, values: Floats) -> Floats:
        """Compute (n, H) decision values of (n, A) values.

        The mean stands in for what is unknown.
        """
        arrays, features = self._arrays, self.features.of(values)
        if "weights" in arrays:
            scores: Floats = features @ arrays["weights"] + arrays["bias"]
        else:
            scores = self.kernel(features, arrays["support"]) @ arrays["duals"] + arrays["bias"]
        return scores

    def belief(self, values: Floats) -> tuple[Indices, Floats]:
        """Return the (n,) labels and the (n, C) probabilities."""
        scores = self.scores(values)
        return top_label(scores), platt_probabilities(scores, self._arrays["sigmoid"])

    def kernel(self, left: Floats, right: Floats) -> Floats:
        products = left @ right.T
        if "degree" in self._arrays:
            raised: Floats = (products.clip(-1e20, 1e20) + 1) ** int(self._arrays["degree"])
            return raised
        if "gamma" not in self._arrays:
            return products
        distances = (left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1) - 2 * products
        decayed: Floats = np.exp(-self._arrays["gamma"] * np.maximum(distances, 0))
        return decayed

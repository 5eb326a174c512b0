"""Fits how far each base model is trusted (Equation 11), by likelihood on held-out rows."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from probewise.learn.auto import constants
from probewise.learn.auto.blend.belief import blended, lateness
from probewise.learn.batch import Floats, Indices


class States(NamedTuple):
    """Held-out cases at moments when part of their values were known."""

    shifts: Floats  # (n, M, C) as in `Votes`
    known: Indices  # (n,)
    labels: Indices  # (n,)
    weights: Floats  # (n,) adding up to about 1 for each case


def fit_trust(states: States, label_shares: Floats) -> tuple[Floats, Floats]:
    """The (2, M) trust in each model, early and late, and a (C,) bias for each label."""
    shifts, known, labels, weights = states
    models, late = shifts.shape[1], lateness(known)
    targets, phases = np.eye(len(label_shares))[labels], np.hstack([1 - late, late])
    start = np.concatenate([np.full(2 * models, 1 / models), np.zeros(len(label_shares))])
    pull = np.where(np.arange(len(start)) < 2 * models, *constants.TRUST_AND_BIAS_PULLS)

    def unpacked(parameters: Floats) -> tuple[Floats, Floats]:
        return parameters[: 2 * models].reshape(2, models), parameters[2 * models :]

    def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        scores = np.log(label_shares) + blended(shifts, known, *unpacked(parameters))
        logs = log_softmax(scores, axis=1)
        slopes = (np.exp(logs) - targets) * weights[:, None]
        by_trust = phases.T @ np.einsum("nc,nmc->nm", slopes, shifts)
        gradient = np.concatenate([by_trust.ravel(), (late * slopes).sum(axis=0)])
        away = parameters - start
        return pull @ away**2 - weights @ (logs * targets).sum(axis=1), gradient + 2 * pull * away

    bounds = [(0, None)] * 2 * models + [(None, None)] * len(label_shares)
    found = minimize(loss_and_gradient, start, jac=True, bounds=bounds, options={"maxiter": 40})
    return unpacked(found.x)

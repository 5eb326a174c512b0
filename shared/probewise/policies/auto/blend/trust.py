"""Fits how far each base model is trusted (Equation 11), by likelihood on held-out rows."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.special import log_softmax

from probewise.deciding.arrays import Floats, Indices
from probewise.policies.auto import constants
from probewise.policies.auto.blend.belief import blended, lateness


class States(NamedTuple):
    """Held-out cases at moments when part of their values were known."""

    shifts: Floats  # (n, votes, C) as in `Votes`
    known: Indices  # (n,)
    labels: Indices  # (n,)
    weights: Floats  # (n,) adding up to about 1 for each case

    def with_those_of(self, other: "States", rows: slice) -> "States":
        parts: list[Any] = [np.concatenate([a, b[rows]]) for a, b in zip(self, other, strict=True)]
        return States(*parts)


def fit_trust(states: States, label_shares: Floats) -> tuple[Floats, Floats]:
    """Fit the (2, votes) trust in each vote, early and late, and a (C,) bias for each label."""
    shifts, known, labels, weights = states
    votes, late = shifts.shape[1], lateness(known)
    targets, phases = np.eye(len(label_shares))[labels], np.hstack([1 - late, late])
    start = np.concatenate([np.full(2 * votes, 1 / votes), np.zeros(len(label_shares))])
    # A few rows can tell how sure the blend should be, but hardly which model is best.
    to_equal, to_usual_total, to_no_bias = constants.TRUST_PULLS
    mean = np.full((votes, votes), 1 / votes)
    of_phase = to_equal * (np.eye(votes) - mean) + to_usual_total * mean
    pull = block_diag(of_phase, of_phase, to_no_bias * np.eye(len(label_shares)))

    def unpacked(parameters: Floats) -> tuple[Floats, Floats]:
        return parameters[: 2 * votes].reshape(2, votes), parameters[2 * votes :]

    def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        scores = np.log(label_shares) + blended(shifts, known, *unpacked(parameters))
        logs = log_softmax(scores, axis=1)
        slopes = (np.exp(logs) - targets) * weights[:, None]
        by_trust = phases.T @ np.einsum("nc,nmc->nm", slopes, shifts)
        gradient = np.concatenate([by_trust.ravel(), (late * slopes).sum(axis=0)])
        away = parameters - start
        loss = away @ pull @ away - weights @ (logs * targets).sum(axis=1)
        return loss, gradient + 2 * pull @ away

    bounds = [(0, None)] * 2 * votes + [(None, None)] * len(label_shares)
    found = minimize(loss_and_gradient, start, jac=True, bounds=bounds, options={"maxiter": 40})
    return unpacked(found.x)

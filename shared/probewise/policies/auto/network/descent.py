"""Trains a network on cases of which a part is hidden at every step (Equation 10).

scikit-learn's network can neither hide values anew at each step nor drop whole inputs by a penalty.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from probewise.deciding.arrays import Floats, Indices, Singles
from probewise.policies.auto import constants
from probewise.policies.auto.network.coding import Coding
from probewise.policies.auto.network.layers import Network
from probewise.policies.auto.network.masks import Masks
from probewise.progress import Progress


class Learner:
    """A network in training. Each call of `learn` goes on from the last."""

    def __init__(self, coding: Coding, label_shares: Floats, rng: np.random.Generator) -> None:
        self._coding, self._rng = coding, rng
        labels = len(label_shares)
        width = int(np.clip(constants.WIDTH_PER_ROOT * round(labels**0.5), *constants.WIDTHS))
        sizes = [len(coding.owner), width, width, labels]
        self._weights = [
            (rng.normal(size=(inputs, units)) * scale / np.sqrt(inputs or 1)).astype(np.float32)
            for (inputs, units), scale in zip(
                pairwise(sizes), constants.INITIAL_SCALES, strict=True
            )
        ]
        self._biases = [np.zeros(units, np.float32) for units in sizes[1:]]
        self._biases[-1] += np.log(label_shares)

    def learn(
        self, columns: Indices, targets: Floats, masks: Masks, steps: int, progress: Progress
    ) -> Network:
        """Learn the (n, C) `targets` of cases by gradient descent, and return the network."""
        weights, biases = self._weights, self._biases
        features, wanted = self._coding.features(columns), targets.astype(np.float32)
        optimiser = _Adam([*weights, *biases])
        penalty = (constants.NETWORK_ROWS / len(columns)) ** 0.5
        for step in range(1, steps + 1):
            rows, known = masks.batch(self._rng)
            shown = features[rows] * known.take(self._coding.owner, axis=1)
            rate = constants.RATE * min(step / constants.WARM_UP, 1) * (1 - step / steps)
            optimiser.step(gradients(weights, biases, shown, wanted[rows]), rate)
            for layer in weights:
                layer *= max(1 - rate * constants.DECAY * penalty, 0)
            # This shortens each input's weights, which takes a useless one to nothing.
            lengths = np.sqrt(np.einsum("fh,fh->f", weights[0], weights[0]))[:, None] + 1e-9
            weights[0] *= np.maximum(1 - rate * constants.LASSO * penalty / lengths, 0)
            if step % 100 == 0:
                progress(step / steps)
        inputs = self._coding.matrix[:-1] @ weights[0]
        layers: list[Any] = [inputs, biases[0], weights[1], biases[1], weights[2], biases[2]]
        return Network(*(each.copy() for each in layers))


def gradients(
    weights: list[Singles], biases: list[Singles], features: Singles, targets: Singles
) -> list[Singles]:
    """Compute the gradients of the mean log loss: each layer's weights, then each one's biases."""
    first = np.maximum(features @ weights[0] + biases[0], 0)
    second = np.maximum(first @ weights[1] + biases[1], 0)
    scores = second @ weights[2] + biases[2]
    # The floor keeps out subnormal numbers, with which the processor is many times slower.
    odds = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -25))
    at_output = (odds / odds.sum(axis=1, keepdims=True) - targets) / len(targets)
    at_second = at_output @ weights[2].T * (second > 0)
    at_first = at_second @ weights[1].T * (first > 0)
    layers = list(zip((features, first, second), (at_first, at_second, at_output), strict=True))
    return [inputs.T @ slope for inputs, slope in layers] + [slope.sum(0) for _, slope in layers]


class _Adam:
    """The optimiser of D. Kingma and J. Ba, "Adam: A Method for Stochastic Optimization"."""

    def __init__(self, parameters: list[Singles]) -> None:
        self._states = [(each, np.zeros_like(each), np.zeros_like(each)) for each in parameters]
        self._steps = 0

    def step(self, slopes: list[Singles], rate: float) -> None:
        self._steps += 1
        fast, slow = constants.MOMENTA
        # The moments are kept as sums, and this makes means of them.
        rate *= ((1 - slow**self._steps) / (1 - slow)) ** 0.5 * (1 - fast) / (1 - fast**self._steps)
        for (parameter, mean, square), slope in zip(self._states, slopes, strict=True):
            slope += 1e-12  # or the moments of a dead unit would decay into subnormal numbers
            mean *= fast
            mean += slope
            square *= slow
            square += np.square(slope, out=slope)
            parameter -= rate * mean / (np.sqrt(square) + 1e-6)

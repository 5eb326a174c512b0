"""Trains networks on rows of which a random part is hidden at every step (Equation 10).

scikit-learn's network can neither hide values anew at each step nor drop whole inputs by a penalty.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit, ndtri

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.policies.auto import constants
from probewise.policies.auto.blend.network import Network
from probewise.policies.auto.constants import NetworkRecipe
from probewise.policies.auto.mixture.binned_rows import BinnedRows
from probewise.progress import Progress

Singles = NDArray[np.float32]  # training takes half the time in single precision
_MASKS = 16_384  # drawn beforehand, since that takes as long as a step


def draw_known(worth: Floats, size: int, rng: np.random.Generator) -> Flags:
    """Draw which (size, A) values cases have: from few to all, more often those of high `worth`."""
    levels = rng.normal(*constants.KNOWN_LOG_ODDS, size=(size, 1))
    levels[rng.random(size) < constants.FULLY_KNOWN] = np.inf
    chances = expit((levels + np.log(worth) - np.log(worth).mean()).astype(np.float32))
    known: Flags = rng.random(chances.shape, np.float32) < chances
    return known


class NetworkTrainer:
    def __init__(
        self, binned: BinnedRows, values: Floats, thresholds: list[Indices], worth: Floats
    ) -> None:
        codings = [
            _coding(binned, at, values[:, at], thresholds[at]) for at in range(len(thresholds))
        ]
        self._coding = sparse.block_diag(codings).toarray().astype(np.float32)  # (J, features)
        self._owner = np.repeat(np.arange(len(codings)), [each.shape[1] for each in codings])
        self._features = binned.hits.astype(np.float32) @ self._coding
        self._targets = np.eye(binned.label_count, dtype=np.float32)[binned.labels]
        self._worth = worth

    def fit(self, recipe: NetworkRecipe, rng: np.random.Generator, progress: Progress) -> Network:
        sizes = [self._features.shape[1], recipe.width, recipe.width, self._targets.shape[1]]
        parts = []
        for (inputs, units), scale in zip(pairwise(sizes), constants.INITIAL_SCALES, strict=True):
            parts += [rng.normal(size=(inputs, units)) * scale / np.sqrt(inputs), np.zeros(units)]
        parts[-1] += np.log(self._targets.mean(axis=0))
        return self._descend(parts, recipe, rng, progress)

    def resume(
        self, network: Network, recipe: NetworkRecipe, rng: np.random.Generator, progress: Progress
    ) -> Network:
        """Train on for a while from a network that was fitted to other rows, in the same bins."""
        first = np.linalg.lstsq(self._coding, network.inputs, rcond=1e-3)[0]
        share = constants.RESUMED_SHARE
        shorter = recipe._replace(epochs=recipe.epochs * share, work=recipe.work * share)
        return self._descend([first, *network[1:]], shorter, rng, progress)

    def _descend(
        self, start: list[Any], recipe: NetworkRecipe, rng: np.random.Generator, progress: Progress
    ) -> Network:
        """Train a network by gradient descent.

        `start` has each layer's weights and biases in turn.
        """
        parts, rows = [part.astype(np.float32) for part in start], len(self._features)
        weights, biases = parts[::2], parts[1::2]
        optimiser = _Adam([*weights, *biases])
        steps = _steps(recipe, rows, sum(layer.size for layer in weights))
        penalty = (constants.NETWORK_ROWS / rows) ** 0.5
        masks = draw_known(self._worth, _MASKS, rng).take(self._owner, axis=1).astype(np.float32)
        for step in range(1, steps + 1):
            batch = rng.integers(rows, size=constants.BATCH)
            known = masks[rng.integers(_MASKS - constants.BATCH) :][: constants.BATCH]
            rate = recipe.rate * min(step / constants.WARM_UP, 1) * (1 - step / steps)
            optimiser.step(
                gradients(weights, biases, self._features[batch] * known, self._targets[batch]),
                rate,
            )
            for layer in weights:
                layer *= max(1 - rate * recipe.decay * penalty, 0)
            if recipe.lasso:  # shortens each input's weights, which takes a useless one to nothing
                lengths = np.linalg.norm(weights[0], axis=1, keepdims=True) + 1e-9
                weights[0] *= np.maximum(1 - rate * recipe.lasso * penalty / lengths, 0)
            if step % 100 == 0:
                progress(step / steps)
        return Network(self._coding @ parts[0], *parts[1:])


def _steps(recipe: NetworkRecipe, rows: int, weights: int) -> int:
    """Choose the number of training steps.

    It is bounded by arithmetic and not by the clock, so that a seed gives the same model anywhere.
    """
    work = recipe.work * (rows / constants.NETWORK_ROWS) ** constants.WORK_POWER
    affordable = work / (weights + constants.WORK_PER_STEP)
    return max(int(min(recipe.epochs * rows / constants.BATCH, affordable)), 2 * constants.WARM_UP)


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


def _coding(binned: BinnedRows, attribute: int, column: Floats, thresholds: Indices) -> Floats:
    """(bins, features) of one attribute.

    An unknown value has zero in every feature.

    A number has a constant, its size, a step at each sharp threshold, and a few bumps along its
    range.
    """
    span, size = binned.bins.span(attribute), binned.bins.sizes[attribute]
    if binned.is_category[attribute] or size <= constants.MOST_BINS_CODED_APART:
        return np.eye(size) if size > 1 else np.zeros((1, 0))
    present, by_rank = binned.present[:, attribute], binned.normal_scores[2][span]
    values = column[present] / np.abs(column[present]).max()  # so that no square overflows
    standard = (values - values.mean()) / (values.std() or 1)
    standard = standard.clip(-constants.MOST_DEVIATIONS, constants.MOST_DEVIATIONS)
    in_bin = binned.columns[present, attribute] - span.start
    by_value = np.bincount(in_bin, standard, size) / np.bincount(in_bin, minlength=size).clip(1)
    steps = (np.arange(size)[:, None] > thresholds).astype(float)
    centres = constants.BUMP_SPREAD * ndtri((np.arange(constants.BUMPS) + 0.5) / constants.BUMPS)
    bumps = np.exp(-(((by_rank[:, None] - centres) / constants.BUMP_WIDTH) ** 2))
    level = (by_rank + by_value) / 2
    return np.column_stack(
        [
            np.full(size, constants.KNOWN_INPUT),
            level,
            steps - binned.shares[span] @ steps,
            constants.BUMP_HEIGHT * bumps,
        ]
    )

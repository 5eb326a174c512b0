"""A fitted neural network: the chance of each label from any set of known values."""

from typing import NamedTuple

import numpy as np

from probewise.deciding.arrays import Arrays, Floats
from probewise.policies.fitting.platt import softmax


class Network(NamedTuple):
    """A network with two hidden layers of H rectified units.

    The input is the bin of each known value.
    """

    inputs: Floats  # (J, H) what each bin adds to the first layer
    first_bias: Floats  # (H,)
    second: Floats  # (H, H)
    second_bias: Floats  # (H,)
    output: Floats  # (H, C)
    output_bias: Floats  # (C,)

    @classmethod
    def stored_in(cls, arrays: Arrays, name: str) -> "Network":
        """Read a network from a model's arrays. Its large first layer keeps its precision."""
        inputs, *rest = (arrays[f"{name}_{field}"] for field in cls._fields)
        return cls(inputs, *(array.astype(float) for array in rest))

    def as_arrays(self, name: str) -> Arrays:
        return {f"{name}_{field}": array for field, array in self._asdict().items()}

    def scores(self, summed_inputs: Floats) -> Floats:
        """Compute (n, C) logits from the (n, H) sums of `inputs` over each case's bins."""
        first = np.maximum(summed_inputs + self.first_bias, 0)
        second = first @ self.second
        second += self.second_bias
        np.maximum(second, 0, out=second)
        scores: Floats = second @ self.output + self.output_bias
        return scores

    def probabilities(self, summed_inputs: Floats) -> Floats:
        return softmax(self.scores(summed_inputs))

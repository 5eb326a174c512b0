"""A fitted neural network: the chance of each label from any set of known values."""

from typing import NamedTuple

import numpy as np

from probewise.deciding.arrays import Floats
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

    def probabilities(self, summed_inputs: Floats) -> Floats:
        """Compute (n, C) probabilities from the (n, H) sums of `inputs` over each case's bins."""
        first = np.maximum(summed_inputs + self.first_bias, 0)
        second = np.maximum(first @ self.second + self.second_bias, 0)
        return softmax(second @ self.output + self.output_bias)

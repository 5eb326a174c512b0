"""Names for the types of NumPy array that the product passes around."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Singles = NDArray[np.float32]  # where half the precision saves half the time
Indices = NDArray[np.intp]
Rows = Indices | slice

Arrays = Mapping[str, NDArray[Any]]
"""All that a trained policy knows. Being arrays only, it is saved and loaded as it is."""

"""Generated panels of six readings. Any number of cases can be drawn, so true costs are known."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

Cases = tuple[pd.DataFrame, np.ndarray]
PRICES = [4, 4, 12, 8, 2, 3]
SHIFTS = (1.2, 1, 2, 1.6, 0.8, 0.4)


def shared_factor(
    size: int, rng: np.random.Generator, shifts: Sequence[float] = SHIFTS, share: float = 0.2
) -> Cases:
    """The readings share a factor. The `share` who are positive are higher on each."""
    y = (rng.random(size) < share).astype(int)
    noise = 0.6 * rng.normal(size=(size, 1)) + 0.8 * rng.normal(size=(size, 6))
    return pd.DataFrame(noise + y[:, None] * np.array(shifts)).add_prefix("x"), y


def line(size: int, rng: np.random.Generator) -> Cases:
    """The readings have limits. A unit that breaks one is positive."""
    X = pd.DataFrame(0.5 * rng.normal(size=(size, 1)) + 0.87 * rng.normal(size=(size, 6)))
    X = (X - [2.2, 2.5, 1.9, 2.5, 1.3, 2.5]).add_prefix("x")
    return X, (X > 0).any(axis=1).to_numpy(int)


def three_labels(size: int, rng: np.random.Generator) -> Cases:
    """Label 1 shows in the first three readings, and label 2 in the last four."""
    y = rng.choice(3, size, p=[0.6, 0.2, 0.2])
    shifts = np.array([[0] * 6, [1, 1.2, 2, 0, 0, 0], [0, 0, 1, 2, 1, 0.8]])
    return pd.DataFrame(rng.normal(size=(size, 6)) + shifts[y]).add_prefix("x"), y

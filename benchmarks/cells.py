"""The large tables, each with its split, prices and error costs."""

import warnings
from pathlib import Path

import numpy as np

from benchmarks.generated import GENERATED
from benchmarks.runs import RESULTS
from benchmarks.tables import Table, load_large

SCALES = (0.01, 0.1)


class Cell:
    """One table at one scale of prices."""

    def __init__(self, folder: Path, name: str, scale: float, seed: int) -> None:
        warnings.simplefilter("ignore", UserWarning)  # about the tables' far-out values
        if name in GENERATED:
            table = Table(*GENERATED[name](np.random.default_rng(seed)), None, [])
        else:
            table = load_large(folder, name)
        self.X, self.X_new, self.y, self.y_new = table.halves(seed)
        self.prices, labels = table.random_prices(seed, scale), set(table.y.tolist())
        self.errors = {"pos": 600, "neg": 200} if len(labels) == 2 else dict.fromkeys(labels, 400)
        self.model_file = RESULTS / f"{name}-{scale:g}-{seed}.probewise"

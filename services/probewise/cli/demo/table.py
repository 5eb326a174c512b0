"""The demo's cases and prices.

The table is the Wisconsin diagnostic breast cancer set (W. Wolberg, W. N. Street and
O. Mangasarian), as bundled with scikit-learn. The prices and error costs are made up.
"""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

PROBLEM = "breast-cancer"
UNSEEN = 200
ERROR_COSTS = {"malignant": 600, "benign": 200}
_BY_SUMMARY = {"mean": 2.0, "error": 3.0, "worst": 4.0}
_SHAPE_WORDS = ("concav", "symmetry", "fractal")  # these need the contour traced, once per case


@dataclass
class Split:
    past: pd.DataFrame
    unseen: pd.DataFrame
    past_labels: pd.Series
    unseen_labels: pd.Series


def load() -> Split:
    bundle = load_breast_cancer(as_frame=True)
    frame = bundle.data.rename(columns=lambda name: name.replace(" ", "_"))
    frame.index = [f"S-{number:04d}" for number in range(1, len(frame) + 1)]
    labels = pd.Series(bundle.target_names[bundle.target], frame.index)
    return Split(
        *train_test_split(frame, labels, test_size=UNSEEN, stratify=labels, random_state=0)
    )


def illustrative_prices(attributes: list[str]) -> dict[str, Any]:
    tests = {
        name: {
            "price": next(price for word, price in _BY_SUMMARY.items() if word in name),
            "fees": ["contour_tracing"] if any(word in name for word in _SHAPE_WORDS) else [],
        }
        for name in attributes
    }
    return {"tests": tests, "fees": {"contour_tracing": 3.0}}

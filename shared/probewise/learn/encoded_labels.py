"""Recovers the labels that scikit-learn's `cross_val_predict` has replaced by 0, 1, ...

It does so when it is asked for probabilities, and numbers the labels in their sorted order. A
user's own numbers can be in any order, so the two must be told apart, and only the caller shows
which they are.
"""

import sys
from collections.abc import Collection
from traceback import walk_stack
from typing import Any

from numpy.typing import NDArray

from probewise.learn.values import category_text

_CALLER = "sklearn.model_selection._validation", "_fit_and_predict"


def label_names(classes: NDArray[Any], declared: Collection[Any]) -> list[str]:
    """The text of each of `classes`. `declared` are the labels that have an error cost."""
    are_positions = classes.dtype.kind == "i" and classes[0] >= 0 and classes[-1] < len(declared)
    if are_positions and _is_predicting_probabilities():
        in_order = _sorted(declared)
        return [category_text(in_order[position]) for position in classes]
    return [category_text(label) for label in classes]


def _is_predicting_probabilities() -> bool:
    return any(
        (frame.f_globals.get("__name__"), frame.f_code.co_name) == _CALLER
        and frame.f_locals.get("method") != "predict"
        for frame, _ in walk_stack(sys._getframe())  # noqa: SLF001
    )


def _sorted(labels: Collection[Any]) -> list[Any]:
    try:
        return sorted(labels, key=float)
    except ValueError:
        return sorted(labels, key=str)

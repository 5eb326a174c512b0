"""Reads the true labels that come with a table, as scikit-learn's `y`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probewise.deciding.arrays import Indices
from probewise.errors import InputError
from probewise.tables.frames import as_frame
from probewise.terms.problem import Problem


class Labels(NamedTuple):
    codes: Indices  # (n,) each row's position in `classes`
    classes: NDArray[Any]  # the sorted distinct labels, of the type that `y` had


def rows_for_problem(
    problem: Problem, X: Any, y: Any, classes: Sequence[Any] = ()
) -> tuple[pd.DataFrame, Indices]:
    """Return new cases under a trained problem's column names, and each one's label's position.

    `classes` are the problem's labels as they were in training.
    """
    frame = as_frame(X, list(problem.attributes))
    codes, distinct = read_labels(y, frame)
    positions = [
        classes.index(each) if each in classes else problem.labels.index(problem.label(each, "y"))
        for each in distinct.tolist()
    ]
    return frame, np.array(positions)[codes]


def read_labels(y: Any, frame: pd.DataFrame) -> Labels:
    """Check that `y` has one label for each row of `frame`, and number the labels."""
    if y is None:
        raise InputError("this requires y to be passed, but the target y is None")
    labels = np.asarray(y)
    if labels.shape not in ((len(frame),), (len(frame), 1)):
        raise InputError(f"y must hold one label for each of the {len(frame)} rows of X")
    labels = labels.ravel()
    if (missing := pd.isna(labels)).any():
        raise InputError(f"row {frame.index[missing.argmax()]} has no label")
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        raise InputError("y holds an infinite number")
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError:
        raise InputError("y mixes text and numbers") from None
    return Labels(codes, classes)

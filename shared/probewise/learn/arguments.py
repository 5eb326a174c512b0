"""Turns an estimator's arguments, and the X and y of a call, into a problem and labelled rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probewise.config.limits import enforce
from probewise.errors import InputError
from probewise.learn.batch import Indices
from probewise.learn.drafting import completed, declared_problem
from probewise.learn.frames import as_frame, has_names
from probewise.learn.problem import Problem
from probewise.learn.values import category_text
from probewise.wording import quoted

TERMS = (
    "error_costs",
    "budget",
    "round_cost",
    "max_rounds",
    "referral_cost",
    "prevalence",
    "max_miss",
    "confidence",
)
"""The arguments that outrank the fields of the same name in a problem file."""


class TrainingRows(NamedTuple):
    problem: Problem  # completed from the table
    frame: pd.DataFrame
    classes: NDArray[Any]  # the labels, of the type that y had
    labels: Indices  # each row's position in `classes`


def problem_from_arguments(arguments: Mapping[str, Any]) -> Problem:
    """The problem as far as the estimator's `get_params()` declare it."""
    terms = {name: arguments[name] for name in TERMS}
    return declared_problem(arguments["problem"], arguments["prices"], terms)


def training_rows(arguments: Mapping[str, Any], X: Any, y: Any) -> TrainingRows:
    declared = problem_from_arguments(arguments)
    frame = as_frame(X)
    enforce("max_attributes", frame.shape[1], "attributes")
    priced = declared.priced_attributes
    if len(priced) == frame.shape[1] and set(priced).isdisjoint(frame.columns):
        if not has_names(X):  # an array takes its column names from the price list
            frame = as_frame(X, priced)
        elif isinstance(arguments["prices"], list | tuple | np.ndarray):
            by_name = dict(zip(frame.columns, arguments["prices"], strict=True))
            declared = problem_from_arguments({**arguments, "prices": by_name})
    labels, classes = _label_codes(y, frame)
    enforce("max_labels", len(classes), "different labels")
    if len(classes) < 2:
        raise InputError(
            f"every row has the label {quoted(classes.tolist()[0])}; training needs more "
            "than one class"
        )
    problem = completed(declared, frame, [category_text(label) for label in classes])
    return TrainingRows(problem, frame, classes, labels)


def rows_for_problem(problem: Problem, X: Any, y: Any) -> tuple[pd.DataFrame, Indices]:
    """New cases under a trained problem's column names, and the position of each one's label."""
    frame = as_frame(X, list(problem.attributes))
    codes, distinct = _label_codes(y, frame)
    positions = [problem.labels.index(problem.label(label, "y")) for label in distinct]
    return frame, np.array(positions)[codes]


def _label_codes(y: Any, frame: pd.DataFrame) -> tuple[Indices, NDArray[Any]]:
    """Each row's position among the sorted distinct labels, and those labels."""
    labels = np.asarray(y)
    if labels.shape not in ((len(frame),), (len(frame), 1)):
        raise InputError(f"y must hold one label for each of the {len(frame)} rows of X")
    labels = labels.ravel()
    if (missing := pd.isna(labels)).any():
        raise InputError(f"row {frame.index[missing.argmax()]} has no label")
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError:
        raise InputError("y mixes text and numbers") from None
    return codes, classes

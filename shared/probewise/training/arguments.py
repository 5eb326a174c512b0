"""Turns an estimator's arguments, and the X and y of a call, into a problem and labelled rows."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probewise.config.caps import enforce
from probewise.deciding.arrays import Indices
from probewise.deciding.batch import Batch
from probewise.deciding.rules import broken_spec_limits
from probewise.errors import InputError
from probewise.tables.frames import as_frame, encode_frame, has_names
from probewise.tables.problem_file import declared_problem
from probewise.tables.spec_limits import spec_limits_given
from probewise.tables.stated_terms import StatedTerms, with_stated_terms
from probewise.terms.money import to_money
from probewise.terms.problem import Problem
from probewise.terms.values import category_text, folded
from probewise.training.drafting import completed
from probewise.wording import listed, quoted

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

_IN_ORDER = (list, tuple, np.ndarray)
_WITHOUT_LABELS = (Real, Decimal, *_IN_ORDER)


class TrainingRows(NamedTuple):
    problem: Problem  # completed from the table
    frame: pd.DataFrame
    classes: NDArray[Any]  # the labels, of the type that y had
    labels: Indices  # each row's position in `classes`


def problem_from_arguments(arguments: Mapping[str, Any]) -> Problem:
    """The problem as far as the estimator's `get_params()` declare it."""
    terms = {name: arguments[name] for name in TERMS}
    if isinstance(terms["error_costs"], _WITHOUT_LABELS):  # they wait for the labels
        terms["error_costs"] = None
    return declared_problem(arguments["problem"], arguments["prices"], terms)


def training_rows(arguments: Mapping[str, Any], X: Any, y: Any) -> TrainingRows:
    declared = problem_from_arguments(arguments)
    frame, stated = as_frame(X), StatedTerms.of(X)
    unpriced = [name for name in stated.about if name not in declared.priced_attributes]
    frame = frame.drop(columns=unpriced, errors="ignore") if unpriced else frame
    enforce("max_attributes", frame.shape[1], "attributes")
    priced = declared.priced_attributes
    if len(priced) == frame.shape[1] and set(priced).isdisjoint(frame.columns):
        if not has_names(X):
            frame = _named_after_prices(X, priced)
        elif isinstance(arguments["prices"], _IN_ORDER):
            arguments = {
                **arguments,
                "prices": dict(zip(frame.columns, arguments["prices"], strict=True)),
            }
            declared = problem_from_arguments(arguments)
    labels, classes = _label_codes(y, frame)
    enforce("max_labels", len(classes), "different labels")
    if len(classes) < 2:
        raise InputError(
            f"every row has the label {quoted(classes.tolist()[0])}; training needs more "
            "than one class"
        )
    names = [category_text(label) for label in classes]
    if isinstance(arguments["error_costs"], _WITHOUT_LABELS):
        costs = _costs_by_label(arguments["error_costs"], names)
        declared = problem_from_arguments({**arguments, "error_costs": costs})
    _refuse_renumbered(classes, declared)
    price_each = arguments["price_each"]
    declared = with_stated_terms(
        declared,
        frame,
        stated if len(classes) == 2 else stated.without_spec_limits(),
        spec_limits_given(arguments["limits"]),
        None if price_each is None else _price_each(price_each),
    )
    if declared.has_spec_limits and not declared.fail_label:
        draft = completed(declared.replaced(fail_label=names[0]), frame, names)
        declared = declared.replaced(fail_label=_fail_label(draft, frame, labels))
    return TrainingRows(completed(declared, frame, names), frame, classes, labels)


def _named_after_prices(X: Any, priced: Sequence[str]) -> pd.DataFrame:
    if len(priced) > 1:
        raise InputError(
            f"X has no column names, so nothing says which column is which of {listed(priced)}. "
            "Give a DataFrame, or give the prices as a list, in column order. In a Pipeline, keep "
            'the names with set_output(transform="pandas")'
        )
    return as_frame(X, priced)


def _costs_by_label(costs: Any, labels: Sequence[str]) -> dict[str, Any]:
    """Name the labels of one cost for all, or of costs that are given in the labels' order."""
    if not isinstance(costs, _IN_ORDER):
        return dict.fromkeys(labels, costs)
    if len(costs) != len(labels):
        raise InputError(
            f"has {len(costs)} entries, but the labels are {listed(labels)}", field="error_costs"
        )
    return {
        label: _costs_by_label(cost, labels) if isinstance(cost, _IN_ORDER) else cost
        for label, cost in zip(labels, costs, strict=True)
    }


def _refuse_renumbered(classes: NDArray[Any], declared: Problem) -> None:
    """Refuse costs by name for labels 0, 1, ..., since nothing says which number is which name."""
    positions = list(range(len(classes)))
    are_positions = classes.dtype.kind == "i" and classes.tolist() == positions
    if are_positions and declared.error_costs.keys() - set(map(str, positions)):
        raise InputError(
            f"y has the labels {listed(list(map(str, positions)))}, but the costs are for "
            f"{listed(declared.error_costs)}. VotingClassifier, StackingClassifier and "
            "cross_val_predict number the labels; give them the costs as a list, in the order of "
            "the sorted labels",
            field="error_costs",
        )


def _price_each(given: object) -> Decimal:
    try:
        return to_money(given)
    except InputError as error:
        raise InputError(error.message, field="price_each") from None


def _fail_label(problem: Problem, frame: pd.DataFrame, labels: Indices) -> str:
    """The one that is called so, or else that whose cases more often break a limit."""
    named = [label for label in problem.labels if folded(label) in ("fail", "failed")]
    if named:
        return named[0]
    values, sides, *_ = encode_frame(problem, frame)
    breaks = broken_spec_limits(problem, Batch.of_values(problem, values, sides)).any(axis=1)
    shares = np.bincount(labels, breaks) / np.bincount(labels)
    if shares[0] == shares[1]:
        raise InputError(
            "the table does not show which label a broken limit gives; name it in the problem file",
            field="fail_label",
        )
    return problem.labels[shares.argmax()]


def rows_for_problem(
    problem: Problem, X: Any, y: Any, classes: Sequence[Any] = ()
) -> tuple[pd.DataFrame, Indices]:
    """New cases under a trained problem's column names, and the position of each one's label.

    `classes` are the problem's labels as they were in training.
    """
    frame = as_frame(X, list(problem.attributes))
    codes, distinct = _label_codes(y, frame)
    positions = [
        classes.index(each) if each in classes else problem.labels.index(problem.label(each, "y"))
        for each in distinct.tolist()
    ]
    return frame, np.array(positions)[codes]


def _label_codes(y: Any, frame: pd.DataFrame) -> tuple[Indices, NDArray[Any]]:
    """Each row's position among the sorted distinct labels, and those labels."""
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
    return codes, classes

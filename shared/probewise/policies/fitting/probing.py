"""Asks a user's fitted classifier about rows that are pieced together from the training table."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from probewise.deciding.arrays import Floats, Indices
from probewise.deciding.training_set import Training
from probewise.errors import InputError
from probewise.terms.values import category_text
from probewise.wording import listed


def check_classifier(classifier: Any, training: Training) -> None:
    if not hasattr(classifier, "classes_"):
        raise InputError("must be a fitted scikit-learn classifier", field="classifier")
    own = [category_text(label) for label in classifier.classes_]
    if own != list(training.problem.labels):
        raise InputError(
            f"its classes are {listed(own)}, but the labels {listed(training.problem.labels)}",
            field="classifier",
        )


def ask(
    classifier: Any, method: str, training: Training, picks: Indices
) -> tuple[NDArray[Any], Floats]:
    """Call a classifier's `method` on pieced rows, and return its answers and the rows' values.

    `picks` (m, A) names each cell's source row.
    """
    table = pieced_together(training.source, picks)
    try:
        answers = getattr(classifier, method)(
            table if hasattr(classifier, "feature_names_in_") else table.to_numpy()
        )
    except (ValueError, AttributeError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"it cannot score the table: {cause}", field="classifier") from None
    return np.asarray(answers), np.take_along_axis(training.values, picks, axis=0)


def pieced_together(table: Any, picks: Indices) -> Any:
    """Build a DataFrame in the user's own terms, each of whose cells is from the row in `picks`."""
    import pandas as pd

    source = pd.DataFrame(table)
    return pd.DataFrame(
        {name: source.iloc[picks[:, i], i].array for i, name in enumerate(source.columns)}
    )


def spanning_picks(training: Training, size: int) -> Indices:
    """Pick complete rows whose columns are drawn apart, each going through its distinct values."""
    rng, columns = np.random.default_rng(training.seed), []
    for column in training.values.T:
        distinct, rows = np.unique(column, return_index=True)
        rows = rows if np.isnan(distinct).all() else rows[~np.isnan(distinct)]
        columns.append(rng.permutation(np.resize(rng.permutation(rows), size)))
    return np.column_stack(columns)


def own_rows(training: Training) -> Indices:
    return np.tile(np.arange(len(training.values))[:, None], training.values.shape[1])

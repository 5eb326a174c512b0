"""A user's DataFrame or array: what kind each column is, and its values as numbers."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probewise._wording import listed, quoted, validated
from probewise.config.limits import enforce
from probewise.errors import InputError
from probewise.learn.batch import Floats, encode_value
from probewise.learn.problem import Attribute, Problem
from probewise.learn.values import category_text, folded, read_number


def as_frame(table: Any, names: Sequence[str] | None = None) -> pd.DataFrame:
    """`table` with text column names. An array's columns are called `names`, or x0, x1, ..."""
    if not isinstance(table, pd.DataFrame):
        if hasattr(table, "columns") and hasattr(table, "to_numpy"):  # another library's frame
            table = pd.DataFrame({name: table[name].to_numpy() for name in table.columns})
        elif isinstance(table, list) and table and isinstance(table[0], dict):
            table = pd.DataFrame(table, columns=names)
        else:
            array = table if isinstance(table, np.ndarray) else np.array(table, dtype=object)
            if array.ndim != 2:
                raise InputError("X must be a dense table with one row per case")
            table = pd.DataFrame(array, copy=False)
    if not table.size:
        raise InputError(f"the table is empty: {table.shape[0]} rows, {table.shape[1]} columns")
    if has_names(table):
        columns = [str(name) for name in table.columns]
    elif names is None:
        columns = [f"x{index}" for index in range(table.shape[1])]
    elif len(names) == table.shape[1]:
        columns = list(names)
    else:
        raise InputError(f"X has {table.shape[1]} columns, but the model has {len(names)}")
    if twice := [name for name, count in Counter(columns).items() if count > 1]:
        raise InputError(f"more than one column is called {listed(twice)}")
    return table.set_axis(columns, axis=1)


def has_names(table: Any) -> bool:
    return any(isinstance(name, str) for name in getattr(table, "columns", ()))


def described(name: str, column: pd.Series, declared: Attribute) -> Attribute:
    """`declared`, with the kind and the categories that the column shows."""
    kind = declared.kind
    if declared.categories:
        kind = "category"
    elif declared.unit or declared.range:
        kind = "number"
    if (kind or _kind_of(column)) == "number":
        return declared.model_copy(update={"kind": "number"})
    counts = column.value_counts()
    seen = [(category_text(raw), count) for raw, count in counts.items() if count]
    spellings = commonest_spellings(pair for pair in seen if pair[0])
    spellings |= {folded(category): category for category in declared.categories}
    enforce(
        "max_categories",
        len(spellings),
        "different words for an attribute; leave out identifiers and free text",
        f"column {quoted(name)}",
    )
    categories = tuple(spellings[key] for key in sorted(spellings))
    return validated(
        Attribute,
        {**dict(declared), "kind": "category", "categories": categories},
        [f"column {quoted(name)}"],
    )


def commonest_spellings(counted: Iterable[tuple[str, int]]) -> dict[str, str]:
    """For each word, whatever its letter case, the spelling that is used most."""
    totals: Counter[str] = Counter()
    for text, count in counted:
        totals[text] += count
    return {folded(text): text for text in sorted(totals, key=lambda text: (totals[text], text))}


def _kind_of(column: pd.Series) -> str:
    if isinstance(column.dtype, pd.CategoricalDtype) or pd.api.types.is_bool_dtype(column):
        return "category"
    if pd.api.types.is_numeric_dtype(column):
        return "number"
    counts = column.value_counts()
    numbers = sum(count for raw, count in counts.items() if _is_number(raw))
    return "number" if 2 * numbers >= counts.sum() else "category"


def _is_number(raw: object) -> bool:
    try:
        read_number(raw)
    except InputError:
        return False
    return True


def encode_frame(problem: Problem, frame: pd.DataFrame) -> tuple[Floats, NDArray[np.int8]]:
    """The (n, A) values and sides of a `Batch`."""
    if absent := [name for name in problem.attributes if name not in frame.columns]:
        raise InputError(f"the table has no column {listed(absent)}; NaN stands for unknown")
    values = np.empty((len(frame), len(problem.attributes)))
    sides = np.zeros(values.shape, np.int8)
    for index, (name, attribute) in enumerate(problem.attributes.items()):
        column = frame[name]
        if attribute.kind == "number" and column.dtype.kind in "iuf":
            values[:, index] = column.to_numpy(dtype=float, na_value=np.nan)
            if not np.isinf(values[:, index]).any():
                continue
        codes, distinct = pd.factorize(column)
        encoded = np.zeros((len(distinct) + 1, 2))
        encoded[-1, 0] = np.nan  # pandas gives a missing value the code -1
        for code, raw in enumerate(distinct):
            blank = isinstance(raw, str) and not raw.strip()
            try:
                encoded[code] = encode_value(attribute, None if blank else raw)
            except InputError as error:
                row = frame.index[np.argmax(codes == code)]
                raise InputError(error.message, field=f"column {quoted(name)}, row {row}") from None
        values[:, index], sides[:, index] = encoded[codes].T
    return values, sides

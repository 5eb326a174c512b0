"""A user's DataFrame or array: what kind each column is, and its values as numbers."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probewise.config.caps import enforce
from probewise.deciding.arrays import Flags, Floats
from probewise.deciding.batch import encode_value
from probewise.errors import InputError
from probewise.terms.attribute import Attribute
from probewise.terms.blanks import NOT_ORDERED, UNOBTAINABLE, Blank, blank_meant
from probewise.terms.problem import Problem
from probewise.terms.values import category_text, folded, is_titre, read_number
from probewise.wording import listed, quoted, validated

_MOST_CODES = 10  # more different whole numbers than this are not codes for categories
_ALLELES = re.compile(r"(?:d?([a-z])\1)+d?")


def as_frame(table: Any, names: Sequence[str] | None = None) -> pd.DataFrame:
    """Return `table` as a DataFrame with text column names.

    An array's columns are called `names`, or x0, x1, ...
    """
    if not isinstance(table, pd.DataFrame):
        if hasattr(table, "columns") and hasattr(table, "to_numpy"):  # another library's frame
            table = pd.DataFrame({name: table[name].to_numpy() for name in table.columns})
        elif isinstance(table, list) and table and isinstance(table[0], dict):
            table = pd.DataFrame(table, columns=names)
        else:
            array = table if isinstance(table, np.ndarray) else np.array(table, dtype=object)
            if array.ndim != 2:
                raise InputError("X is sparse or flat. Reshape your data to a dense row per case.")
            table = pd.DataFrame(array, copy=False)
    if not table.size:
        raise InputError(f"the table is empty: {table.shape[0]} rows, {table.shape[1]} columns")
    if any(dtype.kind == "c" for dtype in table.dtypes):
        raise InputError("Complex data not supported")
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
    frame = table.set_axis(columns, axis=1)
    if "units" in frame.attrs:
        frame.attrs["units"] = _SharedUnits(frame.attrs["units"])
    return frame


class _SharedUnits(dict[str, str]):
    """Units by column. pandas would otherwise copy them all whenever it hands out one column."""

    def __deepcopy__(self, memo: object) -> "_SharedUnits":
        return self


def has_names(table: Any) -> bool:
    return any(isinstance(name, str) for name in getattr(table, "columns", ()))


def first_place(column: pd.Series, among: Any) -> str:
    """Name the first of the column's cells that `among` marks, for an error's field."""
    return f"row {column.index[np.argmax(among)]}, column {quoted(column.name)}"


def units_of(table: Any) -> dict[str, str]:
    """Map each column to the unit that `read_table` found for it."""
    return dict(getattr(table, "attrs", {}).get("units", {}))


def described(name: str, column: pd.Series, declared: Attribute, unit: str | None) -> Attribute:
    """Complete `declared` with the kind and the categories that the column shows.

    `unit` is the column's own.
    """
    kind = declared.kind
    passing = declared.limits.one_of if declared.limits else ()
    if declared.categories or passing:
        kind = "category"
    elif declared.unit or declared.range or declared.titre or (declared.limits and not kind):
        kind = "number"
    is_plain = column.dtype.kind in "iuf" and kind != "category"
    counts = {} if is_plain else {raw: n for raw, n in column.value_counts().items() if n}
    titre = declared.titre or _holds_titres(counts)
    if (kind or _kind_of(column, counts, titre)) == "number":
        found = {"kind": "number", "titre": titre, "unit": declared.unit or unit}
        return validated(Attribute, dict(declared) | found, [f"column {quoted(name)}"])
    seen = [(category_text(raw), count) for raw, count in counts.items()]
    key = category_key(declared.categories)
    spellings = commonest_spellings(
        ((text, count) for text, count in seen if not _blank_of(text, among_numbers=False)), key
    )
    spellings |= {key(category): category for category in (*passing, *declared.categories)}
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


def category_key(declared: Collection[str]) -> Callable[[str], str]:
    """Make the function that gives all spellings of one category the same text.

    Letter case counts among the `declared` categories that differ in nothing else. It also does in
    pairs of alleles, such as Aa or CcEe, unless they are declared.
    """
    counts = Counter(map(folded, set(declared)))

    def key(text: str) -> str:
        plain = folded(text)
        is_case_meant = counts[plain] > 1 or (not counts[plain] and _ALLELES.fullmatch(plain))
        return f"{plain} {text}" if is_case_meant else plain

    return key


def commonest_spellings(
    counted: Iterable[tuple[str, int]], key: Callable[[str], str] = folded
) -> dict[str, str]:
    """Find, for each word's `key`, the spelling that is used most."""
    totals: Counter[str] = Counter()
    for text, count in counted:
        totals[text] += count
    return {key(text): text for text in sorted(totals, key=lambda text: (totals[text], text))}


def are_measurements(numbers: Sequence[float]) -> bool:
    """Tell whether different `numbers` are no codes, because they are many or have decimals."""
    return len(numbers) > _MOST_CODES or any(number % 1 for number in numbers)


def holds_numbers(numbers: Sequence[float], cells: int, words: Sequence[int]) -> bool:
    """Tell whether a column is one of numbers.

    It goes by the column's different `numbers`, the `cells` that hold them, and how often each word
    occurs.

    It is if most cells are numbers. Words can also crowd out numbers that are plainly measurements.
    """
    return cells >= sum(words) or (are_measurements(numbers) and len(numbers) > len(words))


def _holds_titres(counts: Mapping[Any, int]) -> bool:
    """Tell whether a column holds titres.

    It does not if "1/2" is a slip among numbers, or stands beside ratios such as "3/4".
    """
    titres = sum(count for raw, count in counts.items() if is_titre(raw))
    others = {str(raw): count for raw, count in counts.items() if not is_titre(raw)}
    numbers = sum(count for text, count in others.items() if re.search(r"\d", text))
    return titres > numbers and not any(re.search(r"\d ?[:/] ?\d", text) for text in others)


def _kind_of(column: pd.Series, counts: Mapping[Any, int], titre: bool) -> str:
    if isinstance(column.dtype, pd.CategoricalDtype) or pd.api.types.is_bool_dtype(column):
        return "category"
    numbers, cells, words = [], 0, []
    for raw, count in counts.items():
        try:
            numbers.append(read_number(raw, titre=titre)[1])
            cells += count
        except InputError:
            if not _blank_of(raw, among_numbers=True):
                words.append(count)
    if not numbers:
        is_empty = all(_blank_of(raw, among_numbers=False) for raw in counts)
        return "number" if is_empty else "category"
    return "number" if holds_numbers(numbers, cells, words) else "category"


def _blank_of(raw: object, *, among_numbers: bool) -> Blank | None:
    if not isinstance(raw, str):
        return None
    return blank_meant(raw, among_numbers=among_numbers) if raw.strip() else NOT_ORDERED


class Cells(NamedTuple):
    """A table of n cases and A attributes, encoded."""

    values: Floats  # (n, A) as in a `Batch`
    sides: NDArray[np.int8]  # (n, A) as in a `Batch`
    empty: Flags  # (n, A) holds neither a value nor a word for a failure
    failed: Flags  # (n, A) holds a word for a failure


def encode_frame(problem: Problem, frame: pd.DataFrame) -> Cells:
    if absent := [name for name in problem.attributes if name not in frame.columns]:
        raise InputError(f"the table has no column {listed(absent)}; add it, even if it is blank")
    shape, units = (len(frame), len(problem.attributes)), units_of(frame)
    cells = Cells(np.empty(shape), *(np.zeros(shape, kind) for kind in (np.int8, bool, bool)))
    parts: list[NDArray[Any]] = [cells.values, cells.sides, cells.empty, cells.failed]
    for index, (name, attribute) in enumerate(problem.attributes.items()):
        if attribute.unit and units.get(name, attribute.unit) != attribute.unit:
            raise InputError(
                f"column {quoted(name)} is in {units[name]}, but the problem has {attribute.unit}; "
                "give read_table the problem, and it converts the values"
            )
        for part, encoded in zip(parts, encode_column(frame[name], attribute), strict=True):
            part[:, index] = encoded
    return cells


def encode_column(column: pd.Series, attribute: Attribute) -> Sequence[Any]:
    """Encode one column, as its share of each part of `Cells`."""
    is_number = attribute.kind == "number"
    if is_number and column.dtype.kind in "iuf":
        values = column.to_numpy(dtype=float, na_value=np.nan)
        if not np.isinf(values).any():
            return values, 0, np.isnan(values), False
    codes, distinct = pd.factorize(column)
    encoded = np.zeros((len(distinct) + 1, len(Cells._fields)))
    encoded[-1] = np.nan, 0, True, False  # pandas gives a missing value the code -1
    for code, raw in enumerate(distinct):
        is_category = isinstance(raw, str) and attribute.category_code(raw) is not None
        blank = None if is_category else _blank_of(raw, among_numbers=is_number)
        try:
            value, side = encode_value(attribute, None if blank else raw)
        except InputError as error:
            message = error.message
            if message.endswith("is not a number"):
                message += (
                    "; if it stands for no value, put NaN in its place, and if the column holds "
                    'categories, give it the dtype "category", or kind = "category" in the problem'
                )
            raise InputError(message, field=first_place(column, codes == code)) from None
        encoded[code] = value, side, blank == NOT_ORDERED, blank == UNOBTAINABLE
    return list(encoded[codes].T)

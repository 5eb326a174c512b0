"""Which cases a model has learned from, so that it is never judged on them.

Both marks are arrays of the model. A model of the first release has neither.
"""

import zlib
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from probewise.deciding.arrays import Arrays, Flags, Floats
from probewise.tables.last_case import LAST_CASE

_ROW_CHECKSUMS = "row_checksums"
_NEARLY_ALL_DISTINCT = 0.99


def provenance(values: Floats, last_case: str | None) -> Arrays:
    """Record which cases a model was trained on, as arrays for its file.

    A row leaves a checksum only if its values tell it apart: where rows with as many values often
    agree, a new case would too.
    """
    checksums, filled = _checksums(values), (~np.isnan(values)).sum(axis=1)
    kept = [
        distinct
        for count in np.unique(filled[filled > 0])
        if len(distinct := np.unique(checksums[filled == count]))
        >= _NEARLY_ALL_DISTINCT * (filled == count).sum()
    ]
    arrays = {_ROW_CHECKSUMS: np.sort(np.concatenate([np.zeros(0, np.uint32), *kept]))}
    if last_case:
        return {**arrays, LAST_CASE: np.frombuffer(UUID(last_case).bytes, np.uint8)}
    return arrays


def with_rows(arrays: Arrays, values: Floats) -> Arrays:
    """Return a model's arrays as if it had been trained on just the rows in `values`."""
    return {**arrays, **provenance(values, None)}


def has_provenance(arrays: Arrays) -> bool:
    return _ROW_CHECKSUMS in arrays


def rows_recorded(arrays: Arrays) -> int:
    """Count the training rows that a model can recognise."""
    return len(arrays.get(_ROW_CHECKSUMS, ()))


def last_case_of(arrays: Arrays) -> str | None:
    """Return the id of the newest case that a model was trained on, if it is recorded.

    Case ids rise with time, so the model has seen no case with a higher one.
    """
    return str(UUID(bytes=arrays[LAST_CASE].tobytes())) if LAST_CASE in arrays else None


def were_trained_on(arrays: Arrays, values: Floats) -> Flags:
    """Tell which of n cases a model was trained on. The `values` must be encoded for this model."""
    return np.isin(_checksums(values), arrays.get(_ROW_CHECKSUMS, []))


def _checksums(values: Floats) -> NDArray[np.uint32]:
    rows = np.nan_to_num(values.clip(-1e30, 1e30) + 0.0, nan=np.inf).astype("<f4")
    return np.array([zlib.crc32(row.tobytes()) for row in rows], np.uint32)

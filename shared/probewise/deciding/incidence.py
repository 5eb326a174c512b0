"""Matrices that say which names belong to which rows, such as the attributes of each test."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probewise.deciding.arrays import Floats, Indices

_MOST_DENSE_CELLS = 1_000_000  # about where a sparse product gets the faster one


class Incidence:
    """A matrix of 0 and 1 that takes time and memory only for its ones.

    It can be multiplied with `@` from the right of an array. A small one does that in BLAS, as a
    dense matrix, so its sums agree to the last bit with those that earlier releases made.
    """

    __array_ufunc__ = None  # so that NumPy leaves `array @ incidence` to this class

    def __init__(self, rows: Indices, columns: Indices, shape: tuple[int, int]) -> None:
        self.rows, self.columns, self.shape = rows, columns, shape  # where the ones are
        self._is_small = shape[0] * shape[1] <= _MOST_DENSE_CELLS

    @classmethod
    def of(cls, members: Sequence[Collection[str]], names: Collection[str]) -> "Incidence":
        """Build the matrix with a 1 where a row's members include the column's name."""
        column = {name: index for index, name in enumerate(names)}
        pairs = [
            (row, column[name]) for row, some in enumerate(members) for name in dict.fromkeys(some)
        ]
        rows, columns = np.array(pairs, np.intp).reshape(-1, 2).T
        return cls(rows, columns, (len(members), len(column)))

    @cached_property
    def dense(self) -> Floats:
        matrix = np.zeros(self.shape)
        matrix[self.rows, self.columns] = 1
        return matrix

    @cached_property
    def T(self) -> "Incidence":
        transposed = Incidence(self.columns, self.rows, (self.shape[1], self.shape[0]))
        if self._is_small:
            transposed.dense = self.dense.T
        return transposed

    def __rmatmul__(self, amounts: NDArray[Any]) -> Floats:
        if self._is_small:
            product: Floats = amounts @ self.dense
            return product
        return self.reduced(np.add, amounts, 0)

    def reduced(self, how: np.ufunc, amounts: NDArray[Any], empty: float) -> Floats:
        """Combine, for each column, the `amounts` of its rows: (..., rows) to (..., columns).

        `how` may be `np.add` or `np.maximum`, for example. A column without a 1 gets `empty`.
        """
        rows, starts, filled = self._by_column
        found = np.take(amounts, rows, axis=-1).astype(float, copy=False)
        if len(starts) < len(rows):
            found = how.reduceat(found, starts, axis=-1)
        if len(filled) == self.shape[1]:
            return found
        result = np.full((*amounts.shape[:-1], self.shape[1]), float(empty))
        result[..., filled] = found
        return result

    def row(self, index: int) -> Indices:
        """List the columns in which a row has a 1."""
        columns: Indices = self.columns[self.rows == index]
        return columns

    @cached_property
    def _by_column(self) -> tuple[Indices, Indices, Indices]:
        """The rows of the ones, column by column; where each column starts; those columns."""
        order = self.columns.argsort(kind="stable")
        filled, starts = np.unique(self.columns[order], return_index=True)
        return self.rows[order], starts, filled

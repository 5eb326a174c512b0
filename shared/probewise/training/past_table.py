"""A table of past cases, encoded, with what each of its blanks means."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.deciding.domain import outside, possible_ranges
from probewise.deciding.tariff import Tariff
from probewise.deciding.training_set import label_weights
from probewise.errors import InputError
from probewise.tables.frames import Cells, encode_frame, first_place
from probewise.terms.blanks import UNOBTAINABLE, Blank
from probewise.terms.problem import Problem
from probewise.terms.values import category_text, folded
from probewise.wording import quoted

_YES, _NO = ("yes", "y", "true", "t", "1", "x"), ("no", "n", "false", "f", "0", "")


@dataclass(frozen=True)
class PastTable:
    """A table of n past cases with A attributes.

    A NaN in `values` is unobtainable unless it is `not_ordered`.
    """

    problem: Problem
    values: Floats  # (n, A) as in a `Batch`
    sides: NDArray[np.int8]  # (n, A) as in a `Batch`
    labels: Indices  # (n,) positions in `problem.labels`
    paid_for: Flags  # (n, A) the cell shows that a test was run for it
    not_ordered: Flags  # (n, A) nobody knows what a test would have given
    sampled: Flags  # (n,) got every test, by chance alone
    refused: Flags  # (n, A) an unknown category, or a number outside its declared range

    @classmethod
    def of(
        cls,
        problem: Problem,
        frame: pd.DataFrame,
        labels: Indices,
        blank: Blank,
        sampled: Any = None,
    ) -> Self:
        """Encode a table. `sampled` is a user's column of yes and no."""
        cells, is_sampled = encode_frame(problem, frame), marks(sampled, frame, "sampled")
        return cls.of_cells(problem, cells, labels, blank, is_sampled)

    @classmethod
    def of_cells(
        cls, problem: Problem, cells: Cells, labels: Indices, blank: Blank, is_sampled: Flags
    ) -> Self:
        paid_for = ~cells.empty | (blank == UNOBTAINABLE)
        # A value that only one test yields shows that it ran, so that test's other blanks failed.
        tariff = Tariff(problem)
        yields = tariff.yielding
        has_one_source = np.ones(yields.shape[0]) @ yields == 1
        was_run = (paid_for & has_one_source) @ yields.T > 0
        not_ordered = ~(paid_for | (was_run @ yields > 0) | is_sampled[:, None] | tariff.in_hand)
        is_impossible = outside(possible_ranges(problem), cells.values, cells.sides)
        values = np.where(is_impossible, np.nan, cells.values)
        refused = np.isnan(values) & ~cells.empty & ~cells.failed
        return cls(problem, values, cells.sides, labels, paid_for, not_ordered, is_sampled, refused)

    def take(self, rows: Indices) -> Self:
        parts = (getattr(self, part.name)[rows] for part in fields(self)[1:])
        return type(self)(self.problem, *parts)

    @cached_property
    def tariff(self) -> Tariff:
        return Tariff(self.problem)

    @property
    def cases_by_label(self) -> dict[str, int]:
        counts = np.bincount(self.labels, minlength=len(self.problem.labels))
        return dict(zip(self.problem.labels, counts.tolist(), strict=True))

    @property
    def censored(self) -> Flags:
        """The (n, A) readings that a unit never got, and might have failed, under spec limits."""
        has_failed = self.labels == self.problem.fail_position
        censored: Flags = ~self.paid_for & has_failed[:, None]
        return censored

    @cached_property
    def weights(self) -> Floats:
        """The (n,) weights, averaging 1, that make the labels as common as the problem says."""
        return label_weights(self.problem, self.labels)


def per_case(given: Any, frame: pd.DataFrame, field: str) -> pd.Series:
    """Index a user's array or Series, with one entry for each row of `frame`, by those rows."""
    entries = np.asarray(given, object)
    if entries.shape != (len(frame),):
        raise InputError(f"must have one entry for each of the {len(frame)} rows", field=field)
    return pd.Series(entries, frame.index, object, getattr(given, "name", None) or field)


def group_codes(groups: Any, frame: pd.DataFrame) -> Indices | None:
    if groups is None:
        return None
    column = per_case(groups, frame, "groups")
    if (unnamed := column.isna()).any():
        raise InputError("has no group", field=first_place(column, unnamed))
    codes: Indices = pd.factorize(column.map(category_text))[0]
    return codes


def marks(given: Any, frame: pd.DataFrame, field: str) -> Flags:
    """Read a user's column of yes and no as (n,) flags. None says no for all."""
    if given is None:
        return np.zeros(len(frame), bool)
    column = per_case(given, frame, field)
    words = column.fillna("").map(lambda mark: folded(category_text(mark)))
    if (unclear := ~words.isin([*_YES, *_NO])).any():
        raise InputError(
            f"{quoted(column[unclear].iloc[0])} is neither yes nor no",
            field=first_place(column, unclear),
        )
    is_yes: Flags = words.isin(_YES).to_numpy(bool)
    return is_yes

"""What a tester has written down, in a form that does not depend on the file's format."""

import math
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.terms.program import Bin, Program

PASSED, FAILED = "pass", "fail"
"""The categories of a test that is read by its verdict alone."""

OVERFLOW = 9.9e37
"""From here on, a number is an instrument's code for "out of range" or "not a number" (SCPI)."""

_VERDICT_CODES = {None: 0, False: 1, True: 2}


class Limits(NamedTuple):
    """What the tester has judged one reading by."""

    low: float = -math.inf
    high: float = math.inf
    word: str | None = None  # the one text that passes
    has_other_rule: bool = False  # which spec limits cannot express

    def __str__(self) -> str:
        return self.word or ("none" if self == Limits() else f"{self.low:g} to {self.high:g}")


class Reading(NamedTuple):
    value: float | str | None  # None if there is no usable one
    has_failed: bool | None  # None without a verdict
    limits: Limits = Limits()


@dataclass
class Run:
    """One unit's way through the test program. A unit that is tested again has another."""

    name: str  # for messages
    has_failed: bool | None
    batch: int  # the rank in time of its lot, within which spec limits are not revised
    cause: str  # the tester's word for why it failed, such as "bin 7"
    seconds: float | None = None
    about: dict[str, str] = field(default_factory=dict)  # columns that describe the unit
    bin: Bin | None = None
    touchdown: int | None = None  # the same for units that were tested at once


class Readings(NamedTuple):
    """The k readings of one attribute."""

    rows: Indices  # (k,) positions of runs
    numbers: Floats  # (k,) NaN for a text, or for no value
    texts: NDArray[np.object_]  # (k,) empty for a number, or for no value
    passed: Flags  # (k,)
    failed: Flags  # (k,)
    limit_codes: Indices  # (k,) positions in `limits`
    limits: list[Limits]


class Series:
    """One attribute's readings, packed into arrays, since a log may have millions."""

    def __init__(self, name: str = "", test: str = "") -> None:
        self.name, self.test = name, test
        self.code: str | None = None  # another name, such as the test's number
        self.units: dict[str, None] = {}  # all that it was logged in; "" for none
        self.fault: str | None = None  # why its readings cannot be one attribute's
        self.fails_at_low = self.fails_at_high = False  # a reading that equals the limit
        self.is_advisory = False  # the record says that its failures do not fail a unit
        self.is_spare = False  # it becomes a column only if nothing else explains a failure
        self._rows, self._limit_codes = array("I"), array("I")
        self._numbers, self._verdicts = array("d"), array("B")
        self._texts: dict[int, str] = {}
        self._limits: dict[Limits, int] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[tuple[int, Reading]]:
        limits, verdicts = list(self._limits), list(_VERDICT_CODES)
        for at, (row, number) in enumerate(zip(self._rows, self._numbers, strict=True)):
            value = self._texts.get(at) if math.isnan(number) else number
            yield row, Reading(value, verdicts[self._verdicts[at]], limits[self._limit_codes[at]])

    def add(self, row: int, reading: Reading) -> None:
        value, has_failed, limits = reading
        if isinstance(value, str):
            self._texts[len(self._rows)], value = value, None
        self._rows.append(row)
        self._numbers.append(math.nan if value is None else value)
        self._verdicts.append(_VERDICT_CODES[has_failed])
        self._limit_codes.append(self._limits.setdefault(limits, len(self._limits)))

    def round_to_single_precision(self) -> None:
        """Replace each number by the decimal that it stands for: 3.385, and not 3.38499999."""
        distinct, at = np.unique(np.array(self._numbers, np.float32), return_inverse=True)
        self._numbers = array("d", distinct.astype(str).astype(float)[at].tobytes())

    def readings(self, is_kept: Flags) -> Readings:
        """Return the readings of the runs that `is_kept` marks."""
        rows, verdicts = np.array(self._rows, np.intp), np.array(self._verdicts)
        texts = np.full(len(rows), "", object)
        texts[list(self._texts)] = list(self._texts.values())
        at = is_kept[rows]
        return Readings(
            rows=rows[at],
            numbers=np.array(self._numbers)[at],
            texts=texts[at],
            passed=verdicts[at] == _VERDICT_CODES[False],
            failed=verdicts[at] == _VERDICT_CODES[True],
            limit_codes=np.array(self._limit_codes, np.intp)[at],
            limits=list(self._limits),
        )


@dataclass
class Log:
    runs: list[Run]
    series: list[Series]  # in the order of the test flow
    notes: list[str]
    times: list[dict[str, float]]  # seconds by test, for each way to read the times; usual first
    times_field: str  # what the format calls those times
    program: Program  # with its name, its revision and its sites
    other_times: str = ""  # what the times are, if they are not read in the usual way
    sections: dict[str, str] | None = None  # by test; None if each time is surely one test's own


class Verdicts(NamedTuple):
    """The tester's verdicts on n runs, as arrays."""

    passed: Flags  # (n,)
    failed: Flags  # (n,)
    batches: Indices  # (n,)
    names: list[str]

    @classmethod
    def of(cls, runs: list[Run]) -> "Verdicts":
        return cls(
            np.array([run.has_failed is False for run in runs]),
            np.array([run.has_failed is True for run in runs]),
            np.array([run.batch for run in runs]),
            [run.name for run in runs],
        )


def nth(name: str, occurrence: int) -> str:
    """Name a test's first, second or later occurrence in a flow, counting from 1."""
    return name if occurrence == 1 else f"{name} #{occurrence}"


def bound(comparator: str, limit: float) -> str:
    """Write a bound such as ">10". It never has just three decimals, which could be thousands."""
    digits = repr(limit).removesuffix(".0")
    return comparator + digits + ("0" if digits[-4:-3] == "." else "")

"""Dates and times in a table. They put cases in order, and are never attributes by accident."""

import re
from datetime import date, time
from typing import Any

import numpy as np
import pandas as pd

from probewise.deciding.arrays import Floats
from probewise.errors import InputError
from probewise.tables.frames import first_place
from probewise.terms.values import is_titre
from probewise.wording import quoted

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?))?"
_YEAR = r"(?:\d{4}|\d\d)"
_DATES = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    rf"\d\d?[-/.]\d\d?[-/.]{_YEAR}",
    rf"\d\d?[ -]?{_MONTH}[ ,-]*{_YEAR}",
    rf"{_MONTH} \d\d?,? \d{{4}}",
)
_MOMENT = re.compile(rf"(?:[a-z]{{3,9}},? )?(?:{'|'.join(_DATES)})(?:[t ,]+{_CLOCK})?|{_CLOCK}")
_DAY_AND_MONTH = re.compile(rf"(\d\d?)[-/.](\d\d?)[-/.]{_YEAR}\b")


def is_moment(raw: object) -> bool:
    """Tell whether a cell is a date, a time of day, or both."""
    if isinstance(raw, str):
        return bool(_MOMENT.fullmatch(raw.strip().lower())) and not is_titre(raw)
    return isinstance(raw, date | time | np.datetime64)


def read_times(column: pd.Series) -> Floats:
    """Read dates and times, or a running number, as (n,) numbers that rise with time."""
    codes, distinct = pd.factorize(column)

    def refusal(code: int, why: str) -> InputError:
        return InputError(why, field=first_place(column, codes == code))

    if (codes < 0).any():
        raise refusal(-1, "has no time")
    texts = pd.Series(distinct).astype(str)
    numbers = pd.to_numeric(texts, errors="coerce").to_numpy(float)
    if np.isnan(numbers).any():
        readings = [_seconds(texts, day_first) for day_first in _possible_day_first(texts, column)]
        numbers = readings[0]
        if (unreadable := np.isnan(numbers)).any():
            code = int(unreadable.argmax())
            raise refusal(code, f"{quoted(texts[code])} is not a date such as 2030-01-31 12:00")
        if (differs := np.argsort(readings[0]) != np.argsort(readings[-1])).any():
            code = int(np.argsort(readings[0])[differs.argmax()])
            raise refusal(
                code,
                f"{quoted(texts[code])} could have the day or the month first, and no date tells "
                "which; write the year first, as in 2030-01-31",
            )
    times: Floats = numbers[codes]
    return times


def _possible_day_first(texts: pd.Series, column: pd.Series) -> list[bool]:
    first, second = texts.str.extract(f"^{_DAY_AND_MONTH.pattern}").astype(float).T.to_numpy()
    if (first > 12).any() and (second > 12).any():
        raise InputError(
            f"{quoted(texts[np.argmax(first > 12)])} has the day first, but "
            f"{quoted(texts[np.argmax(second > 12)])} the month",
            field=f"column {quoted(column.name)}",
        )
    if (first > 12).any():
        return [True]
    return [False] if (second > 12).any() or np.isnan(first).all() else [True, False]


def _seconds(texts: pd.Series, day_first: bool) -> Floats:
    """Read dates and times as seconds, with NaN for what is no date.

    A time without a zone counts as UTC.
    """
    # pandas would apply `dayfirst` to dates that begin with the year too.
    swapped = texts.str.match(_DAY_AND_MONTH.pattern) & day_first
    # A time of day alone would be given today's date.
    is_dated = texts.map(is_moment) & ~texts.str.lower().str.fullmatch(_CLOCK)
    seconds = np.full(len(texts), np.nan)
    for rows, swap in ((is_dated & swapped, True), (is_dated & ~swapped, False)):
        moments: Any = pd.to_datetime(
            texts[rows], format="mixed", dayfirst=swap, utc=True, errors="coerce"
        )
        seconds[rows] = (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    return seconds

"""Dates and times in a table. They put cases in order, and are never attributes by accident."""

import re
from datetime import UTC, date, datetime, time

import numpy as np
import pandas as pd

from probewise.config.zones import zone_in_force
from probewise.deciding.arrays import Floats
from probewise.errors import InputError
from probewise.tables.frames import first_place
from probewise.terms.values import category_text, is_titre
from probewise.wording import quoted

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_ZONE = r"(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?)"
_CLOCK = rf"\d{{1,2}}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?(?: ?{_ZONE})?"
_YEAR = r"(?:\d{4}|\d\d)"
_DATES = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    rf"\d\d?[-/.]\d\d?[-/.]{_YEAR}",
    rf"\d\d?[ -]?{_MONTH}[ ,-]*{_YEAR}",
    rf"{_MONTH} \d\d?,? \d{{4}}",
)
_MOMENT = re.compile(rf"(?:[a-z]{{3,9}},? )?(?:{'|'.join(_DATES)})(?:[t ,]+{_CLOCK})?|{_CLOCK}")
_DAY_AND_MONTH = re.compile(rf"(?<![\d:./-])(\d\d?)[-/.](\d\d?)[-/.]{_YEAR}(?!\d)")
_ALL_SHORT = re.compile(r"^(\d\d)[-/](\d\d?)[-/](\d\d)(?!\d)")
_ZONED = re.compile(rf":\d\d(?:[.,]\d+)?(?: ?[ap]m)? ?{_ZONE}$")
_COMPACT = re.compile(
    r"((?:19|20)\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
    rf"(?:[t ]?([01]\d|2[0-3])([0-5]\d)([0-5]\d(?:\.\d+)?)?({_ZONE})?)?"
)
_WIDEST_OFFSET = 14 * 3600  # seconds between any zone and UTC
_EITHER_FIRST = "could have the day or the month first, and no date tells which"


def is_moment(raw: object) -> bool:
    """Tell whether a cell is a date, a time of day, or both."""
    if isinstance(raw, str):
        return bool(_MOMENT.fullmatch(raw.strip().lower())) and not is_titre(raw)
    return isinstance(raw, date | time | np.datetime64)


def read_times(column: pd.Series, zone: str | None = None) -> Floats:
    """Read dates and times, or a running number, as (n,) numbers that rise with time.

    `zone` is the problem's. It is needed if only some of the times state theirs.
    """
    times = _Times(column)
    numbers: Floats = pd.to_numeric(times.texts, errors="coerce").to_numpy(float)
    if np.isnan(numbers).any():
        readings = [times.in_seconds(day_first, zone) for day_first in times.possible_day_first()]
        numbers = readings[0]
        if (differs := np.argsort(numbers) != np.argsort(readings[-1])).any():
            code = int(np.argsort(numbers)[differs.argmax()])
            raise times.refusal(code, f"{_EITHER_FIRST}; write the year first, as in 2030-01-31")
    by_row: Floats = numbers[times.codes]
    return by_row


def as_iso(column: pd.Series, day_first: bool | None) -> list[str]:
    """Rewrite dates and times in ISO 8601. A time gets a zone only if it has one.

    `day_first` is for dates such as 03/04/2030. If it is None, the other dates must tell.
    """
    times = _Times(column.map(_from_a_count))
    orders = times.possible_day_first() if day_first is None else [day_first]
    readings = [times.clocks(order) for order in orders]
    if (differs := (readings[0] != readings[-1]).to_numpy()).any():
        why = f"{_EITHER_FIRST}; choose with --dates day-first or --dates month-first"
        raise times.refusal(int(differs.argmax()), why)

    def written(clock: pd.Timestamp, text: str) -> str:
        if ":" not in text:
            return str(clock.date())
        return str((clock if _ZONED.search(text) else clock.tz_localize(None)).isoformat())

    texts = list(map(written, readings[0], times.texts))
    return [texts[code] for code in times.codes]


def one_as_iso(text: str) -> str:
    return as_iso(pd.Series([text], dtype=object, name="time"), None)[0]


class _Times:
    """The different times of a column, of which `codes` gives each row's."""

    def __init__(self, column: pd.Series) -> None:
        self._column = column
        self.codes, distinct = pd.factorize(column)
        if (self.codes < 0).any():
            raise InputError("has no time", field=first_place(column, self.codes < 0))
        self._written = [category_text(cell) for cell in distinct]
        spread = [_spread_out(text.lower()) for text in self._written]
        # Among running numbers, one may look like a date by chance.
        is_running = any(map(str.isdecimal, spread))
        self.texts = pd.Series(self._written if is_running else spread, dtype=object)

    def refusal(self, code: int, why: str) -> InputError:
        place = first_place(self._column, self.codes == code)
        return InputError(f"{quoted(self._written[code])} {why}", field=place)

    def possible_day_first(self) -> list[bool]:
        parts = self.texts.str.extract(_DAY_AND_MONTH).astype(float)
        first, second = parts.T.to_numpy()
        self._refuse_if_the_year_may_be_first()
        if (first > 12).any() and (second > 12).any():
            other = quoted(self._written[np.argmax(second > 12)])
            raise self.refusal(
                int(np.argmax(first > 12)), f"has the day first, but {other} the month"
            )
        if (second > 12).any() or np.isnan(first).all():
            return [False]
        has_points = (
            self.texts[~np.isnan(first)].str.contains(r"\d\.\d+\.").all()
        )  # only ever day first
        return [True] if (first > 12).any() or has_points else [True, False]

    def _refuse_if_the_year_may_be_first(self) -> None:
        """Refuse dates such as 26-11-30, unless their last number looks more like the year.

        A year changes less than a day does. If neither changes, it is the nearer to the present.
        """
        first, month, last = self.texts.str.extract(_ALL_SHORT).astype(float).T.to_numpy()
        if not ((month <= 12) & (last >= 1) & (last <= 31)).all():
            return
        year = datetime.now(UTC).year % 100
        as_year = [(np.ptp(each), np.abs(each - year).max()) for each in (first, last)]
        if as_year[0] < as_year[1]:
            raise self.refusal(0, "could have the year first or last; write it with four digits")

    def clocks(self, day_first: bool) -> pd.Series:
        """Read the times in UTC. One without a zone is read as if that were its zone."""

        def year_first(match: re.Match[str]) -> str:
            day, month = match.group(1, 2) if day_first else match.group(2, 1)
            year = int(match.string[match.end(2) + 1 : match.end()])
            century = 0 if year > 99 else 1900 if year >= 69 else 2000  # as POSIX has it
            return f"{century + year}-{month}-{day}"

        # A time of day alone would be given today's date.
        is_dated = self.texts.map(is_moment) & ~self.texts.str.fullmatch(_CLOCK)
        texts = self.texts.map(lambda text: _DAY_AND_MONTH.sub(year_first, text, count=1).upper())
        clocks = pd.to_datetime(texts.where(is_dated), format="mixed", utc=True, errors="coerce")
        if (unreadable := clocks.isna().to_numpy()).any():
            raise self.refusal(int(unreadable.argmax()), "is not a date such as 2030-01-31 12:00")
        return clocks

    def in_seconds(self, day_first: bool, zone_name: str | None) -> Floats:
        clocks = self.clocks(day_first)
        seconds: Floats = (clocks - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()
        is_local = ~self.texts.str.contains(_ZONED).to_numpy(bool)
        if is_local.all() or not is_local.any():
            return seconds
        if zone := zone_in_force(zone_name):
            offsets = (clock.to_pydatetime().replace(tzinfo=zone).utcoffset() for clock in clocks)
            return seconds - np.where(is_local, [each.total_seconds() for each in offsets], 0)
        order = np.argsort(seconds)
        could_swap = np.diff(is_local[order]) & (np.diff(seconds[order]) <= _WIDEST_OFFSET)
        if could_swap.any():
            pair = order[could_swap.argmax() :][:2]
            why = "has no zone, while a time close to it has one; give the problem a time_zone"
            raise self.refusal(int(pair[is_local[pair]][0]), why)
        return seconds


def _from_a_count(text: str) -> str:
    """Rewrite a spreadsheet's count of days, or Unix time, if it falls near the present."""
    count = float(text.replace(",", ".")) if re.fullmatch(r"\d+([.,]\d+)?", text) else 0
    if 36_526 <= count < 73_051:
        clock = pd.Timestamp("1899-12-30") + pd.Timedelta(days=count).round("s")
        return str(clock if count % 1 else clock.date())
    unit = "s" if 1e9 <= count < 1.9e9 else "ms" if 1e12 <= count < 1.9e12 else None
    return str(pd.Timestamp(count, unit=unit, tz="UTC")) if unit else text


def _spread_out(text: str) -> str:
    """Put the separators into a time such as 203001311200, and leave any other text as it is."""
    match = _COMPACT.fullmatch(text)
    if not match:
        return text
    year, month, day, hour, minute, second, zone = match.groups()
    clock = f" {hour}:{minute}:{second or '00'}{zone or ''}" if hour else ""
    return f"{year}-{month}-{day}{clock}"

"""The periods that the overview and the search take. Weeks begin on Monday."""

from calendar import monthrange
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field

from probewise.errors import InputError
from probewise.wording import validated

Unit = Literal["day", "week", "month"]
_Day = Annotated[date, Field(ge=date(2000, 1, 1), le=date(2199, 12, 31))]
_DAY = timedelta(days=1)
_MOST_DAYS, _MOST_WEEKS = 62, 60  # bars in a trend, before it takes the next larger unit


class _Given(BaseModel):
    first_day: _Day | None = None
    last_day: _Day | None = None


class Period(NamedTuple):
    """A period of days, with both ends included. None leaves an end open."""

    first_day: date | None = None
    last_day: date | None = None

    @classmethod
    def between(cls, query: Mapping[str, str]) -> "Period":
        given = validated(_Given, {name: query[name] for name in cls._fields if query.get(name)})
        if given.first_day and given.last_day and given.last_day < given.first_day:
            raise InputError("is before the first day", field="last_day")
        return cls(given.first_day, given.last_day)

    def start(self, zone: tzinfo) -> datetime | None:
        return datetime.combine(self.first_day, time(), zone) if self.first_day else None

    def end(self, zone: tzinfo) -> datetime | None:
        """Return the first moment after the period."""
        return datetime.combine(self.last_day + _DAY, time(), zone) if self.last_day else None


def named_periods(today: date) -> dict[str, tuple[str, Period]]:
    """Map each period's name in an address to what it is called, and to its days."""
    monday, first = start_of(today, "week"), start_of(today, "month")
    return {
        "today": ("Today", Period(today, today)),
        "week": ("This week", Period(monday, today)),
        "last-week": ("Last week", Period(monday - 7 * _DAY, monday - _DAY)),
        "month": ("This month", Period(first, today)),
        "last-month": ("Last month", Period(start_of(first - _DAY, "month"), first - _DAY)),
        "30-days": ("30 days", Period(today - 29 * _DAY, today)),
        "all": ("All time", Period()),
    }


def start_of(day: date, unit: Unit) -> date:
    days_in = {"day": 0, "week": day.weekday(), "month": day.day - 1}
    return day - days_in[unit] * _DAY


def end_of(start: date, unit: Unit) -> date:
    days = {"day": 1, "week": 7, "month": monthrange(start.year, start.month)[1]}
    return start + (days[unit] - 1) * _DAY


def divided(first: date, last: date) -> tuple[Unit, list[date]]:
    """Choose the unit for a trend over these days, and the first day of each of its steps."""
    days = (last - first).days + 1
    unit: Unit = "day" if days <= _MOST_DAYS else "week" if days <= 7 * _MOST_WEEKS else "month"
    return unit, sorted({start_of(first + number * _DAY, unit) for number in range(days)})

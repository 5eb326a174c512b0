"""The times that senders state, which may lack a zone or be only a date.

A result keeps its time as text, in one of three forms:

    2030-01-31T08:00:00.000000Z   an instant
    2030-01-31T09:00:00.000000    a local time, whose instant was not known when it came
    2030-01-31                    a local date

Releases up to 0.2.0 wrote only instants.
"""

from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import NamedTuple

from probewise.cases.history.chain import instant

EASTMOST, WESTMOST = timedelta(hours=14), timedelta(hours=-12)
"""The offsets from UTC between which all time zones lie."""

_QUARTER_HOUR = timedelta(minutes=15)  # every zone's offset is a multiple of it


class Span(NamedTuple):
    """The first and the last instant that a time can mean."""

    first: str
    last: str

    def is_before(self, other: "Span") -> bool:
        return self.last < other.first


def stated_text(stated: datetime | date) -> str:
    """Write a time in the form that keeps what it says, and no more."""
    if not isinstance(stated, datetime):
        return stated.isoformat()
    return instant(stated) if stated.tzinfo else stated.isoformat(timespec="microseconds")


def is_instant(stated: str) -> bool:
    return stated.endswith("Z")


def is_date(stated: str) -> bool:
    return "T" not in stated


def span_in(stated: str, zone: tzinfo, *, fold: int = 0) -> Span:
    """Find the instants of a time in a zone.

    `fold` is 1 for the second time round of an hour that the clocks repeat, as in `datetime`.
    """
    if is_instant(stated):
        return Span(stated, stated)
    start = datetime.fromisoformat(stated).replace(tzinfo=zone, fold=fold)
    end = datetime.combine(start, time.max, zone) if is_date(stated) else start
    return Span(instant(start), instant(end))


def span_in_any_zone(stated: str) -> Span:
    return Span(span_in(stated, timezone(EASTMOST)).first, span_in(stated, timezone(WESTMOST)).last)


def is_at_clock_change(stated: str, zone: tzinfo) -> bool:
    """Tell whether a local time is in an hour that the zone's clocks repeat or skip."""
    return not is_date(stated) and span_in(stated, zone) != span_in(stated, zone, fold=1)


def as_instant_if_certain(stated: str, zone: tzinfo) -> str:
    """Turn a local time into its instant, unless it is a date or has two in this zone."""
    if is_date(stated) or is_at_clock_change(stated, zone):
        return stated
    return span_in(stated, zone).first


def may_be_same(one: str, other: str) -> bool:
    """Tell whether two times can be the same in some time zone."""
    if is_instant(one) == is_instant(other):
        return one.startswith(other) or other.startswith(one)  # a date begins each of its times
    first, second = span_in_any_zone(one), span_in_any_zone(other)
    if first.is_before(second) or second.is_before(first):
        return False
    return is_date(one) or is_date(other) or not (as_utc(one) - as_utc(other)) % _QUARTER_HOUR


def as_utc(stated: str) -> datetime:
    """Read a time's digits as if they were in UTC."""
    return datetime.fromisoformat(stated).replace(tzinfo=UTC)

"""HL7's times, which may lack an offset or be only a date."""

import re
from datetime import UTC, date, datetime

from probewise.intake.messages import read_time, within_the_calendar

_TIME = re.compile(r"(\d{8})(?:(\d\d)(\d\d)?(\d\d(?:\.\d+)?)?)?([+-]\d\d(?::?\d\d)?|Z)?", re.ASCII)


def time_in(text: str) -> date | None:
    """Parse a time or a date, or return None if `text` is neither.

    A time without an offset stays local. Some senders write ISO 8601.
    """
    if found := _TIME.fullmatch(text):
        day, hour, minute, second, offset = found.groups()
        text = f"{day}T{hour}:{minute or '00'}:{second or '00'}{offset or ''}" if hour else day
    elif not re.match(r"\d{4}-\d\d-", text):
        return None
    try:
        return within_the_calendar(read_time(text))
    except ValueError:
        return None


def stamp(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y%m%d%H%M%S}+0000"

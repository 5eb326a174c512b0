"""The time zone of times that state none: the problem's own, or else the setting."""

from datetime import datetime, tzinfo
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator

from probewise.config.caps import Environment
from probewise.errors import InputError
from probewise.wording import quoted


def _known(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"{quoted(name)} is not a time zone such as Europe/Berlin") from None
    return name


ZoneName = Annotated[str, AfterValidator(_known)]


class _Setting(Environment):
    time_zone: ZoneName | None = None


def zone_in_force(stated: str | None = None) -> ZoneInfo | None:
    """Return the zone that a problem has `stated`, or else PROBEWISE_TIME_ZONE's, or else None."""
    name = stated or _Setting().time_zone
    return ZoneInfo(_known(name)) if name else None


def in_zone(time: datetime, zone: tzinfo, field: str) -> datetime:
    """Give `zone` to a time that a person has typed without one, unless that would be a guess."""
    if time.tzinfo:
        return time
    placed = time.replace(tzinfo=zone)
    if placed.utcoffset() != placed.replace(fold=1).utcoffset():
        raise InputError(
            f"the clocks of {zone} change in that hour; give an offset, or another time",
            field=field,
        )
    return placed

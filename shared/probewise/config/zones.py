"""The time zone of times that state none: the problem's own, or else the setting."""

from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator

from probewise.config.caps import Environment
from probewise.wording import quoted


def _known(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{quoted(name)} is not a time zone such as Europe/Berlin") from None
    return name


ZoneName = Annotated[str, AfterValidator(_known)]


class _Setting(Environment):
    time_zone: ZoneName | None = None


def zone_in_force(stated: str | None = None) -> ZoneInfo | None:
    """Return the zone that a problem has `stated`, or else PROBEWISE_TIME_ZONE's, or else None."""
    name = stated or _Setting().time_zone
    return ZoneInfo(name) if name else None

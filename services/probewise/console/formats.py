"""Times, counts and names as the console writes them."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal

from probewise.cases.state import Case
from probewise.config.zones import zone_in_force
from probewise.store.rows import CaseHeader, OrderRow
from probewise.terms.problem import Problem
from probewise.wording import counted, time_unit

_ID_ENDING = 12


def moment(time: datetime | str | None, zone: tzinfo) -> str:
    if not time:
        return ""
    parsed = datetime.fromisoformat(time) if isinstance(time, str) else time
    parsed = parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)
    return f"{parsed.astimezone(zone):%Y-%m-%d %H:%M:%S %Z}"


def zone_of(terms: Problem) -> tzinfo:
    """Return the zone in which a problem's times and days are shown."""
    return zone_in_force(terms.time_zone) or UTC


def shared_zone(every: Iterable[Problem]) -> tzinfo:
    """Return the zone of a page about several problems: the one they share, or else the default."""
    stated = {terms.time_zone for terms in every}
    return zone_in_force(stated.pop() if len(stated) == 1 else None) or UTC


def duration(seconds: Decimal | float) -> str:
    unit, size = time_unit(float(seconds))
    return f"{seconds / size:.1f} {unit}"


def age(time: datetime | str) -> str:
    """Say how long ago a time was, coarsely enough that it seldom changes."""
    parsed = datetime.fromisoformat(time) if isinstance(time, str) else time
    hours, minutes = divmod(max((datetime.now(UTC) - parsed) // timedelta(minutes=1), 0), 60)
    if hours >= 24:
        return f"{counted(hours // 24, 'day')} {hours % 24} h"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def case_name(about: Case | CaseHeader | OrderRow) -> str:
    """Return the case's reference, or else the end of its id."""
    case_id = about.case_id if isinstance(about, OrderRow) else about.id
    return about.reference or case_id[-_ID_ENDING:]

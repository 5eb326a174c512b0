"""Times, counts and names as the console writes them."""

from datetime import UTC, datetime
from decimal import Decimal

from probewise.cases.state import Case
from probewise.store.rows import CaseHeader, OrderRow

_ID_ENDING = 12


def moment(time: datetime | str | None) -> str:
    if not time:
        return ""
    parsed = datetime.fromisoformat(time) if isinstance(time, str) else time
    return f"{parsed.astimezone(UTC):%Y-%m-%d %H:%M:%S}"


def duration(seconds: Decimal | float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.1f} s"


def case_name(about: Case | CaseHeader | OrderRow) -> str:
    """Return the case's reference, or else the end of its id."""
    case_id = about.case_id if isinstance(about, OrderRow) else about.id
    return about.reference or case_id[-_ID_ENDING:]

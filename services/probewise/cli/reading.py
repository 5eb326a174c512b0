"""Options that several commands share."""

from datetime import UTC, datetime
from typing import Annotated

from typer import Option

from probewise.client import Client
from probewise.client._paths import problem_path
from probewise.config.zones import in_zone, zone_in_force
from probewise.errors import InputError
from probewise.wording import quoted

ProblemName = Annotated[str, Option(metavar="NAME", help="The problem's name.")]

_PANEL = "If the table is misread"
Decimal = Annotated[
    str | None, Option(metavar="MARK", help='The decimal mark, "." or ",".', rich_help_panel=_PANEL)
]
Encoding = Annotated[str | None, Option(help="Such as cp1250.", rich_help_panel=_PANEL)]
Sheet = Annotated[str | None, Option(help="The workbook's sheet.", rich_help_panel=_PANEL)]


def pairs(given: list[str] | None, option: str, form: str) -> dict[str, str]:
    """Read the values of a repeated option of the `form` NAME=VALUE, by name."""
    found: dict[str, str] = {}
    for pair in given or ():
        name, _, value = pair.rpartition("=")
        if not name or name in found:
            why = "is given twice" if name else f"is not {form}"
            raise InputError(f"{quoted(pair)} {why}", field=option)
        found[name] = value
    return found


def moment(
    text: str,
    option: str,
    example: str = "2027-03-01 or 2027-03-01T06:00",
    *,
    zone: str | None = None,
) -> datetime:
    """Read an option's value as a time.

    Without an offset, it is in the problem's `zone`, or else in PROBEWISE_TIME_ZONE or UTC.
    """
    try:
        given = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{quoted(text)} is not a time such as {example}", field=option) from None
    return in_zone(given, zone_in_force(zone) or UTC, option)


def time_zone_of(client: Client, problem: str) -> str | None:
    """Ask the service for the time zone that is in force for a problem."""
    zone: str | None = client.request("GET", problem_path(problem))["definition"].get("time_zone")
    return zone

"""Options that several commands share."""

from typing import Annotated

from typer import Option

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
    """The values of a repeated option of the `form` NAME=VALUE, by name."""
    found: dict[str, str] = {}
    for pair in given or ():
        name, _, value = pair.rpartition("=")
        if not name or name in found:
            why = "is given twice" if name else f"is not {form}"
            raise InputError(f"{quoted(pair)} {why}", field=option)
        found[name] = value
    return found

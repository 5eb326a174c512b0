"""`probewise audit archive` and `bring-back`."""

from datetime import datetime
from typing import Annotated

from typer import Option

from probewise.cli.jobs import run_in_database
from probewise.cli.output import say
from probewise.cli.reading import moment
from probewise.wording import counted

Problem = Annotated[str | None, Option(metavar="NAME", help="Only this problem's cases.")]
Start = Annotated[
    str | None, Option("--from", metavar="TIME", help="Only cases opened from this time on.")
]
_BEFORE = Option("--before", metavar="TIME", help="Cases opened before this time.")


def archive(end: Annotated[str, _BEFORE], start: Start = None, problem: Problem = None) -> None:
    """Have a worker move a period's finished cases to the archive, and free their room."""
    from probewise.usecases.job_requests import Archive

    request = Archive(
        problem=problem or None,
        opened_from=_time(start, "--from"),
        opened_before=moment(end, "--before"),
    )
    done = run_in_database("Archiving", request)
    say(f"Archived {counted(done['cases'], 'case')} in {counted(done['bundles'], 'bundle')}.")
    if done["left"]:
        say(
            f"Left in the database: {counted(done['left'], 'case')} of the period. Such a case is "
            "waiting, referred or flagged, is not sealed, or has an input or a message on its way."
        )


def bring_back(
    case: Annotated[str | None, Option(metavar="ID", help="Only this case.")] = None,
    start: Start = None,
    end: Annotated[str | None, _BEFORE] = None,
    problem: Problem = None,
) -> None:
    """Have a worker store archived cases in the database again."""
    from probewise.usecases.job_requests import BringBack

    request = BringBack(
        problem=problem or None,
        opened_from=_time(start, "--from"),
        opened_before=_time(end, "--before"),
        case_id=case or None,
    )
    say(f"Brought back {counted(run_in_database('Bringing back', request)['cases'], 'case')}.")


def _time(text: str | None, option: str) -> datetime | None:
    return None if text is None else moment(text, option)

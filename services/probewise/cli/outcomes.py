"""`probewise outcomes`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option, Typer

from probewise.cli.output import AsJson, complain, say, say_json
from probewise.cli.reading import Encoding, Sheet
from probewise.client import Client, OutcomeAnswer

outcomes = Typer(name="outcomes", help="Post the true labels of cases.")


@outcomes.command()
def post(
    file: Annotated[Path, Argument(help="A row per case, with its reference and its outcome.")],
    problem: Annotated[
        str | None, Option(help="The problem of the references in the file.")
    ] = None,
    reference_column: Annotated[
        str | None, Option(metavar="COLUMN", help="If it is not called reference or case_id.")
    ] = None,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="If it is not called outcome or label.")
    ] = None,
    given: Annotated[
        str | None, Option(metavar="COLUMN", help="The labels that cases in shadow were given.")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Leave this column out.")
    ] = None,
    as_json: AsJson = False,
    encoding: Encoding = None,
    sheet: Sheet = None,
) -> None:
    """Post a CSV or workbook. Posting it twice changes nothing. Exits 1 if a row is refused."""
    from probewise.tables.outcomes import read_outcomes

    rows = read_outcomes(
        file,
        reference_column,
        label,
        given_column=given,
        ignore=ignore or (),
        encoding=encoding,
        sheet=sheet,
    )
    for note in rows.notes:
        complain(f"note: {file.name}: {note}")
    with Client() as client:
        posted = client.post_outcomes({"problem": problem, **item} for item in rows.items.values())
    answers = dict(zip(rows.items, posted, strict=True)) | {
        row: OutcomeAnswer(status="refused", case_id=None, replaces=None, reason=reason)
        for row, reason in rows.refused.items()
    }
    counts = Counter(answer.status for answer in answers.values())
    if as_json:
        say_json({"items": [{"row": row, **answers[row].model_dump()} for row in sorted(answers)]})
    else:
        say("{accepted} accepted, {repeat} sent before, {refused} refused.".format_map(counts))
        for row, answer in sorted(answers.items()):
            if answer.reason:
                say(f"Row {row} is refused: {answer.reason}")
            elif answer.replaces:
                say(f"Row {row} replaces the outcome {answer.replaces}.")
    raise typer.Exit(1 if counts["refused"] else 0)

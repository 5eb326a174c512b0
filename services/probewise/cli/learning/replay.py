"""`probewise cases replay`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from probewise.cli.going_live import ReportFile, catch_up, give_shadow_report
from probewise.cli.learning.options import TableOptions, refuse_to_overwrite, with_options
from probewise.cli.learning.summary import say_notes
from probewise.cli.models import PATIENCE
from probewise.cli.output import AsJson, complain, progress
from probewise.cli.reading import ProblemName
from probewise.client import Client
from probewise.client._paths import problem_path
from probewise.errors import InputError, UnavailableError
from probewise.wording import counted, listed

if TYPE_CHECKING:
    from probewise.tables.description import TableDescription
    from probewise.tables.rehearsal import Rehearsal
    from probewise.terms.problem import Problem

_CASES_AT_ONCE, _MOST_NAMED = 500, 10


@with_options(TableOptions)
def replay(
    options: TableOptions,
    table: Annotated[Path, Argument(help="Past cases, in any form that `train` takes.")],
    problem: ProblemName,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="Its column of true labels, if that is unclear.")
    ] = None,
    problem_file: Annotated[
        Path | None, Option(metavar="FILE", help="Its [table] says how to read the table.")
    ] = None,
    as_json: AsJson = False,
    report: ReportFile = None,
) -> None:
    """Send past cases through the service in shadow, and show the report. Nothing is ordered."""
    from probewise.tables.rehearsal import rehearsal_of
    from probewise.terms.problem import Problem

    if report:
        refuse_to_overwrite(report, "--report", table, options.labels, problem_file)
    with Client(timeout=PATIENCE) as client:
        terms = Problem(**client.request("GET", problem_path(problem))["definition"])
        described = _with_label(options, table, options.described(problem_file, label), terms)
        past = options.read_for_model(table, described, terms, with_unlabelled=True)
        rehearsal = rehearsal_of(past, terms, described.blank)
        say_notes([*past.notes, *rehearsal.notes])
        faults = _send(client, problem, rehearsal)
        params = {"rehearsal": rehearsal.prefix}
        figures = client.request("GET", problem_path(problem, "shadow"), params=params)
    for row, reason in list(faults.items())[:_MOST_NAMED]:
        complain(f"Row {row} could not be used whole: {reason}")
    if faults:
        complain(f"That holds for {counted(len(faults), 'row')} in all.")
    give_shadow_report(figures, problem, report, as_json=as_json)
    raise typer.Exit(1 if faults else 0)


def _with_label(
    options: TableOptions, path: Path, table: "TableDescription", terms: "Problem"
) -> "TableDescription":
    """Name the column of true labels. A table may have none, and then shows only the spend."""
    from probewise.disk import naming
    from probewise.tables.layout import Layout
    from probewise.tables.past_cases import label_columns
    from probewise.tables.stated_terms import OUTCOME
    from probewise.tables.table import holds_records

    if table.label or terms.label_from:
        return table
    with naming(path):
        if holds_records(path):
            return table.model_copy(update={"label": OUTCOME})
    found = label_columns(options.labels or path, Layout.described(table, terms))
    found = [name for name in found if name != table.given_label]
    if len(found) > 1:
        raise InputError(
            f"is missing; {listed(found)} could each hold the true labels", field="--label"
        )
    if not found:
        say_notes(["No column holds the true labels, so errors are not known. --label names one."])
    return table.model_copy(update={"label": next(iter(found), None)})


def _send(client: Client, problem: str, rehearsal: "Rehearsal") -> dict[Any, str]:
    """Send the cases in parts, so that live ones never wait long. Return each row's fault."""
    rows, counts = list(rehearsal.results), Counter[str]()
    faults: dict[Any, str | None] = {}
    with progress("Sending") as report:
        for start in range(0, len(rows), _CASES_AT_ONCE):
            part = rows[start : start + _CASES_AT_ONCE]
            told = [row for row in part if row in rehearsal.outcomes]
            results = client.post_results({"problem": problem} | rehearsal.results[r] for r in part)
            outcomes = client.post_outcomes(
                {"problem": problem} | rehearsal.outcomes[r] for r in told
            )
            faults |= {
                r: a.reason for r, a in zip(told, outcomes, strict=True) if a.status == "refused"
            }
            faults |= {
                r: a.reason for r, a in zip(part, results, strict=True) if a.status == "held"
            }
            counts.update(answer.status for answer in results)
            if not catch_up(client, problem, PATIENCE):
                raise UnavailableError("the workers do not keep up; run this again to go on")
            report((start + len(part)) / len(rows))
    before = f", of which {counts['repeat']:,} were there already" if counts["repeat"] else ""
    complain(f"Sent {counted(len(rows), 'case')} as {rehearsal.prefix}ROW{before}.")
    return {row: str(faults[row]) for row in rows if row in faults}

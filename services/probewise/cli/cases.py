"""`probewise cases` and `probewise results`."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option, Typer

from probewise.cases.history.story import describe_json, value_text
from probewise.cli.output import AsJson, complain, say, say_json, say_table
from probewise.cli.reading import Decimal, Encoding, ProblemName, Sheet, moment, time_zone_of
from probewise.client import Case, Client, Event
from probewise.client._paths import problem_path
from probewise.deciding.basis import label_text
from probewise.errors import InputError, NotFoundError
from probewise.wording import listed, quoted, unknown

if TYPE_CHECKING:
    from probewise.terms.problem import Problem

_WAIT_SECONDS = 20

cases = Typer(name="cases", help="Search cases, read their histories, and rehearse with past ones.")
results = Typer(name="results", help="Post results from an instrument's file.")


@cases.command("list")
def list_cases(
    problem: Annotated[str | None, Option(help="Only those of this problem.")] = None,
    status: Annotated[
        str | None,
        Option(help="One of deciding, waiting, labelled, referred, cancelled and shadow."),
    ] = None,
    label: Annotated[str | None, Option(help="Only those that have this label.")] = None,
    outcome: Annotated[str | None, Option(help="Only those with this true label.")] = None,
    missed: Annotated[bool, Option("--missed", help="Only those with a wrong label.")] = False,
    reference: Annotated[str | None, Option(help="Only those with this reference.")] = None,
    flagged: Annotated[bool, Option("--flagged", help="Only those that need a review.")] = False,
    limit: Annotated[int, Option(min=1, help="The most cases to list.")] = 50,
    as_json: AsJson = False,
) -> None:
    """List the newest cases."""
    filters = {
        "problem": problem,
        "status": status,
        "label": label,
        "outcome": outcome,
        "missed": missed or None,
        "reference": reference,
        "flagged": flagged or None,
    }
    with Client(retries=3) as client:
        found = list(islice(client.cases(**filters, limit=min(limit, 1000)), limit))
    if as_json:
        return say_json({"items": found})
    rows = (
        [c.id, c.problem, c.reference, c.status, label_text(c.label, c.basis), c.spent]
        for c in found
    )
    return say_table(
        ["Case", "Problem", "Reference", "Status", "Label", "Spent"], rows, numbers_from=5
    )


@cases.command()
def show(
    case: Annotated[str, Argument(help="A case's id or its reference.")],
    problem: Annotated[str | None, Option(help="If several problems use the reference.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show one case, and its history in plain words."""
    with Client(retries=3) as client:
        matches = list(client.cases(reference=case, problem=problem))
        if len({match.problem for match in matches}) > 1:
            raise InputError("several problems have this reference; name one", field="--problem")
        try:
            found = matches[0] if matches else client.get_case(case)
        except NotFoundError:
            raise NotFoundError(f"no case has the id or the reference {case!r}") from None
        history = client.history(found.id)
    if as_json:
        return say_json({**found.model_dump(mode="json"), "events": history})
    return say_story(found, history)


@cases.command()
def suspects(
    problem: ProblemName,
    test: Annotated[
        list[str] | None, Option(metavar="NAME", help="By default, each reinstated test.")
    ] = None,
    samples: Annotated[
        int | None, Option(min=1, help="How many good samples to go back; 150 by default.")
    ] = None,
    since: Annotated[str | None, Option(metavar="WHEN", help="In place of --samples.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the units that passed without a test which the safety net has brought back."""
    path = problem_path(problem, "suspects")
    with Client(retries=3) as client:
        start = since and moment(since, "--since", zone=time_zone_of(client, problem))
        tests = test or client.request("GET", problem_path(problem))["definition"].get("reinstated")
        if not tests:
            raise InputError("no test is reinstated; name one", field="--test")
        found = [
            {"test": name, **case}
            for name in tests
            for case in client.items(path, test=name, samples=samples, since=start)
        ]
    if as_json:
        return say_json({"items": found})
    rows = (
        [
            c["reference"],
            (c["tested_at"] or c["opened_at"])[:19].replace("T", " "),
            c["test"],
            c["id"],
        ]
        for c in found
    )
    say_table(["Reference", "Tested (UTC)", "Skipped", "Case"], rows)
    return say(f"{len({case['id'] for case in found}):,} units.")


def say_story(case: Case, history: list[Event]) -> None:
    state = " ".join(filter(None, [case.status, label_text(case.label, case.basis)]))
    state += f", given {case.given_label} by today's practice" if case.given_label else ""
    state += "" if case.bin is None else f", bin {case.bin}"
    say(f"Case {case.reference or case.id} of {case.problem}: {state}, {case.spent} spent", "bold")
    if case.archive:
        say(f"It is archived, in the bundle {case.archive}.")
    if case.values:
        say("; ".join(f"{name}: {value_text(value)}" for name, value in case.values.items()))
    rows = (
        [e.sequence, f"{e.time:%Y-%m-%d %H:%M:%S}", e.actor, describe_json(e.type, e.data)]
        for e in history
    )
    say_table(["#", "Time (UTC)", "Actor", "What happened"], rows)


@results.command()
def post(
    file: Annotated[
        Path, Argument(help="A row per result, a column per attribute, or a tester's logs.")
    ],
    problem: Annotated[
        str | None, Option(help="The problem of the references in the file.")
    ] = None,
    reference_column: Annotated[
        str, Option(metavar="COLUMN", help="The column that names the case.")
    ] = "reference",
    long: Annotated[
        str | None,
        Option(metavar="COLUMNS", help="For one row per result: CASE,ATTRIBUTE,VALUE[,UNIT]."),
    ] = None,
    time: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="When it was measured. Repeat it for a date and a time."),
    ] = None,
    dates: Annotated[
        Literal["day-first", "month-first"] | None,
        Option(metavar="ORDER", help="day-first or month-first, for dates such as 03/04/2030."),
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="NAME", help="Leave this column or test out.")
    ] = None,
    as_json: AsJson = False,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
) -> None:
    """Post a CSV, workbook or log. Posting twice changes nothing. Exits 1 if a result is held."""
    from probewise.tables.results import ResultsLayout, read_results

    layout = ResultsLayout(
        reference_column,
        long.split(",") if long else (),
        time or (),
        dates == "day-first" if dates else None,
        ignore or (),
        decimal,
        encoding,
        sheet,
    )
    with Client() as client:
        rows, notes = read_results(file, layout, _problems_for(client, problem))
        for note in notes:
            complain(f"note: {file.name}: {note}")
        answers = client.post_results({"problem": problem, **result} for _, result in rows)
    outcomes = [
        {"row": row, **answer.model_dump()} for (row, _), answer in zip(rows, answers, strict=True)
    ]
    outcomes.sort(key=lambda outcome: outcome["row"])
    opened = [a.case_id for (_, row), a in zip(rows, answers, strict=True) if "log" in row]
    judged = _judged(opened)
    held = [outcome for outcome in outcomes if outcome["status"] == "held"]
    if as_json:
        say_json({"items": outcomes})
    else:
        repeats = sum(answer.status == "repeat" for answer in answers)
        accepted = len(answers) - repeats - len(held)
        say(f"{accepted} accepted, {repeats} sent before, {len(held)} held.")
        for outcome in held:
            how = "held in part" if outcome["counted"] else "held"
            say(f"Row {outcome['row']} is {how}: {outcome['reason']}")
        for column, count in Counter(name for each in answers for name in each.skipped).items():
            cells = "1 cell" if count == 1 else f"{count:,} cells"
            say(f"Skipped {cells} of the column {quoted(column)}, which the problem does not use.")
        _say_judged(judged)
    raise typer.Exit(1 if held else 0)


def _judged(case_ids: Sequence[str | None]) -> list[Case]:
    """Wait for the decisions on a log's units, up to the first that takes too long."""
    found: list[Case] = []
    with Client(retries=3, timeout=2 * _WAIT_SECONDS) as client:
        for case_id in dict.fromkeys(filter(None, case_ids)):
            found.append(client.get_case(case_id, wait=_WAIT_SECONDS))
            if found[-1].status == "deciding":
                break
    return found


def _say_judged(judged: Sequence[Case]) -> None:
    if not judged:
        return None
    if judged[-1].status == "deciding":
        return say("The units are stored, but no worker has decided them all yet.", "yellow")
    counts = Counter(case.label or case.status for case in judged)
    say("Units: " + ", ".join(f"{count:,} {what}" for what, count in counts.most_common()) + ".")
    name = judged[-1].problem
    with Client(retries=3) as client:
        [terms] = _problems_for(client, name)
    if terms.reinstated:
        say(
            f"The safety net has brought back {listed(terms.reinstated)}, which the tester must "
            "run on every unit. To list those that went without: "
            f"probewise cases suspects --problem {name}",
            "yellow",
        )
    return None


def _problems_for(client: Client, name: str | None) -> list["Problem"]:
    """Fetch the terms of the named problem, or else of each that the key may post to."""
    from probewise.terms.problem import Problem

    found = {each["name"]: each["definition"] for each in client.items("/v1/problems")}
    if name is not None and name not in found:
        raise unknown("problem", name, found, "--problem")
    return list(map(Problem.model_validate, [found[name]] if name else found.values()))

"""`probewise problems`."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from typer import Option, Typer

from probewise.cli.going_live import (
    ReportFile,
    catch_up,
    give_shadow_report,
    is_going_live,
    models_of,
    say_reports,
    say_roll_out,
    say_standing,
)
from probewise.cli.models import PATIENCE, say_evidence, say_switch
from probewise.cli.output import AsJson, say, say_json, say_table
from probewise.cli.reading import ProblemName, moment, pairs
from probewise.client import Client
from probewise.client._paths import problem_path
from probewise.errors import InputError
from probewise.terms.money import mean_text
from probewise.wording import counted, percent, quoted, unknown

problems = Typer(
    name="problems", help="Read and change a problem's terms, and watch a model go live."
)
Tests = list[str] | None
ReportedVersion = Annotated[
    int | None, Option(min=1, help="By default, the one beside the active model, or else that.")
]


@problems.command("set")
def set_terms(
    problem: ProblemName,
    prices: Annotated[
        Tests, Option("--price", metavar="TEST=AMOUNT", help="A test's new price. Repeat it.")
    ] = None,
    fees: Annotated[
        Tests, Option("--fee", metavar="FEE=AMOUNT", help="A shared fee's new amount.")
    ] = None,
    share: Annotated[
        str | None,
        Option("--share", metavar="SHARE", help="Of cases that get every test, such as 5%."),
    ] = None,
    unavailable: Annotated[Tests, Option(metavar="TEST", help="Mark a test as down.")] = None,
    available: Annotated[Tests, Option(metavar="TEST", help="Mark a test as back.")] = None,
    reinstate: Annotated[Tests, Option(metavar="TEST", help="Run a test for every unit.")] = None,
    release: Annotated[
        Tests, Option(metavar="TEST", help="Let the model skip a reinstated test again.")
    ] = None,
    program_revision: Annotated[
        str | None, Option(metavar="REVISION", help="The test program's that the model is for.")
    ] = None,
    mode: Annotated[
        Literal["model", "shadow", "order-everything", "refer-everything"] | None,
        Option(help="Shadow, or an off switch. With model, the model decides again."),
    ] = None,
    live_share: Annotated[
        str | None,
        Option(metavar="SHARE", help="Of cases that follow the model in shadow, such as 20%."),
    ] = None,
    version: Annotated[
        int | None, Option(min=1, help="Whose live share it is, while two models run.")
    ] = None,
    signatures: Annotated[
        int | None, Option(metavar="N", help="How many approvals a model needs to leave shadow.")
    ] = None,
    retired: Annotated[
        bool | None,
        Option("--retired/--no-retired", help="Open no more cases, or bring the problem back."),
    ] = None,
    until: Annotated[
        str | None,
        Option(metavar="WHEN", help="The end of the off switch: 4h, 2d, or 2027-03-01T06:00."),
    ] = None,
    fallback: Annotated[
        Literal["order-everything", "none"] | None,
        Option(help="What to do once the maximum miss rate is shown to be exceeded."),
    ] = None,
    time_zone: Annotated[
        str | None,
        Option(
            metavar="ZONE", help="Of times that state none, and of days, such as Europe/Berlin."
        ),
    ] = None,
    units: Annotated[
        Tests,
        Option(
            "--unit",
            metavar="ATTRIBUTE=UNIT",
            help="Declare the unit of an attribute that has none.",
        ),
    ] = None,
    reason: Annotated[str | None, Option(help="Why. It goes into the history.")] = None,
) -> None:
    """Change terms from now on, without retraining."""
    if both := set(unavailable or ()) & set(available or ()):
        raise InputError(
            f"{quoted(both.pop())} is also given as --unavailable", field="--available"
        )
    declared = pairs(units, "--unit", "ATTRIBUTE=UNIT")
    given = {
        "prices": pairs(prices, "--price", "TEST=AMOUNT") or None,
        "fees": pairs(fees, "--fee", "FEE=AMOUNT") or None,
        "fully_tested_share": share,
        "fallback": fallback,
        "mode": mode,
        "live_share": live_share,
        "signatures": signatures,
        "retired": retired,
        "time_zone": time_zone,
        "program": program_revision and {"revision": program_revision},
        "attributes": {name: {"unit": unit} for name, unit in declared.items()} or None,
    }
    changes: dict[str, Any] = {term: value for term, value in given.items() if value is not None}
    availability = dict.fromkeys(unavailable or (), False) | dict.fromkeys(available or (), True)
    if not (changes or until is not None or availability or reinstate or release):
        raise InputError("name a term to change; --help lists them")
    with Client(retries=3) as client:
        terms = client.request("GET", problem_path(problem))["definition"]
        for test in {*availability, *(release or ())} - terms["tests"].keys():  # before any change
            raise unknown("test", test, terms["tests"])
        if until is not None:
            changes["mode_until"] = _end_time(until, time_zone or terms.get("time_zone"))
        if reinstate or release:
            staying = set(terms.get("reinstated", ())) - set(release or ())
            changes["reinstated"] = sorted({*staying, *(reinstate or ())})
        if changes:
            params = {"reason": reason, "version": version}
            client.request("PATCH", problem_path(problem), changes, params=params)
        for test, is_up in availability.items():
            body = {"test": test, "available": is_up, "reason": reason}
            client.request("POST", problem_path(problem, "availability"), body)
        _say_terms(client, problem, with_standing=bool(live_share))


@problems.command()
def show(problem: ProblemName, as_json: AsJson = False) -> None:
    """Show the terms in force, the live miss rate, and how a model that is going live fares."""
    with Client(retries=3, timeout=PATIENCE) as client:
        if as_json:
            return say_json(client.request("GET", problem_path(problem)))
        version = _say_terms(client, problem)
        models = models_of(client, problem)
        for model in filter(is_going_live, models.values()):
            say_reports(client, model)
        if not models[version]["live_share"]:
            return None
        figures = list(client.items(problem_path(problem, "savings")))
    own = next(each for each in figures if each["model_version"] == version)
    say()
    header = ["Outcome", "Missed", "Miss rate", "False alarms", "Limit", "Left out"]
    header += ["Wrong answers", "Known misses"]
    say_table(header, map(_miss_row, own["misses"]), numbers_from=1)
    if own["subgroups"]:
        say()
        rows = (
            [f"{each['attribute']} {each['subgroup']}", *_miss_row(rate)[:4], *_size(each)]
            for each in own["subgroups"]
            for rate in each["misses"]
        )
        say_table(["Subgroup", *header[:4], "Cases", "Spend"], rows, numbers_from=2)
    return None


@problems.command()
def shadow(
    problem: ProblemName,
    version: ReportedVersion = None,
    as_json: AsJson = False,
    report: ReportFile = None,
) -> None:
    """Show what a model in shadow would have done, beside today's practice."""
    with Client(retries=3, timeout=PATIENCE) as client:
        catch_up(client, problem)
        figures = client.request(
            "GET", problem_path(problem, "shadow"), params={"version": version}
        )
    give_shadow_report(figures, problem, report, as_json=as_json)


@problems.command("roll-out")
def roll_out(
    problem: ProblemName, version: ReportedVersion = None, as_json: AsJson = False
) -> None:
    """Show the measured difference between the cases that followed a model, and the others."""
    with Client(retries=3, timeout=PATIENCE) as client:
        catch_up(client, problem)
        found = client.request(
            "GET", problem_path(problem, "roll-out"), params={"version": version}
        )
    return say_json(found) if as_json else say_roll_out(found)


def _miss_row(rate: dict[str, Any]) -> list[object]:
    return [
        rate["outcome"],
        f"{rate['missed']:,} of {rate['cases']:,}",
        *(f"{percent(r['low'])} to {percent(r['high'])}" for r in (rate, rate["false_alarms"])),
        rate["limit"] and f"{percent(rate['limit'])}, {rate['status']}",
        rate["cases_left_out"],
        rate["wrong_answers"],
        rate["known_misses"],
    ]


def _size(subgroup: dict[str, Any]) -> list[str]:
    return [f"{subgroup['cases']:,}", mean_text(subgroup["spend"])]


def _say_terms(client: Client, problem: str, *, with_standing: bool = False) -> int:
    """Print the terms in force, and return the active version."""
    from probewise.terms.problem import Problem

    found = client.request("GET", problem_path(problem))
    terms, version = found["definition"], int(found["model_version"])
    say(f"{problem}: model version {version}, revision {found['revision']}", "bold")
    states = {n: state for state in ("reinstated", "unavailable") for n in terms.get(state, ())}
    rows = [[name, states.get(name, ""), test["price"]] for name, test in terms["tests"].items()]
    rows += ([name, "a shared fee", amount] for name, amount in terms.get("fees", {}).items())
    say_table(["Test", "", "Price"], rows, numbers_from=2)
    in_force = Problem.model_validate(terms)
    say(f"Fully tested share: {percent(in_force.share_in_force)}.")
    if in_force.retired:
        say("The problem is retired, and opens no more cases.", "yellow")
    if in_force.program:
        say(in_force.program.sentence)
    if "time_zone" in terms:
        say(f"Time zone: {terms['time_zone']}.")
    if "fallback" in terms:
        say(f"If the maximum miss rate is exceeded: {terms['fallback']}.")
    say_switch(terms)
    say_evidence(client, problem, version)
    if needed := in_force.signatures:
        say(f"A model needs {counted(needed, 'approval')} to leave shadow.")
    for model in models_of(client, problem).values():
        if is_going_live(model) or (model["active"] and (with_standing or model["signatures"])):
            say_standing(model)
    return version


def _end_time(text: str, zone: str | None) -> datetime:
    from probewise.terms.fields import seconds_in

    try:
        return datetime.now(UTC) + timedelta(seconds=seconds_in(text))
    except (ValueError, OverflowError):
        return moment(text, "--until", "4h, 2d or 2027-03-01T06:00", zone=zone)

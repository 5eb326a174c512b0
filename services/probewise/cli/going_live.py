"""Prints where a model stands, its shadow report and its roll-out report."""

import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from probewise.cli.output import say, say_json, say_table
from probewise.client import Client
from probewise.client._paths import problem_path
from probewise.errors import InputError, NotFoundError
from probewise.wording import listed, percent

ReportFile = Annotated[Path | None, Option(metavar="HTML", help="Write a self-contained page.")]
_MOST_LISTED = 20
_SET_SHARE = "probewise problems set --problem {problem} --version {version} --live-share"
_COMMANDS = {
    "shadow": "probewise models shadow {version} --problem {problem}",
    "sign": "probewise models sign {version} --problem {problem}",
    "go partly live": f"{_SET_SHARE} 20%",
    "go live": f"{_SET_SHARE} 100%",
}


def models_of(client: Client, problem: str) -> dict[int, dict[str, Any]]:
    return {each["version"]: each for each in client.items(problem_path(problem, "models"))}


def catch_up(client: Client, problem: str, seconds: float = 20) -> bool:
    """Wait for the workers to take in what was sent just before. Tell whether they have."""
    deadline = time.monotonic() + seconds
    waiting = partial(client.cases, problem=problem, status="deciding", set_aside=False, limit=1)
    case = next(waiting(), None)
    while case and time.monotonic() < deadline:
        if client.get_case(case.id, wait=1).status != "deciding":
            case = next(waiting(after=case.id), None)
    return case is None


def is_going_live(model: dict[str, Any]) -> bool:
    """Tell whether a model is in shadow, or partly live."""
    return bool((model["active"] or model["beside"]) and model["live_share"] < 1)


def say_standing(model: dict[str, Any]) -> None:
    share, others = (
        model["live_share"],
        "the active model" if model["beside"] else "today's practice",
    )
    said = f"Version {model['version']} is in shadow: new cases follow {others}."
    if share:
        said = f"{percent(share)} of new cases follow version {model['version']}"
        said += "." if share == 1 else f", and the rest {others}."
    say(said, "yellow" if share < 1 else "")
    say_signatures(model)
    if step := model["next_step"]:
        say(f"{model['advice']} Next: {_COMMANDS[step].format_map(model)}")


def say_signatures(model: dict[str, Any]) -> None:
    for each in model["signatures"]:
        when, caveat = each["signed_at"][:19], f" ({each['caveat']})" if each["caveat"] else ""
        say(f"{each['signer']} signed it as {each['meaning']} at {when} UTC{caveat}.")


def say_reports(client: Client, model: dict[str, Any]) -> None:
    """Print the gist of a model's shadow report, and its roll-out report if it has one."""
    problem, params = model["problem"], {"version": model["version"]}
    shadow = client.request("GET", problem_path(problem, "shadow"), params=params)["shadow"]
    say(f"\nVersion {model['version']} in shadow", "bold")
    say_summary(shadow)
    say_drift(shadow)
    with suppress(NotFoundError):
        say_roll_out(client.request("GET", problem_path(problem, "roll-out"), params=params))


def give_shadow_report(figures: Any, problem: str, page: Path | None, *, as_json: bool) -> None:
    """Print a shadow report, and write it as a page too if `page` names a file."""
    from probewise.cli.learning.summary import write_report

    if as_json:
        say_json(figures)
    else:
        say_shadow_report(figures)
    if page and "blanks" not in figures:
        raise InputError("needs a case that has an outcome, and can be told", field="--report")
    if page:
        write_report(page, figures, f"{problem}, version {figures['shadow']['model_version']}")


def say_shadow_report(figures: Any) -> None:
    from probewise.cli.comparison import say_figures_of
    from probewise.cli.learning.summary import say_figures

    shadow = figures["shadow"]
    if "blanks" in figures:  # some case has an outcome, and can be told
        say_figures(figures)
    else:
        say_summary(shadow)
    say_drift(shadow)
    if shadow["comparison"] and shadow["comparison"]["total_cost"]:
        say()
        say_figures_of(shadow["comparison"], "Live model", f"Version {shadow['model_version']}")
    if found := shadow["disagreements"][:_MOST_LISTED]:
        say(f"\nDisagreements: the latest {len(found)} of {shadow['disagreeing_cases']:,}")
        rows = (
            [
                each["reference"] or each["case_id"],
                each["model"] or f"a referral ({each['cause']})",
                each["today"],
                each["outcome"],
                listed(each["orders"], 5) if each["orders"] else "nothing",
            ]
            for each in found
        )
        say_table(["Case", "Model", "Today", "Outcome", "It would order"], rows)


def say_summary(shadow: dict[str, Any]) -> None:
    say("\n".join(shadow["summary"]))
    for warning in shadow["warnings"]:
        say(f"Warning: {warning}", "yellow")


def say_drift(shadow: dict[str, Any]) -> None:
    if largest := sorted(shadow["drift"].items(), key=lambda each: -each[1])[:5]:
        distances = ", ".join(f"{name} {distance:.2f}" for name, distance in largest)
        say(f"Drift from training, from 0 to 1, the largest first: {distances}.")


def say_roll_out(found: dict[str, Any]) -> None:
    from probewise.learn.comparison.table import arms_sentence, reason_text, roll_out_rows

    say(f"\nThe roll-out of version {found['model_version']}", "bold")
    say(arms_sentence(found))
    if rows := roll_out_rows(found):
        header = ["", "Without it", "With it", "Difference, with 95% interval"]
        say_table(header, rows, numbers_from=1)
    say(f"Verdict: {found['verdict']}. {reason_text(found)}")

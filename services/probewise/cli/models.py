"""`probewise publish` and `probewise models`."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option, Typer

from probewise.cli.comparison import comparison, say_comparison
from probewise.cli.going_live import is_going_live, models_of, say_signatures, say_standing
from probewise.cli.output import AsJson, say, say_json, say_table
from probewise.cli.reading import ProblemName
from probewise.cli.skips import AcceptSkips, say_skips_of
from probewise.client import Client
from probewise.client._paths import problem_path
from probewise.errors import InputError, NotFoundError, UnavailableError
from probewise.wording import listed, percent, quoted

models = Typer(name="models", help="List, compare, sign and activate a problem's models.")
KeepTerms = Annotated[
    bool, Option(help="Carry amendments over, or else give the model the terms of its file.")
]
IfBetter = Annotated[
    bool, Option("--if-better", help="Activate it only if it is shown to beat the active model.")
]
Version = Annotated[int, Argument(help="The model's version, as `models list` shows it.")]
PATIENCE = 300  # seconds; a comparison, or the savings, can take thousands of cases


def publish(
    model: Annotated[Path, Argument(help="A model file from `probewise train`.")],
    problem: ProblemName,
    activate: Annotated[bool, Option(help="Open new cases with it from now on.")] = True,
    shadow: Annotated[
        bool, Option("--shadow", help="Only watch it: no case follows it, and nothing is ordered.")
    ] = False,
    keep_terms: KeepTerms = True,
    if_better: IfBetter = False,
    accept_skips: AcceptSkips = False,
) -> None:
    """Make a model the active one of a problem, which is created if it is new."""
    from probewise.policies.model_file import read_model

    if not activate and (if_better or shadow or not keep_terms):
        why = "--shadow, --no-keep-terms and --if-better are about putting it to use"
        raise InputError(why, field="--no-activate")
    if shadow and if_better:
        raise InputError("is about activating, and not about shadow", field="--if-better")
    file = read_model(model)  # so that a wrong file is named before anything is sent
    with Client(retries=3, timeout=PATIENCE) as client:
        version = client.publish(
            problem, model, activate=False, shadow=shadow, accept_skips=accept_skips
        )
        say_skips_of(file.model)
        said = f"Published {problem} version {version}."
        asks_for_shadow = activate and file.model.problem.live_share_in_force < 1
        if shadow or (asks_for_shadow and not models_of(client, problem)[version]["active"]):
            _start(client, problem, version, "shadow", keep_terms)
        elif say_verdict(client, problem, version, keep_terms=keep_terms) or not if_better:
            if activate:
                _start(client, problem, version, "activate", keep_terms)
        else:
            said += " It is not activated."
        own = models_of(client, problem)[version]
    if own["live_share"] == 1 and activate:
        return say(f"{said} New cases open with it.")
    say(said)
    return say_standing(own) if is_going_live(own) else None


@models.command("list")
def list_models(problem: ProblemName, as_json: AsJson = False) -> None:
    """List the versions of a problem's model."""
    with Client(retries=3) as client:
        found = list(client.items(problem_path(problem, "models")))
    if as_json:
        return say_json({"items": found})
    rows = (
        [
            m["version"],
            m["policy"],
            m["published_at"][:19],
            m["sha256"][:12],
            _max_miss_text(m["miss_limit"]),
            _stage_text(m),
            "active" if m["active"] else "",
        ]
        for m in found
    )
    return say_table(
        ["Version", "Policy", "Published (UTC)", "SHA-256", "Miss limit", "Stage", ""], rows
    )


@models.command()
def compare(
    problem: ProblemName,
    versions: Annotated[
        list[int] | None,
        Argument(metavar="[OLD] [NEW]", help="By default, the active version and the latest."),
    ] = None,
    keep_terms: KeepTerms = True,
    as_json: AsJson = False,
) -> None:
    """Compare two versions on the cases with an outcome that neither trained on."""
    if len(versions or ()) > 2:
        raise InputError("give at most two versions")
    with Client(retries=3, timeout=PATIENCE) as client:
        *old, new = versions or _latest_pair(client, problem)
        found = comparison(client, problem, new, *old, keep_terms=keep_terms)
    if found["verdict"] is None:
        raise InputError(found["reason"])
    return say_json(found) if as_json else say_comparison(found)


@models.command()
def activate(
    version: Version,
    problem: ProblemName,
    keep_terms: KeepTerms = True,
    if_better: IfBetter = False,
) -> None:
    """Open new cases with this version. An earlier one rolls back; open cases keep theirs."""
    with Client(retries=3, timeout=PATIENCE) as client:
        if not say_verdict(client, problem, version, keep_terms=keep_terms) and if_better:
            return say(f"Version {version} of {problem} is not activated.")
        _start(client, problem, version, "activate", keep_terms)
        own = models_of(client, problem)[version]
    say(f"New cases of {problem} open with version {version}.")
    return say_standing(own) if own["live_share"] < 1 else None


@models.command()
def shadow(
    version: Version,
    problem: ProblemName,
    stop: Annotated[bool, Option("--stop", help="Stop running it beside the live one.")] = False,
    keep_terms: KeepTerms = True,
) -> None:
    """Run a version in shadow: beside the active one if cases follow that, or in its place."""
    with Client(retries=3) as client:
        if stop:
            client.request("DELETE", problem_path(problem, "models", version, "shadow"))
            return say(f"Version {version} of {problem} no longer runs in shadow.")
        _start(client, problem, version, "shadow", keep_terms)
        return say_standing(models_of(client, problem)[version])


@models.command()
def sign(
    version: Version,
    problem: ProblemName,
    meaning: Annotated[
        Literal["approved", "reviewed", "authored", "withdrawn"],
        Option(help="Only an approval counts. With withdrawn, you take yours back."),
    ] = "approved",
    comment: Annotated[str | None, Option(help="It goes into the history.")] = None,
) -> None:
    """Sign a version with its present terms. It asks for your own key, or reads it from a pipe."""
    with Client(retries=3) as client:
        if (model := models_of(client, problem).get(version)) is None:
            raise NotFoundError(f"{quoted(problem)} has no model {version}")
    say(f"{problem}, version {version}, with the terms of revision {model['revision']}", "bold")
    say(f"The model's SHA-256 is {model['sha256']}.")
    if not model["has_report"]:
        say("Warning: it holds no validation report; train it with --evaluate.", "yellow")
    if changed := model["amended_terms"]:
        say(f"Warning: {listed(changed)} changed since it was trained.", "yellow")
    asking = f"To sign it as {meaning}, give your key"
    key = typer.prompt(asking, hide_input=True) if sys.stdin.isatty() else sys.stdin.readline()
    if not key.strip():
        raise InputError("nothing is signed, since no key was given")
    seen = {"sha256": model["sha256"], "revision": model["revision"]}
    with Client(api_key=key, retries=3) as client:
        body = {"key": key, "meaning": meaning, "comment": comment, **seen}
        client.request("POST", problem_path(problem, "models", version, "signatures"), body)
        model = models_of(client, problem)[version]
    return say_standing(model) if model["active"] or model["beside"] else say_signatures(model)


def say_verdict(client: Client, problem: str, version: int, *, keep_terms: bool) -> bool:
    """Print how `version` compares with the active model.

    Return whether it is better, or is the active one itself.
    """
    if client.request("GET", problem_path(problem))["model_version"] == version:
        return True
    try:
        found = comparison(client, problem, version, keep_terms=keep_terms)
    except UnavailableError as error:  # which must not stand in the way of a rollback
        say(f"Version {version} could not be compared with the active one: {error}.", "yellow")
        return False
    say_comparison(found)
    return bool(found["verdict"] == "better")


def say_evidence(client: Client, problem: str, version: int) -> None:
    for model in client.items(problem_path(problem, "models")):
        if model["version"] == version and (evidence := model["miss_limit"]):
            say("\n".join(evidence["summary"]), "" if evidence["current"] else "yellow")


def say_switch(terms: dict[str, Any]) -> None:
    if terms.get("mode", "shadow") != "shadow":
        end = terms.get("mode_until", "`probewise problems set --mode model`")
        say(f"The off switch is set to {terms['mode']}, until {end}.", "yellow")


def _start(
    client: Client, problem: str, version: int, how: Literal["activate", "shadow"], keep_terms: bool
) -> None:
    from probewise.terms.carry_over import term_text

    before = client.request("GET", problem_path(problem))["definition"]
    path = problem_path(problem, "models", version, how)
    activated = client.request("POST", path, params={"keep_terms": keep_terms})
    for each in activated["kept"]:
        say(f"Kept the amendment {each['term']} = {term_text(each['value'])}.")
    for each in activated["dropped"]:
        say(
            f"Dropped the amendment {each['term']} = {term_text(each['value'])}; this model has "
            f"{term_text(each['new_value'])}.",
            "yellow",
        )
    terms = client.request("GET", problem_path(problem))["definition"]
    for label in before.get("max_miss", {}).keys() - terms.get("max_miss", {}).keys():
        say(f"This model has no maximum miss rate for {label}; the last had one.", "yellow")
    say_switch(terms)
    say_evidence(client, problem, version)


def _latest_pair(client: Client, problem: str) -> list[int]:
    """The active version and the latest; or, if those are the same, the last two."""
    found = list(client.items(problem_path(problem, "models")))
    if len(found) < 2:
        raise InputError("the problem has only one model")
    old = next((model for model in found[:-1] if model["active"]), found[-2])
    return [old["version"], found[-1]["version"]]


def _stage_text(model: dict[str, Any]) -> str:
    is_partly = model["stage"] == "partly live"
    return f"{percent(model['live_share'])} live" if is_partly else str(model["stage"])


def _max_miss_text(evidence: dict[str, Any] | None) -> str:
    if not evidence:
        return ""
    max_miss = (f"{label} {percent(each['limit'])}" for label, each in evidence["labels"].items())
    text = ", ".join(max_miss)
    return text if evidence["current"] else f"{text} (evidence no longer current)"

"""`probewise publish` and `probewise models`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from probewise.cli.comparison import comparison, say_comparison
from probewise.cli.output import AsJson, say, say_json, say_table
from probewise.cli.reading import ProblemName
from probewise.cli.skips import AcceptSkips, say_skips_of
from probewise.client import Client
from probewise.client._paths import problem_path
from probewise.errors import InputError
from probewise.wording import percent

models = Typer(name="models", help="List, compare and activate a problem's models.")
KeepTerms = Annotated[
    bool, Option(help="Carry amendments over, or else give the model the terms of its file.")
]
IfBetter = Annotated[
    bool, Option("--if-better", help="Activate it only if it is shown to beat the active model.")
]
PATIENCE = 300  # seconds; a comparison, or the savings, can take thousands of cases


def publish(
    model: Annotated[Path, Argument(help="A model file from `probewise train`.")],
    problem: ProblemName,
    activate: Annotated[bool, Option(help="Open new cases with it from now on.")] = True,
    keep_terms: KeepTerms = True,
    if_better: IfBetter = False,
    accept_skips: AcceptSkips = False,
) -> None:
    """Make a model the active one of a problem, which is created if it is new."""
    from probewise.policies.model_file import read_model

    if not activate and (if_better or not keep_terms):
        raise InputError(
            "--no-keep-terms and --if-better are about activating", field="--no-activate"
        )
    file = read_model(model)  # so that a wrong file is named before anything is sent
    with Client(retries=3, timeout=PATIENCE) as client:
        version = client.publish(problem, model, activate=False, accept_skips=accept_skips)
        say_skips_of(file.model)
        is_better = say_verdict(client, problem, version, keep_terms=keep_terms)
        is_active = activate and (is_better or not if_better)
        if is_active:
            _activate(client, problem, version, keep_terms)
    published = f"Published {problem} version {version}."
    if is_active:
        published += " New cases open with it."
    elif activate:
        published += " It is not activated."
    say(published)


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
            "active" if m["active"] else "",
        ]
        for m in found
    )
    return say_table(["Version", "Policy", "Published (UTC)", "SHA-256", "Miss limit", ""], rows)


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
    version: Annotated[int, Argument(help="The model's version, as `models list` shows it.")],
    problem: ProblemName,
    keep_terms: KeepTerms = True,
    if_better: IfBetter = False,
) -> None:
    """Open new cases with this version. An earlier one rolls back; open cases keep theirs."""
    with Client(retries=3, timeout=PATIENCE) as client:
        if not say_verdict(client, problem, version, keep_terms=keep_terms) and if_better:
            return say(f"Version {version} of {problem} is not activated.")
        _activate(client, problem, version, keep_terms)
    return say(f"New cases of {problem} open with version {version}.")


def say_verdict(client: Client, problem: str, version: int, *, keep_terms: bool) -> bool:
    """Print how `version` compares with the active model.

    Return whether it is better, or is the active one itself.
    """
    found = comparison(client, problem, version, keep_terms=keep_terms)
    if found["old_version"] == version:
        return True
    say_comparison(found)
    return bool(found["verdict"] == "better")


def say_evidence(client: Client, problem: str, version: int) -> None:
    for model in client.items(problem_path(problem, "models")):
        if model["version"] == version and (evidence := model["miss_limit"]):
            say("\n".join(evidence["summary"]), "" if evidence["current"] else "yellow")


def say_switch(terms: dict[str, Any]) -> None:
    if "mode" in terms:
        end = terms.get("mode_until", "`probewise problems set --mode model`")
        say(f"The off switch is set to {terms['mode']}, until {end}.", "yellow")


def _activate(client: Client, problem: str, version: int, keep_terms: bool) -> None:
    from probewise.terms.carry_over import term_text

    before = client.request("GET", problem_path(problem))["definition"]
    path = problem_path(problem, "models", version, "activate")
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


def _max_miss_text(evidence: dict[str, Any] | None) -> str:
    if not evidence:
        return ""
    max_miss = (f"{label} {percent(each['limit'])}" for label, each in evidence["labels"].items())
    text = ", ".join(max_miss)
    return text if evidence["current"] else f"{text} (evidence no longer current)"

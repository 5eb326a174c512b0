"""`probewise publish` and `probewise models`."""

from pathlib import Path
from typing import Annotated
from urllib.parse import quote

from typer import Argument, Option, Typer

from probewise.cli.output import AsJson, say, say_json, say_table
from probewise.client import Client

models = Typer(name="models", help="List a problem's models, or go back to one.")
Problem = Annotated[str, Option(metavar="NAME", help="The problem's name.")]


def publish(
    model: Annotated[Path, Argument(help="A model file from `probewise train`.")],
    problem: Problem,
    activate: Annotated[bool, Option(help="Open new cases with it from now on.")] = True,
) -> None:
    """Make a model the active one of a problem, which is created if it is new."""
    from probewise.learn.files.model import read_model

    read_model(model)  # so that a wrong file is named before anything is sent
    with Client(retries=3) as client:
        version = client.publish(problem, model, activate=activate)
    say(f"Published {problem} version {version}." + " New cases open with it." * activate)


@models.command("list")
def list_models(problem: Problem, as_json: AsJson = False) -> None:
    """The versions of a problem's model."""
    with Client(retries=3) as client:
        found = list(client.items(_path(problem)))
    if as_json:
        return say_json({"items": found})
    rows = (
        [
            m["version"],
            m["policy"],
            m["published_at"][:19],
            m["sha256"][:12],
            "active" * m["active"],
        ]
        for m in found
    )
    return say_table(["Version", "Policy", "Published (UTC)", "SHA-256", ""], rows)


@models.command()
def activate(version: int, problem: Problem) -> None:
    """Open new cases with this version. An earlier one rolls back; open cases keep theirs."""
    with Client(retries=3) as client:
        client.request("POST", f"{_path(problem)}/{version}/activate")
    say(f"New cases of {problem} open with version {version}.")


def _path(problem: str) -> str:
    return f"/v1/problems/{quote(problem, safe='')}/models"

"""The command's table of contents, and the one mapping from errors to exit codes."""

import io
import signal
import sys
import warnings
from importlib.metadata import version
from typing import Annotated

import typer

from probewise.cli import audit, cases, keys, models, outcomes, problems, serving
from probewise.cli.learning.commands import evaluate, export, train
from probewise.cli.learning.replay import replay
from probewise.cli.learning.retrain import retrain
from probewise.cli.output import complain
from probewise.errors import InputError, ProbewiseError

app = typer.Typer(
    help="Decides, case by case, which test is worth running next and when to give the label.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (serving.demo, serving.up, train, evaluate, export, models.publish, retrain):
    app.command()(command)
for server in (serving.api, serving.worker, serving.migrate):
    app.command(rich_help_panel="On your own PostgreSQL and Redis")(server)
cases.cases.command()(replay)
for group in (
    cases.cases,
    cases.results,
    outcomes.outcomes,
    problems.problems,
    models.models,
    keys.keys,
    audit.audit,
):
    app.add_typer(group, no_args_is_help=True, rich_help_panel="Working with a running service")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"probewise {version('probewise')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command. It exits with 2 for bad input, 1 for another failure, 130 after Ctrl-C."""
    # Started in the background by a shell, a process inherits "ignore Ctrl-C".
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # users' names may not fit the locale's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: complain(f"note: {message}")
    try:
        app(prog_name="probewise")
    except ProbewiseError as error:
        complain(f"error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        complain(
            f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}"
        )
        sys.exit(1)

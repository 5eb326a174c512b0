"""Asks the service to compare two models, and prints what it finds."""

from typing import Any

from probewise.cli.output import say, say_table
from probewise.client import Client
from probewise.client._paths import problem_path


def comparison(
    client: Client, problem: str, new: int, old: int | None = None, *, keep_terms: bool
) -> dict[str, Any]:
    path = problem_path(problem, "models", new, "comparison")
    return dict(client.request("GET", path, params={"against": old, "keep_terms": keep_terms}))


def say_figures_of(found: dict[str, Any], old: str, new: str) -> None:
    from probewise.learn.comparison.table import basis_sentence, comparison_rows

    say(basis_sentence(found))
    header = ["", old, new, "Difference, with 95% interval"]
    say_table(header, comparison_rows(found), numbers_from=1)


def say_comparison(found: dict[str, Any]) -> None:
    from probewise.learn.comparison.table import reason_text

    old, new = found["old_version"], found["new_version"]
    if found["total_cost"]:
        say_figures_of(found, f"Version {old}", f"Version {new}")
    say(reason_text(found))
    if found["verdict"]:
        style = "bold yellow" if found["verdict"] == "worse" else "bold"
        say(f"Version {new} against version {old}: {found['verdict']}", style)

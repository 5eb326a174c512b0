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


def say_comparison(found: dict[str, Any]) -> None:
    from probewise.learn.comparison.table import comparison_rows

    old, new = found["old_version"], found["new_version"]
    if found["total_cost"]:
        say(
            f"Per case, on {found['cases']:,} cases that neither model trained on; "
            f"{found['replayed_cases']:,} had every test that either orders."
        )
        header = ["", f"Version {old}", f"Version {new}", "Difference, with 95% interval"]
        say_table(header, comparison_rows(found), numbers_from=1)
    say(found["reason"])
    if found["verdict"]:
        style = "bold yellow" if found["verdict"] == "worse" else "bold"
        say(f"Version {new} against version {old}: {found['verdict']}", style)

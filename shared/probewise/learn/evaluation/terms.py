"""What an evaluation assumed, and the software that made it, for whoever is to sign it."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from probewise.learn.evaluation.results import Basis
from probewise.terms.money import money_text
from probewise.terms.problem import Problem

_OTHER_AMOUNTS = {
    "referral_cost": "A referral",
    "round_cost": "A round of waiting",
    "budget": "The budget of a case",
}


def basis_figures(problem: Problem) -> Basis:
    document = problem.document()
    return {
        "software": version("probewise"),
        "terms": {
            "prices": {name: money_text(test.price) for name, test in problem.tests.items()},
            "fees": {name: money_text(fee) for name, fee in problem.fees.items()},
            "error_costs": document["error_costs"],
            **{name: document[name] for name in _OTHER_AMOUNTS if name in document},
        },
    }


def cost_rows(terms: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Name each cost in an evaluation's `terms`, apart from the prices and fees."""
    for truth, cost in terms["error_costs"].items():
        if isinstance(cost, dict):
            yield from ((f"Calling a {truth} case {given}", each) for given, each in cost.items())
        else:
            yield f"Getting a {truth} case wrong", cost
    yield from ((text, terms[name]) for name, text in _OTHER_AMOUNTS.items() if name in terms)

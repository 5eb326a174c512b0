"""Changes to a problem that need no retraining: prices, costs, limits, rules and switches."""

from collections.abc import Mapping
from typing import Any

from probewise.errors import InputError
from probewise.learn.problem import Problem
from probewise.wording import unknown, validated


def amended(problem: Problem, changes: Mapping[str, Any]) -> Problem:
    """`problem` with `changes`: parts of a problem file, and `prices` by test.

    Tables merge name by name, other fields are replaced, and None restores a field's default.
    """
    changes = dict(changes)
    for part in ("prices", "tests", "attributes", "fees"):
        if not isinstance(changes.get(part, {}), Mapping):
            raise InputError("must map names to their changes", field=part)
    prices = {name: {"price": price} for name, price in changes.pop("prices", {}).items()}
    for name in prices:
        problem.test(name, "prices")
    for part in ("tests", "attributes", "fees"):
        known = getattr(problem, part)
        for name in changes.get(part, ()):
            if name not in known:
                raise unknown(part.removesuffix("s"), name, known, part)
    document = _merged(_merged(problem.document(), changes), {"tests": prices})
    revised = validated(Problem, document)
    if _learned_from(revised) != _learned_from(problem):
        raise InputError(
            "labels, prevalence, what a test yields, and an attribute's kind, categories and unit "
            "are fixed in training; train and publish a new model to change them"
        )
    return revised.check()


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, change in changes.items():
        if change is None:
            merged.pop(key, None)
        elif isinstance(change, Mapping) and isinstance(merged.get(key), Mapping):
            merged[key] = _merged(merged[key], change)
        else:
            merged[key] = change
    return merged


def _learned_from(problem: Problem) -> object:
    return (
        problem.labels,
        problem.prevalence,
        [(name, test.attributes) for name, test in problem.tests.items()],
        [(name, a.kind, a.categories, a.unit) for name, a in problem.attributes.items()],
    )

"""Reads a problem file (TOML)."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from probewise.disk import read_toml
from probewise.errors import InputError
from probewise.tables.description import TABLE
from probewise.tables.prices import read_prices
from probewise.terms.money import to_money
from probewise.terms.problem import Problem
from probewise.terms.values import category_text
from probewise.wording import quoted, validated


def read_problem(path: Path) -> dict[str, Any]:
    return read_toml(path, "max_table_bytes")


def problem_document(problem: Any) -> dict[str, Any]:
    """Return a problem file's content, given its path, that content, or None."""
    return (
        read_problem(Path(problem))
        if isinstance(problem, str | os.PathLike)
        else dict(problem or {})
    )


def declared_problem(problem: Any, prices: Any, settings: Mapping[str, Any]) -> Problem:
    """Combine what the user has declared into a problem.

    Prices and `settings` outrank the problem file, but add to its `known` and its `subgroups`.
    """
    document = {key: part for key, part in problem_document(problem).items() if key != TABLE}
    price_list = _price_list(prices)
    tests = _table(document, "tests")
    for name, test in price_list.get("tests", {}).items():
        tests[name] = _table(tests, name) | test
    given = {key: value for key, value in settings.items() if value is not None}
    for key in ("error_costs", "prevalence", "max_miss"):
        if key in given:
            if not hasattr(given[key], "items"):
                raise InputError("must map each label to a number", field=key)
            by_label = {category_text(label): value for label, value in given[key].items()}
            given[key] = _table(document, key) | by_label
    if "subgroups" in given and hasattr(given["subgroups"], "items"):
        given["subgroups"] = _table(document, "subgroups") | dict(given["subgroups"])
    if "known" in given:
        given["known"] = [*_names(document.get("known", ())), *_names(given["known"])]
    fees = _table(document, "fees") | price_list.get("fees", {})
    return validated(Problem, {**document, **given, "tests": tests, "fees": fees})


def _names(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _table(document: Mapping[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(document.get(key, {}), Mapping):
        raise InputError("must be a table of names and values", field=key)
    return dict(document.get(key, {}))


def _price_list(prices: Any) -> dict[str, Any]:
    """The `tests` and `fees` of a problem file, from any of the ways to give prices."""
    if prices is None:
        return {}
    if isinstance(prices, str | os.PathLike):
        return read_prices(Path(prices))
    if isinstance(prices, Sequence | np.ndarray):
        prices = dict(enumerate(prices))
    if not hasattr(prices, "items"):
        raise InputError("must be a mapping, a list in column order or a path", field="prices")
    if isinstance(prices.get("tests"), Mapping) and set(prices) <= {"tests", "fees"}:
        return {
            "tests": _price_list(prices["tests"])["tests"],
            "fees": dict(prices.get("fees", {})),
        }
    tests = {}
    for key, entry in prices.items():
        name = key if isinstance(key, str) else f"x{key}"
        try:
            tests[name] = dict(entry) if isinstance(entry, Mapping) else {"price": to_money(entry)}
        except InputError as error:
            raise InputError(error.message, field=f"price of {quoted(name)}") from None
    return {"tests": tests}

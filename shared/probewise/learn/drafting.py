"""Puts a complete problem together from a training table, a price list and a problem file."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from probewise.errors import InputError
from probewise.learn.files.prices import read_prices
from probewise.learn.files.problem import read_problem
from probewise.learn.frames import described, units_of
from probewise.learn.money import to_money
from probewise.learn.problem import Attribute, Problem
from probewise.learn.times import is_moment
from probewise.learn.values import category_text, folded, is_titre
from probewise.wording import listed, quoted, unknown, validated


def declared_problem(problem: Any, prices: Any, settings: Mapping[str, Any]) -> Problem:
    """What the user has said. Prices and `settings` outrank the problem file."""
    if isinstance(problem, str | os.PathLike):
        problem = read_problem(Path(problem))
    document = dict(problem or {})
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
    fees = _table(document, "fees") | price_list.get("fees", {})
    return validated(Problem, {**document, **given, "tests": tests, "fees": fees})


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


def completed(declared: Problem, frame: pd.DataFrame, labels: Sequence[str]) -> Problem:
    """`declared`, with the table's attributes and labels. Names match in any letter case."""
    columns, units = list(frame.columns), units_of(frame)
    refuse_dates(declared, frame)
    if not declared.tests:
        raise InputError("there are no prices; give a price list, or tests in the problem file")
    priced = {name: spelled(name, columns) for name in declared.priced_attributes}
    unpriced = [name for name in columns if name not in priced.values()]
    if absent := [name for name, column in priced.items() if column not in columns]:
        hint = f"; columns without a price: {listed(unpriced)}" if unpriced else ""
        raise InputError(f"{listed(absent)} has a price, but the table has no such column{hint}")
    if unpriced:
        raise InputError(
            f"column {listed(unpriced)} has no price; give one (0 if it is free), or leave the "
            "column out (--ignore)"
        )
    said = {spelled(name, columns): attribute for name, attribute in declared.attributes.items()}
    for name in said:
        if name not in columns:
            raise unknown("column", name, columns, "attributes")
    tests = {
        name: test.model_copy(
            update={"attributes": tuple(priced[a] for a in test.attributes or (name,))}
        )
        for name, test in declared.tests.items()
    }
    in_column_order = sorted(tests, key=lambda t: (columns.index(tests[t].attributes[0]), t))
    error_costs = {
        spelled(true, labels): (
            {spelled(given, labels): cost[given] for given in sorted(cost)}
            if isinstance(cost, dict)
            else cost
        )
        for true, cost in sorted(declared.error_costs.items())
    }
    complete = {
        "attributes": {
            name: described(name, frame[name], said.get(name, Attribute()), units.get(name))
            for name in columns
        },
        "tests": {name: tests[name] for name in in_column_order},
        "fees": dict(sorted(declared.fees.items())),
        "labels": labels,
        "error_costs": error_costs,
        "prevalence": {spelled(label, labels): p for label, p in declared.prevalence.items()},
        "max_miss": {spelled(label, labels): rate for label, rate in declared.max_miss.items()},
        "fail_label": declared.fail_label and spelled(declared.fail_label, labels),
    }
    return declared.replaced(**complete).check()


def refuse_dates(declared: Problem, frame: pd.DataFrame) -> None:
    """Unless they are declared, since each would become a category that no new case has."""
    stated = {folded(name) for name, a in declared.attributes.items() if a.kind or a.categories}
    for name, column in frame.items():
        if folded(name) not in stated and column.dtype.kind not in "biuf":
            cells = column.dropna().head(200)
            # "1:45" could be a titre, and tells nothing beside a time of day such as "2:15".
            cells = (
                cells[~cells.map(is_titre).astype(bool)] if any(map(is_moment, cells)) else cells
            )
            if 2 * sum(map(is_moment, cells)) > len(cells):
                raise InputError(
                    f"column {quoted(name)} holds dates or times, which make no attribute; name it "
                    "with --time to validate on later rows, or leave it out with --ignore"
                )


def spelled(name: str, known: Sequence[str]) -> str:
    """`name` as it is spelled among `known`, if it is there in any letter case."""
    if name in known:
        return name
    return next((other for other in known if folded(other) == folded(name)), name)

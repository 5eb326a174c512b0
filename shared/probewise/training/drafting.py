"""Puts a complete problem together from a training table, a price list and a problem file."""

from collections.abc import Sequence

import pandas as pd

from probewise.errors import InputError
from probewise.tables.frames import described, units_of
from probewise.tables.times import is_moment
from probewise.terms.problem import Attribute, Problem
from probewise.terms.problem_checks import checked
from probewise.terms.values import folded, is_titre
from probewise.wording import listed, quoted, unknown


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
    return checked(declared.replaced(**complete))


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

"""The cases that a policy gives the wrong label, with what it saw and what it skipped."""

from collections.abc import Iterable
from itertools import compress

import numpy as np
import pandas as pd

from probewise.learn.evaluation.results import MissedCase
from probewise.terms.values import Value, number_value
from probewise.training.past_table import PastTable
from probewise.training.replay.cases import WeightedReplay

MOST_LISTED = 1_000
_MOST_VALUES = 100_000  # in the whole list, for a table with many attributes


def missed_cases(weighted: WeightedReplay, row_names: pd.Index) -> list[MissedCase]:
    """List the wrongly labelled cases, the dearest errors first. `row_names` are the cases' own."""
    table, replay, problem = weighted.table, weighted.replay, weighted.table.problem
    is_labelled = (replay.given < len(problem.labels)) & (replay.blocked_in == 0)
    rows = np.flatnonzero(is_labelled & (replay.given != table.labels))
    rows = rows[np.argsort(-weighted.error_cost.value[rows], kind="stable")]
    cases = []
    for row in rows[: min(MOST_LISTED, _MOST_VALUES // len(problem.attributes))].tolist():
        ordered = list(compress(problem.tests, replay.round_ordered[row]))
        seen = {*problem.known, *(a for test in ordered for a in problem.tests[test].attributes)}
        skipped = {n: t for n, t in problem.tests.items() if not seen.issuperset(t.attributes)}
        cases.append(
            MissedCase(
                row=str(row_names[row]),
                truth=problem.labels[table.labels[row]],
                given=problem.labels[replay.given[row]],
                values=_values(table, row, filter(seen.__contains__, problem.attributes)),
                skipped={n: _values(table, row, test.attributes) for n, test in skipped.items()},
            )
        )
    return cases


def _values(table: PastTable, row: int, names: Iterable[str]) -> dict[str, Value]:
    return {name: _value(table, row, name) for name in names}


def _value(table: PastTable, row: int, name: str) -> Value:
    at, categories = (row, table.problem.columns[name]), table.problem.attributes[name].categories
    if np.isnan(table.values[at]):
        return None
    if categories:
        return categories[int(table.values[at])]
    # A strict bound is kept as the next number, which these digits round away again.
    return number_value(["", ">", "<"][table.sides[at]], float(f"{table.values[at]:.14g}"))

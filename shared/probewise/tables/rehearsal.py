"""Turns a table of past cases into the results and outcomes of a rehearsal."""

import hashlib
import json
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from probewise.tables.frames import encode_frame, first_place
from probewise.tables.past_cases import PastCases
from probewise.terms.blanks import UNOBTAINABLE, Blank
from probewise.terms.problem import Problem
from probewise.terms.values import category_text

Item = dict[str, Any]


class Rehearsal(NamedTuple):
    prefix: str  # of its references, which end in the number of their row
    results: dict[Any, Item]  # by row
    outcomes: dict[Any, Item]
    notes: list[str]


def rehearsal_of(past: PastCases, problem: Problem, blank: Blank | None) -> Rehearsal:
    """Make the messages. The same cases get the same references, so sending them twice is safe."""
    cells, names = encode_frame(problem, past.X), list(problem.attributes)
    # As in an evaluation, a value in hand that is blank could not be obtained.
    is_due = np.isin(names, problem.known) | (blank == UNOBTAINABLE)
    is_failed = cells.failed | (cells.empty & is_due)
    raw = past.X[names].to_numpy(object)
    values = {
        row: {
            names[at]: None if is_failed[place, at] else _sent(raw[place, at])
            for at in np.flatnonzero(is_failed[place] | ~cells.empty[place])
        }
        for place, row in enumerate(past.X.index)
    }
    columns = {"label": past.y, "given_label": past.about.get("given")}
    labels = {field: _labels(each, problem) for field, each in columns.items() if each is not None}
    told = {row: {f: of[row] for f, of in labels.items() if row in of} for row in values}
    content = json.dumps([[*values.values()], [*told.values()]], sort_keys=True)
    prefix = f"rehearsal-{hashlib.sha256(content.encode()).hexdigest()[:8]}-"
    sent = {row: {"reference": f"{prefix}{row}"} for row in values if values[row]}
    untested = len(values) - len(sent)
    return Rehearsal(
        prefix,
        {row: sent[row] | {"id": "row", "values": values[row], "rehearsal": True} for row in sent},
        {row: sent[row] | told[row] for row in sent if told[row]},
        [f"{untested:,} cases have no result, and so open no case."] if untested else [],
    )


def _sent(cell: object) -> float | str:
    return float(cell) if isinstance(cell, float) else category_text(cell)


def _labels(column: pd.Series, problem: Problem) -> dict[Any, str]:
    filled = column.dropna()
    spelled = {
        each: problem.label(each, first_place(filled, filled == each)) for each in filled.unique()
    }
    return {row: spelled[each] for row, each in filled.items()}

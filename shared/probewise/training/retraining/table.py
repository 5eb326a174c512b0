"""Joins the service's cases and an earlier history into one table to train on."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from probewise.errors import InputError
from probewise.tables.last_case import LAST_CASE, newest_of
from probewise.tables.past_cases import PastCases
from probewise.terms.blanks import UNOBTAINABLE
from probewise.terms.problem import Problem
from probewise.terms.values import folded
from probewise.training.retraining.history import History
from probewise.training.retraining.live_case import LiveCase

_LEFT_OUT = {
    "selective": "outcomes were posted more often after some labels than after others, so these "
    "cases would mislead. Post the outcomes of the others, or add --all-outcomes",
    "chosen": "they were chosen for the test that defines the label, so these cases would mislead. "
    "Only those of the fully tested share count; raise it to have more",
    "units": "their model has other units or kinds of attributes",
    "label": "their outcome is not one of the model's labels",
}


def retraining_table(
    problem: Problem, cases: Sequence[LiveCase], history: History | None = None
) -> PastCases:
    """Build the table to retrain on, from the service's cases and the earlier `history`.

    A blank means not ordered, in `history` too. The live cases count as later than all of it.

    A live case that was not fully tested lacks just what another model would want to see, and so it
    may fit the model, but not show its maximum miss rate.
    """
    labels = set(map(folded, problem.labels))
    reasons = [
        case.left_out or ("" if folded(case.outcome) in labels else "label") for case in cases
    ]
    notes = [
        f"{reasons.count(reason):,} of the service's cases are left out: {why}."
        for reason, why in _LEFT_OUT.items()
        if reason in reasons
    ]
    usable = [case for case, reason in zip(cases, reasons, strict=True) if not reason]
    if not usable:
        raise InputError(" ".join(["No case of the service has an outcome to learn from.", *notes]))
    parts = [_of_live_cases(problem, sorted(usable, key=lambda case: case.case_id))]
    if history:
        values, described = history.frames()
        # An export of the service holds its cases too.
        is_own = ~described["case_id"].isin({case.case_id for case in usable})
        parts.insert(0, (values[is_own], described[is_own]))
    X, about = (pd.concat(each) for each in zip(*parts, strict=True))
    X.attrs = {LAST_CASE: newest_of(about["case_id"])}
    roles = {role: about[role] for role in ("sampled", "time", "fit_only", "group")}
    if not (history and history.has_groups):
        del roles["group"]
    return PastCases(X, about["label"], roles, [*(history.notes if history else ()), *notes])


def without_first(rows: int, past: PastCases) -> PastCases:
    about = {role: column.iloc[rows:] for role, column in past.about.items()}
    return PastCases(past.X.iloc[rows:], past.y.iloc[rows:], about, past.notes)


def _of_live_cases(problem: Problem, cases: list[LiveCase]) -> tuple[pd.DataFrame, pd.DataFrame]:
    names, ids = list(problem.attributes), [case.case_id for case in cases]
    rows = [{k: UNOBTAINABLE if v is None else v for k, v in c.values.items()} for c in cases]
    about = {
        "label": [problem.label(case.outcome) for case in cases],
        # A test that was down, or is new, must not be taken for one that failed.
        "sampled": [case.fully_tested and case.values.keys() >= {*names} for case in cases],
        "fit_only": [not case.fully_tested for case in cases],
        "time": np.arange(len(cases)) + 1,
        "group": ids,
        "case_id": ids,
    }
    return pd.DataFrame(rows, ids, names), pd.DataFrame(about, ids)

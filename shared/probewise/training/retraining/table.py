"""Joins the service's cases and an earlier history into one table to train on."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from probewise.errors import InputError
from probewise.tables.last_case import LAST_CASE, newest_of
from probewise.tables.past_cases import PastCases
from probewise.tables.times import read_times
from probewise.terms.blanks import UNOBTAINABLE, Blank
from probewise.terms.problem import Problem
from probewise.terms.values import folded
from probewise.training.past_table import group_codes, marks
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
    problem: Problem, cases: Sequence[LiveCase], history: PastCases | None = None, seed: int = 0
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
        parts.insert(0, _of_history(problem, history, {case.case_id for case in usable}, seed))
    X, about = (pd.concat(each) for each in zip(*parts, strict=True))
    X.attrs = {LAST_CASE: newest_of(about["case_id"])}
    roles = {role: about[role] for role in ("sampled", "time", "fit_only", "group")}
    if not (history and "group" in history.about):
        del roles["group"]
    return PastCases(X, about["label"], roles, [*(history.notes if history else ()), *notes])


def without_first(rows: int, past: PastCases) -> PastCases:
    about = {role: column.iloc[rows:] for role, column in past.about.items()}
    return PastCases(past.X.iloc[rows:], past.y.iloc[rows:], about, past.notes)


def with_blanks_as(blank: Blank | None, history: PastCases) -> PastCases:
    """Write into each empty cell what `blank` says of the whole table."""
    if blank == UNOBTAINABLE:
        history.X = history.X.astype(object).fillna(UNOBTAINABLE)
    return history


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


def _of_history(
    problem: Problem, history: PastCases, live_ids: set[str], seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    X, given = history.X[list(problem.attributes)], history.about
    times = np.random.default_rng(seed).random(len(X))  # so that its latest are a random choice
    times = read_times(given["time"], problem.time_zone) if "time" in given else times
    about = pd.DataFrame(
        {
            "label": history.y.map({y: problem.label(y, "--history") for y in history.y.unique()}),
            "sampled": marks(given.get("sampled"), X, "sampled"),
            "fit_only": False,
            "time": np.unique(times, return_inverse=True)[1] - len(X),
            "group": group_codes(given.get("group"), X),
            "case_id": given.get("case_id"),
        },
        X.index,
    )
    is_own = ~about["case_id"].isin(live_ids)  # an export of the service holds its cases too
    return X[is_own], about[is_own]

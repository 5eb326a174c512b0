"""Fits an estimator for a command, with its progress and its notes."""

from typing import TYPE_CHECKING

from probewise.cli.learning.summary import say_notes
from probewise.cli.output import progress

if TYPE_CHECKING:
    from probewise.learn import AcquisitionClassifier
    from probewise.tables.past_cases import PastCases
    from probewise.training.past_table import PastTable


def fit(estimator: "AcquisitionClassifier", past: "PastCases") -> "PastTable":
    from probewise.learn.fitting import fit_past_cases

    say_notes(past.notes)
    with progress("Training") as report:
        table, notes = fit_past_cases(estimator, past, report)
    say_notes(notes)
    return table

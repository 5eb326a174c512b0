"""Fits an estimator to what was read, for `train` and `retrain`."""

import warnings
from typing import TYPE_CHECKING

from probewise.cli.learning.summary import say_notes
from probewise.cli.output import progress

if TYPE_CHECKING:
    from probewise.learn import AcquisitionClassifier
    from probewise.tables.past_cases import PastCases
    from probewise.training.cases import About
    from probewise.training.past_table import PastTable


def about(past: "PastCases") -> "About":
    from probewise.training.cases import About

    return About(*map(past.about.get, ("sampled", "given", "time", "group", "fit_only")))


def fit(estimator: "AcquisitionClassifier", past: "PastCases") -> "PastTable":
    """Fit the estimator, print its warnings as notes, and return the table as it was encoded."""
    from probewise.learn import FalseAlarmWarning
    from probewise.learn.estimator import fit_to
    from probewise.training.cases import TrainingCases

    say_notes(past.notes)
    with progress("Training") as report, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore", FalseAlarmWarning)  # it is said beside the evidence
        cases = TrainingCases.of(estimator.get_params(deep=False), past.X, past.y, about(past))
        fit_to(estimator, cases, report)
    say_notes([str(warning.message) for warning in caught])
    return cases.table

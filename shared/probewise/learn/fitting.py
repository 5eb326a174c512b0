"""Fits an estimator to past cases that were read, for `train` and for a retraining."""

import warnings

from probewise.deciding.miss_rate.evidence import FalseAlarmWarning
from probewise.learn.estimator import AcquisitionClassifier, fit_to
from probewise.progress import Progress
from probewise.tables.past_cases import PastCases
from probewise.training.cases import About, TrainingCases
from probewise.training.past_table import PastTable


def about(past: PastCases) -> About:
    return About(*map(past.about.get, ("sampled", "given", "time", "group", "fit_only")))


def fit_past_cases(
    estimator: AcquisitionClassifier, past: PastCases, progress: Progress
) -> tuple[PastTable, list[str]]:
    """Fit the estimator, and return the table as it was encoded, with the warnings' texts."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore", FalseAlarmWarning)  # it is said beside the evidence
        cases = TrainingCases.of(estimator.get_params(deep=False), past.X, past.y, about(past))
        fit_to(estimator, cases, progress)
    return cases.table, [str(warning.message) for warning in caught]

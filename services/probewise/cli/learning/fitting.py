"""Fits an estimator to what was read, for `train` and `retrain`."""

import warnings
from typing import TYPE_CHECKING

from probewise.cli.learning.summary import say_notes
from probewise.cli.output import progress

if TYPE_CHECKING:
    from probewise.learn import AcquisitionClassifier
    from probewise.tables.past_cases import PastCases


def fit(estimator: "AcquisitionClassifier", past: "PastCases") -> None:
    from probewise.learn import FalseAlarmWarning

    say_notes(past.notes)
    about = {role: past.about.get(role) for role in ("sampled", "given", "time", "fit_only")}
    with progress("Training") as report, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore", FalseAlarmWarning)  # it is said beside the evidence
        estimator.fit(past.X, past.y, **about, groups=past.about.get("group"), progress=report)
    say_notes([str(warning.message) for warning in caught])

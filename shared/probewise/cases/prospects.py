"""What holds of a case, or will once a worker has applied the inputs that wait for it."""

from collections.abc import Iterable

from probewise.cases import inputs
from probewise.cases.state import Case


def is_cancelled(case: Case, waiting: Iterable[inputs.Input]) -> bool:
    """Tell whether the case is cancelled, or will be by one of the inputs that wait for it."""
    return case.status == "cancelled" or any(
        isinstance(each, inputs.Cancel) or (isinstance(each, inputs.Report) and each.interrupted)
        for each in waiting
    )


def is_in_shadow(case: Case, waiting: Iterable[inputs.Input]) -> bool:
    return case.shadow or any(isinstance(w, inputs.Opening) and w.arm.shadow for w in waiting)


def is_opened_by_result(case: Case, waiting: Iterable[inputs.Input]) -> bool:
    return case.by_result or any(isinstance(w, inputs.Open) and w.by_result for w in waiting)

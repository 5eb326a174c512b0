"""Whether a case is cancelled, also where no worker has applied that yet."""

from collections.abc import Iterable

from probewise.cases import inputs
from probewise.cases.state import Case


def is_cancelled(case: Case, waiting: Iterable[inputs.Input]) -> bool:
    """Tell whether the case is cancelled, or will be by one of the inputs that wait for it."""
    return case.status == "cancelled" or any(
        isinstance(each, inputs.Cancel) or (isinstance(each, inputs.Report) and each.interrupted)
        for each in waiting
    )

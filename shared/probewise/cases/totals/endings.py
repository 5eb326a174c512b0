"""What a case tells about its model: its place in the counts that the monitor reads."""

from probewise.cases.state import Case
from probewise.deciding.miss_rate.monitor import Ending


def ending_of(case: Case) -> Ending | None:
    """Return how a case has ended, for the monitor's counts.

    Return None while there is no answer, and for a cancelled case. The schema's third migration
    derives the same from the events.
    """
    if case.status == "cancelled":
        return None
    if case.answer and not case.switched:
        stratum = "sampled" if case.fully_tested else "routine"
        return Ending(stratum, case.answer.label or "", case.outcome or "", case.label or "")
    if case.status in ("labelled", "referred"):
        return Ending("other", case.label or "", case.outcome or "", case.label or "")
    return None

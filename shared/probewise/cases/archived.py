"""What stays in the database of a case that is archived, and how the whole is made again."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from probewise.cases.history.chain import SYSTEM, Event
from probewise.cases.state import Archived, Case
from probewise.cases.unit_records.folding import folded, record_in
from probewise.terms.problem import Problem

FINISHED = ("labelled", "cancelled", "shadow")
"""The statuses in which a case may be archived. A referred one still waits for a person."""


def summary_of(case: Case, history: Sequence[Event], place: Archived) -> Case:
    """Leave out of a case all that grows with its tests. `history` has its stored events."""
    actors = {event.actor for event in history}
    if case.is_compact and not case.shadow:  # its decisions are the service's
        actors.add(SYSTEM)
    return replace(
        case,
        values={},
        attempts={},
        orders=[],
        confirmed={},
        start=None,
        is_compact=False,
        archived=replace(place, actors=tuple(sorted(actors))),
    )


def case_of(history: Sequence[Event], terms: Callable[[str, int], Problem]) -> Case:
    """Fold a stored history, compact or not. `terms` gives those of a problem's revision."""
    case = Case.from_events(list(history))
    if len(history) == 1 and (record := record_in(history[0])):
        return folded(history[0], terms(case.problem, record.revision))[0]
    return case


def is_history_of(summary: Case, history: Sequence[Event]) -> bool:
    """Tell whether these are the very events that a case had when it was archived."""
    hashes = [event.hash for event in history]
    return [*(event.previous_hash for event in history), summary.hash] == [None, *hashes]

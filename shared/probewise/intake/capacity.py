"""Keeps a case's history within PROBEWISE_MAX_CASE_EVENTS, counting what waits in the inbox."""

from collections import Counter
from collections.abc import Sequence

from probewise.config.caps import caps, over_cap
from probewise.errors import LimitError
from probewise.store import cases
from probewise.store.connection import database
from probewise.store.rows import CaseHeader
from probewise.store.unit_of_work import UnitOfWork

_EVENTS_PER_RESULT = 3  # itself, a charge and a decision
_MOST_TRANSACTIONS = 100  # PostgreSQL's default for max_connections


def reserve(work: UnitOfWork, wanted: Sequence[tuple[CaseHeader, int]]) -> list[bool]:
    """Reserve room for each (case, number of results) in turn, and tell whether it had any.

    Other transactions' results cannot be seen until they commit. So where many transactions like
    this one could fill a case together, they take turns, and count again.
    """
    most = caps().max_case_events
    headers = {case.id: case for case, _ in wanted}
    added: Counter[str] = Counter()
    for case, results in wanted:
        added[case.id] += _EVENTS_PER_RESULT * results
    crowded = [
        case.id
        for case in headers.values()
        if _expected_events(case) + _MOST_TRANSACTIONS * added[case.id] > most
    ]
    if not crowded:
        return [True] * len(wanted)
    database.lock_for_cases(work.connection, crowded)
    headers |= cases.headers_by_id(work.connection, crowded)
    expected = {case.id: _expected_events(case) for case in headers.values()}
    has_room = []
    for case, results in wanted:
        has_room.append(expected[case.id] + results <= most)
        if has_room[-1]:
            expected[case.id] += _EVENTS_PER_RESULT * results
    return has_room


def has_room_for_leases(case: CaseHeader) -> bool:
    """Tell whether a case's history has room for a lease. Half of it is kept for results."""
    return _expected_events(case) < caps().max_case_events / 2


def case_is_full() -> LimitError:
    return over_cap("max_case_events", "events in the case")


def _expected_events(case: CaseHeader) -> int:
    return case.sequence + _EVENTS_PER_RESULT * case.waiting_results

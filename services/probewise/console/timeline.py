"""A case's events, each with the number of tests that had not been run by then."""

import heapq
from collections.abc import Collection, Sequence
from typing import NamedTuple

from probewise.cases.events import DecisionMade, ResultRecorded
from probewise.cases.history.chain import Event
from probewise.store.rows import HeldRow
from probewise.terms.problem import Problem


class TimelineEntry(NamedTuple):
    event: Event
    not_run: int  # 0 unless the event is a decision
    held: HeldRow | None = None  # the message that the event resubmits


def tests_not_run(terms: Problem, known: Collection[str]) -> list[str]:
    return [
        name
        for name, test in terms.tests.items()
        if not all(attribute in known for attribute in test.attributes)
    ]


def timeline_of(
    history: Sequence[Event], terms: Problem, repairs: Sequence[tuple[Event, HeldRow]]
) -> list[TimelineEntry]:
    """The `repairs` are in the administrative history. Each goes before its results."""
    known: set[str] = set()
    steps = []
    for event in history:
        change = event.data
        if isinstance(change, ResultRecorded) and change.effect == "set":
            known.add(change.attribute)
        elif isinstance(change, ResultRecorded) and change.effect == "remove":
            known.discard(change.attribute)
        is_decision = isinstance(change, DecisionMade)
        steps.append(TimelineEntry(event, len(tests_not_run(terms, known)) if is_decision else 0))
    resubmitted = [TimelineEntry(event, 0, row) for event, row in repairs]
    return list(heapq.merge(resubmitted, steps, key=lambda entry: entry.event.time))

"""Runs every recorded decision again, from the stored model, terms and inputs."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

from probewise.audit.earlier_releases import known_as_told
from probewise.audit.models import Models
from probewise.audit.record import UNREADABLE, Source, StoredChain, place
from probewise.cases.decisions import replayed_fields
from probewise.cases.events import DecisionMade
from probewise.cases.history.chain import ADMINISTRATION, Event
from probewise.cases.releases import SOFTWARE
from probewise.cases.state import Case
from probewise.cases.unit_records.expanding import report_in
from probewise.cases.unit_records.folding import parts_of, record_in
from probewise.cases.unit_records.recording import replayed
from probewise.deciding.batch import Known
from probewise.deciding.case_mode import CaseMode
from probewise.errors import InputError
from probewise.progress import Progress

_BATCH = 2000
_Basis = tuple[str, int, int, CaseMode, str]  # problem, model version, revision, mode, release


class Replay:
    def __init__(self, source: Source) -> None:
        self.decisions = self.events = 0
        self._source, self._models = source, Models(source)
        self._waiting: dict[_Basis, list[tuple[Known, Event]]] = defaultdict(list)

    def findings(self, progress: Progress) -> Iterator[str]:
        total, queued = self._source.event_count(), 0
        for stored in self._source.chains():
            if stored.unread:
                yield f"{place(stored.case_id, 1)}: {stored.unread}"
            elif stored.bodies and stored.case_id != ADMINISTRATION:
                try:
                    yield from self._queue(stored)
                except UNREADABLE:
                    yield f"{place(stored.case_id, 1)}: the history cannot be read; run verify"
            self.events += len(stored.bodies)
            if self.decisions - queued >= _BATCH:
                yield from self._decide()
                queued = self.decisions
                progress(self.events / max(total, 1))
        yield from self._decide()

    def _queue(self, stored: StoredChain) -> Iterator[str]:
        """Note a history's decisions for `_decide`. A unit's record is replayed at once."""
        events = [Event.from_body(body) for body in stored.bodies]
        if record := record_in(events[0]):
            if len(events) == 1 and record.probabilities:  # it is compact, and not in shadow
                self.decisions += len(record.rounds) + bool(record.policy_answer) + 1
            yield from self._replay_record(events[0])
        case = Case.from_events(events[:1])
        for event in events[1:]:
            if isinstance(made := event.data, DecisionMade):
                basis = case.problem, made.model_version, made.revision, made.mode, made.software
                self._waiting[basis].append((_known_for(case, made), event))
                self.decisions += 1
            case.apply(event)

    def _replay_record(self, opening: Event) -> Iterator[str]:
        """Decide a station's unit again from its readings, as intake did."""
        opened, then = parts_of(opening)
        report, where = report_in(opening), place(opening.case_id, 1)
        basis = opened.problem, opened.model_version, then.revision, then.mode, then.software
        try:
            now = replayed(report, self._models.model(*basis), fully_tested=opened.fully_tested)
        except InputError as error:
            yield f"{where}: {error}"
            return
        for name in (each.name for each in fields(then)):
            was, found = getattr(then, name), getattr(now.record, name, None)
            is_worded = name == "summary" and then.software != SOFTWARE
            if not (is_worded or _alike(found, was)):
                yield f"{where}: its record's {name} was {was}, and is now {found}"
                break

    def _decide(self) -> Iterator[str]:
        waiting, self._waiting = self._waiting, defaultdict(list)
        for basis, recorded in waiting.items():
            try:
                decisions = self._models.model(*basis).decide([known for known, _ in recorded])
            except UNREADABLE as error:
                first = recorded[0][1]
                yield (
                    f"{place(first.case_id, first.sequence)}: it and {len(recorded) - 1} more "
                    f"cannot be replayed ({error})"
                )
                continue
            for decision, (_, event) in zip(decisions, recorded, strict=True):
                assert isinstance(event.data, DecisionMade)
                again = replayed_fields(decision)
                if event.data.software != SOFTWARE:  # another version may word its reasons anew
                    del again["reasons"]
                for name, now in again.items():
                    if not _alike(now, then := getattr(event.data, name)):
                        where = place(event.case_id, event.sequence)
                        yield f"{where}: {name} was {then}, and is now {now}"
                        break


def _known_for(case: Case, made: DecisionMade) -> Known:
    """Make a copy of what the release that made the decision told its model."""
    known = known_as_told(case, made)
    return replace(
        known,
        values=dict(known.values),
        unavailable=[*known.unavailable],
        fees_paid=[*known.fees_paid],
    )


def _alike(now: Any, then: Any) -> bool:
    """Tell whether two values are equal, but for the last digit of a number.

    Another processor may round that digit otherwise.
    """
    if now == then:
        return True
    if isinstance(now, dict) and isinstance(then, dict):
        return now.keys() == then.keys() and all(_alike(now[key], then[key]) for key in now)
    if isinstance(now, list) and isinstance(then, list):
        return len(now) == len(then) and all(map(_alike, now, then))
    return (
        isinstance(now, float)
        and isinstance(then, int | float)
        and math.isclose(now, then, abs_tol=1.5e-4)
    )

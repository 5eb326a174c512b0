"""Adds events to one case, keeping its state and its hash chain in step."""

from dataclasses import dataclass, field
from datetime import datetime, tzinfo

from probewise.cases.events import CaseChange
from probewise.cases.history.chain import SYSTEM, Event
from probewise.cases.releases import SOFTWARE
from probewise.cases.state import Case
from probewise.deciding.case_mode import CaseMode
from probewise.terms.problem import Problem


@dataclass(slots=True)
class Journal:
    case: Case
    problem: Problem  # the current revision for the case's model
    revision: int
    now: str
    mode: CaseMode = None
    software: str = SOFTWARE  # the release whose rules decide; that of the station for its report
    zone: tzinfo | None = None  # the problem's time zone, or else the service's
    shared_by: dict[str, int] = field(default_factory=dict)  # by test, as a station reports it
    local_day: str | None = None  # the date in the time zone, if that is not the date in UTC
    events: list[Event] = field(default_factory=list)
    implied: list[Event] = field(default_factory=list)  # by a record, and so not stored

    def __post_init__(self) -> None:
        self.now = max(self.now, self.case.updated_at)  # a history never runs backwards
        if self.zone is not None:
            day = datetime.fromisoformat(self.now).astimezone(self.zone).date().isoformat()
            self.local_day = None if self.now.startswith(day) else day

    @property
    def news(self) -> list[Event]:
        """The events to count and to announce."""
        return [*self.events, *self.implied]

    def write(self, change: CaseChange, actor: str = SYSTEM) -> None:
        case = self.case
        event = Event.create(case.id, case.sequence + 1, self.now, actor, change, case.hash)
        case.apply(event)
        self.events.append(event)

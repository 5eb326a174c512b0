"""What a message becomes on its way in. Each step makes a new one of these, and changes none."""

import json
from datetime import datetime
from typing import Any, Literal, NamedTuple

from probewise.cases.inputs import Result
from probewise.cases.state import Case
from probewise.errors import (
    ConflictError,
    ForbiddenError,
    InputError,
    NotFoundError,
    ProbewiseError,
)
from probewise.intake.addressed import AddressedResult
from probewise.intake.coded import CodedResults
from probewise.intake.documents import storable
from probewise.intake.messages import Address, Opening
from probewise.intake.station_reports import StationReport
from probewise.store.access import Caller
from probewise.store.repeats import Identity
from probewise.store.rows import CaseHeader, HeldRow
from probewise.wording import validated

UNREADABLE = "unreadable"
"""The kind of a message that could not be read far enough to have another."""

UNUSABLE = (InputError, NotFoundError, ConflictError, ForbiddenError)
"""The errors that are a message's own fault. Any other fails its whole batch."""

_SHAPES: dict[str, type[Opening | StationReport | Address]] = {
    Opening.kind: Opening,
    StationReport.kind: StationReport,
    AddressedResult.kind: AddressedResult,
    CodedResults.kind: CodedResults,
}


class Incoming(NamedTuple):
    """A message as its transport hands it over."""

    kind: str
    body: Any  # JSON data, or bytes if it is unreadable
    sender: Caller
    envelope: Identity | None = None  # if the transport gives each message an id
    error: ProbewiseError | None = None  # if the transport has found it unusable
    held: HeldRow | None = None  # if it is being tried again
    received_at: datetime | None = None  # if its sender is not sending it now

    @staticmethod
    def from_held(row: HeldRow) -> "Incoming":
        return Incoming(
            row.kind, json.loads(row.message), row.sender, held=row, received_at=row.received_at
        )


class Destination(NamedTuple):
    """Where a message belongs, as far as that is known."""

    case_id: str | None = None
    problem: str | None = None
    reference: str | None = None

    @staticmethod
    def of(case: Case | CaseHeader) -> "Destination":
        return Destination(case.id, case.problem, case.reference)

    @staticmethod
    def stated(sender: Caller, problem: str | None, reference: str | None) -> "Destination":
        """Return the destination that a sender states, as far as its key allows.

        A sender cannot put a message on the held list of a problem that it may not reach.
        """
        if problem is None or not sender.scope.allows(problem):
            problem = sender.scope.sole_problem
        return Destination(None, problem, reference)


class Parsed(NamedTuple):
    incoming: Incoming
    message: Opening | StationReport | Address


class Handled(NamedTuple):
    """A message that has been through the steps, as far as it got.

    A connector's message can be used in part, and then has both `results` and `errors`.
    """

    incoming: Incoming
    message: Opening | StationReport | Address | None = None  # None if it was not parsed
    destination: Destination = Destination()
    opened: Case | None = None
    results: tuple[Result, ...] = ()  # those that are new
    repeats: int = 0  # how many others there were
    skipped: tuple[str, ...] = ()  # codes that the case's problem does not use
    errors: tuple[ProbewiseError, ...] = ()
    unread: tuple[str, ...] = ()  # the attributes of the parts that cannot be used
    failed: list[str] | None = None  # the tests that a tester blames, if its verdict is news
    unusable_part: Any = None  # JSON data to hold, if that is not the whole body
    awaits: tuple[str, ...] = ()  # references, if all that it lacks is its case

    @property
    def error(self) -> ProbewiseError | None:
        if len(self.errors) > 1:
            return InputError("; ".join(dict.fromkeys(map(str, self.errors))))
        return next(iter(self.errors), None)


class Receipt(NamedTuple):
    """What the sender is told. "held" is for a message of which any part is held."""

    status: Literal["accepted", "repeat", "held"]
    destination: Destination
    opened: Case | None = None
    usable: int = 0  # results that count, whether they are new or repeats
    skipped: tuple[str, ...] = ()
    errors: tuple[ProbewiseError, ...] = ()  # why it is held
    held_id: int | None = None
    awaits_case: bool = False
    results: tuple[Result, ...] = ()  # the new ones, of a message that is accepted

    @property
    def reason(self) -> str | None:
        return storable("; ".join(dict.fromkeys(map(str, self.errors)))) or None


def parse(incoming: Incoming) -> Parsed | Handled:
    error = incoming.error
    if error is None:
        try:
            return Parsed(incoming, validated(_SHAPES[incoming.kind], incoming.body))
        except InputError as invalid:
            error = invalid
    return Handled(incoming, None, Destination.stated(incoming.sender, None, None), errors=(error,))

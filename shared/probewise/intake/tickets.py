"""Who sent a message, and what became of it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal

from probewise.cases import inputs
from probewise.errors import ProbewiseError


@dataclass(frozen=True, slots=True)
class Sender:
    actor: str
    scope: Collection[str] | None = None  # the problems that it may reach; None for all


@dataclass(slots=True)
class Ticket:
    """One message, and what became of it."""

    kind: str
    message: Any  # as sent: parsed JSON, or bytes if it could not be parsed
    sender: Sender
    status: Literal["accepted", "repeat", "held"] = "accepted"
    error: ProbewiseError | None = None
    case_id: str | None = None
    problem: str | None = None
    reference: str | None = None
    awaits: list[str] | None = None  # references, if it is sound and only lacks a case
    held_id: int | None = None
    results: list[inputs.Result] = field(default_factory=list)

    def fail(self, error: ProbewiseError) -> None:
        self.status, self.error = "held", error

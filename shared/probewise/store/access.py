"""Who is calling, and which problems they may reach."""

from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import ColumnElement, true

Role = Literal["admin", "operator", "instrument", "auditor", "metrics"]


@dataclass(frozen=True, slots=True)
class Scope:
    """The problems that a caller may reach.

    Every check of a caller's reach goes through `allows` or, in a query, through `filter`.
    """

    problems: tuple[str, ...] | None  # None for all

    @staticmethod
    def of(problems: list[str] | None) -> "Scope":
        return Scope(None if problems is None else tuple(problems))

    def allows(self, problem: str | None) -> bool:
        """Tell whether the caller may reach this problem.

        What belongs to no problem is only for a caller who may reach all.
        """
        return self.problems is None or problem in self.problems

    def filter(self, problem: ColumnElement[Any]) -> ColumnElement[bool]:
        return true() if self.problems is None else problem.in_(self.problems)

    @property
    def sole_problem(self) -> str | None:
        return self.problems[0] if self.problems and len(self.problems) == 1 else None


ALL_PROBLEMS = Scope(None)


@dataclass(frozen=True, slots=True)
class Caller:
    actor: str  # as histories name it
    scope: Scope
    role: Role = "instrument"  # a sender without a key can do what an instrument can

    @property
    def key_name(self) -> str | None:
        return self.actor.removeprefix("key:") if self.actor.startswith("key:") else None

    @property
    def may_cancel_cases(self) -> bool:
        return self.role in ("admin", "operator")


ANONYMOUS = Caller("anonymous", Scope(()))
"""For the work of finding out who is calling, and for health checks."""

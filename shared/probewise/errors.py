"""Errors that Probewise raises on purpose. Each message names the cause and, if any, the fix."""

from typing import Self

__all__ = [
    "ConflictError",
    "ForbiddenError",
    "InputError",
    "LimitError",
    "NotFoundError",
    "OverloadedError",
    "ProbewiseError",
    "UnauthenticatedError",
    "UnavailableError",
]


class ProbewiseError(Exception):
    """The base of the family. `field` names the offending input; `facts` go to HTTP callers."""

    def __init__(self, message: str, *, field: str | None = None, **facts: object) -> None:
        super().__init__(message)
        self.message = message
        self.field = field
        self.facts = facts

    def within(self, field: str | None, prefix: str = "") -> Self:
        """Return the same kind of error, about another field."""
        return type(self)(prefix + self.message, field=field, **self.facts)

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


class InputError(ProbewiseError, ValueError):
    """A file, argument or request cannot be used as it is."""


class LimitError(InputError):
    """An input is larger than a configured cap."""


class UnknownValueError(InputError):
    """A category or a unit is none of those that can be used."""


class NotFoundError(ProbewiseError):
    """The problem, case or other thing that was named does not exist."""


class ConflictError(ProbewiseError):
    """The request contradicts something that is already stored."""


class UnauthenticatedError(ProbewiseError):
    """The API key is missing, unknown, expired or revoked."""


class ForbiddenError(ProbewiseError):
    """The API key is valid but may not do this."""


class UnavailableError(ProbewiseError):
    """A server or program that Probewise needs cannot be reached or started."""


class OverloadedError(ProbewiseError):
    """Too much work is waiting; the same request will be accepted later."""

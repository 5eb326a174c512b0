"""What an audit reads, whether from the database or from a bundle."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple, Protocol

from probewise.cases.history.chain import ADMINISTRATION
from probewise.cases.state import Archived
from probewise.store.scans import ChainRows

UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
"""What reading an event can raise, if someone has written anything at all into it."""

CLOCK_SLACK = timedelta(minutes=5)
"""By how much two times may differ that belong together, but were not read at one moment."""


def place(case_id: str, sequence: int) -> str:
    return (
        f"{'administration' if case_id == ADMINISTRATION else f'case {case_id}'}, event {sequence}"
    )


class Seal(NamedTuple):
    """A record that an event had this hash: a checkpoint's leaf, or a mark that waits for one."""

    sequence: int
    hash: str
    checkpoint: int | None = None
    position: int = 0
    path: list[str] | None = None


@dataclass
class StoredChain:
    """Everything that is stored about one chain."""

    case_id: str
    bodies: list[str] = field(default_factory=list)
    seals: list[Seal] = field(default_factory=list)
    rows: ChainRows | None = None  # if it comes from the database
    archived: Archived | None = None  # where the bodies come from, if not from the database
    unread: str | None = None  # why the archive has not given them

    @property
    def sealed(self) -> int:
        """The number of its events that a checkpoint covers."""
        return max((seal.sequence for seal in self.seals if seal.checkpoint), default=0)


class Source(Protocol):
    is_whole: bool  # holds every chain and every checkpoint

    def event_count(self) -> int: ...

    def chains(self, *, derived: bool = False) -> Iterator[StoredChain]:
        """Yield the chains in the order of their ids, so the administrative chain comes first.

        `derived` asks for the rows that follow from the events too, if the source has any.
        """

    def checkpoints(self) -> Iterator[tuple[int | None, str]]:
        """Yield the checkpoints in order as JSON, each with its filing number, if it has one."""

    def leaves(self, checkpoint: int) -> list[bytes] | None:
        """Return a checkpoint's leaves, or None if each seal has an inclusion proof instead."""

    def revisions(self) -> Iterator[tuple[str, int, str]]:
        """Yield each revision as (problem, revision, definition)."""

    def model_versions(self) -> list[tuple[str, int]]: ...

    def model_file(self, problem: str, version: int) -> bytes: ...

    def opener(self) -> Callable[[], "Source"]:
        """Return a function that can be pickled, and opens this very source in another process."""

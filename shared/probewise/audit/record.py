"""What an audit reads, whether from the database or from a bundle."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from probewise.store.scans import ChainRows


class Seal(NamedTuple):
    """Says that an event had this hash: a checkpoint's leaf, or a mark that waits for one."""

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


class Source(Protocol):
    is_whole: bool  # holds every chain and every checkpoint

    def event_count(self) -> int: ...

    def chains(self) -> Iterator[StoredChain]:
        """In the order of their ids, so the administrative chain comes first."""

    def checkpoints(self) -> Iterator[str]:
        """As JSON, in order."""

    def leaves(self, checkpoint: int) -> list[bytes] | None:
        """None if the source has an inclusion proof with each seal instead."""

    def revisions(self) -> Iterator[tuple[str, int, str]]:
        """(problem, revision, definition)."""

    def model_versions(self) -> list[tuple[str, int]]: ...

    def model_file(self, problem: str, version: int) -> bytes: ...

    def damage(self) -> Iterator[str]:
        """What is wrong with the container itself."""

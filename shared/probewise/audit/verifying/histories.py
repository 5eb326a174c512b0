"""Checks cases' histories, a batch at a time. Batches do not depend on each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain as chained
from typing import NamedTuple

from probewise.audit.database import DatabaseSource
from probewise.audit.earlier_releases import is_by_later_release
from probewise.audit.models import Models
from probewise.audit.record import UNREADABLE, Source, StoredChain, place
from probewise.audit.verifying.administration import Administration
from probewise.audit.verifying.chains import chain_faults
from probewise.audit.verifying.checkpoints import Signed
from probewise.audit.verifying.conformance import HistoryError
from probewise.audit.verifying.derived.tables import DerivedTables, Expected
from probewise.audit.verifying.seals import Wait, not_yet_sealed, seal_faults
from probewise.audit.verifying.terms import TermsCheck
from probewise.audit.verifying.unit_records import CheckedHistory, checked_history
from probewise.cases.history.chain import Event
from probewise.errors import ConflictError

Fault = tuple[int, str]
"""An event's sequence, and what is wrong with it."""


class Basis(NamedTuple):
    """What histories are held against, once it has been found sound."""

    administration: Administration
    terms: TermsCheck


class Batch(NamedTuple):
    chains: Sequence[StoredChain]
    signed: Mapping[int, Signed]  # the checkpoints that their seals name


@dataclass
class Seen:
    """What some histories add up to."""

    cases: int = 0
    events: int = 0
    unsealed: int = 0
    oldest_unsealed: Event | None = None
    longest_wait: Wait | None = None
    archived: int = 0
    unread: dict[str, list[str]] = field(default_factory=dict)  # the cases' ids, by the cause
    are_sound: bool = True
    are_of_first_release: bool = True
    expected: Expected = field(default_factory=Expected)

    def count(self, stored: StoredChain, chain: Sequence[Event], waits: Sequence[Wait]) -> None:
        self.events += len(stored.bodies)
        self.unsealed += max(len(stored.bodies) - stored.sealed, 0)
        self._note(not_yet_sealed(chain, stored.sealed)[:1], waits)
        if self.are_of_first_release:
            self.are_of_first_release = not any(map(is_by_later_release, chain))
        self.archived += bool(stored.archived)

    def include(self, other: "Seen") -> None:
        self.cases += other.cases
        self.events += other.events
        self.unsealed += other.unsealed
        self._note([other.oldest_unsealed], [other.longest_wait])
        self.archived += other.archived
        for cause, case_ids in other.unread.items():
            self.unread.setdefault(cause, []).extend(case_ids)
        self.are_sound &= other.are_sound
        self.are_of_first_release &= other.are_of_first_release
        self.expected.include(other.expected)

    def _note(self, unsealed: Sequence[Event | None], waits: Sequence[Wait | None]) -> None:
        events = filter(None, [self.oldest_unsealed, *unsealed])
        self.oldest_unsealed = min(events, key=lambda event: str(event.time), default=None)
        lengths = filter(None, [self.longest_wait, *waits])
        self.longest_wait = max(lengths, key=lambda wait: wait.length, default=None)


class HistoryCheck:
    """The check of cases, which reports only the first fault of each.

    Without a `basis`, only their hashes and seals are checked.
    """

    def __init__(self, source: Source, basis: Basis | None) -> None:
        self._source, self._basis = source, basis
        self.derived: DerivedTables | None = None
        if basis and isinstance(source, DatabaseSource):
            self.derived = DerivedTables(source.connection, *basis)

    def check(self, batch: Batch) -> tuple[list[str], Seen]:
        findings, seen = [], Seen()
        for stored in batch.chains:
            seen.cases += bool(stored.bodies)
            if stored.unread:
                seen.unread.setdefault(stored.unread, []).append(stored.case_id)
                seen.are_sound = False
            elif fault := self._first_fault(stored, batch.signed, seen):
                findings.append(f"{place(stored.case_id, fault[0])}: {fault[1]}")
        return findings, seen

    def _first_fault(
        self, stored: StoredChain, signed: Mapping[int, Signed], seen: Seen
    ) -> Fault | None:
        chain: list[Event] = []
        waits: list[Wait] = []
        faults = chained(chain_faults(stored, chain), seal_faults(stored, chain, signed, waits))
        fault = next(faults, None)
        seen.count(stored, chain, waits)
        if not fault and self._basis:
            try:
                checked = self._authorised(chain, self._basis) if chain else None
                if self.derived and stored.rows:
                    return next(iter(self.derived.faults_in(stored, checked, seen.expected)), None)
            except HistoryError as error:
                fault = error.sequence, f"the service could not have written it: {error}"
            except (*UNREADABLE, ConflictError):
                fault = max(len(chain), 1), "the case's events or rows cannot be read"
        seen.are_sound &= not fault
        return fault

    @cached_property
    def _models(self) -> Models:
        return Models(self._source)

    def _authorised(self, history: list[Event], basis: Basis) -> CheckedHistory:
        checked = checked_history(history, basis.terms.by_model, self._models)
        for sequence, refusal in basis.administration.keys.refusals_in(history):
            raise HistoryError(sequence, refusal)
        return checked

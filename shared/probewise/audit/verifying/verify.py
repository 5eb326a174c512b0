"""Checks that nothing has been changed, removed, inserted or reordered."""

from collections.abc import Collection, Generator, Iterator
from contextlib import closing
from functools import cached_property
from itertools import chain as chained

from probewise.audit.bundles.bundle import BundleSource
from probewise.audit.database import DatabaseSource
from probewise.audit.earlier_releases import is_bundle_of_first_release, is_by_later_release
from probewise.audit.models import Models
from probewise.audit.record import UNREADABLE, Source, StoredChain, place
from probewise.audit.sealing.checkpoints import Checkpoint
from probewise.audit.verifying.administration import Administration
from probewise.audit.verifying.chains import chain_faults
from probewise.audit.verifying.conformance import HistoryError
from probewise.audit.verifying.derived.tables import DerivedTables
from probewise.audit.verifying.seals import SealCheck, not_yet_sealed
from probewise.audit.verifying.signers import Signers
from probewise.audit.verifying.terms import TermsCheck
from probewise.audit.verifying.unit_records import CheckedHistory, checked_history
from probewise.cases.history.chain import ADMINISTRATION, Event
from probewise.errors import ConflictError
from probewise.progress import Progress

_Fault = tuple[int, str]  # an event's sequence, and what is wrong with it


class Verification:
    """One verification of a store or a bundle.

    It reads one history at a time, and reports only the first fault in each.

    `trusted` holds the public keys that may sign, and `kept` the checkpoints that must be there.
    """

    def __init__(
        self, source: Source, trusted: Collection[str], kept: Collection[Checkpoint] = ()
    ) -> None:
        self.source, self.trusted, self.kept = source, trusted, kept
        self.cases = self.events = self.unsealed = 0
        self.oldest_unsealed: Event | None = None
        self.administration, self.seals = Administration(), SealCheck(source, kept)
        self.signers = Signers(trusted, self.administration)
        self.derived: DerivedTables | None = None
        self._terms = TermsCheck()
        self._has_sound_basis = self._has_sound_histories = True
        self._is_of_first_release = True

    def findings(self, progress: Progress) -> Iterator[str]:
        with closing(self.seals):
            yield from self._findings(progress)

    def _findings(self, progress: Progress) -> Iterator[str]:
        source, chains = self.source, self.source.chains(derived=True)
        first = next(chains, StoredChain(ADMINISTRATION))
        if first.case_id != ADMINISTRATION:
            first, chains = StoredChain(ADMINISTRATION), chained([first], chains)
        self._has_sound_basis = yield from self._check_basis(first)
        if self._has_sound_basis and isinstance(source, DatabaseSource):
            self.derived = DerivedTables(source.connection, self.administration, self._terms)

        total, last_id = source.event_count(), ADMINISTRATION
        for stored in chains:
            if stored.case_id <= last_id:
                yield f"{place(stored.case_id, 1)}: the case stands out of order, or twice"
            if fault := self._first_fault_of_case(stored):
                yield f"{place(stored.case_id, fault[0])}: {fault[1]}"
            last_id, self.cases = stored.case_id, self.cases + bool(stored.bodies)
            progress(self.events / max(total, 1))

        yield from self.seals.missing_chains()
        if self.derived:
            try:
                yield from self.derived.other_findings(with_totals=self._has_sound_histories)
            except UNREADABLE as error:
                yield f"a table holds what cannot be read ({type(error).__name__})"
        if isinstance(source, BundleSource):
            yield from source.damage(self.cases, self.events)
        yield from self._lack_of_seals()

    def _check_basis(self, stored: StoredChain) -> Generator[str, None, bool]:
        """Check the administrative history, the checkpoints, and the models with their terms.

        Returns whether cases can be held against them. If not, only their hashes are checked.
        """
        chain: list[Event] = []
        fault = next(chain_faults(stored, chain), None)
        refusals = [] if fault else [*self._add_up(chain)]
        self.signers = Signers(self.trusted, self.administration)
        yield from self.seals.check_checkpoints(self.signers)
        yield from self.signers.findings()
        self._count(stored, chain)
        fault = fault or next(self.seals.faults_in(stored, chain), None)
        if stored.rows and (stored.rows.cases or stored.rows.orders or stored.rows.messages):
            refusals.append((1, "a case, an order or a message has the id of this history"))
        for sequence, text in [fault] if fault else refusals:
            yield f"{place(ADMINISTRATION, sequence)}: {text}"
        of_terms = [] if fault else list(self._terms.check(self.source, self.administration))
        yield from of_terms
        return not (fault or of_terms)

    def _add_up(self, administration: list[Event]) -> Iterator[_Fault]:
        for event in administration:
            try:
                refusal = self.administration.take(event)
            except UNREADABLE:
                refusal = "it cannot be read"
            if refusal:
                yield event.sequence, refusal

    def _first_fault_of_case(self, stored: StoredChain) -> _Fault | None:
        chain: list[Event] = []
        fault = next(
            chained(chain_faults(stored, chain), self.seals.faults_in(stored, chain)), None
        )
        self._count(stored, chain)
        if not fault and self._has_sound_basis:
            try:
                checked = self._authorised(chain) if chain else None
                if self.derived and stored.rows:
                    return next(iter(self.derived.faults_in(stored.rows, checked)), None)
            except HistoryError as error:
                fault = error.sequence, f"the service could not have written it: {error}"
            except (*UNREADABLE, ConflictError):
                fault = max(len(chain), 1), "the case's events or rows cannot be read"
        self._has_sound_histories &= not fault
        return fault

    @cached_property
    def _models(self) -> Models:
        return Models(self.source)

    def _authorised(self, history: list[Event]) -> CheckedHistory:
        checked = checked_history(history, self._terms.by_model, self._models)
        for sequence, refusal in self.administration.keys.refusals_in(history):
            raise HistoryError(sequence, refusal)
        return checked

    def _count(self, stored: StoredChain, chain: list[Event]) -> None:
        self.seals.count_seals(stored)
        self.events += len(stored.bodies)
        self.unsealed += max(len(stored.bodies) - stored.sealed, 0)
        for event in not_yet_sealed(chain, stored.sealed)[:1]:
            if self.oldest_unsealed is None or str(event.time) < str(self.oldest_unsealed.time):
                self.oldest_unsealed = event
        self._is_of_first_release = self._is_of_first_release and not any(
            map(is_by_later_release, chain)
        )

    def _lack_of_seals(self) -> Iterator[str]:
        """Yield a finding if seals are missing that ought to be there.

        Whoever removes a bundle's seals can also write its manifest, which is not signed.

        So with a key to check, the manifest is no excuse. Only the first release exported without
        waiting for seals, and a seal over a later release's event shows that it did not.
        """
        if self.trusted and not self.seals.checkpoints:
            yield "there is no checkpoint, so the key that you gave vouches for nothing here"
        elif self.unsealed and isinstance(self.source, BundleSource):
            manifest = self.source.manifest
            is_stated = manifest.unsealed == self.unsealed and not self.trusted
            is_first = is_bundle_of_first_release(manifest.software) and self._is_of_first_release
            if not (is_stated or is_first):
                yield (
                    f"{self.unsealed:,} events have no seal: their proofs were removed, or the "
                    "bundle was exported before they were sealed"
                )

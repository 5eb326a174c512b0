"""Checks that nothing has been changed, removed, inserted or reordered."""

from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain as chained

from sqlalchemy import Connection

from probewise.audit.bundles.bundle import BundleSource
from probewise.audit.database import DatabaseSource
from probewise.audit.earlier_releases import is_bundle_of_first_release
from probewise.audit.record import UNREADABLE, Source, StoredChain, place
from probewise.audit.sealing.checkpoints import Checkpoint
from probewise.audit.verifying.administration import Administration
from probewise.audit.verifying.archive import archive_findings
from probewise.audit.verifying.chains import chain_faults
from probewise.audit.verifying.checkpoints import CheckpointCheck
from probewise.audit.verifying.derived.tables import DerivedTables
from probewise.audit.verifying.histories import Basis, Batch, Fault, HistoryCheck, Seen
from probewise.audit.verifying.parallel import checked_in_parallel
from probewise.audit.verifying.seals import Wait, seal_faults
from probewise.audit.verifying.signers import Signers
from probewise.audit.verifying.terms import TermsCheck
from probewise.cases.administration import CasesArchived
from probewise.cases.history.chain import ADMINISTRATION, Event
from probewise.progress import Progress
from probewise.store import events, seals
from probewise.store.scans import ChainFilter
from probewise.wording import counted

_BATCH_BYTES = 1_000_000


class Verification:
    """One verification of a store or a bundle.

    `trusted` holds the public keys that may sign, and `kept` the checkpoints that must be there.
    With more `cores` than one, a database's connection must hold a snapshot.
    """

    def __init__(
        self,
        source: Source,
        trusted: Collection[str],
        kept: Collection[Checkpoint] = (),
        cores: int = 1,
    ) -> None:
        self.source, self.trusted, self.kept, self._cores = source, trusted, kept, cores
        self.since = source.selection.sealed_after if isinstance(source, DatabaseSource) else None
        self.seen, self.administration = Seen(), Administration()
        self.checkpoints = CheckpointCheck(source, kept, self.since)
        self.signers = Signers(trusted, self.administration)
        self.derived: DerivedTables | None = None
        self._misplaced: list[str] = []

    def findings(self, progress: Progress) -> Iterator[str]:
        with closing(self.checkpoints):
            yield from self._findings(progress)

    def _findings(self, progress: Progress) -> Iterator[str]:
        source, chains = self.source, self.source.chains(derived=True)
        first = next(chains, StoredChain(ADMINISTRATION))
        if first.case_id != ADMINISTRATION:
            first, chains = StoredChain(ADMINISTRATION), chained([first], chains)
        basis = yield from self._check_basis(first)
        if isinstance(source, DatabaseSource):
            yield from archive_findings(source, self.administration)
        here, total = HistoryCheck(source, basis), source.event_count()
        self.derived, batches = here.derived, self._batches(chains)
        in_parallel = checked_in_parallel(source, basis, batches, self._cores)
        for findings, seen in in_parallel if self._cores > 1 else map(here.check, batches):
            yield from findings
            self.seen.include(seen)
            progress(self.seen.events / max(total, 1))

        for cause, case_ids in self.seen.unread.items():
            more = f" and {counted(len(case_ids) - 1, 'other case')}" if case_ids[1:] else ""
            yield f"case {case_ids[0]}{more}: {cause}"
        yield from self._misplaced
        yield from self.checkpoints.missing_chains()
        try:
            yield from self._findings_in_tables()
        except UNREADABLE as error:
            yield f"a table holds what cannot be read ({type(error).__name__})"
        if isinstance(source, BundleSource):
            yield from source.damage(self.seen.cases, self.seen.events)
        yield from self._lack_of_seals()

    def _batches(self, chains: Iterable[StoredChain]) -> Iterator[Batch]:
        batch, size, last_id = list[StoredChain](), 0, ADMINISTRATION
        for stored in chains:
            if stored.case_id <= last_id:
                where = place(stored.case_id, 1)
                self._misplaced.append(f"{where}: the case stands out of order, or twice")
            batch.append(stored)
            size, last_id = size + 1000 + sum(map(len, stored.bodies)), stored.case_id
            if size >= _BATCH_BYTES:
                yield Batch(batch, self.checkpoints.meet(batch))
                batch, size = [], 0
        yield Batch(batch, self.checkpoints.meet(batch))

    def _findings_in_tables(self) -> Iterator[str]:
        source, seen = self.source, self.seen
        if not self.derived:
            return
        yield from self.derived.administrative_findings()
        if source.is_whole:
            yield from self.derived.findings_over_all_cases(
                seen.expected, with_totals=seen.are_sound
            )

    def _check_basis(self, stored: StoredChain) -> Generator[str, None, Basis | None]:
        """Check the administrative history, the checkpoints, and the models with their terms.

        It returns them if cases can be held against them.
        """
        chain: list[Event] = []
        waits: list[Wait] = []
        fault = next(chain_faults(stored, chain), None)
        refusals = [] if fault else [*self._add_up(chain)]
        self.signers = Signers(self.trusted, self.administration)
        yield from self.checkpoints.findings(self.signers)
        yield from self.signers.findings()
        signed = self.checkpoints.meet([stored])
        fault = fault or next(seal_faults(stored, chain, signed, waits), None)
        self.seen.count(stored, chain, waits)
        if stored.rows and (stored.rows.cases or stored.rows.orders or stored.rows.messages):
            refusals.append((1, "a case, an order or a message has the id of this history"))
        for sequence, text in [fault] if fault else refusals:
            yield f"{place(ADMINISTRATION, sequence)}: {text}"
        terms = TermsCheck()
        of_terms = [] if fault else list(terms.check(self.source, self.administration))
        yield from of_terms
        return None if fault or of_terms else Basis(self.administration, terms)

    def _add_up(self, administration: list[Event]) -> Iterator[Fault]:
        for event in administration:
            try:
                refusal = self.administration.take(event)
            except UNREADABLE:
                refusal = "it cannot be read"
            if refusal:
                yield event.sequence, refusal

    def _lack_of_seals(self) -> Iterator[str]:
        """Yield a finding if seals are missing that ought to be there.

        Whoever removes a bundle's seals can also write its manifest, which is not signed.

        So with a key to check, the manifest is no excuse. Only the first release exported without
        waiting for seals, and a seal over a later release's event shows that it did not.
        """
        if self.trusted and not (self.checkpoints.count or self.since):
            yield "there is no checkpoint, so the key that you gave vouches for nothing here"
        elif self.seen.unsealed and isinstance(self.source, BundleSource):
            manifest = self.source.manifest
            is_stated = manifest.unsealed == self.seen.unsealed and not self.trusted
            is_first = (
                is_bundle_of_first_release(manifest.software) and self.seen.are_of_first_release
            )
            if not (is_stated or is_first):
                yield (
                    f"{self.seen.unsealed:,} events have no seal: their proofs were removed, or "
                    "the bundle was exported before they were sealed"
                )


def new_since(connection: Connection, kept: Checkpoint) -> ChainFilter:
    """Choose the chains that have grown, or been archived, since a checkpoint."""
    known = seals.sealed_by(connection, ADMINISTRATION, kept.number)
    with suppress(*UNREADABLE):  # which the verification will report
        later = events.history(connection, ADMINISTRATION, after=known, kinds=[CasesArchived])
        bundles = [event.data.bundle for event in later if isinstance(event.data, CasesArchived)]
        return ChainFilter(sealed_after=kept.number, bundles=bundles)
    return ChainFilter(sealed_after=kept.number)

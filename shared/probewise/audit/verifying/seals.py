"""Checks the checkpoints, and each history against its seals."""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from probewise.audit.record import CLOCK_SLACK, UNREADABLE, Seal, Source, StoredChain, place
from probewise.audit.sealing.checkpoints import Checkpoint, leaf
from probewise.audit.sealing.merkle import MerkleTree, root_from
from probewise.audit.verifying.signers import Signers
from probewise.cases.events import Labelled, Referred
from probewise.cases.history.chain import Event, moment_of
from probewise.cases.unit_records.folding import parts_of, record_in


class Wait(NamedTuple):
    """The wait from an event's time to that of its first seal."""

    length: timedelta
    place: str


def not_yet_sealed(chain: Sequence[Event], sealed: int) -> Sequence[Event]:
    """List the events after the first `sealed`, but for those that follow from a sealed record.

    These have the record's time, though they are stored only with the case's next input.
    """
    if sealed and chain and (record := record_in(chain[0])):
        if parts_of(chain[0])[0].shadow:
            last = 1 + len(record.values) + bool(record.label)
        else:
            last = next((e.sequence for e in chain if isinstance(e.data, Labelled | Referred)), 1)
        sealed = max(sealed, last)
    return chain[sealed:]


class SealCheck:
    def __init__(self, source: Source, kept: Collection[Checkpoint]) -> None:
        self.checkpoints = 0
        self.last: Checkpoint | None = None
        self.longest_wait: Wait | None = None
        self.not_met = set(kept)  # of the checkpoints that the auditor has kept
        self._source = source
        self._last_digest: str | None = None
        # A year has up to three million checkpoints, so they are filed in a temporary database.
        self._index = sqlite3.connect("")
        self._index.execute(
            "CREATE TABLE signed (number INTEGER PRIMARY KEY, root, size, time, met)"
        )

    def close(self) -> None:
        self._index.close()

    def check_checkpoints(self, signers: Signers) -> Iterator[str]:
        for filed_under, text in self._source.checkpoints():
            expected = self.last.number + 1 if self.last else 1
            try:
                checkpoint = Checkpoint.model_validate_json(text)
                digest, faults = checkpoint.digest, list(self._faults_of(checkpoint, signers))
            except UNREADABLE:
                yield f"checkpoint {expected}: it cannot be read"
                continue
            if checkpoint.number != expected and self._source.is_whole:
                yield f"checkpoint {expected}: it is missing"
            if filed_under not in (None, checkpoint.number):
                faults.append(f"it is filed under the number {filed_under}")
            yield from (f"checkpoint {checkpoint.number}: {fault}" for fault in faults)
            self.checkpoints, self.last, self._last_digest = (
                self.checkpoints + 1,
                checkpoint,
                digest,
            )
        for kept in self.not_met if self._source.is_whole else ():
            yield (
                f"checkpoint {kept.number}: you kept it, and it is not here, so the store was "
                "rolled back or this copy is older"
            )

    def count_seals(self, stored: StoredChain) -> None:
        distinct = {(seal.checkpoint, seal.sequence) for seal in stored.seals if seal.checkpoint}
        numbers = [(number,) for number, _ in distinct]
        self._index.executemany("UPDATE signed SET met = met + 1 WHERE number = ?", numbers)

    def faults_in(self, stored: StoredChain, chain: Sequence[Event]) -> Iterator[tuple[int, str]]:
        sound = sealed = 0
        for seal in sorted(stored.seals, key=lambda seal: (seal.sequence, seal.checkpoint or 0)):
            by = f"checkpoint {seal.checkpoint}" if seal.checkpoint else "the mark for sealing"
            time = self._time_of(stored.case_id, seal)
            if seal.checkpoint and time is None:
                yield seal.sequence, f"its seal is not in {by}"
            elif not 0 < seal.sequence <= len(chain):
                what = "the history's end is cut off" if chain else "the whole case is gone"
                yield len(chain) + 1, f"{what}; {by} covers it up to event {seal.sequence}"
            elif chain[seal.sequence - 1].hash != seal.hash:
                fault = f"it is not the event in {by}"
                if seal.sequence > sound + 1:
                    fault += f", so something from event {sound + 1} on was rewritten"
                yield seal.sequence, fault
            elif time and seal.sequence > sealed:
                if moment_of(chain[seal.sequence - 1].time) - time > CLOCK_SLACK:
                    yield seal.sequence, f"it is dated after {by}, which seals it"
                if waiting := not_yet_sealed(chain[: seal.sequence], sealed):
                    self._note_wait(min(waiting, key=lambda event: event.time), time)
                sealed = seal.sequence
            sound = seal.sequence
        if stored.rows is not None and sound < len(chain):
            yield (
                sound + 1,
                "it is neither sealed nor marked for sealing, so the service did not write it",
            )

    def missing_chains(self) -> Iterator[str]:
        """Yield a finding for each checkpoint that seals another number of chains than are here.

        Call this once every chain's seals are counted.
        """
        query = "SELECT number, size, met FROM signed WHERE met <> size"
        for number, size, met in self._index.execute(query) if self._source.is_whole else ():
            yield f"checkpoint {number}: it seals {size} chains, and {met} are here"

    def _faults_of(self, checkpoint: Checkpoint, signers: Signers) -> Iterator[str]:
        last, number, is_signed = self.last, checkpoint.number, checkpoint.is_signed()
        if not is_signed:
            yield "its signature is wrong"
        elif refusal := signers.refusal(checkpoint):
            yield refusal
        expected, time = last.number + 1 if last else 1, moment_of(checkpoint.time)
        if number < expected:
            yield "it stands out of order, or twice"
        elif number == expected and checkpoint.previous != self._last_digest:
            yield "it does not follow the one before"
        elif last and moment_of(last.time) - time > CLOCK_SLACK:
            yield "it is dated before the one that it follows"
        leaves = self._source.leaves(number)
        if leaves is not None and MerkleTree(leaves).root.hex() != checkpoint.root:
            yield "its leaves do not give the signed root"
        for kept in [each for each in self.not_met if each.number == number]:
            self.not_met.remove(kept)
            if kept != checkpoint:
                yield "it is not the one that you kept, so the store was rolled back or rewritten"
        root = bytes.fromhex(checkpoint.root if is_signed else "")
        row = number, root, checkpoint.size, checkpoint.time
        self._index.execute("INSERT OR IGNORE INTO signed VALUES (?, ?, ?, ?, 0)", row)

    def _time_of(self, case_id: str, seal: Seal) -> datetime | None:
        """Return the time of the seal's checkpoint, or None unless the seal is in it."""
        query = "SELECT root, size, time FROM signed WHERE number = ?"
        found = self._index.execute(query, [seal.checkpoint]).fetchone()
        if found is None:
            return None
        root, size, time = found
        if seal.path is not None:  # otherwise the root has been computed from all its leaves
            content, path = leaf(case_id, seal.sequence, seal.hash), map(bytes.fromhex, seal.path)
            if root != root_from(content, seal.position, size, [*path]):
                return None
        return moment_of(time)

    def _note_wait(self, event: Event, sealed_at: datetime) -> None:
        length = max(sealed_at - moment_of(event.time), timedelta())
        if self.longest_wait is None or length > self.longest_wait.length:
            self.longest_wait = Wait(length, place(event.case_id, event.sequence))

"""Checks the checkpoints: their signatures, their order and their leaves."""

import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from probewise.audit.database import DatabaseSource
from probewise.audit.record import CLOCK_SLACK, UNREADABLE, Source, StoredChain
from probewise.audit.sealing.checkpoints import Checkpoint
from probewise.audit.sealing.merkle import MerkleTree
from probewise.audit.verifying.signers import Signers
from probewise.cases.history.chain import moment_of


class Signed(NamedTuple):
    """What a checkpoint states."""

    root: bytes
    size: int
    time: str
    was_checked_before: bool  # by the verification that this one goes on from


class CheckpointCheck:
    """The check of all checkpoints or, with `since`, of the one of that number and later ones.

    `kept` are those that the auditor has kept, which must be there.
    """

    def __init__(self, source: Source, kept: Collection[Checkpoint], since: int | None) -> None:
        self.count = 0
        self.last: Checkpoint | None = None
        self.not_met = set(kept)
        self._source, self._since = source, since or 0
        self._has_all = source.is_whole or since is not None
        self._last_digest: str | None = None
        self._signers: Signers | None = None
        # A year has up to three million checkpoints, so they are filed in a temporary database.
        self._index = sqlite3.connect("")
        self._index.execute(
            "CREATE TABLE signed (number INTEGER PRIMARY KEY, root, size, time, met)"
        )

    def close(self) -> None:
        self._index.close()

    def findings(self, signers: Signers) -> Iterator[str]:
        self._signers = signers
        for filed_under, text in self._source.checkpoints():
            expected = self.last.number + 1 if self.last else max(self._since, 1)
            try:
                checkpoint = Checkpoint.model_validate_json(text)
                digest, faults = checkpoint.digest, list(self._faults_of(checkpoint, signers))
            except UNREADABLE:
                yield f"checkpoint {expected}: it cannot be read"
                continue
            if checkpoint.number != expected and self._has_all:
                yield f"checkpoint {expected}: it is missing"
            if filed_under not in (None, checkpoint.number):
                faults.append(f"it is filed under the number {filed_under}")
            yield from (f"checkpoint {checkpoint.number}: {fault}" for fault in faults)
            self.count, self.last, self._last_digest = self.count + 1, checkpoint, digest
        for kept in self.not_met if self._has_all else ():
            if kept.number < self._since and self._earlier(kept.number) == kept:
                continue
            yield (
                f"checkpoint {kept.number}: you kept it, and it is not here, so the store was "
                "rolled back or this copy is older"
            )
        if self._has_all:
            self.not_met = {kept for kept in self.not_met if kept.number >= self._since}

    def meet(self, chains: Sequence[StoredChain]) -> dict[int, Signed]:
        """Count the seals of these chains, and return the checkpoints that they name.

        Of a chain's seals up to `since`, this leaves only the last, whose hash covers the others.
        """
        met: Counter[int] = Counter()
        for stored in chains:
            earlier = [s for s in stored.seals if s.checkpoint and s.checkpoint <= self._since]
            if needless := {seal[:3] for seal in sorted(earlier)[:-1]}:
                stored.seals = [seal for seal in stored.seals if seal[:3] not in needless]
            distinct = {(s.checkpoint, s.sequence) for s in stored.seals if s.checkpoint}
            met.update(number for number, _ in distinct)
        self._index.executemany(
            "UPDATE signed SET met = met + ? WHERE number = ?", [(n, of) for of, n in met.items()]
        )
        return {number: signed for number in met if (signed := self._signed(number))}

    def missing_chains(self) -> Iterator[str]:
        """Yield a finding for each checkpoint that seals another number of chains than are here.

        Call this once every chain's seals are counted.
        """
        query = "SELECT number, size, met FROM signed WHERE met <> size AND number > ?"
        for number, size, met in self._index.execute(query, [self._since]) if self._has_all else ():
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
        if not self._has_its_leaves(checkpoint):
            yield "its leaves do not give the signed root"
        for kept in [each for each in self.not_met if each.number == number]:
            self.not_met.remove(kept)
            if kept != checkpoint:
                yield "it is not the one that you kept, so the store was rolled back or rewritten"
        self._file(checkpoint, bytes.fromhex(checkpoint.root if is_signed else ""))

    def _has_its_leaves(self, checkpoint: Checkpoint) -> bool:
        leaves = self._source.leaves(checkpoint.number)
        return leaves is None or MerkleTree(leaves).root.hex() == checkpoint.root

    def _file(self, checkpoint: Checkpoint, root: bytes) -> None:
        row = checkpoint.number, root, checkpoint.size, checkpoint.time
        self._index.execute("INSERT OR IGNORE INTO signed VALUES (?, ?, ?, ?, 0)", row)

    def _signed(self, number: int) -> Signed | None:
        query = "SELECT root, size, time FROM signed WHERE number = ?"
        found = self._index.execute(query, [number]).fetchone()
        if found is None and number < self._since and self._earlier(number):
            found = self._index.execute(query, [number]).fetchone()
        return found and Signed(found[0], found[1], found[2], number <= self._since)

    def _earlier(self, number: int) -> Checkpoint | None:
        """Fetch and file a checkpoint from before `since`, if it is sound in itself."""
        assert isinstance(self._source, DatabaseSource)
        assert self._signers
        with suppress(*UNREADABLE):
            found = Checkpoint.model_validate_json(self._source.checkpoint(number) or "")
            is_signed = found.is_signed() and self._signers.may_have_signed(found)
            if is_signed and found.number == number and self._has_its_leaves(found):
                self._file(found, bytes.fromhex(found.root))
                return found
        return None

"""Seals what has been marked, in each event's own transaction, as not sealed yet."""

from datetime import datetime
from pathlib import Path

import structlog
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sqlalchemy import Connection, Engine

from probewise.audit.sealing.checkpoints import Checkpoint, leaf, read_checkpoint
from probewise.audit.sealing.merkle import MerkleTree
from probewise.audit.sealing.signing_key import (
    create_key,
    is_signed_by_its_key,
    public_key_of,
    read_key,
)
from probewise.cases.administration import SigningKeyChanged, StoreRestored
from probewise.cases.announcements import CHECKPOINT
from probewise.cases.history.chain import instant
from probewise.disk import write_bytes
from probewise.errors import ConflictError, InputError
from probewise.store import events, outbox, seals, webhooks
from probewise.store.connection import database
from probewise.store.rows import Sealing
from probewise.store.writes import WriteBatch

_log = structlog.get_logger(__name__)
_MOST_LEAVES = 4096
_MOST_CHECKPOINTS = 4  # in one call

REFUSALS: dict[Sealing, str] = {
    "no_key": "the signing key's file is missing; put it back, or run `probewise audit change-key "
    "--lost`",
    "other_key": "the last checkpoint was signed with another key; put that one back, or run "
    "`probewise audit change-key`",
    "rolled_back": "the store's checkpoints are not those that were signed, so it was rolled back "
    "or rewritten; after a restore from a backup, run `probewise audit accept-restore`",
}


class SealingRefusedError(ConflictError):
    def __init__(self, reason: Sealing) -> None:
        super().__init__(REFUSALS[reason])
        self.reason = reason


class Sealer:
    """The signer of checkpoints.

    It remembers the last checkpoint outside the database, and signs only what extends that.
    """

    def __init__(self, key_file: Path, memory_file: Path | None = None) -> None:
        self.key_file = key_file
        self._memory_file = memory_file or key_file.with_name("last-checkpoint.json")
        self._last_seen: Checkpoint | None = None  # in case the file cannot be written, or is gone
        self._can_write = True

    def seal(self, engine: Engine, every_seconds: float) -> Sealing | None:
        """Sign the checkpoints that are due, and return "ok" or the reason for refusing.

        Return None if another sealer is at work.

        Writers only add marks, so this blocks none, and a late commit is sealed next time.
        """
        for number in range(_MOST_CHECKPOINTS):
            with engine.begin() as connection:
                if not database.try_lock(connection, database.Lock.SEALING):
                    return "ok" if number else None
                try:
                    key, last = self.check(connection)
                except SealingRefusedError as refusal:
                    return refusal.reason
                is_behind = seals.has_marks(connection, _MOST_LEAVES)
                if number or is_behind or _age(connection, last) >= every_seconds:
                    last = add_checkpoint(connection, key, last)
            self.remember(last)  # only after the commit, or a crash would look like a rollback
            if not is_behind:
                break
        return "ok"

    def check(self, connection: Connection) -> tuple[Ed25519PrivateKey, Checkpoint | None]:
        """Return the key, and the checkpoint to follow.

        Raises `SealingRefusedError` if there is doubt.
        """
        last = last_checkpoint(connection)
        key = self.key(last)
        if (
            last
            and last.public_key != public_key_of(key)
            and not _has_passed_to(connection, key, last)
        ):
            raise SealingRefusedError("other_key")
        for remembered in self.remembered():
            is_there = remembered == last or is_stored(
                connection, remembered.number, remembered.digest
            )
            if not (is_there or _is_given_up(connection, key, remembered)):
                raise SealingRefusedError("rolled_back")
        return key, last

    def key(self, last: Checkpoint | None) -> Ed25519PrivateKey:
        """Read the signing key, or create one if nothing in the store has been signed yet."""
        if key := read_key(self.key_file):
            return key
        if last:
            raise SealingRefusedError("no_key")
        return create_key(self.key_file)

    def remembered(self) -> list[Checkpoint]:
        """List the checkpoints that are remembered in the file and in memory.

        The file may be shared, and then has what another sealer has seen.
        """
        return list(filter(None, {self._in_file(), self._last_seen}))

    def remember(self, checkpoint: Checkpoint | None) -> None:
        self._last_seen = checkpoint
        if checkpoint is None or checkpoint == self._in_file():
            return
        try:
            write_bytes(self._memory_file, checkpoint.model_dump_json().encode())
        except InputError as error:
            if self._can_write:
                _log.error(
                    "the last checkpoint will be forgotten at a restart; set "
                    "PROBEWISE_LAST_CHECKPOINT_FILE to a file that can be written",
                    cause=str(error),
                )
            self._can_write = False
        else:
            self._can_write = True

    def _in_file(self) -> Checkpoint | None:
        return read_checkpoint(self._memory_file) if self._memory_file.exists() else None


def last_checkpoint(connection: Connection) -> Checkpoint | None:
    """Return the store's last checkpoint, if it has one.

    Raises `SealingRefusedError` if no sealer can have written it.
    """
    text = seals.last_checkpoint(connection)
    last = _sound(text)
    if text is not None and last is None:
        raise SealingRefusedError("rolled_back")
    return last


def is_stored(connection: Connection, number: int | None, digest: str | None) -> bool:
    """Tell whether the store has this checkpoint. A number and digest of None always match."""
    stored = None if number is None else _sound(seals.checkpoint(connection, number))
    return (stored and stored.digest) == digest


def add_checkpoint(
    connection: Connection, key: Ed25519PrivateKey, last: Checkpoint | None
) -> Checkpoint | None:
    """Sign and store a checkpoint over the oldest marks, and return it.

    If there are no marks, return `last`.
    """
    marks = seals.take_marks(connection, _MOST_LEAVES)
    if not marks:
        return last
    heads = list({mark.case_id: mark for mark in marks}.values())
    root = MerkleTree(leaf(*head) for head in heads).root
    time = max(instant(database.now(connection)), last.time if last else "")
    checkpoint = Checkpoint.following(last, time, len(heads), root, key)
    seals.add_checkpoint(connection, checkpoint.number, checkpoint.model_dump_json(), heads)
    if webhooks.any_wants(connection, CHECKPOINT):
        with WriteBatch(connection) as batch:
            outbox.add(batch, [checkpoint.announcement()])
    return checkpoint


def _sound(text: str | None) -> Checkpoint | None:
    try:
        checkpoint = Checkpoint.model_validate_json(text or "")
    except ValueError:
        return None
    return checkpoint if checkpoint.is_signed() else None


def _age(connection: Connection, checkpoint: Checkpoint | None) -> float:
    if checkpoint is None:
        return float("inf")
    return (database.now(connection) - datetime.fromisoformat(checkpoint.time)).total_seconds()


def _has_passed_to(connection: Connection, key: Ed25519PrivateKey, last: Checkpoint) -> bool:
    return any(
        (change.public_key, change.checkpoint_hash) == (public_key_of(key), last.digest)
        and is_signed_by_its_key(change)
        for change in events.administrative(connection, SigningKeyChanged)
    )


def _is_given_up(connection: Connection, key: Ed25519PrivateKey, lost: Checkpoint) -> bool:
    """Tell whether an accepted restore excuses the loss of this checkpoint.

    A restore excuses only what was signed before it was accepted, so it cannot be used again.
    """
    changes = events.administrative(connection, SigningKeyChanged)
    return any(
        (lost.time < restore.signed_at or lost.digest == restore.lost_checkpoint_hash)
        and _is_by_the_key_of_its_time(connection, restore, public_key_of(key), changes)
        and is_signed_by_its_key(restore)
        and is_stored(connection, restore.checkpoint, restore.checkpoint_hash)
        for restore in events.administrative(connection, StoreRestored)
    )


def _is_by_the_key_of_its_time(
    connection: Connection,
    restore: StoreRestored,
    present_key: str,
    changes: list[SigningKeyChanged],
) -> bool:
    """Tell whether a restore was signed by the key that was in force then.

    A sealer may have been away while the key was changed, so follow the changes back.
    """
    key = present_key
    for change in reversed(changes):
        if (
            restore.public_key != key
            and change.public_key == key
            and restore.signed_at < change.signed_at
            and is_signed_by_its_key(change)
            and is_stored(connection, change.checkpoint, change.checkpoint_hash)
        ):
            key = change.previous_public_key
    return restore.public_key == key

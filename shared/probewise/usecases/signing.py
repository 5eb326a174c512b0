"""The two deliberate ways past a sealer's refusal. Each needs the signing key, and is recorded."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from probewise.audit.sealing.checkpoints import Checkpoint
from probewise.audit.sealing.sealer import (
    Sealer,
    SealingRefusedError,
    add_checkpoint,
    is_stored,
    last_checkpoint,
)
from probewise.audit.sealing.signing_key import create_key, public_key_of, read_key, statement_of
from probewise.cases.administration import SigningKeyChanged, StoreRestored
from probewise.cases.history.chain import instant
from probewise.disk import naming
from probewise.errors import ConflictError, InputError
from probewise.store import workers
from probewise.store.connection import database
from probewise.store.unit_of_work import UnitOfWork


class KeyChange(NamedTuple):
    change: SigningKeyChanged
    retired_file: Path | None  # where the previous key has been moved to


def change_key(
    work: UnitOfWork, sealer: Sealer, reason: str, *, old_key_file: Path | None, lost: bool
) -> KeyChange:
    """Change the signing key, and record the change.

    The new key is the one in the sealer's file. If that is the old one, or none, one is made.
    """
    database.lock(work.connection, database.Lock.SEALING)
    last = last_checkpoint(work.connection)
    if last is None:
        raise ConflictError("nothing has been signed yet, so any key in the file will do")
    key, retired_file = read_key(sealer.key_file), None
    old_key: Ed25519PrivateKey | None
    if key and public_key_of(key) == last.public_key:
        if lost or old_key_file:
            raise ConflictError(
                f"{sealer.key_file} holds the key that signs now; to replace it, give only --reason"
            )
        retired_file = sealer.key_file.with_name(f"retired-{last.public_key[:16]}.pem")
        with naming(sealer.key_file):
            sealer.key_file.replace(retired_file)
        old_key, key = key, None
    else:
        old_key = None if lost else _old_key(old_key_file, last)
    key = key or create_key(sealer.key_file)
    draft = SigningKeyChanged(
        previous_public_key=last.public_key,
        public_key=public_key_of(key),
        checkpoint=last.number,
        checkpoint_hash=last.digest,
        reason=reason,
        signed_at=instant(database.now(work.connection)),
        signature="",
        previous_signature=None,
    )
    statement = statement_of(draft)
    change = replace(
        draft,
        signature=key.sign(statement).hex(),
        previous_signature=old_key.sign(statement).hex() if old_key else None,
    )
    work.record(change)
    return KeyChange(change, retired_file)


def accept_restore(work: UnitOfWork, sealer: Sealer, reason: str) -> StoreRestored:
    """Record that the store was restored from a backup.

    Every sealer with this key then goes on from the checkpoints that the store has.
    """
    connection = work.connection
    database.lock(connection, database.Lock.SEALING)
    try:
        last = last_checkpoint(connection)
    except SealingRefusedError:
        raise ConflictError(
            "the store's last checkpoint is damaged or forged, so nothing can follow it; restore "
            "a backup from before it"
        ) from None
    key = sealer.key(last)
    gone = (c for c in sealer.remembered() if not is_stored(connection, c.number, c.digest))
    lost = next(gone, None)
    draft = StoreRestored(
        checkpoint=last.number if last else None,
        checkpoint_hash=last.digest if last else None,
        lost_checkpoint=lost.number if lost else None,
        lost_checkpoint_hash=lost.digest if lost else None,
        reason=reason,
        public_key=public_key_of(key),
        signed_at=instant(database.now(connection)),
        signature="",
    )
    restore = replace(draft, signature=key.sign(statement_of(draft)).hex())
    work.record(restore)
    return restore


def resume_sealing(work: UnitOfWork, sealer: Sealer) -> Checkpoint | None:
    """Seal at once, before a worker with an old key can. Raises if there is a further refusal."""
    checkpoint = add_checkpoint(work.connection, *sealer.check(work.connection))
    workers.forget_refusals(work.connection)
    return checkpoint


def _old_key(path: Path | None, last: Checkpoint) -> Ed25519PrivateKey:
    key = read_key(path) if path else None
    if key is None or public_key_of(key) != last.public_key:
        raise InputError(
            f"must name the file of the key {last.public_key}, which has signed the last "
            "checkpoint; if that was your key and it is gone, give --lost",
            field="--old-key",
        )
    return key

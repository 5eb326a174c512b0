"""Seals what has been marked, in each event's own transaction, as not sealed yet."""

from datetime import datetime

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sqlalchemy import Engine

from probewise.audit.checkpoints import Checkpoint, leaf
from probewise.audit.merkle import MerkleTree
from probewise.cases.chain import instant
from probewise.store import database, seals

_MOST_LEAVES = 4096
_MOST_CHECKPOINTS = 4  # in one call


def seal(engine: Engine, key: Ed25519PrivateKey, every_seconds: float) -> None:
    """Writers only add marks, so this blocks none, and a late commit is sealed next time."""
    is_behind = False
    for _ in range(_MOST_CHECKPOINTS):
        with engine.begin() as connection:
            if not database.try_lock(connection, database.Lock.SEALING):
                return
            now, text = database.now(connection), seals.last_checkpoint(connection)
            last = Checkpoint.model_validate_json(text) if text else None
            is_due = (
                not last
                or (now - datetime.fromisoformat(last.time)).total_seconds() >= every_seconds
            )
            if not (is_due or is_behind or seals.has_marks(connection, _MOST_LEAVES)):
                return
            marks = seals.take_marks(connection, _MOST_LEAVES)
            if not marks:
                return
            is_behind = len(marks) == _MOST_LEAVES
            heads = list({mark.case_id: mark for mark in marks}.values())
            root = MerkleTree(leaf(*head) for head in heads).root
            checkpoint = Checkpoint.following(last, instant(now), len(heads), root, key)
            seals.add_checkpoint(connection, checkpoint.number, checkpoint.model_dump_json(), heads)

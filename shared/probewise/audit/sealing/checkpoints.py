"""A checkpoint: a signed Merkle root over the heads of the chains that have grown."""

import hashlib
import json
from pathlib import Path
from typing import Literal, Self

import rfc8785
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import BaseModel, ConfigDict

from probewise.audit.sealing.signing_key import is_signed, public_key_of
from probewise.cases.announcements import CHECKPOINT, Announcement, CheckpointData
from probewise.disk import naming
from probewise.errors import InputError
from probewise.wording import validated


def leaf(case_id: str, sequence: int, hash: str) -> bytes:
    """Encode the head of a chain as a leaf of the Merkle tree.

    Since each event's hash covers the one before, a head stands for its whole chain so far.
    """
    return f"{case_id} {sequence} {hash}".encode()


class Checkpoint(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    version: Literal[1] = 1
    number: int
    time: str
    size: int
    root: str
    previous: str | None
    public_key: str
    signature: str = ""

    @classmethod
    def following(
        cls, last: "Checkpoint | None", time: str, size: int, root: bytes, key: Ed25519PrivateKey
    ) -> Self:
        draft = cls(
            number=last.number + 1 if last else 1,
            time=time,
            size=size,
            root=root.hex(),
            previous=last.digest if last else None,
            public_key=public_key_of(key),
        )
        return draft.model_copy(update={"signature": key.sign(draft.statement).hex()})

    @property
    def statement(self) -> bytes:
        return rfc8785.dumps(self.model_dump(exclude={"signature"}))

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.statement).hexdigest()

    def is_signed(self) -> bool:
        """Tell whether the checkpoint is signed by the key that it names.

        Whether to trust that key is another question.
        """
        try:
            return is_signed(self.statement, self.public_key, self.signature)
        except ValueError:  # it has no canonical form
            return False

    def announcement(self) -> Announcement:
        """Build the message that announces this checkpoint.

        Its id has the hash, because numbers are used again after a restore.
        """
        return Announcement.create(
            CHECKPOINT,
            f"checkpoint-{self.digest}",
            self.time,
            CheckpointData(checkpoint=self.model_dump()),
            case_id=None,
            problem=None,
            reference=None,
        )


def read_checkpoint(path: Path) -> Checkpoint:
    """Read a checkpoint from a file, and check its signature.

    The file holds the checkpoint itself, or the message that has brought it to a webhook.
    """
    with naming(path):
        try:
            document = json.loads(path.read_bytes())
        except (ValueError, RecursionError):
            raise InputError("this is not JSON; keep what /v1/checkpoints/latest sends") from None
        match document:
            case {"specversion": _, "data": {"checkpoint": delivered}}:
                document = delivered
        checkpoint = validated(Checkpoint, document)
        if not checkpoint.is_signed():
            raise InputError("its signature is wrong")
    return checkpoint

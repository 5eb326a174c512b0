"""A checkpoint: a signed Merkle root over the heads of the chains that have grown."""

import hashlib
import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

import rfc8785
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import BaseModel, ConfigDict

from probewise.errors import InputError
from probewise.learn.files.disk import naming, write_bytes


def leaf(case_id: str, sequence: int, hash: str) -> bytes:
    """Since each event's hash covers the one before, a head stands for its whole chain so far."""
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
        """By the key that it names. Whether to trust that key is another question."""
        try:
            key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(self.public_key))
            key.verify(bytes.fromhex(self.signature), self.statement)
        except (InvalidSignature, ValueError):
            return False
        return True


def public_key_of(key: Ed25519PrivateKey) -> str:
    return key.public_key().public_bytes_raw().hex()


def signing_key(path: Path) -> Ed25519PrivateKey:
    """The key in this PEM file, which is made if there is none."""
    with naming(path):
        if not path.exists():
            pem = Ed25519PrivateKey.generate().private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.PKCS8,
                serialization.NoEncryption(),
            )
            draft = path.with_name(f".{secrets.token_hex(8)}")
            write_bytes(draft, pem, 0o600)
            with suppress(FileExistsError):  # of two workers that start together, one wins
                os.link(draft, path)
            draft.unlink()
        try:
            key = serialization.load_pem_private_key(path.read_bytes(), None)
        except (ValueError, TypeError):
            key = None
        if not isinstance(key, Ed25519PrivateKey):
            raise InputError("this is not an Ed25519 private key in PEM form, without a password")
        return key

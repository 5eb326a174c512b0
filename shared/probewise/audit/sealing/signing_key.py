"""The key that signs checkpoints, its file, and the events that it signs."""

import os
import secrets
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import rfc8785
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from probewise.cases.administration import SigningKeyChanged, StoreRestored
from probewise.disk import naming, write_bytes
from probewise.errors import InputError


def read_key(path: Path) -> Ed25519PrivateKey | None:
    """Read the private key at `path`, or return None if there is no such file."""
    with naming(path):
        try:
            key = serialization.load_pem_private_key(path.read_bytes(), None)
        except FileNotFoundError:
            return None
        except (ValueError, TypeError):
            key = None
        if not isinstance(key, Ed25519PrivateKey):
            raise InputError("this is not an Ed25519 private key in PEM form, without a password")
        return key


def create_key(path: Path) -> Ed25519PrivateKey:
    """Create a private key at `path`, and return it.

    If two processes do this at once, both get the same key.
    """
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    draft = path.with_name(f".{secrets.token_hex(8)}")
    with naming(path):
        write_bytes(draft, pem, 0o600)
        with suppress(FileExistsError):
            os.link(draft, path)
        draft.unlink()
    key = read_key(path)
    assert key
    return key


def public_key_of(key: Ed25519PrivateKey) -> str:
    return key.public_key().public_bytes_raw().hex()


def is_signed(statement: bytes, public_key: str, signature: str | None) -> bool:
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key))
        key.verify(bytes.fromhex(signature or ""), statement)
    except (InvalidSignature, ValueError):
        return False
    return True


def statement_of(change: SigningKeyChanged | StoreRestored) -> bytes:
    """Return the bytes that are signed for a change.

    Without a signature, whoever can write an event could write these too.
    """
    members = {name: value for name, value in asdict(change).items() if "signature" not in name}
    return rfc8785.dumps({"type": change.type, **members})


def is_signed_by_its_key(change: SigningKeyChanged | StoreRestored) -> bool:
    return is_signed(statement_of(change), change.public_key, change.signature)

"""Which cases get every test."""

import hashlib


def is_fully_tested(problem: str, name: str, share: float) -> bool:
    """By a hash of the case's name, so that a station and the service draw alike."""
    name_hash = hashlib.sha256(f"{problem}\n{name}".encode()).digest()
    return int.from_bytes(name_hash[:6]) / 2**48 < share

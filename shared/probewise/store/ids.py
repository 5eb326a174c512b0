"""Ids of cases and orders, and digests of other systems' ids."""

import hashlib
import re
import secrets
import time
from uuid import UUID

_CASE = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_CASE_ID, _ORDER_ID = re.compile(_CASE), re.compile(rf"({_CASE})\.([0-9]{{1,9}})")


def new_case_id() -> str:
    """Make a case id, which is a version 7 UUID (RFC 9562).

    Ids sort by time, so new cases share the indexes' pages.
    """
    milliseconds, rest = divmod(time.time_ns(), 1_000_000)
    fraction = rest * 4096 // 1_000_000
    return str(
        UUID(int=milliseconds << 80 | 7 << 76 | fraction << 64 | 2 << 62 | secrets.randbits(62))
    )


def as_case_id(text: str) -> str | None:
    return text.lower() if _CASE_ID.fullmatch(text.lower()) else None


def split_order_id(text: str) -> tuple[str, int] | None:
    """Split an order's id into its case's id and the sequence number of the event that placed it.

    Return None if the text is no order id.
    """
    match = _ORDER_ID.fullmatch(text.lower())
    return (match[1], int(match[2])) if match else None


def digest(*parts: str | bytes) -> str:
    """Hash the parts to 128 bits of SHA-256, written as a UUID.

    PostgreSQL stores that in 16 bytes.
    """
    whole = hashlib.sha256()
    for part in parts:
        content = part if isinstance(part, bytes) else part.encode(errors="surrogatepass")
        whole.update(len(content).to_bytes(8) + content)
    text = whole.hexdigest()
    return f"{text[:8]}-{text[8:12]}-{text[12:16]}-{text[16:20]}-{text[20:32]}"

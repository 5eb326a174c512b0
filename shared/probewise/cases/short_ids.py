"""An order's id in 22 characters, which is what HL7 allows.

It holds the time in the case's id, 30 of its random bits, and the order's sequence number. So it
need not be stored, and the case is found by a range of its primary key.
"""

import re
from uuid import UUID

_DIGITS = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"  # Crockford's base 32
_SHORT_ID = re.compile(f"P0[{_DIGITS}]{{20}}", re.IGNORECASE | re.ASCII)
_LENGTH, _SEQUENCE_BITS, _LEFT_OUT_BITS = 21, 15, 32


def short_id(order_id: str) -> str:
    """Return the short form of an order's id.

    An order after a case's 32,767th event has none, and keeps its full id.
    """
    case_id, _, sequence = order_id.partition(".")
    if int(sequence) >> _SEQUENCE_BITS:
        return order_id
    bits = UUID(case_id).int
    milliseconds, fraction, random = bits >> 80, bits >> 64 & 0xFFF, bits >> 32 & (2**30 - 1)
    number = ((milliseconds << 12 | fraction) << 30 | random) << _SEQUENCE_BITS | int(sequence)
    return "P" + "".join(_DIGITS[number >> 5 * place & 31] for place in reversed(range(_LENGTH)))


def is_short_id(text: str) -> bool:
    return bool(_SHORT_ID.fullmatch(text))


def read_short_id(text: str) -> tuple[str, str, int]:
    """Decode a short id into its case's lowest and highest possible id, and a sequence number.

    The sequence number is the order's.
    """
    number = 0
    for digit in text[1:].upper():
        number = number << 5 | _DIGITS.index(digit)
    number, sequence = divmod(number, 2**_SEQUENCE_BITS)
    milliseconds, fraction, random = number >> 42, number >> 30 & 0xFFF, number & (2**30 - 1)
    lowest = milliseconds << 80 | 7 << 76 | fraction << 64 | 2 << 62 | random << _LEFT_OUT_BITS
    return str(UUID(int=lowest)), str(UUID(int=lowest + 2**_LEFT_OUT_BITS - 1)), sequence

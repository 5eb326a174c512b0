"""Writes ACK and OML^O21 messages."""

import hashlib
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime

from probewise.connectors.delivery import GroupReceipt, skipped_note
from probewise.connectors.hl7.syntax import Segment, stamp, written
from probewise.connectors.outgoing import CodedOrder

_Fields = list[str | list[str]]
_VERSION = "2.5.1"


def acknowledgement(header: Segment, receipts: Sequence[GroupReceipt]) -> str:
    """AA if everything that the problem uses is stored for its case, or waits for it; else AE."""
    errors = [error for each in receipts for error in each.errors]
    if not errors and not any(each.accepted or each.waiting or each.is_repeat for each in receipts):
        errors = ["no OBX has a code that the problem uses"]
    warnings = [f"held: {each.waiting}" for each in receipts if each.waiting]
    warnings += filter(None, [skipped_note(receipts)])
    return _ack(header, "AE" if errors else "AA", errors, warnings)


def rejection(header: Segment | None, reason: str) -> str:
    """AR: nothing is stored."""
    return _ack(header, "AR", [reason], [])


def _ack(header: Segment | None, code: str, errors: list[str], warnings: list[str]) -> str:
    theirs = header or Segment(["MSH"], "|^~\\&")
    route: _Fields = [
        theirs.components(5) if theirs.raw(5) else "PROBEWISE",
        *map(theirs.components, (6, 3, 4)),
    ]
    about: _Fields = [
        ["ACK", theirs.get(9, 2), "ACK"],
        secrets.token_hex(10),
        theirs.get(11) or "P",
        theirs.get(12) or _VERSION,
    ]
    notes = [("207^Application internal error", "E", text) for text in errors]
    notes += [("0^Message accepted", "W", text) for text in warnings]
    details: list[_Fields] = [
        ["ERR", "", "", [*kind.split("^"), "HL70357"], severity, "", "", "", text[:250]]
        for kind, severity, text in notes[:50]
    ]
    summary = next(iter(errors + warnings), "")[:80]
    return written(
        ["MSH", *route, stamp(datetime.now(UTC)), "", *about],
        ["MSA", code, theirs.get(10), summary],
        *details,
    )


def order_message(coded: CodedOrder, processing_id: str) -> str:
    """A new order or, once it is cancelled or has expired, its cancellation."""
    order, placed = coded.order, stamp(coded.order.placed_at)
    control = "CA" if order.status in ("cancelled", "expired") else "NW"
    # The same order always has the same control id, so that a receiver can drop repeats.
    message_id = hashlib.sha256(f"{order.id} {control}".encode()).hexdigest()[:20]
    return written(
        [
            "MSH",
            "PROBEWISE",
            order.problem,
            "",
            "",
            placed,
            "",
            ["OML", "O21", "OML_O21"],
            message_id,
            processing_id,
            _VERSION,
            *[""] * 5,
            "UNICODE UTF-8",
        ],
        ["ORC", control, [order.id, "PROBEWISE"], *[""] * 6, placed],
        ["OBR", "1", [order.id, "PROBEWISE"], "", [coded.code, order.test]],
        ["SPM", "1", coded.reference, "", ["UNK", "Unknown", "NULLFL"]],
    )

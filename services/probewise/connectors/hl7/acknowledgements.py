"""Writes ACKs, in the sender's version, character set and acknowledgement mode."""

import re
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from probewise.api.failures import explained
from probewise.connectors.delivery import GroupReceipt, skipped_note
from probewise.connectors.hl7.batches import Body
from probewise.connectors.hl7.charsets import codec_named
from probewise.connectors.hl7.structure import UnsupportedError
from probewise.connectors.hl7.syntax import (
    Fields,
    Repeated,
    Segment,
    UnreadableError,
    written,
)
from probewise.connectors.hl7.times import stamp
from probewise.errors import (
    ConflictError,
    ForbiddenError,
    InputError,
    LimitError,
    NotFoundError,
    UnknownValueError,
)

VERSION = "2.5.1"
_MOST_NOTES = 50
_CONDITIONS = {  # table 0357
    "0": "Message accepted",
    "100": "Segment sequence error",
    "101": "Required field missing",
    "102": "Data type error",
    "103": "Table value not found",
    "200": "Unsupported message type",
    "201": "Unsupported event code",
    "202": "Unsupported processing id",
    "204": "Unknown key identifier",
    "205": "Duplicate key identifier",
    "207": "Application internal error",
}
_KEYS = ("reference", "order_id", "case_id", "problem")
_WANTED = {"AL": (True, False), "SU": (True,), "ER": (False,), "NE": ()}  # by success; table 0155


class Note(NamedTuple):
    text: str
    code: str = "0"  # which is a warning

    @classmethod
    def of(cls, error: Exception) -> "Note":
        return cls(explained(error)[0].detail, _code_of(error))


class Verdict(NamedTuple):
    """What became of one message."""

    header: Segment | None
    notes: Sequence[Note] = ()
    is_rejected: bool = False  # nothing is stored

    @property
    def code(self) -> Literal["AA", "AE", "AR"]:
        has_errors = any(note.code != "0" for note in self.notes)
        return "AR" if self.is_rejected else "AE" if has_errors else "AA"


def notes_on(receipts: Sequence[GroupReceipt]) -> list[Note]:
    warnings = [
        *(f"held: {each.waiting}" for each in receipts if each.waiting),
        skipped_note(receipts),
    ]
    errors = [Note.of(error) for each in receipts for error in each.errors]
    return [*errors, *(Note(text) for text in warnings if text)]


def answers(body: Body, verdicts: Sequence[Verdict], *, always_on_failure: bool) -> list[bytes]:
    """Write the ACKs that were asked for. A batch is answered by one batch."""
    acks = []
    for verdict in verdicts:
        codes = _codes(verdict)
        if not codes and always_on_failure and verdict.code != "AA":
            codes = [verdict.code]
        acks += [_ack(verdict, code) for code in codes]
    if not (body.file_header or body.batch_header):
        return acks
    before = [
        _batch_header(name, theirs)
        for name, theirs in (("FHS", body.file_header), ("BHS", body.batch_header))
        if theirs
    ]
    after: list[Fields] = [["BTS", str(len(acks))]] if body.batch_header else []
    after += [["FTS", "1"]] if body.file_header else []
    return [b"".join([written(*before).encode(), *acks, written(*after).encode()])]


def codec_of_answer(theirs: Segment | None) -> str:
    """Name the codec of an ACK: that of the message, or UTF-8 if that had only ASCII."""
    return "utf-8" if theirs is None or theirs.codec == "ascii" else theirs.codec


def _code_of(error: Exception) -> str:
    match error:
        case UnsupportedError():
            return str(error.facts["code"])
        case UnreadableError():
            return "100"
        case UnknownValueError():
            return "103"
        case ConflictError() if error.field in ("id", "reference"):
            return "205"
        case NotFoundError() | ForbiddenError():
            return "204"
        case InputError() if not isinstance(error, LimitError):
            return "204" if error.field in _KEYS else "102"
    return "207"


def _codes(verdict: Verdict) -> list[str]:
    """Of the accept ACK (MSH-15) and the application ACK (MSH-16), those that are wanted."""
    header, code = verdict.header, verdict.code
    if header and header.get(9).upper() == "ACK":
        return []
    accept, application = (_WANTED.get(header.get(n).upper()) if header else None for n in (15, 16))
    if accept is None and application is None:  # the original mode
        return [code]
    # Beside a stated condition, an empty one means never; unless nothing would ever be sent.
    if accept is None:
        accept = () if application else _WANTED["AL"]
    if application is None:
        application = () if accept else _WANTED["AL"]
    of_application: list[str] = [code] if (code == "AA") in application else []
    # An error that no application ACK will tell of must not hide behind a CA.
    if code == "AA" or (code == "AE" and of_application):
        return ["CA", *of_application] if True in accept else of_application
    if False not in accept:
        return of_application
    return ["CR" if verdict.notes[0].code in ("200", "201", "202") else "CE"]


def _ack(verdict: Verdict, code: str) -> bytes:
    theirs = verdict.header or Segment(["MSH"], "|^~\\&")
    is_version = re.fullmatch(r"2(\.\d){1,2}", theirs.get(12))
    version = theirs.get(12) if is_version else VERSION  # these compare rightly as text
    notes = sorted(verdict.notes, key=lambda note: note.code == "0")[:_MOST_NOTES]
    notes = [] if code == "CA" and verdict.code != "AA" else notes
    trigger = theirs.get(9, 2) if version >= "2.2" else ""
    kind = ["ACK", trigger, "ACK" if version >= "2.3.1" else ""]
    about: Fields = [kind, secrets.token_hex(10), theirs.get(11) or "P", version]
    is_wide = bool(re.search("UTF-?(16|32)", theirs.raw(18).upper()))
    charset = Repeated(["UNICODE UTF-8"] if is_wide else theirs.raw(18).split(theirs.delimiters[2]))
    summary = notes[0].text[:80] if notes and version < "2.7" else ""
    stated_charset = charset if codec_named(theirs.raw(18).split(theirs.delimiters[2])[-1]) else ""
    codec = codec_of_answer(theirs)
    text = written(
        ["MSH", *_route(theirs), "", *about, *[""] * 5, stated_charset],
        ["MSA", code, theirs.get(10), summary],
        *_error_segments(notes, version),
        codec=codec,
    )
    return text.encode(codec, "replace")


def _error_segments(notes: Sequence[Note], version: str) -> list[Fields]:
    if version >= "2.5":
        return [_error_segment(note) for note in notes]
    # Earlier versions have one ERR with one field, which repeats.
    each = Repeated([["", "", "", [code, text[:199], "HL70357"]] for text, code in notes])
    return [["ERR", each]] if notes and version >= "2.2" else []


def _error_segment(note: Note) -> Fields:
    condition = [note.code, _CONDITIONS[note.code], "HL70357"]
    return ["ERR", "", "", condition, "W" if note.code == "0" else "E", "", "", "", note.text[:250]]


def _route(theirs: Segment) -> Fields:
    """Build an ACK's fields that say from whom, to whom, and when."""
    sender = theirs.components(5) if theirs.raw(5) else "PROBEWISE"
    return [sender, *map(theirs.components, (6, 3, 4)), stamp(datetime.now(UTC))]


def _batch_header(name: str, theirs: Segment) -> Fields:
    return [name, *_route(theirs), "", "", "", secrets.token_hex(10), theirs.get(11)]

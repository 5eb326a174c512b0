"""Entries of the results stream: CloudEvents in, a receipt out for each."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from probewise.cases.announcements import RECEIPT, REFUSAL, Announcement, ReceiptData, RefusalData
from probewise.cases.history.chain import instant
from probewise.errors import InputError, ProbewiseError
from probewise.intake.addressed import AddressedResult
from probewise.intake.documents import read_json, storable
from probewise.intake.holding import HeldListFullError
from probewise.intake.messages import Opening
from probewise.intake.pipeline import take_in
from probewise.intake.stages import UNREADABLE, Destination, Incoming, Receipt
from probewise.store import outbox
from probewise.store.access import ALL_PROBLEMS, Caller
from probewise.store.ids import digest
from probewise.store.repeats import Identity
from probewise.store.unit_of_work import UnitOfWork
from probewise.store.writes import WriteBatch
from probewise.terms.fields import Name
from probewise.wording import validated

Entry = tuple[bytes, Mapping[bytes, bytes]]
_KINDS = {"probewise.result": AddressedResult.kind, "probewise.open": Opening.kind}


class _CloudEvent(BaseModel):
    specversion: Literal["1.0"]
    id: Name
    source: Name
    type: Literal["probewise.result", "probewise.open"]
    subject: Name | None = None
    data: dict[str, Any]


class _ReadEntry(NamedTuple):
    entry_id: bytes
    source: str | None
    id: str | None
    incoming: Incoming


def take_entries(
    work: UnitOfWork, entries: Sequence[Entry], refusal: ProbewiseError | None = None
) -> None:
    """Take each entry in, and queue its receipt. With `refusal`, all are held for that reason."""
    read = [_read(*entry) for entry in entries]
    messages = [
        each.incoming._replace(error=refusal) if refusal else each.incoming for each in read
    ]
    receipts = take_in(work, messages)
    now = instant(datetime.now(UTC))
    with WriteBatch(work.connection) as batch:
        outbox.add(batch, [_announce(*pair, now) for pair in zip(read, receipts, strict=True)])


def turn_away(work: UnitOfWork, entries: Sequence[Entry], full: HeldListFullError) -> list[Entry]:
    """Announce the refusal of those that there is no room to hold. Returns the others."""
    envelopes, now = {each.envelope for each in full.messages}, instant(datetime.now(UTC))
    reason = (
        f"the entry would have to be held, and a source may have {work.settings.max_held:,} held "
        "(PROBEWISE_MAX_HELD); send it again once some are resubmitted or discarded"
    )
    others, refusals = [], []
    for entry in entries:
        entry_id, source, id, incoming = _read(*entry)
        if incoming.envelope in envelopes:
            data = RefusalData(source=source, id=id, entry=entry_id.decode(), reason=reason)
            about = Destination()._asdict()
            refusals.append(Announcement.create(REFUSAL, digest(entry_id, now), now, data, **about))
        else:
            others.append(entry)
    with WriteBatch(work.connection) as batch:
        outbox.add(batch, refusals)
    return others


def _read(entry_id: bytes, fields: Mapping[bytes, bytes]) -> _ReadEntry:
    if b"event" not in fields:
        content = json.dumps({storable(k): storable(v) for k, v in fields.items()}).encode()
        missing = InputError("the entry has no field of this name", field="event")
        return _unreadable(entry_id, content, None, missing)
    document = None
    try:
        document = read_json(fields[b"event"])
        event = validated(_CloudEvent, document)
    except InputError as invalid:
        return _unreadable(entry_id, fields[b"event"], document, invalid)

    envelope = Identity(
        digest("stream", event.source, event.id),
        digest(event.type, event.subject or "", json.dumps(event.data, sort_keys=True)),
    )
    kind, body, error = _KINDS[event.type], event.data, None
    if event.subject and kind == AddressedResult.kind:
        body = {"case_id": event.subject, **body}
        if body["case_id"] != event.subject:
            error = InputError("is not the case in data.case_id", field="subject")
    incoming = Incoming(kind, body, _sender(event.source), envelope, error)
    return _ReadEntry(entry_id, event.source, event.id, incoming)


def _unreadable(entry_id: bytes, content: bytes, document: Any, error: InputError) -> _ReadEntry:
    stated = document if isinstance(document, dict) else {}
    source, id = (
        text if isinstance(text, str) else None for text in map(stated.get, ("source", "id"))
    )
    envelope = Identity(digest("entry", entry_id, content), digest())
    incoming = Incoming(UNREADABLE, content, _sender(source), envelope, error)
    return _ReadEntry(entry_id, source, id, incoming)


def _sender(source: str | None) -> Caller:
    return Caller(f"stream:{(source or 'unknown')[:200]}", ALL_PROBLEMS)


def _announce(entry: _ReadEntry, receipt: Receipt, now: str) -> Announcement:
    data = ReceiptData(
        source=entry.source,
        id=entry.id,
        entry=entry.entry_id.decode(),
        status=receipt.status,
        reason=receipt.reason,
        held_id=receipt.held_id,
    )
    case_id, problem, reference = receipt.destination
    id = digest(entry.entry_id, now)
    return Announcement.create(
        RECEIPT, id, now, data, case_id=case_id, problem=problem, reference=reference
    )

"""Entries of the results stream: CloudEvents in, a receipt out for each."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel

from probewise.cases import announcements
from probewise.cases.events import instant
from probewise.errors import InputError, ProbewiseError
from probewise.intake.desk import Desk
from probewise.intake.documents import read_json, storable
from probewise.intake.messages import AddressedResult, Opening
from probewise.intake.tickets import Sender, Ticket
from probewise.learn.problem import Name
from probewise.store import messages
from probewise.store.ids import digest
from probewise.wording import validated

Entry = tuple[bytes, Mapping[bytes, bytes]]
UNREADABLE = "unreadable"
_KINDS = {"probewise.result": AddressedResult.kind, "probewise.open": Opening.kind}


class _CloudEvent(BaseModel):
    specversion: Literal["1.0"]
    id: Name
    source: Name
    type: Literal["probewise.result", "probewise.open"]
    subject: Name | None = None
    data: dict[str, Any]


def take_entries(
    desk: Desk, entries: Sequence[Entry], refusal: ProbewiseError | None = None
) -> None:
    """Put each entry in the inbox or among the held, and queue its receipt.

    With `refusal`, all are held for that reason.
    """
    read = [_read(*entry) for entry in entries]
    tickets = [ticket for ticket, _, _ in read]
    if refusal:
        for ticket in tickets:
            ticket.fail(refusal)
    desk.mark_repeats([(ticket, identity) for ticket, identity, _ in read])
    desk.take(tickets)
    desk.hold(tickets)
    now = instant(datetime.now(UTC))
    receipts = [
        _receipt(entry[0], ticket, origin, now)
        for entry, (ticket, _, origin) in zip(entries, read, strict=True)
    ]
    messages.add(desk.connection, receipts)


def _read(
    entry_id: bytes, fields: Mapping[bytes, bytes]
) -> tuple[Ticket, tuple[str, str], dict[str, Any]]:
    """The entry's ticket; the digests that identify a repeat; and its `source` and `id`."""
    content = fields.get(b"event")
    document = None
    try:
        if content is None:
            content = json.dumps({storable(k): storable(v) for k, v in fields.items()}).encode()
            raise InputError("the entry has no field of this name", field="event")
        document = read_json(content)
        event = validated(_CloudEvent, document)
    except InputError as error:
        assert content is not None
        stated = document if isinstance(document, dict) else {}
        origin = {
            key: stated.get(key) if isinstance(stated.get(key), str) else None
            for key in ("source", "id")
        }
        ticket = Ticket(UNREADABLE, content, Sender(_actor(origin["source"])))
        ticket.fail(error)
        return ticket, (digest("entry", entry_id, content), digest()), origin
    ticket = Ticket(_KINDS[event.type], event.data, Sender(_actor(event.source)))
    identity = (
        digest("stream", event.source, event.id),
        digest(event.type, event.subject or "", json.dumps(event.data, sort_keys=True)),
    )
    names_case = event.subject and ticket.kind == AddressedResult.kind
    if names_case and event.data.setdefault("case_id", event.subject) != event.subject:
        ticket.fail(InputError("is not the case in data.case_id", field="subject"))
    return ticket, identity, {"source": event.source, "id": event.id}


def _actor(source: str | None) -> str:
    return f"stream:{(source or 'unknown')[:200]}"


def _receipt(entry_id: bytes, ticket: Ticket, origin: dict[str, Any], now: str) -> messages.Message:
    data = {
        **origin,
        "entry": entry_id.decode(),
        "status": ticket.status,
        "reason": ticket.error and storable(str(ticket.error)),
        "held_id": ticket.held_id,
        "case_id": ticket.case_id,
        "problem": ticket.problem,
        "reference": ticket.reference,
        "sequence": None,  # a receipt comes before the events
    }
    kind, id = announcements.RECEIPT, digest(entry_id, now)
    body = announcements.cloud_event(id, kind, ticket.case_id, now, data)
    return messages.Message(
        type=kind, problem=ticket.problem, case_id=ticket.case_id, sequence=None, body=body
    )

"""Reads one stored chain, and checks its form, its order and its hashes."""

import json
from collections.abc import Iterator

import rfc8785

from probewise.audit.record import UNREADABLE, StoredChain
from probewise.cases.history.chain import VERSION, Event, instant, moment_of


def chain_faults(stored: StoredChain, chain: list[Event]) -> Iterator[tuple[int, str]]:
    """Yield the faults of a stored chain, each with its sequence number.

    `chain` is filled with the events, as far as the faults are read.
    """
    for sequence, body in enumerate(stored.bodies, start=1):
        try:
            event = Event.from_body(body)
            is_canonical = _is_canonical(body)
            is_well_formed = _is_well_formed(event)
        except UNREADABLE:
            yield sequence, "it cannot be read"
            return
        row = stored.rows.events[sequence - 1] if stored.rows and stored.rows.events else None
        if (event.case_id, event.sequence) != (stored.case_id, sequence):
            yield sequence, f"it is missing or moved; event {event.sequence} stands in its place"
        elif row and row.hash != event.hash:
            yield sequence, "its content does not match its hash"
        elif not is_canonical:
            yield sequence, "it is not in the form of RFC 8785, so the service did not write it"
        elif not is_well_formed:
            yield sequence, "its version, time or actor is not as the service writes them"
        elif event.previous_hash != (chain[-1].hash if chain else None):
            yield (
                max(sequence - 1, 1),
                "the next event does not follow from it, so one of them was changed",
            )
        elif row and (row.sequence, row.type, row.time, row.actor) != (
            sequence,
            event.type,
            moment_of(event.time),
            event.actor,
        ):
            yield sequence, "its columns disagree with its content"
        chain.append(event)


def _is_canonical(body: str) -> bool:
    """Tell whether a body is in canonical form.

    The reference library judges that, and not the faster code that wrote the event.
    """
    document = json.loads(body, parse_int=float)  # in RFC 8785, every number is a double
    return rfc8785.dumps(document) == body.encode()


def _is_well_formed(event: Event) -> bool:
    is_usual_time = instant(moment_of(event.time)) == event.time  # so that it sorts as text
    return event.version == VERSION and is_usual_time and isinstance(event.actor, str)

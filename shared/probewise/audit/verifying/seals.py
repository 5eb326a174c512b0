"""Checks one history against its seals."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from probewise.audit.record import CLOCK_SLACK, Seal, StoredChain, place
from probewise.audit.sealing.checkpoints import leaf
from probewise.audit.sealing.merkle import root_from
from probewise.audit.verifying.checkpoints import Signed
from probewise.cases.events import Labelled, Referred
from probewise.cases.history.chain import Event, moment_of
from probewise.cases.unit_records.folding import parts_of, record_in


class Wait(NamedTuple):
    """The wait from an event's time to that of its first seal."""

    length: timedelta
    place: str


def not_yet_sealed(chain: Sequence[Event], sealed: int) -> Sequence[Event]:
    """List the events after the first `sealed`, but for those that follow from a sealed record.

    These have the record's time, though they are stored only with the case's next input.
    """
    if sealed and chain and (record := record_in(chain[0])):
        if parts_of(chain[0])[0].shadow:
            last = 1 + len(record.values) + bool(record.label)
        else:
            last = next((e.sequence for e in chain if isinstance(e.data, Labelled | Referred)), 1)
        sealed = max(sealed, last)
    return chain[sealed:]


def seal_faults(
    stored: StoredChain, chain: Sequence[Event], signed: Mapping[int, Signed], waits: list[Wait]
) -> Iterator[tuple[int, str]]:
    """Yield the ways in which a chain disagrees with its seals, each with its sequence number.

    `signed` has the checkpoints by number. `waits` is filled, as far as the faults are read.
    """
    sound = sealed = 0
    for seal in sorted(stored.seals, key=lambda seal: (seal.sequence, seal.checkpoint or 0)):
        by = f"checkpoint {seal.checkpoint}" if seal.checkpoint else "the mark for sealing"
        checkpoint = signed.get(seal.checkpoint or 0)
        if seal.checkpoint and not (checkpoint and _is_in(checkpoint, stored.case_id, seal)):
            yield seal.sequence, f"its seal is not in {by}"
        elif not 0 < seal.sequence <= len(chain):
            what = "the history's end is cut off" if chain else "the whole case is gone"
            yield len(chain) + 1, f"{what}; {by} covers it up to event {seal.sequence}"
        elif chain[seal.sequence - 1].hash != seal.hash:
            fault = f"it is not the event in {by}"
            if seal.sequence > sound + 1:
                fault += f", so something from event {sound + 1} on was rewritten"
            yield seal.sequence, fault
        elif checkpoint and seal.sequence > sealed:
            time = moment_of(checkpoint.time)
            if moment_of(chain[seal.sequence - 1].time) - time > CLOCK_SLACK:
                yield seal.sequence, f"it is dated after {by}, which seals it"
            waiting = not_yet_sealed(chain[: seal.sequence], sealed)
            if waiting and not checkpoint.was_checked_before:
                waits.append(_wait_of(min(waiting, key=lambda event: event.time), time))
            sealed = seal.sequence
        sound = seal.sequence
    if stored.rows is not None and sound < len(chain):
        yield (
            sound + 1,
            "it is neither sealed nor marked for sealing, so the service did not write it",
        )


def _is_in(checkpoint: Signed, case_id: str, seal: Seal) -> bool:
    if seal.path is None:  # the root has been computed from all its leaves
        return True
    content, path = leaf(case_id, seal.sequence, seal.hash), map(bytes.fromhex, seal.path)
    return checkpoint.root == root_from(content, seal.position, checkpoint.size, [*path])


def _wait_of(event: Event, sealed_at: datetime) -> Wait:
    length = max(sealed_at - moment_of(event.time), timedelta())
    return Wait(length, place(event.case_id, event.sequence))

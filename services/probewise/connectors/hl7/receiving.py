"""Takes in the messages of one body, over either transport, and says what became of each."""

from typing import NamedTuple

from probewise.connectors.delivery import Group, GroupReceipt, deliver
from probewise.connectors.hl7.acknowledgements import Note, Verdict, notes_on
from probewise.connectors.hl7.batches import Body, Lines
from probewise.connectors.hl7.orders import Ordering
from probewise.connectors.hl7.structure import OrderGroup, order_groups, structure_of
from probewise.connectors.hl7.syntax import Segment, UnreadableError, header_of, segments_of
from probewise.errors import InputError
from probewise.store.unit_of_work import UnitOfWork

_NOTHING_KNOWN = Note("no OBX or OBR-4 has a code that the problem uses", "103")
_PROGRESS = ("OK", "SC", "SR", "NA"), ("O", "I", "S", "N")  # in ORC-1, and in OBR-25


class _Message(NamedTuple):
    header: Segment
    places_orders: bool
    groups: list[OrderGroup]


def take_body(
    work: UnitOfWork, body: Body, problem: str | None, *, is_unfiltered: bool
) -> list[Verdict]:
    """Take in each message of a body, and return its verdict.

    A message that cannot be read is rejected alone. If it is the only one, that raises.
    """
    body.check()
    verdicts = []
    for lines in body.messages:
        try:
            message = _read(lines, work.settings.hl7_processing_id)
        except InputError as error:
            if len(body.messages) == 1:
                raise
            verdicts.append(Verdict(header_of(lines), [Note.of(error)], is_rejected=True))
        else:
            notes = _take(work, message, problem, is_unfiltered=is_unfiltered)
            verdicts.append(Verdict(message.header, notes))
    return verdicts


def rejections(body: Body, error: Exception) -> list[Verdict]:
    """Reject every message of a body, since nothing of it is stored."""
    notes = [Note.of(error)]
    return [Verdict(header_of(lines), notes, is_rejected=True) for lines in body.messages or [[]]]


def _read(lines: Lines, processing_id: str) -> _Message:
    segments = segments_of(lines)
    structure = structure_of(segments[0], processing_id)
    groups = order_groups(segments, structure)
    if structure.places_orders and not any(group.orc for group in groups):
        raise UnreadableError("no ORC segment was found")
    if not (structure.places_orders or any(map(_says_something, groups))):
        raise UnreadableError("no OBX segment was found")
    return _Message(segments[0], structure.places_orders, groups)


def _says_something(group: OrderGroup) -> bool:
    return bool(group.results) or group.is_cancelled or _tells_of_progress(group)


def _tells_of_progress(group: OrderGroup) -> bool:
    return group.control in _PROGRESS[0] or group.result_status in _PROGRESS[1]


def _take(
    work: UnitOfWork, message: _Message, problem: str | None, *, is_unfiltered: bool
) -> list[Note]:
    ordering = Ordering(work, problem, is_unfiltered=is_unfiltered)
    notes: list[Note] = []
    results: list[Group] = []
    for number, group in enumerate(message.groups):
        if group.is_quality_control:
            notes.append(Note("passed over a control or a calibrator (SPM-11)"))
        elif group.is_cancelled and (message.places_orders or not group.has_results):
            closing, remarks = ordering.close(group, number)
            results, notes = results + closing, notes + remarks
        elif message.places_orders and group.control == "NW":
            notes += ordering.open_case(group, number, message.groups)
        elif message.places_orders and not _tells_of_progress(group):
            notes += ordering.refuse_control(group)
        elif group.has_results and not message.places_orders:
            results.append(group.as_results(len(results)))
        elif _says_something(group):
            notes.append(Note("passed over an order without a result"))
    receipts = deliver(work, results, problem)
    is_any_used = bool(notes) or ordering.has_acted or any(map(_is_used, receipts))
    notes += notes_on(receipts)
    return list(dict.fromkeys(notes if is_any_used or is_unfiltered else [_NOTHING_KNOWN, *notes]))


def _is_used(receipt: GroupReceipt) -> bool:
    return bool(receipt.accepted or receipt.waiting or receipt.is_repeat or receipt.errors)

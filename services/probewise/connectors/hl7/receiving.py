"""Takes in the messages of one body, over either transport, and says what became of each."""

from collections.abc import Iterator
from typing import NamedTuple

from probewise.connectors.delivery import Group, GroupReceipt, deliver
from probewise.connectors.hl7.acknowledgements import Note, Verdict, notes_on
from probewise.connectors.hl7.batches import Body, Lines
from probewise.connectors.hl7.lookup import Lookup
from probewise.connectors.hl7.orders import OTHER_PATIENT, Ordering
from probewise.connectors.hl7.refusals import order_acknowledged, refusal_by_code, refusal_in
from probewise.connectors.hl7.structure import OrderGroup, Structure, order_groups, structure_of
from probewise.connectors.hl7.syntax import Segment, UnreadableError, header_of, segments_of
from probewise.errors import InputError
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import orders

_NOTHING_KNOWN = Note("no OBX or OBR-4 has a code that the problem uses", "103")
_NO_POINTER = ("", "AL", "NE", "ER", "SU")  # some senders put MSH-15 one field too early
_PROGRESS = ("OK", "SC", "SR", "NA"), ("O", "I", "S", "N")  # in ORC-1, and in OBR-25


class _Message(NamedTuple):
    segments: list[Segment]
    structure: Structure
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
            take = _take_answer if message.structure.answers_orders else _take
            lookup = Lookup(work, problem, message.groups, is_unfiltered=is_unfiltered)
            notes = take(work, message, lookup)
            verdicts.append(Verdict(message.segments[0], [*notes, *_remarks_on(message.segments)]))
    return verdicts


def rejections(body: Body, error: Exception) -> list[Verdict]:
    """Reject every message of a body, since nothing of it is stored."""
    notes = [Note.of(error)]
    return [Verdict(header_of(lines), notes, is_rejected=True) for lines in body.messages or [[]]]


def _read(lines: Lines, processing_id: str) -> _Message:
    segments = segments_of(lines)
    structure = structure_of(segments[0], processing_id)
    _refuse_fragment(segments)
    groups = order_groups(segments, structure)
    if structure.places_orders and not any(group.orc for group in groups):
        raise UnreadableError("no ORC segment was found")
    if not (
        structure.places_orders or structure.answers_orders or any(map(_says_something, groups))
    ):
        raise UnreadableError("no OBX segment was found")
    return _Message(segments, structure, groups)


def _refuse_fragment(segments: list[Segment]) -> None:
    """Refuse a piece of a longer message, whose value or specimen may be in another piece."""
    why = "this is one piece of a longer message; send the message whole"
    if segments[0].get(14) not in _NO_POINTER:
        raise UnreadableError(why, field="MSH-14")
    if any(each.name == "DSC" and each.get(1) for each in segments):
        raise UnreadableError(why, field="DSC")


def _remarks_on(segments: list[Segment]) -> Iterator[Note]:
    if segments[0].is_codec_guessed:
        yield Note(
            f"read as {segments[0].codec}, which is a guess; set MSH-18 or PROBEWISE_HL7_ENCODING"
        )


def _says_something(group: OrderGroup) -> bool:
    return bool(group.results) or group.is_cancelled or _tells_of_progress(group)


def _tells_of_progress(group: OrderGroup) -> bool:
    return group.control in _PROGRESS[0] or group.result_status in _PROGRESS[1]


def _is_about_an_order(group: OrderGroup, places_orders: bool) -> bool:
    """Tell whether a group places an order, cancels one, or says that one is under way."""
    is_news = group.is_cancelled or _tells_of_progress(group)
    return (
        (is_news or group.control == "NW") if places_orders else is_news and not group.has_results
    )


def _take_answer(work: UnitOfWork, message: _Message, lookup: Lookup) -> list[Note]:
    """Take in an answer to our orders that comes as a message of its own."""
    by_code = refusal_by_code(message.segments)
    refused = [(group, why) for group in message.groups if (why := refusal_in(group))]
    if not (by_code or refused):
        return []
    ordering = Ordering(work, lookup)
    if by_code and not refused:
        refused = [(group, by_code) for group in message.groups if group.control != "OK"]
    notes = [note for group, why in refused for note in ordering.take_refusal(group, why)]
    if ordering.has_acted:
        return notes
    if order := order_acknowledged(work, message.segments, lookup.problem):
        orders.refuse(work, [order], refused[0][1] if refused else str(by_code))
        return []
    return notes or [Note("MSA-2 names no message with an open order")]


def _take(work: UnitOfWork, message: _Message, lookup: Lookup) -> list[Note]:
    ordering = Ordering(work, lookup)
    places_orders = message.structure.places_orders
    notes: list[Note] = []
    results: list[Group] = []
    taken = []
    for number, group in enumerate(message.groups):
        if mark := group.mark_of_control:
            notes.append(Note(f"passed over a control or a calibrator ({mark})"))
        elif ordering.reflex.is_for_other_patients(group):
            notes.append(OTHER_PATIENT)
        else:
            taken.append((number, group))
    # These go first, so that no result of the message makes a case order the same test.
    about_orders = [group for _, group in taken if _is_about_an_order(group, places_orders)]
    notes += ordering.reflex.note_outside_orders(about_orders)
    for number, group in taken:
        if group.control == "UA" and not group.has_results:
            notes += ordering.take_refusal(group, str(refusal_in(group)))
        elif group.is_cancelled and (places_orders or not group.has_results):
            closing, remarks = ordering.close(group, number)
            results, notes = results + closing, notes + remarks
        elif places_orders and group.control == "NW":
            notes += ordering.open_case(group, number)
        elif places_orders and not _tells_of_progress(group):
            notes += ordering.refuse_control(group)
        elif group.has_results and not places_orders:
            notes += ordering.open_for_results(group)
            results.append(group.as_results(len(results)))
        elif _says_something(group):
            notes.append(Note("passed over an order without a result"))
    receipts = deliver(work, results, lookup.problem)
    is_any_used = bool(notes) or ordering.has_acted or any(map(_is_used, receipts))
    notes += notes_on(receipts)
    is_fine = is_any_used or lookup.is_unfiltered
    return list(dict.fromkeys(notes if is_fine else [_NOTHING_KNOWN, *notes]))


def _is_used(receipt: GroupReceipt) -> bool:
    return bool(receipt.accepted or receipt.waiting or receipt.is_repeat or receipt.errors)

"""The last step: brings the held list up to date, and writes the receipts."""

from collections import defaultdict
from collections.abc import Sequence

from probewise.errors import OverloadedError
from probewise.intake.documents import storable
from probewise.intake.messages import Address
from probewise.intake.privacy import Redactor
from probewise.intake.stages import Handled, Incoming, Receipt
from probewise.store import held
from probewise.store.held import HeldContent, NewHeld
from probewise.store.ids import digest
from probewise.store.repeats import Identity
from probewise.store.rows import HeldRow
from probewise.store.unit_of_work import UnitOfWork


class HeldListFullError(OverloadedError):
    """`messages` would have to be held, and their senders have no room left."""

    messages: Sequence[Incoming] = ()


def settle(work: UnitOfWork, messages: Sequence[Handled]) -> list[Receipt]:
    """Hold what is unusable. A message that was held before keeps its place on the list."""
    copies = _held_copies(work, messages)
    pairs = list(zip(messages, copies, strict=True))
    to_hold = [each for each, copy in pairs if each.errors and copy is None]
    _require_room(work, to_hold)
    redactor = Redactor(work)
    new_ids = iter(held.add(work.connection, [_new_row(each, redactor) for each in to_hold]))
    receipts = []
    for each, copy in pairs:
        held_id = None
        if copy is None:
            held_id = next(new_ids) if each.errors else None
        elif copy.status == "applied":
            pass  # an operator has repaired it since, so nothing is left to hold
        elif each.errors:
            content = _content(each, redactor)
            held.hold_again(work.connection, copy.id, content, each.incoming.received_at)
            held_id = copy.id
        else:
            case_id, problem, _ = each.destination
            held.mark_applied(work.connection, copy.id, case_id, problem)
        receipts.append(_receipt(each, held_id))
    return receipts


def newly_unread(work: UnitOfWork, messages: Sequence[Handled]) -> list[list[str]]:
    """List each message's unread attributes, unless its case has heard of them from a copy."""
    copies = iter(_held_copies(work, [each for each in messages if each.unread]))
    unread = []
    for each in messages:
        copy = next(copies) if each.unread else None
        is_news = copy is None or copy.case_id is None
        unread.append([*each.unread] if is_news else [])
    return unread


def envelope_fingerprint(envelope: Identity) -> str:
    return digest(envelope.key, envelope.content)


def _require_room(work: UnitOfWork, to_hold: Sequence[Handled]) -> None:
    """Raise if a sender has no room for more held messages.

    The cap is for each sender, so that one faulty instrument cannot lock the others out.
    """
    most, actors = work.settings.max_held, {each.incoming.sender.actor for each in to_hold}
    counts = {actor: held.count_of_sender(work.connection, actor, most) for actor in actors}
    beyond = []
    for each in to_hold:
        counts[each.incoming.sender.actor] += 1
        if counts[each.incoming.sender.actor] > most:
            beyond.append(each)
    if beyond:
        full = HeldListFullError(
            f"a message would have to be held ({storable(str(beyond[0].error))}), and a sender "
            f"may have {most:,} held (PROBEWISE_MAX_HELD); it is not stored, so send it again "
            "once some are resubmitted or discarded"
        )
        full.messages = [each.incoming for each in beyond]
        raise full


def _fingerprint(handled: Handled) -> str | None:
    """Compute a hash that is the same for a second delivery, also if that names the problem.

    Return None if the message has no id.
    """
    incoming, message = handled.incoming, handled.message
    if incoming.envelope:
        return envelope_fingerprint(incoming.envelope)
    if isinstance(message, Address) and message.is_recognisable:
        return digest(incoming.sender.actor, message.model_dump_json(exclude={"problem"}))
    return None


def _held_copies(work: UnitOfWork, messages: Sequence[Handled]) -> list[HeldRow | None]:
    """Find the copy of each message that is on the held list, if any.

    Where there is an envelope, the copy has been looked for already.
    """
    fingerprints = [
        None if each.incoming.held or each.incoming.envelope else _fingerprint(each)
        for each in messages
    ]
    rows: dict[str | None, list[HeldRow]] = defaultdict(list)
    for row in held.lock_by_fingerprint(work.connection, set(filter(None, fingerprints))):
        rows[row.fingerprint].append(row)

    def copy_of(handled: Handled, fingerprint: str | None) -> HeldRow | None:
        problem = handled.destination.problem
        for row in rows[fingerprint]:
            if None in (row.problem, problem) or row.problem == problem:
                return row
        return handled.incoming.held

    return list(map(copy_of, messages, fingerprints))


def _content(handled: Handled, redactor: Redactor) -> HeldContent:
    case_id, problem, reference = handled.destination
    incoming = handled.incoming
    body = handled.unusable_part or incoming.body
    return HeldContent(
        message=redactor.text_to_keep(incoming.kind, body, incoming.sender, problem),
        reason=storable(str(handled.error)),
        problem=problem,
        reference=reference,
        case_id=case_id,
        awaits=list(handled.awaits) or None,
    )


def _new_row(handled: Handled, redactor: Redactor) -> NewHeld:
    sender = handled.incoming.sender
    return NewHeld(
        **_content(handled, redactor),
        kind=handled.incoming.kind,
        actor=sender.actor,
        scope=sender.scope.problems,
        fingerprint=_fingerprint(handled),
    )


def _receipt(handled: Handled, held_id: int | None) -> Receipt:
    usable = len(handled.results) + handled.repeats
    if held_id is not None:
        return Receipt(
            "held",
            handled.destination,
            usable=usable,
            skipped=handled.skipped,
            errors=handled.errors,
            held_id=held_id,
            awaits_case=bool(handled.awaits),
        )
    is_repeat = not handled.results and bool(handled.repeats or handled.errors)
    return Receipt(
        "repeat" if is_repeat else "accepted",
        handled.destination,
        handled.opened,
        usable,
        handled.skipped,
        results=handled.results,
    )

"""Takes messages in, inside the caller's transaction. Each is accepted, a repeat, or held.

The steps are: parse, find the case, convert, recognise a repeat, and store.
"""

from collections.abc import Sequence
from itertools import groupby

from probewise.intake import holding, openings, results
from probewise.intake.messages import Opening
from probewise.intake.stages import Handled, Incoming, Parsed, Receipt, parse
from probewise.intake.station_reports import StationReport
from probewise.store import held, repeats
from probewise.store.repeats import Novelty
from probewise.store.rows import HeldRow
from probewise.store.unit_of_work import UnitOfWork


def take_in(
    work: UnitOfWork, messages: Sequence[Incoming], *, as_one_input: bool = False
) -> list[Receipt]:
    """A receipt for each message. With `as_one_input`, no decision falls between two of them."""
    distinct = {each.envelope or position: each for position, each in enumerate(messages)}
    handled = _handle(work, list(distinct.values()), as_one_input)
    receipts = dict(zip(distinct, holding.settle(work, handled), strict=True))
    in_order = []
    for position, each in enumerate(messages):
        key = each.envelope or position
        in_order.append(receipts[key])
        if receipts[key].status == "accepted":
            receipts[key] = receipts[key]._replace(status="repeat")  # for its twins in this batch
    return in_order


def take_in_or_refuse(work: UnitOfWork, message: Incoming) -> Receipt:
    """For a sender who is there to be told: what cannot be used raises, and is not held."""
    (handled,) = _handle(work, [message], as_one_input=False)
    if handled.error:
        raise handled.error
    return holding.settle(work, [handled])[0]


def _handle(work: UnitOfWork, messages: Sequence[Incoming], as_one_input: bool) -> list[Handled]:
    """In order of arrival, since a result may be for a case that the same batch opens."""
    parsed = [
        each if isinstance(each, Handled) else parse(each)
        for each in _check_envelopes(work, messages)
    ]
    handled: list[Handled] = []
    for is_opening, run in groupby(parsed, key=_is_opening):
        if is_opening:
            handled += (openings.open_case(work, each) for each in run if isinstance(each, Parsed))
        else:
            prepared = results.prepare(work, list(run))
            results.store(work, prepared, as_one_input=as_one_input)
            handled += prepared
    return handled


def _is_opening(message: Parsed | Handled) -> bool:
    return isinstance(message, Parsed) and isinstance(message.message, Opening | StationReport)


def _check_envelopes(work: UnitOfWork, messages: Sequence[Incoming]) -> list[Incoming | Handled]:
    """An id on the envelope shows a repeat at once, before an opening can be carried out twice."""
    envelopes = [each.envelope for each in messages if each.envelope]
    novelties = dict(zip(envelopes, repeats.register(work.connection, envelopes), strict=True))
    seen_before = {
        envelope: holding.envelope_fingerprint(envelope)
        for envelope, novelty in novelties.items()
        if novelty != "new"
    }
    copies = held.lock_by_fingerprint(work.connection, seen_before.values())
    copy_of = {row.fingerprint: row for row in copies}
    return [
        _seen_before(each, novelties[each.envelope], copy_of.get(seen_before[each.envelope]))
        if each.envelope in seen_before
        else each
        for each in messages
    ]


def _seen_before(incoming: Incoming, novelty: Novelty, copy: HeldRow | None) -> Incoming | Handled:
    """A message that is still held is not a repeat: it is tried again."""
    was_applied = copy.status == "applied" if copy else novelty == "repeat"
    if was_applied:
        return Handled(incoming, repeats=1)
    if novelty == "conflict":
        error = repeats.id_conflict()
        return incoming._replace(error=error, held=copy)
    return incoming._replace(held=copy)

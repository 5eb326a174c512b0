"""Takes messages in, inside the caller's transaction. Each is accepted, a repeat, or held.

The steps are: parse, find the case, convert, recognise a repeat, and store.
"""

from collections.abc import Sequence
from typing import TypeGuard, cast

from probewise.intake import holding, openings, results
from probewise.intake.logged_units import is_logged_unit, open_logged_case
from probewise.intake.messages import Opening
from probewise.intake.own_cases import with_own_cases
from probewise.intake.runs import independent_runs
from probewise.intake.stages import Handled, Incoming, Parsed, Receipt, parse
from probewise.intake.station_reports import StationReport
from probewise.store import held, repeats
from probewise.store.repeats import Novelty
from probewise.store.rows import HeldRow
from probewise.store.unit_of_work import UnitOfWork


def take_in(
    work: UnitOfWork, messages: Sequence[Incoming], *, as_one_input: bool = False
) -> list[Receipt]:
    """Take messages in, and return a receipt for each.

    With `as_one_input`, no decision falls between two of them.
    """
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


def take_in_or_refuse(work: UnitOfWork, messages: Sequence[Incoming]) -> list[Receipt]:
    """Take messages in, and raise for one that cannot be used instead of holding it.

    This is for senders who are there to be told.
    """
    handled = _handle(work, messages, as_one_input=False)
    for error in filter(None, (each.error for each in handled)):
        raise error
    return holding.settle(work, handled)


def _handle(work: UnitOfWork, messages: Sequence[Incoming], as_one_input: bool) -> list[Handled]:
    parsed = [
        each if isinstance(each, Handled) else parse(each)
        for each in _check_envelopes(work, messages)
    ]
    return [
        each for run in independent_runs(parsed) for each in _handle_run(work, run, as_one_input)
    ]


def _handle_run(
    work: UnitOfWork, run: Sequence[Parsed | Handled], as_one_input: bool
) -> list[Handled]:
    """Handle all of a run's openings together, and then all its results."""
    if isinstance(run[0], Parsed) and isinstance(run[0].message, StationReport):
        return [openings.open_reported_case(work, run[0].incoming, run[0].message)]
    is_logged = isinstance(run[0], Parsed) and is_logged_unit(run[0].message)
    if is_logged and (handled := open_logged_case(work, cast(Parsed, run[0]))):
        return [handled]
    opened = openings.open_cases(work, [each for each in run if _is_opening(each)])
    prepared = results.prepare(work, [each for each in run if not _is_opening(each)])
    prepared = with_own_cases(work, prepared)
    results.store(work, prepared, as_one_input=as_one_input)
    of_openings, of_results = iter(opened), iter(prepared)
    return [next(of_openings if _is_opening(each) else of_results) for each in run]


def _is_opening(message: Parsed | Handled) -> TypeGuard[Parsed]:
    return isinstance(message, Parsed) and isinstance(message.message, Opening)


def _check_envelopes(work: UnitOfWork, messages: Sequence[Incoming]) -> list[Incoming | Handled]:
    """Find the repeats among the messages by their envelopes.

    An id on the envelope shows a repeat at once, before an opening can be carried out twice.
    """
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
    """Handle a message whose envelope has been seen before.

    A message that is still held is not a repeat: it is tried again.
    """
    was_applied = copy.status == "applied" if copy else novelty == "repeat"
    if was_applied:
        return Handled(incoming, repeats=1)
    if novelty == "conflict":
        error = repeats.id_conflict()
        return incoming._replace(error=error, held=copy)
    return incoming._replace(held=copy)

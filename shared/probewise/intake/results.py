"""The steps for a message with results, once it is parsed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import chain
from typing import NamedTuple

from probewise.cases import inputs
from probewise.cases.short_ids import is_short_id
from probewise.errors import InputError, ProbewiseError, UnavailableError
from probewise.intake import capacity, holding
from probewise.intake.earlier import EarlierResults
from probewise.intake.finder import CaseFinder, NoCaseYetError
from probewise.intake.first_units import FirstUnits, require_unit_definitions
from probewise.intake.messages import Address
from probewise.intake.patients import without_known_patient
from probewise.intake.stages import UNUSABLE, Destination, Handled, Incoming, Parsed
from probewise.intake.times import Timelines
from probewise.store import inbox, orders, repeats
from probewise.store.inbox import NewInput
from probewise.store.repeats import Identity, Novelty
from probewise.store.rows import CaseHeader
from probewise.store.unit_of_work import UnitOfWork
from probewise.store.writes import WriteBatch
from probewise.terms.problem import Problem


class _Found(NamedTuple):
    incoming: Incoming
    message: Address
    case: CaseHeader


class _Context(NamedTuple):
    """What has come before a message, which its results are checked against."""

    earlier: EarlierResults
    timelines: Timelines
    first_units: FirstUnits


class _Usable(NamedTuple):
    part: Address
    results: list[inputs.Result]
    identity: Identity | None


class _Unusable(NamedTuple):
    part: Address
    error: ProbewiseError


class _Converted(NamedTuple):
    incoming: Incoming
    message: Address
    case: CaseHeader
    usable: list[_Usable]
    unusable: list[_Unusable]
    problem: Problem
    skipped: tuple[str, ...]

    @property
    def identities(self) -> list[Identity]:
        return [each.identity for each in self.usable if each.identity]

    @property
    def result_count(self) -> int:
        return sum(len(each.results) for each in self.usable)


def prepare(work: UnitOfWork, messages: Sequence[Parsed | Handled]) -> list[Handled]:
    """Take messages through every step of intake but storing.

    What is `Handled` already passes through.
    """
    messages = _with_full_order_ids(work, messages)
    parsed = (each.message for each in messages if isinstance(each, Parsed))
    finder = CaseFinder(work, [each for each in parsed if isinstance(each, Address)])
    found = [_find(finder, each) if isinstance(each, Parsed) else each for each in messages]
    timed = {
        each.case.id for each in found if isinstance(each, _Found) and each.message.depends_on_times
    }
    context = _Context(EarlierResults(work), Timelines(work, timed), FirstUnits(work))
    converted = [
        _convert_or_hold(work, context, each) if isinstance(each, _Found) else each
        for each in found
    ]
    admitted = _check_capacity(work, converted)
    identities = [i for each in admitted if isinstance(each, _Converted) for i in each.identities]
    novelties = iter(repeats.register(work.connection, identities))
    return [
        _without_repeats(each, novelties) if isinstance(each, _Converted) else each
        for each in admitted
    ]


def store(work: UnitOfWork, messages: Sequence[Handled], *, as_one_input: bool = False) -> None:
    grouped: dict[tuple[int, Destination, str, datetime | None], inputs.Results]
    grouped = defaultdict(lambda: inputs.Results(results=[]))
    unread = holding.newly_unread(work, messages)
    for position, each in enumerate(messages):
        if each.results or unread[position] or each.failed is not None:
            input_number = 0 if as_one_input else position
            actor, received_at = each.incoming.sender.actor, each.incoming.received_at
            given = grouped[input_number, each.destination, actor, received_at]
            given.results += each.results
            given.held += unread[position]
            if each.failed is not None:
                given.failed = [*(given.failed or []), *each.failed]
    new_inputs = []
    for (_, (case_id, problem, _), actor, received_at), given in grouped.items():
        assert case_id and problem  # noqa: PT018 - results are converted only once their case is found
        new_inputs.append(NewInput(case_id, problem, actor, given, received_at))
    with WriteBatch(work.connection) as batch:
        inbox.add(batch, new_inputs)


def _with_full_order_ids(
    work: UnitOfWork, messages: Sequence[Parsed | Handled]
) -> list[Parsed | Handled]:
    def in_full(parsed: Parsed) -> Parsed:
        message = parsed.message
        if not (isinstance(message, Address) and is_short_id(message.order_id or "")):
            return parsed
        order_id = orders.full_id(work.connection, str(message.order_id))
        return parsed._replace(message=message.model_copy(update={"order_id": order_id}))

    return [in_full(each) if isinstance(each, Parsed) else each for each in messages]


def _find(finder: CaseFinder, parsed: Parsed) -> _Found | Handled:
    incoming, message = parsed.incoming, parsed.message
    assert isinstance(message, Address)
    try:
        return _Found(incoming, message, finder.find(message, incoming.sender))
    except UNUSABLE as error:
        awaits = error.references if isinstance(error, NoCaseYetError) else ()
        destination = finder.likely_destination(message, incoming.sender)
        return Handled(incoming, message, destination, errors=(error,), awaits=awaits)


def _convert_or_hold(work: UnitOfWork, context: _Context, found: _Found) -> _Converted | Handled:
    """Convert a message. If it depends on a history that the archive does not give, hold it.

    Like any held result, it then takes the case's label back until it is resubmitted.
    """
    try:
        return _convert(work, context, found)
    except UnavailableError as error:
        incoming, message, case = found
        unread = tuple(message.attributes(work.terms(case.problem, case.revision)))
        return Handled(incoming, message, Destination.of(case), errors=(error,), unread=unread)


def _convert(work: UnitOfWork, context: _Context, found: _Found) -> _Converted | Handled:
    (incoming, message, case), earlier = found, context.earlier
    work.check_backlog(case.problem)
    problem = work.terms(case.problem, case.revision)
    if problem.has_units:
        require_unit_definitions()
    if work.settings.zone_of(problem.time_zone) is None:
        message = message.in_senders_zone()

    sent_before = partial(earlier.latest, case.id)
    try:
        news = without_known_patient(message, problem, sent_before)
    except InputError as error:
        unread = (str(error.field),)  # which leaves the case without a label, until a person acts
        return Handled(incoming, message, Destination.of(case), errors=(error,), unread=unread)
    parts, skipped = news.completed(problem, sent_before).parts(problem)
    usable: list[_Usable] = []
    unusable = []
    for part in parts:
        try:
            stated = part.results(problem)
            own = (result for each in usable for result in each.results)
            before = chain(earlier.in_batch(case.id), own)
            results = context.timelines.placed(case, problem, stated, before)
            context.first_units.admit(case.problem, problem, results)
        except InputError as error:
            unusable.append(_Unusable(part, error))
        else:
            usable.append(_Usable(part, results, part.identity(case, stated)))
    if unusable and incoming.held and message.is_applied_whole:
        return Handled(
            incoming,
            message,
            Destination.of(case),
            errors=tuple(each.error for each in unusable),
            unread=_attributes_of(unusable, problem),
            failed=message.failed,
        )
    earlier.note(case.id, (result for each in usable for result in each.results))
    return _Converted(incoming, message, case, usable, unusable, problem, tuple(skipped))


def _attributes_of(unusable: Sequence[_Unusable], problem: Problem) -> tuple[str, ...]:
    return tuple(name for each in unusable for name in each.part.attributes(problem))


def _check_capacity(
    work: UnitOfWork, messages: Sequence[_Converted | Handled]
) -> list[_Converted | Handled]:
    wanted = [(each.case, each.result_count) for each in messages if isinstance(each, _Converted)]
    has_room = iter(capacity.reserve(work, wanted))
    return [
        each if isinstance(each, Handled) or next(has_room) else _for_a_full_case(work, each)
        for each in messages
    ]


def _for_a_full_case(work: UnitOfWork, converted: _Converted) -> _Converted | Handled:
    """Refuse a message for a case that is full, unless it is a repeat, which needs no room."""
    identities = converted.identities
    contents = repeats.contents_of(work.connection, [each.key for each in identities])
    are_repeats = all(contents.get(each.key) == each.content for each in identities)
    if are_repeats and len(identities) == len(converted.usable):
        return converted
    destination, error = Destination.of(converted.case), capacity.case_is_full()
    return Handled(converted.incoming, converted.message, destination, errors=(error,))


def _without_repeats(converted: _Converted, novelties: Iterator[Novelty]) -> Handled:
    """Drop the parts that are repeats, taking one novelty for each part that has an identity."""
    results: list[inputs.Result] = []
    repeated, unusable = 0, list(converted.unusable)
    for each in converted.usable:
        novelty = next(novelties) if each.identity else "new"
        if novelty == "new":
            results += each.results
        elif novelty == "repeat":
            repeated += len(each.results)
        else:
            unusable.append(_Unusable(each.part.without_derived_id(), repeats.id_conflict()))
    return Handled(
        converted.incoming,
        converted.message,
        Destination.of(converted.case),
        results=tuple(results),
        repeats=repeated,
        skipped=converted.skipped,
        errors=tuple(each.error for each in unusable),
        unread=_attributes_of(unusable, converted.problem),
        failed=None if repeated else converted.message.failed,
        unusable_part=converted.message.body_of([each.part for each in unusable]),
    )

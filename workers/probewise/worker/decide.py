"""One batch: lock cases, apply their inputs, decide, and store it all in one transaction."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import structlog
from sqlalchemy import Connection

from probewise.bootstrap import Services
from probewise.cases import announcements, machine
from probewise.cases.events import instant
from probewise.cases.inputs import INPUT
from probewise.cases.journal import Journal
from probewise.cases.machine import Received, Work
from probewise.cases.state import Case
from probewise.intake.documents import storable
from probewise.learn.model import Model
from probewise.store import cases, database, events, inbox, messages, orders
from probewise.store.database import Record
from probewise.worker.tally import Before, Tally

_log = structlog.get_logger(__name__)
_INPUTS_PER_CASE = 100  # so that one case's flood cannot make a batch long


@dataclass(slots=True)
class _Turn:
    work: Work
    rows: Sequence[Record]
    before: Before
    model: Model


def decide_batch(services: Services) -> int:
    """The number of cases handled."""
    with services.engine.begin() as connection:
        claimed = inbox.claim_cases(connection, services.settings.batch_cases)
        if not claimed:
            return 0
        waiting: dict[str, list[Record]] = defaultdict(list)
        for row in inbox.inputs_of(connection, [case.id for case in claimed]):
            waiting[row.case_id].append(row)
        turns = []
        for case in claimed:
            rows = waiting[case.id][:_INPUTS_PER_CASE]
            if rows and rows[0].fault:  # later inputs wait behind the one at fault
                inbox.set_aside(connection, case.id, rows[0].fault)
            elif rows and (turn := _turn(services, connection, case, rows)):
                turns.append(turn)
        started = time.perf_counter()
        with database.kept_alive(connection):
            machine.run(turn.work for turn in turns)
        seconds = time.perf_counter() - started
        for turn in turns:
            if turn.work.fault:
                _set_aside(connection, turn.work.journal.case.id, turn.work.fault)
        turns = [turn for turn in turns if not turn.work.fault]
        if turns:
            with database.together(connection):
                _store(connection, turns, seconds)
    for turn in turns:
        _log_ending(turn.work.journal)
    return len(claimed)


def _turn(
    services: Services, connection: Connection, case: Record, rows: list[Record]
) -> _Turn | None:
    try:
        model = services.catalog.model(connection, case.problem, case.model_version, case.revision)
        state = Case.from_json(case.state)
        received = [
            Received(INPUT.validate_json(row.input), row.actor, instant(row.received_at))
            for row in rows
        ]
    except Exception as error:
        if database.is_outage(error):
            raise
        _set_aside(connection, case.id, error)
        return None
    journal = Journal(state, model.problem, case.revision, instant(rows[0].now))
    return _Turn(Work(journal, received, model.decide), rows, Before.of(state), model)


def _set_aside(connection: Connection, case_id: str, error: Exception) -> None:
    _log.error("case set aside", case_id=case_id, exc_info=error)
    inbox.set_aside(connection, case_id, storable(f"{type(error).__name__}: {error}"[:300]))


def _store(connection: Connection, turns: list[_Turn], seconds: float) -> None:
    journals = [turn.work.journal for turn in turns if turn.work.journal.events]
    events.append(connection, [event for journal in journals for event in journal.events])
    cases.save(connection, [journal.case for journal in journals])
    orders.save(
        connection,
        (
            (turn.work.journal.case, order)
            for turn in turns
            for order in turn.work.journal.case.orders
            if turn.before.orders.get(order.id) != order.status
        ),
    )
    outgoing = [
        messages.Message(
            type=announcements.ANNOUNCED[event.type],
            problem=journal.case.problem,
            case_id=event.case_id,
            sequence=event.sequence,
            body=announcements.announcement(journal.case, event),
        )
        for journal in journals
        for event in journal.events
        if event.type in announcements.ANNOUNCED
    ]
    messages.add(connection, outgoing)
    inbox.remove(connection, [row.id for turn in turns for row in turn.rows])
    cases.notify(connection, [turn.work.journal.case.id for turn in turns])
    tally = Tally(turns[0].rows[0].now + timedelta(seconds=seconds), seconds / len(turns))
    for turn in turns:
        tally.count(turn.work.journal, turn.before, turn.model)
    tally.store(connection)


def _log_ending(journal: Journal) -> None:
    for event in journal.events:
        if event.type in ("label", "referral", "cancelled"):
            note = _log.warning if event.data.get("flagged") else _log.info
            note(
                event.type,
                case_id=event.case_id,
                problem=journal.case.problem,
                reason=event.data["reason"],
            )

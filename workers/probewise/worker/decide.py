"""One batch: lock cases, apply their inputs, decide, and store it all in one transaction."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import NoReturn

import structlog
from sqlalchemy import Connection

from probewise.bootstrap import THE_SERVICE, Services
from probewise.cases import machine
from probewise.cases.announcements import announce
from probewise.cases.chain import instant
from probewise.cases.events import CaseCancelled, Labelled, Referred
from probewise.cases.inputs import INPUT, Report
from probewise.cases.journal import Journal
from probewise.cases.machine import Decide, Received, Work
from probewise.cases.safety_net import skipped_failures
from probewise.cases.standing import TodaySpend
from probewise.cases.state import Case
from probewise.intake.documents import storable
from probewise.learn.model import Model
from probewise.store import cases, database, events, inbox, orders, outbox
from probewise.store.rows import ClaimedCase, InboxRow
from probewise.store.unit_of_work import UnitOfWork
from probewise.store.writes import WriteBatch
from probewise.usecases import safety_net
from probewise.worker.tally import Before, Tally
from probewise.worker.time_limit import TimeLimitExceeded, time_limit

_log = structlog.get_logger(__name__)
_INPUTS_PER_CASE = 100  # so that one case's flood cannot make a batch long
_STEPS_PER_BATCH = 500  # of stations' reports, each of which holds a whole case's decisions
_LOADING_SECONDS = 30  # allowed for loading models, besides the time limit on deciding


@dataclass(frozen=True, slots=True)
class _LoadedCase:
    journal: Journal
    rows: Sequence[InboxRow]
    inputs: Sequence[Received]
    before: Before
    model: Model
    today_spend: TodaySpend


def decide_batch(services: Services) -> int:
    """The number of cases handled."""
    claimed: list[ClaimedCase] = []
    try:
        with services.engine.begin() as connection:
            claimed = inbox.claim_cases(connection, services.settings.batch_cases)
            journals = _handle(services, connection, claimed, _INPUTS_PER_CASE) if claimed else []
    except (Exception, TimeLimitExceeded) as error:
        if not claimed or database.is_outage(error):
            raise
        _log.warning("a batch failed, and is tried case by case", cause=_cause(error))
        journals = _handle_one_by_one(services, [case.id for case in claimed])
    for journal in journals:
        _log_ending(journal)
    return len(claimed)


def _handle_one_by_one(services: Services, case_ids: list[str]) -> list[Journal]:
    """Find the cases at fault, and let the others through. Each gets its first input only."""
    journals: list[Journal] = []
    stuck_models: set[tuple[str, int]] = set()
    with services.engine.begin() as connection:
        for case in inbox.claim_again(connection, case_ids):
            if (case.problem, case.model_version) in stuck_models:
                continue  # left for a later batch, so that the locks are not held for long
            try:
                journals += _handle_alone(services, connection, case)
            except TimeLimitExceeded:
                stuck_models.add((case.problem, case.model_version))
                journals += _handle_alone(services, connection, case, _fail_for_lack_of_time)
    return journals


def _handle_alone(
    services: Services, connection: Connection, case: ClaimedCase, decide: Decide | None = None
) -> list[Journal]:
    try:
        with connection.begin_nested():
            return _handle(services, connection, [case], 1, decide)
    except Exception as error:
        if database.is_outage(error):
            raise
        _log.error("case set aside", case_id=case.id, exc_info=error)
        inbox.set_aside(connection, case.id, _cause(error))
        return []


def _fail_for_lack_of_time(_: object) -> NoReturn:
    raise TimeoutError("the model did not answer within PROBEWISE_DECISION_SECONDS")


def _cause(error: BaseException) -> str:
    error = getattr(error, "orig", None) or error  # SQLAlchemy's own text is the whole statement
    return storable(f"{type(error).__name__}: {error}"[:300])


def _handle(
    services: Services,
    connection: Connection,
    claimed: Sequence[ClaimedCase],
    most_inputs: int,
    decide: Decide | None = None,
) -> list[Journal]:
    """`decide` stands in for the cases' own models."""
    waiting: dict[str, list[InboxRow]] = defaultdict(list)
    for row in inbox.inputs_of(connection, [case.id for case in claimed]):
        waiting[row.case_id].append(row)
    seconds_allowed = services.settings.decision_seconds
    with database.kept_alive(connection, seconds_allowed + _LOADING_SECONDS):
        loaded, steps = [], 0
        for case in claimed:
            rows = waiting[case.id][:most_inputs]
            if rows and rows[0].fault:  # later inputs wait behind the one at fault
                inbox.set_aside(connection, case.id, rows[0].fault)
            elif rows and steps < _STEPS_PER_BATCH:
                loaded.append(_load(services, connection, case, rows))
                first = loaded[-1].inputs[0].input
                steps += len(first.steps) if isinstance(first, Report) else 0
        started = time.perf_counter()
        with time_limit(seconds_allowed):
            machine.run(
                Work(each.journal, each.inputs, decide or each.model.decide) for each in loaded
            )
        seconds = time.perf_counter() - started
        _close_safety_net(services, connection, loaded)
    if loaded:
        _store(connection, loaded, seconds)
    return [each.journal for each in loaded]


def _load(
    services: Services, connection: Connection, claimed: ClaimedCase, rows: list[InboxRow]
) -> _LoadedCase:
    received, revision, mode = list(map(_received, rows)), claimed.revision, None
    if isinstance(report := received[0].input, Report):  # only it has the station's terms
        rows, received, revision, mode = rows[:1], received[:1], report.revision, report.mode
    model = services.catalog.model(connection, claimed.problem, claimed.model_version, revision)
    case, model = events.up_to_date(connection, Case.from_json(claimed.state)), model.in_mode(mode)
    journal = Journal(case, model.problem, revision, instant(rows[0].now), mode)
    today = partial(services.catalog.today_spend, connection, case.problem, case.model_version)
    return _LoadedCase(journal, rows, received, Before.of(case, today), model, today)


def _close_safety_net(
    services: Services, connection: Connection, loaded: list[_LoadedCase]
) -> None:
    """In the same transaction, so that no label shows the failure before the test is back."""
    work = UnitOfWork(connection, services.catalog, THE_SERVICE, services.settings)
    for journal in (each.journal for each in loaded):
        for test, limit in skipped_failures(journal.case, journal.problem, journal.events).items():
            safety_net.reinstate(work, journal.case, test, limit)


def _received(row: InboxRow) -> Received:
    return Received(INPUT.validate_json(row.input), row.actor, instant(row.received_at))


def _store(connection: Connection, loaded: list[_LoadedCase], seconds: float) -> None:
    changed = [each.journal for each in loaded if each.journal.events]
    changed_orders = [
        (each.journal.case, order)
        for each in loaded
        for order in each.journal.case.orders
        if each.before.orders.get(order.id) != order.status
    ]
    announcements = (announce(each.case, event) for each in changed for event in each.events)
    tally = Tally(loaded[0].rows[0].now + timedelta(seconds=seconds), seconds / len(loaded))
    for each in loaded:
        tally.count(each.journal, each.before, each.model, each.today_spend)

    batch = WriteBatch(connection)
    events.append(batch, [event for journal in changed for event in journal.events])
    cases.save(batch, [journal.case for journal in changed])
    orders.save(batch, changed_orders)
    outbox.add(batch, filter(None, announcements))
    inbox.remove(batch, [row.id for each in loaded for row in each.rows])
    cases.notify(batch, [each.journal.case.id for each in loaded])
    tally.store(batch)
    batch.send()


def _log_ending(journal: Journal) -> None:
    for change in (event.data for event in journal.events):
        if isinstance(change, Labelled | Referred | CaseCancelled):
            is_flagged = not isinstance(change, CaseCancelled) and change.flagged
            log = _log.warning if is_flagged else _log.info
            case = journal.case
            log(change.type, case_id=case.id, problem=case.problem, reason=change.reason)

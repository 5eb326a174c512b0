"""One batch of locked cases: apply their inputs, decide, and store it all in one statement."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from sqlalchemy import Connection

from probewise.bootstrap import THE_SERVICE, Services
from probewise.cases import machine
from probewise.cases.announcements import announce
from probewise.cases.history.chain import Event, instant
from probewise.cases.history.journal import Journal
from probewise.cases.inputs import INPUT, LoggedUnit, Report, Supersede
from probewise.cases.machine import Decide, Received, Work
from probewise.cases.releases import SOFTWARE, as_run_by
from probewise.cases.safety_net import skipped_failures
from probewise.cases.state import Case
from probewise.cases.totals.standing import CompareSpend
from probewise.cases.totals.tally import Before, Tally
from probewise.cases.unit_records.expanding import expanded
from probewise.deciding.case_mode import CaseMode
from probewise.deciding.model import Model
from probewise.deciding.profile import ProfileBins
from probewise.store import cases, events, histories, inbox, orders, outbox, totals
from probewise.store.rows import ClaimedCase, InboxRow
from probewise.store.totals import Sums
from probewise.store.unit_of_work import UnitOfWork
from probewise.store.writes import WriteBatch
from probewise.usecases import safety_net
from probewise.worker.measurements import measure
from probewise.worker.timeout import timeout


@dataclass(slots=True)
class _LoadedCase:
    journal: Journal
    rows: Sequence[InboxRow]
    inputs: Sequence[Received]
    before: Before
    model: Model
    compare_spend: CompareSpend
    record: tuple[Event, Model] | None  # a compact case's opening, and the model as it was then
    derived: Sequence[Event] = ()  # from that record

    def expand(self, decide: Decide | None) -> None:
        """Derive a compact case's events, which its new ones must follow."""
        if self.record:
            opening, model = self.record
            earlier = expanded(opening, model.problem, decide or model.decide)
            self.journal.case, self.derived = earlier.case, earlier.events


class LockedCases:
    """The cases that a batch has locked, with their inputs and their models.

    The transaction must not be left silent while those are loaded.
    """

    def __init__(
        self,
        services: Services,
        connection: Connection,
        claimed: Sequence[ClaimedCase],
        most_inputs: int,
    ) -> None:
        self._services, self._connection = services, connection
        waiting: dict[str, list[InboxRow]] = defaultdict(list)
        for row in inbox.inputs_of(connection, [case.id for case in claimed]):
            waiting[row.case_id].append(row)
        for case in claimed:
            if case.archive and (rows := waiting[case.id]) and not rows[0].fault:
                for case_id in _waiting_for_the_archive(case, rows):
                    inbox.quarantine(connection, case_id, inbox.IN_THE_ARCHIVE)
                    waiting.pop(case_id, None)
        self._loaded: list[_LoadedCase] = []
        for case in claimed:
            rows = waiting[case.id][:most_inputs]
            if rows and rows[0].fault:  # later inputs wait behind the one at fault
                inbox.quarantine(connection, case.id, rows[0].fault)
            elif rows:
                self._loaded.append(_load(services, connection, case, rows))

    @property
    def inputs(self) -> int:
        return sum(len(each.inputs) for each in self._loaded)

    def handle(self, most_seconds: float, decide: Decide | None = None) -> list[Journal]:
        """Handle the cases' inputs, store the changes, and return the journals.

        If it raises `TimedOut`, it has written nothing.

        `decide` stands in for the cases' own models.
        """
        loaded, started = self._loaded, time.perf_counter()
        with timeout(most_seconds):
            for each in loaded:
                each.expand(decide)
            machine.run(
                Work(each.journal, each.inputs, decide or each.model.decide) for each in loaded
            )
        seconds = time.perf_counter() - started
        _close_safety_net(self._services, self._connection, loaded)
        if loaded:
            _store(self._connection, loaded, seconds)
        return [each.journal for each in loaded]


def _waiting_for_the_archive(case: ClaimedCase, rows: list[InboxRow]) -> list[str]:
    """List the cases whose inputs must wait until another thread has brought this one back.

    A rework is among them, since its label must follow the withdrawal of this case's.
    """
    sent = (_received(row).input for row in rows)
    return [case.id, *(each.by for each in sent if isinstance(each, Supersede))]


def _load(
    services: Services, connection: Connection, claimed: ClaimedCase, rows: list[InboxRow]
) -> _LoadedCase:
    received = list(map(_received, rows))
    mode: CaseMode = None
    revision, software = claimed.revision, SOFTWARE
    if isinstance(report := received[0].input, Report):  # only it has the station's terms
        rows, received = rows[:1], received[:1]
        revision, mode, software = report.revision, report.mode, report.software
    model = services.catalog.model(connection, claimed.problem, claimed.model_version, revision)
    case, record = Case.from_json(claimed.state), None
    if case.is_compact:
        [opening] = events.history(connection, case.id, limit=1)
        record = opening, histories.model_of(connection, services.catalog, opening)
    if case.logged is not None or isinstance(report, LoggedUnit):
        mode = model.mode_of_logs
    model = as_run_by(software, model.in_mode(mode))
    zone = services.settings.zone_of(model.problem.time_zone)
    journal = Journal(case, model.problem, revision, instant(rows[0].now), mode, software, zone)
    compare_spend = partial(
        services.catalog.compared_spend, connection, case.problem, case.model_version
    )
    before = Before.of(case, model.problem, compare_spend)
    return _LoadedCase(journal, rows, received, before, model, compare_spend, record)


def _close_safety_net(
    services: Services, connection: Connection, loaded: list[_LoadedCase]
) -> None:
    """Reinstate the skipped tests that these cases have failed.

    This is in the same transaction, so that no label shows the failure before the test is back.
    """
    work = UnitOfWork(connection, services.catalog, THE_SERVICE, services.settings)
    for each in loaded:
        case = each.journal.case
        for test, limit in skipped_failures(case, each.model, each.journal.events).items():
            safety_net.reinstate(work, case, test, limit)


def _received(row: InboxRow) -> Received:
    return Received(INPUT.validate_json(row.input), row.actor, instant(row.received_at))


def _store(connection: Connection, loaded: list[_LoadedCase], seconds: float) -> None:
    changed = [each for each in loaded if each.journal.events]
    # A rework's label must follow the withdrawal of the one that it replaces.
    changed.sort(key=lambda each: each.journal.case.superseded_by is None)
    changed_orders = [
        (each.journal.case, order)
        for each in changed
        if not each.journal.case.is_compact
        for order in each.journal.case.orders
        if each.derived or each.before.orders.get(order.id) != order.status
    ]
    journals = [each.journal for each in changed]
    announcements = (announce(each.case, event) for each in journals for event in each.news)
    tally = Tally()
    for each in loaded:
        journal, bins = each.journal, ProfileBins.of(each.model)
        tally.count(journal.case, journal.news, each.before, bins, each.compare_spend)
    sums, now = Sums(tally.sums), loaded[0].rows[0].now + timedelta(seconds=seconds)
    for each in loaded:
        measure(sums, each.journal, each.before, now, seconds / len(loaded))

    with WriteBatch(connection) as batch:
        events.append(batch, [e for each in changed for e in (*each.derived, *each.journal.events)])
        cases.save(batch, [journal.case for journal in journals])
        orders.save(batch, changed_orders)
        outbox.add(batch, filter(None, announcements))
        inbox.remove(batch, [row.id for each in loaded for row in each.rows])
        cases.notify(batch, [each.journal.case.id for each in loaded])
        totals.add_charges(batch, tally.charges)
        totals.add_cases(batch, tally.cases)
        totals.add(batch, sums)

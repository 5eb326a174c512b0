"""Chooses the next batch, and keeps a slow or faulty case from holding up the others."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from typing import NoReturn

import structlog
from sqlalchemy import Connection

from probewise.bootstrap import THE_SERVICE, Services
from probewise.cases.events import CaseCancelled, Labelled, Referred
from probewise.cases.history.journal import Journal
from probewise.cases.machine import Decide
from probewise.intake.documents import storable
from probewise.store import inbox
from probewise.store.access import Scope
from probewise.store.connection import database
from probewise.store.connection.keep_alive import KeepAlive
from probewise.store.rows import ClaimedCase
from probewise.worker.batch import LockedCases
from probewise.worker.schedule import Schedule
from probewise.worker.timeout import TimedOut

_log = structlog.get_logger(__name__)
_INPUTS_PER_CASE = 100  # so that one case's flood cannot make a batch long
_LOADING_SECONDS = 30  # allowed for loading models, besides the timeout on deciding
_OVERRUN = 3  # times PROBEWISE_BATCH_SECONDS, after which a batch is given up for smaller ones


class WorkLeft(Enum):
    NO_WORK = auto()
    ALL_TAKEN = auto()  # as far as could be seen when the batch began
    MORE_WAITS = auto()


class Batches:
    """The batches in which a worker decides cases.

    A batch is one transaction, with cases of one problem.
    """

    def __init__(self, services: Services, served: Scope) -> None:
        self._services, self._settings, self._served = services, services.settings, served
        self._schedule = Schedule(self._settings.batch_seconds, self._settings.batch_cases)
        self._keep_alive = KeepAlive()

    def decide_next(self) -> WorkLeft:
        with self._services.read(THE_SERVICE) as work:
            waiting = list(filter(self._served.allows, inbox.waiting_problems(work.connection)))
        for problem in self._schedule.in_turn(waiting):
            size, started = self._schedule.size(problem), time.perf_counter()
            if claimed := self._decide(problem, size):  # or other workers hold all its cases
                self._schedule.charge(problem, time.perf_counter() - started)
                is_all = claimed < size and len(waiting) == 1
                return WorkLeft.ALL_TAKEN if is_all else WorkLeft.MORE_WAITS
        return WorkLeft.NO_WORK

    def _decide(self, problem: str, size: int) -> int:
        """Decide one batch of a problem, and return the number of cases that it has claimed."""
        claimed: list[ClaimedCase] = []
        journals: list[Journal] = []
        is_single = False
        try:
            with self._transaction() as connection:
                if claimed := self._claim(connection, problem, size):
                    batch = LockedCases(
                        self._services, connection, claimed, min(size, _INPUTS_PER_CASE)
                    )
                    is_single, started = batch.inputs <= 1, time.perf_counter()
                    journals = batch.handle(self._seconds_allowed(is_single))
                    self._schedule.resize(problem, len(claimed), time.perf_counter() - started)
        except TimedOut:
            self._schedule.start_small(problem)
            if is_single and len(claimed) == 1:
                journals = self._one_by_one(claimed, _fail_for_lack_of_time)
        except Exception as error:
            if not claimed or database.is_outage(error):
                raise
            _log.warning("a batch failed, and is tried case by case", cause=_cause(error))
            journals = self._one_by_one(claimed)
        for journal in journals:
            _log_ending(journal)
        return len(claimed)

    def _claim(self, connection: Connection, problem: str, size: int) -> list[ClaimedCase]:
        """Claim cases for a batch.

        A model that is not loaded yet, or is stuck, must not occupy all workers at once.
        """
        if self._schedule.is_known(problem) or database.try_lock_for_problem(connection, problem):
            return inbox.claim_cases(connection, problem, size)
        return []

    def _seconds_allowed(self, is_single: bool) -> float:
        most = self._settings.decision_seconds
        return most if is_single else min(_OVERRUN * self._settings.batch_seconds, most)

    def _one_by_one(self, cases: list[ClaimedCase], decide: Decide | None = None) -> list[Journal]:
        """Find the cases at fault, and let the others through. Each gets its first input only.

        Those that there is no time for are left to a later batch.
        """
        journals: list[Journal] = []
        deadline = time.monotonic() + self._seconds_allowed(is_single=False)
        with self._transaction() as connection:
            for case in inbox.claim_again(connection, [each.id for each in cases]):
                try:
                    journals += self._alone(connection, case, decide)
                except TimedOut:
                    journals += self._alone(connection, case, _fail_for_lack_of_time)
                if time.monotonic() > deadline:
                    break
        return journals

    def _alone(
        self, connection: Connection, case: ClaimedCase, decide: Decide | None
    ) -> list[Journal]:
        try:
            with connection.begin_nested():
                batch = LockedCases(self._services, connection, [case], most_inputs=1)
                return batch.handle(self._settings.decision_seconds, decide)
        except Exception as error:
            if database.is_outage(error):
                raise
            _log.error("case quarantined", case_id=case.id, exc_info=error)
            inbox.quarantine(connection, case.id, _cause(error))
            return []

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        most_seconds = self._settings.decision_seconds + _LOADING_SECONDS
        with (
            self._services.engine.begin() as connection,
            self._keep_alive.during(connection, most_seconds),
        ):
            yield connection


def _fail_for_lack_of_time(_: object) -> NoReturn:
    raise TimeoutError("the model did not answer within PROBEWISE_DECISION_SECONDS")


def _cause(error: BaseException) -> str:
    error = getattr(error, "orig", None) or error  # SQLAlchemy's own text is the whole statement
    return storable(f"{type(error).__name__}: {error}"[:300])


def _log_ending(journal: Journal) -> None:
    for change in (event.data for event in journal.news):
        if isinstance(change, Labelled | Referred | CaseCancelled):
            is_flagged = not isinstance(change, CaseCancelled) and change.flagged
            log = _log.warning if is_flagged else _log.info
            case = journal.case
            log(change.type, case_id=case.id, problem=case.problem, reason=change.reason)

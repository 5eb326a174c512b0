"""What must happen although no task announces it: deadlines, held results, and the like."""

import math
import time
from collections.abc import Callable
from functools import partial

from probewise.bootstrap import THE_SERVICE, Services
from probewise.store import inbox
from probewise.store.connection import database
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import held, miss_rates
from probewise.worker.publish import restore_stream

_RECENT_SECONDS = 10
_SECONDS_BETWEEN_FULL_LOOKS = 300


class _MissedResults:
    """The search for held results that have missed their case's opening.

    A result misses its case only while both are being stored, so most looks are at the newest.

    A look at all of them is dear. It covers a time in which no worker ran.
    """

    def __init__(self, services: Services) -> None:
        self._services = services
        self._looked_at = self._all_looked_at = -math.inf

    def apply(self) -> None:
        now = time.monotonic()
        at_all = now - self._all_looked_at > _SECONDS_BETWEEN_FULL_LOOKS
        seconds = math.inf if at_all else now - self._looked_at + _RECENT_SECONDS
        look = partial(held.apply_those_missed_by_opening, within_seconds=seconds)
        if self._services.write(THE_SERVICE, look):
            self._looked_at, self._all_looked_at = now, now if at_all else self._all_looked_at


def sweep_steps(services: Services) -> dict[str, Callable[[], object]]:
    """Return the steps of a sweep, by name.

    Each has a transaction of its own, so that one which fails does not stop the others.
    """

    def check_deadlines(work: UnitOfWork) -> None:
        if database.try_lock(work.connection, database.Lock.SWEEPING):
            inbox.add_checks(work.connection)

    def restore(work: UnitOfWork) -> None:
        if database.try_lock(work.connection, database.Lock.RESTORING):
            restore_stream(services)

    return {
        "deadlines": lambda: services.write(THE_SERVICE, check_deadlines),
        "restore": lambda: services.write(THE_SERVICE, restore),
        "held": _MissedResults(services).apply,
        "watch": lambda: services.write(THE_SERVICE, miss_rates.act_on_what_is_due),
    }

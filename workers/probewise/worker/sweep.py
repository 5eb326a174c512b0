"""What must happen although no task announces it: deadlines, held results, and the like."""

from collections.abc import Callable

from probewise.bootstrap import THE_SERVICE, Services
from probewise.store import database, inbox, responses
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import held, watch
from probewise.worker.publish import restore_stream


def sweep_steps(services: Services) -> dict[str, Callable[[], object]]:
    """Each has a transaction of its own, so that one which fails does not stop the others."""

    def check_deadlines(work: UnitOfWork) -> None:
        if database.try_lock(work.connection, database.Lock.SWEEPING):
            inbox.add_checks(work.connection)
            responses.forget_old(work.connection)

    def restore(work: UnitOfWork) -> None:
        if database.try_lock(work.connection, database.Lock.RESTORING):
            restore_stream(services)

    return {
        "deadlines": lambda: services.write(THE_SERVICE, check_deadlines),
        "restore": lambda: services.write(THE_SERVICE, restore),
        "held": lambda: services.write(THE_SERVICE, held.apply_those_missed_by_opening),
        "watch": lambda: services.write(THE_SERVICE, watch.act_on_what_is_due),
    }

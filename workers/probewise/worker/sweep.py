"""What must happen although no task announces it: deadlines, held results, and the like."""

from probewise.bootstrap import THE_SERVICE, Services
from probewise.store import database, inbox, responses
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import held, watch
from probewise.worker.publish import restore_stream


def sweep(services: Services) -> None:
    def sweep_unless_another_does(work: UnitOfWork) -> None:
        if database.try_lock(work.connection, database.Lock.SWEEPING):
            inbox.add_checks(work.connection)
            responses.forget_old(work.connection)
            restore_stream(services)

    services.write(THE_SERVICE, sweep_unless_another_does)
    services.write(THE_SERVICE, held.apply_those_missed_by_opening)
    services.write(THE_SERVICE, watch.act_on_what_is_due)

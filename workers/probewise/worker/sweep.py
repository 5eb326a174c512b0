"""What must happen even though nobody rings: deadlines, held results, and housekeeping."""

from probewise.bootstrap import Services
from probewise.store import database, inbox, repeats
from probewise.worker.publish import restore_stream


def sweep(services: Services) -> None:
    with services.engine.begin() as connection:
        if not database.try_lock(connection, database.Lock.SWEEPING):
            return
        inbox.add_checks(connection)
        services.desk(connection).apply_matched()
        repeats.forget_old_responses(connection)
        restore_stream(services)

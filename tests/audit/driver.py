"""Changes a store behind the service's back, in a transaction that is rolled back."""

from contextlib import closing, contextmanager
from itertools import islice

from pydantic import SecretStr

from probewise.audit.database import DatabaseSource
from probewise.audit.verifying.verify import Verification
from probewise.store.archive_files import ArchiveFiles
from probewise.store.connection import database
from tests.support.service import until


def sealed(service):
    """Wait until the service has nothing left to write."""
    queues = "SELECT 1 FROM inbox UNION ALL SELECT 1 FROM unsealed UNION ALL SELECT 1 FROM outbox"
    until(lambda: not service.sql(queues))


@contextmanager
def _rolled_back(engine):
    with engine.connect() as connection:
        database.be_patient(connection)
        yield connection


@contextmanager
def tampering(store):
    """As the superuser, without the triggers."""
    with _rolled_back(store.owner_engine) as connection:
        connection.exec_driver_sql("SET session_replication_role = replica")
        yield connection


def forging(store):
    """With the services' own role, which can only add to the histories."""
    return _rolled_back(store.engine)


def source_of(store, connection, selection=None):
    archive = ArchiveFiles(SecretStr(store.stack.environment["PROBEWISE_ARCHIVE_URL"]))
    return DatabaseSource(connection, selection, archive)


def findings(store, connection, kept=(), most=None):
    check = Verification(source_of(store, connection), {store.stack.public_key}, kept)
    with closing(check.findings(lambda share: None)) as found:
        return list(islice(found, most))


def unseal_last_checkpoint(connection):
    connection.exec_driver_sql("""
        WITH last AS (
            DELETE FROM checkpoints WHERE number = (SELECT max(number) FROM checkpoints)
            RETURNING number
        ), heads AS (
            DELETE FROM leaves WHERE checkpoint = (SELECT number FROM last) RETURNING *
        )
        INSERT INTO unsealed (case_id, sequence, hash) SELECT case_id, sequence, hash FROM heads
    """)

"""Takes a backup of a running stack's database, and restores it."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.service import until


@contextmanager
def lost_to_a_restore(service):
    """Take a backup, and restore it at the end of the block."""
    programs = Path(service.stack.children["postgres"].command[0]).parent
    dump, url = service.stack.folder / "backup", service.stack.owner_database_url
    until(lambda: not service.sql("SELECT FROM outbox"))
    subprocess.run([programs / "pg_dump", "-Fc", "-f", dump, url], check=True)
    yield
    restore = [programs / "pg_restore", "--clean", "--single-transaction", "-d", url, dump]
    until(
        lambda: subprocess.run(restore).returncode == 0, 300
    )  # it can lose a deadlock to a worker

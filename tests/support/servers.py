"""A stack for tests that would otherwise stop its API and worker at once, to start them anew."""

from probewise.audit.sealing.sealer import Sealer
from probewise.cli.stack.launcher import Stack
from probewise.store.connection import database


class Servers(Stack):
    """It starts only PostgreSQL, with the schema, and Redis."""

    def start_services(self, **settings):
        api = self.service("api", "api", "--port", str(self._port), **settings)
        worker = self.service("worker-1", "worker", **settings)
        worker.wait_until(self.is_ready, 60)
        return api, worker

    def seal(self):
        """As a worker does, which leaves the memory of this store in the stack's folder."""
        engine = database.connect(self.database_url)
        assert Sealer(self._key_file).seal(engine, 0) == "ok"
        engine.dispose()

    def _start_services(self):
        pass

"""A stack for tests that would otherwise stop its API and worker at once, to start them anew."""

from probewise.cli.stack.launcher import Stack


class Servers(Stack):
    """It starts only PostgreSQL, with the schema, and Redis."""

    def start_services(self, **settings):
        api = self.service("api", "api", "--port", str(self._port), **settings)
        worker = self.service("worker-1", "worker", **settings)
        worker.wait_until(self.is_ready, 60)
        return api, worker

    def _start_services(self):
        pass

"""A worker's part in jobs: it starts runners when jobs wait, and finds the jobs that were lost."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

from probewise.bootstrap import Services
from probewise.broker.tasks import JOB_QUEUES
from probewise.errors import InputError, UnavailableError
from probewise.store import job_files, jobs
from probewise.usecases.jobs import error_text
from probewise.worker.jobs.attempt import send
from probewise.worker.jobs.folders import RunnerFolder, remove_abandoned

_NICENESS = 10  # so that on a busy host, the cases get the processor
_STARTING_MS = 5000  # then another worker starts a runner for the same task
_MOST_DEATHS = 5
_SECONDS_FOR_A_FILE = 3600
_SECONDS_TO_REPORT_BACK = 3  # that a runner gets after an outage, before it counts as silent
_KILLED = error_text(
    UnavailableError(f"its worker died {_MOST_DEATHS} times; the job may need more memory")
)
_NO_FILE = error_text(InputError("was not sent within an hour", field="history"))


class _RunnerProcess:
    def __init__(self, queue: str) -> None:
        self._folder = RunnerFolder()
        command = [sys.executable, "-m", "probewise.worker.jobs.runner", queue, self._folder.path]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0)
        self.name = f"{socket.gethostname()}:{self._process.pid}"
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, self._process.pid, os.nice(0) + _NICENESS)

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def end(self) -> None:
        if not self.has_ended:
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        self._folder.remove()


class Supervisor:
    """The keeper of at most one runner for each queue. One thread calls it."""

    def __init__(self, services: Services) -> None:
        remove_abandoned()
        self._services = services
        self._runners: dict[str, _RunnerProcess] = {}
        self._recovered_at = self._in_touch_since = -float("inf")

    def look(self) -> None:
        """Start a runner where a task waits, and once a second queue again what was lost."""
        for queue, runner in list(self._runners.items()):
            if runner.has_ended:
                self._dismiss(queue, has_died=True)
        lengths = {queue: self._services.redis.llen(queue) for queue in JOB_QUEUES}
        for queue, length in lengths.items():
            if queue not in self._runners and self._is_our_turn(queue, length):
                self._runners[queue] = _RunnerProcess(queue)
        if time.monotonic() - self._recovered_at >= 1:
            self._recover([queue for queue, length in lengths.items() if not length])

    def stop(self) -> None:
        """End the runners, and leave their jobs to other workers."""
        for runner in self._runners.values():
            runner.end()
        for queue in list(self._runners):
            self._dismiss(queue, has_died=False)

    def _is_our_turn(self, queue: str, waiting: int) -> bool:
        """Tell whether to start a runner. All workers together start one for each task."""
        places = (f"{queue}:starting:{number}" for number in range(min(waiting, 64)))
        return any(self._services.redis.set(each, 1, nx=True, px=_STARTING_MS) for each in places)

    def _dismiss(self, queue: str, *, has_died: bool) -> None:
        runner = self._runners.pop(queue)
        runner.end()
        with self._services.engine.begin() as connection:
            jobs.give_back(connection, runner.name, has_died=has_died)
            jobs.fail_after_deaths(connection, _MOST_DEATHS, _KILLED)
            job_files.delete_needless(connection)

    def _recover(self, empty_queues: list[str]) -> None:
        """Queue the jobs of silent runners, and send the tasks that Redis does not have."""
        services, now = self._services, time.monotonic()
        with services.engine.begin() as connection:
            has_jobs, queued = jobs.any_open(connection), []
            if now - self._recovered_at > 2 or time.monotonic() - now > 1:
                self._in_touch_since = time.monotonic()
            if has_jobs:
                if now - self._in_touch_since > _SECONDS_TO_REPORT_BACK:
                    jobs.take_from_the_silent(connection, services.settings.stall_seconds)
                jobs.fail_after_deaths(connection, _MOST_DEATHS, _KILLED)
                jobs.fail_without_file(connection, _SECONDS_FOR_A_FILE, _NO_FILE)
                job_files.delete_needless(connection)
                queued = jobs.resume_after_steps(connection)
                queued += jobs.still_queued(connection, empty_queues, seconds=0.5)
        self._recovered_at = now
        send(services, queued)

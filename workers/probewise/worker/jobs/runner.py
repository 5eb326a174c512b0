"""The process that takes jobs from one Celery queue. A worker starts it when there are some.

Ending this process is how work is stopped midway, so it holds nothing that must be put in order.
"""

import os
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Lock, Thread
from typing import Any

import structlog
from threadpoolctl import threadpool_limits

from probewise.bootstrap import Services
from probewise.config.logs import configure_logging
from probewise.config.settings import Settings
from probewise.errors import ProbewiseError, UnauthenticatedError, UnavailableError
from probewise.store import job_files, jobs, keys, retention
from probewise.store.connection import database
from probewise.store.rows import JobRow, JobStatus
from probewise.usecases.jobs import error_text
from probewise.worker.consumer import consume
from probewise.worker.jobs.attempt import Attempt, Interrupted, result_text, send
from probewise.worker.jobs.kinds import carry_out

_log = structlog.get_logger(__name__)
_IDLE_SECONDS = 300  # then it ends, and frees its memory
_BEAT_SECONDS = 0.5
_MOST_ATTEMPTS = 50  # of a job that meets an outage every time


class Runner:
    def __init__(self, services: Services, folder: str) -> None:
        self._services, self._folder = services, folder
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        self._busy, self._idle_since = Lock(), time.monotonic()

    def run(self, job_id: str) -> None:
        """Take a job, unless another runner has, and see it to its end."""
        with self._busy:
            try:
                with self._services.engine.begin() as connection:
                    job = jobs.take(connection, job_id, self.name)
                if job:
                    self._attempt(Attempt(self._services, job))
            except database.OUTAGES as error:  # a supervisor queues the job again
                _log.warning("waiting for a server", task="job", cause=str(error).splitlines()[0])
            self._idle_since = time.monotonic()

    def end_when_idle(self) -> None:
        while True:
            time.sleep(_IDLE_SECONDS / 10)
            with self._busy:
                if time.monotonic() - self._idle_since > _IDLE_SECONDS:
                    self._end_process()

    def end_with_the_worker(self) -> None:
        os.read(sys.stdin.fileno(), 1)  # the worker holds the other end, and writes nothing
        self._end_process()

    def _attempt(self, attempt: Attempt) -> None:
        job = attempt.job
        try:
            with self._heartbeat(attempt):
                _require_live_key(attempt)
                result = result_text(carry_out(attempt))
        except Interrupted:
            pass
        except ProbewiseError as error:
            self._end(job, "failed", error=error_text(error))
        except Exception as error:
            if database.is_outage(error) and job.attempt < _MOST_ATTEMPTS:
                self._queue_again(job)
                return
            _log.exception("a job failed", job=job.id, kind=job.kind)
            unknown = UnavailableError("the job has failed; the worker's log tells why")
            self._end(job, "failed", error=error_text(unknown))
        else:
            self._end(job, "done", result=result, progress=1)

    def _end(self, job: JobRow, status: JobStatus, **changes: Any) -> None:
        with self._services.engine.begin() as connection:
            jobs.end(connection, job, status, **changes)
        with self._services.engine.begin() as connection:
            job_files.delete_needless(connection)
            retention.prune_routine_jobs(connection)
            resumed = jobs.resume_after_steps(connection) if job.parent else []
        send(self._services, resumed)

    def _queue_again(self, job: JobRow) -> None:
        """Give a job back after an outage, which is not held against it as a death is."""
        while True:
            time.sleep(1)
            with suppress(*database.OUTAGES), self._services.engine.begin() as connection:
                jobs.keep(connection, job, status="queued")
                return

    @contextmanager
    def _heartbeat(self, attempt: Attempt) -> Iterator[None]:
        has_ended = Event()
        thread = Thread(target=self._beat, args=(attempt, has_ended), daemon=True)
        thread.start()
        try:
            yield
        finally:
            has_ended.set()
            thread.join()

    def _beat(self, attempt: Attempt, has_ended: Event) -> None:
        """Report an attempt's progress, and end the process if the job is no longer its own."""
        while not has_ended.wait(_BEAT_SECONDS):
            try:
                with self._services.engine.begin() as connection:
                    is_own = jobs.keep(connection, attempt.job, progress=attempt.share_done)
            except Exception as error:
                _log.warning("waiting for a server", task="job", cause=str(error).splitlines()[0])
                continue
            if not (is_own or has_ended.wait(_BEAT_SECONDS)):
                _log.info("a job was cancelled or taken away", job=attempt.job.id)
                self._end_process()

    def _end_process(self) -> None:
        """End this process, which leads a group, with any that it has started."""
        shutil.rmtree(self._folder, ignore_errors=True)
        os.killpg(os.getpid(), signal.SIGKILL)


def _require_live_key(attempt: Attempt) -> None:
    with attempt.read() as work:
        if (name := work.caller.key_name) and not keys.is_valid(work.connection, name):
            raise UnauthenticatedError("the key that started the job has expired or been revoked")


def main(queue: str, folder: str) -> None:
    """Run the jobs of a queue, with the temporary files in `folder`."""
    settings, tempfile.tempdir = Settings(), folder
    configure_logging(settings.log_level)
    threadpool_limits(1)  # the other cores have their own workers
    runner = Runner(Services(settings), folder)
    for watch in (runner.end_with_the_worker, runner.end_when_idle):
        Thread(target=watch, daemon=True).start()
    consume(settings.required("redis_url"), queue, runner.name, {"job": runner.run})


if __name__ == "__main__":
    main(*sys.argv[1:])

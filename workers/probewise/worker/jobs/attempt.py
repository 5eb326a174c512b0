"""One attempt at a job: what its work may use, and how it ends."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, BinaryIO, TypeVar

from pydantic_core import to_json

from probewise.bootstrap import Services
from probewise.store import job_files, jobs
from probewise.store.connection import database
from probewise.store.rows import JobRow
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases.job_requests import Request
from probewise.usecases.jobs import result_of

_Answer = TypeVar("_Answer")


class Interrupted(BaseException):
    """The attempt is over, but not the job: it was cancelled or taken away, or awaits its steps."""


class Attempt:
    """A job, with its caller's rights. Its writes count only while the job is this attempt's."""

    def __init__(self, services: Services, job: JobRow) -> None:
        self.services, self.job = services, job
        self.share_done = job.progress

    def progress(self, share: float) -> None:
        self.share_done = min(max(share, self.share_done), 1)

    def read(self) -> AbstractContextManager[UnitOfWork]:
        return self.services.read(self.job.caller)

    @contextmanager
    def snapshot(self) -> Iterator[UnitOfWork]:
        services = self.services
        with services.engine.begin() as connection:
            database.hold_snapshot(connection)
            yield UnitOfWork(connection, services.catalog, self.job.caller, services.settings)

    def write(self, action: Callable[[UnitOfWork], _Answer]) -> _Answer:
        def if_still_ours(work: UnitOfWork) -> _Answer:
            if not jobs.keep(work.connection, self.job):
                raise Interrupted
            answer = action(work)
            jobs.keep(work.connection, self.job)  # the heartbeat has waited for this row
            return answer

        return self.services.write(self.job.caller, if_still_ours)

    def add_to_result(self, work: UnitOfWork, **amounts: int) -> None:
        """Add to the figures of the job's result, which outlast this attempt."""
        so_far = self.counted(work)
        sums = {name: so_far.get(name, 0) + amount for name, amount in amounts.items()}
        jobs.keep(work.connection, self.job, result=json.dumps(so_far | sums))

    def counted(self, work: UnitOfWork) -> dict[str, int]:
        row = jobs.get(work.connection, self.job.id)
        return dict(json.loads(row.result)) if row and row.result else {}

    def note(self, result: Any) -> None:
        """Store a result so far, which stands if the job fails."""
        self.write(lambda work: jobs.keep(work.connection, self.job, result=result_text(result)))

    def save(self, name: str, content: BinaryIO) -> None:
        self.write(lambda work: job_files.save(work.connection, self.job.id, name, content))

    def spread(self, steps: Sequence[Request]) -> list[Any]:
        """Have any workers run the steps, as one Celery group, and return their results.

        The job holds no worker meanwhile. This attempt ends here, and a later one gets the results.
        """
        with self.read() as work:
            ended = {row.request: row for row in jobs.steps_of(work.connection, self.job.id)}
        if ended:
            return [result_of(ended[step.model_dump_json()]) for step in steps]
        send(self.services, self.write(partial(self._add_steps, steps)))
        raise Interrupted

    def _add_steps(self, steps: Sequence[Request], work: UnitOfWork) -> list[JobRow]:
        jobs.keep(work.connection, self.job, status="waiting", progress=self.share_done)
        own = {"parent": self.job.id, "problem": self.job.problem, "routine": False}
        return [
            jobs.add(
                work.connection,
                work.caller,
                kind=step.kind,
                request=step.model_dump_json(),
                queue=step.queue,
                status="queued",
                **own,
            )
            for step in steps
        ]


def send(services: Services, queued: Sequence[JobRow]) -> None:
    services.tasks.offer_jobs([(job.queue, job.id) for job in queued])


def result_text(result: Any) -> str:
    return to_json(result, inf_nan_mode="constants").decode()

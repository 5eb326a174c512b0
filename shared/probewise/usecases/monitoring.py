"""Whether the service works, and what its metrics are made from."""

from dataclasses import dataclass
from typing import Any

from probewise.audit.sealing.sealer import REFUSALS
from probewise.deciding.miss_rate.monitor import MissRate
from probewise.deciding.profile import Profile
from probewise.store import held, inbox, jobs, orders, problems, totals, workers
from probewise.store.access import ALL_PROBLEMS
from probewise.store.connection import database, schema
from probewise.store.rows import InboxDepth, ProblemRow, Sealing, Totals, WorkerRow
from probewise.store.totals import Sums
from probewise.store.unit_of_work import UnitOfWork
from probewise.store.writes import WriteBatch
from probewise.usecases.miss_rates import live_miss_rates, miss_rate_evidence
from probewise.usecases.subgroups import LiveSubgroup, live_subgroups
from probewise.usecases.totals import Cases, cases_opened

OK = "ok"
NOT_SEALING = "refuse to seal"


@dataclass(frozen=True)
class Snapshot:
    totals: Totals
    cases: list[Cases]
    problems: list[ProblemRow]
    profiles: dict[str, Profile]  # of the active models that have seen values
    miss_rates: dict[str, list[MissRate]]  # of the active models
    subgroups: dict[str, list[LiveSubgroup]]  # likewise
    evidence: dict[str, dict[str, Any] | None]  # for their maximum miss rates
    reinstated: dict[str, tuple[str, ...]]  # the tests that the safety net has brought back
    inbox: list[InboxDepth]
    held: dict[str | None, int]
    overdue_orders: dict[str | None, int]
    workers: list[WorkerRow]
    jobs: dict[str, int]  # that have not ended, by status


def snapshot(work: UnitOfWork) -> Snapshot:
    connection, scope = work.connection, work.caller.scope
    tallied, listed = totals.read(connection, scope), problems.listing(connection, scope)
    with_values = {labels[:2] for labels in tallied["values"]}
    return Snapshot(
        totals=tallied,
        cases=cases_opened(work),
        problems=listed,
        profiles={
            problem.name: work.catalog.profile(connection, problem.name, problem.active_model)
            for problem in listed
            if (problem.name, str(problem.active_model)) in with_values
        },
        miss_rates={
            p.name: live_miss_rates(tallied, p.name, p.active_model, work.terms(p.name, p.revision))
            for p in listed
        },
        subgroups={
            p.name: live_subgroups(tallied, p.name, p.active_model, work.terms(p.name, p.revision))
            for p in listed
        },
        evidence={
            p.name: miss_rate_evidence(work, p.name, p.active_model, p.revision) for p in listed
        },
        reinstated={p.name: work.terms(p.name, p.revision).reinstated for p in listed},
        inbox=inbox.depths(connection),
        held=held.count_by_problem(connection, scope),
        overdue_orders=orders.count_overdue(connection, scope),
        workers=workers.listing(connection),
        jobs=jobs.count_open(connection),
    )


def add_to_totals(work: UnitOfWork, sums: Sums) -> None:
    with WriteBatch(work.connection) as batch:
        totals.add(batch, sums)


def check_database(work: UnitOfWork) -> str:
    return database.why_unwritable(work.connection) or OK


def check_schema(work: UnitOfWork) -> str:
    return schema.mismatch(work.connection) or OK


def check_workers(work: UnitOfWork) -> str:
    """Say whether the workers are working, or what is wrong.

    A sweep goes through Celery and drains the inbox, so a recent one shows that both work.
    """
    known = [each for each in workers.listing(work.connection) if each.decides]
    patience = work.settings.stall_seconds
    working = [each for each in known if each.swept_ago is not None and each.swept_ago < patience]
    if not working:
        return "stalled" if any(each.seen_ago < patience for each in known) else "none is running"
    if unserved := _count_unserved(work, working):  # anyone may ask, so no problem is named
        return f"none serves {unserved} of the problems; see `worker --problem`"
    refusals = sealing_refusals(work)
    return f"{NOT_SEALING}: {REFUSALS[min(refusals)]}" if refusals else OK


def sealing_refusals(work: UnitOfWork) -> set[Sealing]:
    return workers.refusals(work.connection, work.settings.stall_seconds)


def _count_unserved(work: UnitOfWork, working: list[WorkerRow]) -> int:
    if any(each.problems is None for each in working):
        return 0
    served = {name for each in working for name in each.problems or ()}
    return sum(each.name not in served for each in problems.listing(work.connection, ALL_PROBLEMS))


def has_live_worker_on(work: UnitOfWork, host: str) -> bool:
    return any(
        each.name.startswith(f"{host}:") and each.seen_ago < work.settings.stall_seconds
        for each in workers.listing(work.connection)
    )

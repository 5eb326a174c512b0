"""The watch on misses, and the changes of mode that the service makes by itself."""

from collections.abc import Callable
from functools import partial
from typing import Any

from probewise.cases.administration import LimitBroken
from probewise.learn.miss_limit.watch import MissRate, miss_rate, miss_rates
from probewise.learn.problem import Problem
from probewise.store import database, events, totals
from probewise.store.rows import ProblemRow, Totals
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases.problems import amend, list_problems


def live_miss_rates(tallied: Totals, name: str, version: int, terms: Problem) -> list[MissRate]:
    return miss_rates(totals.endings_in(tallied, name)[version], terms)


def limit_evidence(
    work: UnitOfWork, name: str, version: int, revision: int
) -> dict[str, Any] | None:
    """From a model's training, with whether it still holds under the revision."""
    terms = work.terms(name, revision)
    evidence = work.catalog.evidence(work.connection, name, version) if terms.max_miss else None
    return evidence.document(terms) if evidence else None


def act_on_what_is_due(work: UnitOfWork) -> None:
    """End an off switch whose time is up, and record a broken limit. One step for each problem."""
    for problem in list_problems(work):
        if _due(work, problem):
            events.lock_administration(work.connection)
            if action := _due(work, work.problem(problem.name)):  # an admin may have come first
                action()


def _due(work: UnitOfWork, problem: ProblemRow) -> Callable[[], object] | None:
    terms = work.terms(problem.name, problem.revision)
    if terms.mode_until and terms.mode_until <= database.now(work.connection):
        return partial(amend, work, problem.name, {"mode": "model"})
    if broken := _newly_broken(work, problem, terms):
        return partial(_record_and_fall_back, work, broken)
    return None


def _newly_broken(work: UnitOfWork, problem: ProblemRow, terms: Problem) -> LimitBroken | None:
    """A limit falls back once. If an admin then turns the model on again, that stands."""
    if not terms.max_miss:
        return None
    endings = totals.endings(work.connection, problem.name)[problem.active_model]
    fallback = terms.fallback if terms.mode == "model" else None
    for label, limit in terms.max_miss.items():
        rate, which = miss_rate(endings, terms, label), (problem.name, problem.active_model, label)
        if rate.status == "broken" and not any(
            (each.problem, each.model_version, each.label) == which
            and fallback in (None, each.fallback)
            for each in events.administrative(work.connection, LimitBroken)
        ):
            return LimitBroken(
                problem=problem.name,
                model_version=problem.active_model,
                label=label,
                limit=limit,
                cases=rate.cases,
                missed=rate.missed,
                low=rate.low,
                fallback=fallback,
            )
    return None


def _record_and_fall_back(work: UnitOfWork, broken: LimitBroken) -> None:
    work.record(broken)
    if broken.fallback:
        amend(work, broken.problem, {"mode": broken.fallback})

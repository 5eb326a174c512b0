"""The monitor of miss rates, and the changes of mode that the service makes by itself."""

from collections.abc import Callable
from functools import partial
from typing import Any

from probewise.cases.administration import MaxMissExceeded, ProblemRevised
from probewise.cases.history.chain import ADMINISTRATION, SYSTEM
from probewise.deciding.miss_rate.monitor import MissRate, miss_rate, miss_rates
from probewise.store import events, problems, totals
from probewise.store.connection import database
from probewise.store.rows import ProblemRow, Totals
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.problem import Problem
from probewise.usecases.problems import amend, end_trial_beside, list_problems


def live_miss_rates(tallied: Totals, name: str, version: int, terms: Problem) -> list[MissRate]:
    return miss_rates(totals.endings_in(tallied, name)[version], terms)


def limited_rates(work: UnitOfWork, name: str, version: int, terms: Problem) -> list[MissRate]:
    """Return what a model's cases show of each of its maximum miss rates."""
    endings = totals.endings(work.connection, name)[version] if terms.max_miss else {}
    return [miss_rate(endings, terms, label) for label in terms.max_miss]


def miss_rate_evidence(
    work: UnitOfWork, name: str, version: int, revision: int
) -> dict[str, Any] | None:
    """Return the evidence from a model's training, with whether it holds under the revision."""
    terms = work.terms(name, revision)
    evidence = work.catalog.evidence(work.connection, name, version) if terms.max_miss else None
    return evidence.document(terms) if evidence else None


def act_on_what_is_due(work: UnitOfWork) -> None:
    """End an off switch whose time is up, and record an exceeded maximum miss rate.

    It takes one step for each problem.
    """
    for problem in list_problems(work):
        if _due(work, problem):
            events.lock_administration(work.connection)
            if action := _due(work, work.problem(problem.name)):  # an admin may have come first
                action()


def _due(work: UnitOfWork, problem: ProblemRow) -> Callable[[], object] | None:
    terms = work.terms(problem.name, problem.revision)
    has_run_out = bool(terms.mode_until and terms.mode_until <= database.now(work.connection))
    # While an admin's off switch is set, an exceeded maximum miss rate is only recorded.
    fallback = terms.fallback_in_force if not terms.off_switch or has_run_out else None
    if broken := _newly_broken(work, problem.name, problem.active_model, terms, fallback):
        return partial(_record_and_fall_back, work, broken)
    if has_run_out:
        mode = _standing_fallback(work, problem.name, problem.active_model) or "model"
        return partial(amend, work, problem.name, {"mode": mode})
    return _due_beside(work, problem.name, problem.shadow_model) if problem.shadow_model else None


def _due_beside(work: UnitOfWork, name: str, version: int) -> Callable[[], object] | None:
    """A model beside the active one falls back into shadow, and leaves its cases to that one."""
    terms = work.terms(name, problems.get_model(work.connection, name, version).revision)
    fallback = "shadow" if terms.fallback_in_force else None
    broken = terms.live_share_in_force and _newly_broken(work, name, version, terms, fallback)
    return partial(_record_and_fall_back, work, broken) if broken else None


def _standing_fallback(work: UnitOfWork, name: str, active: int) -> str | None:
    """Find the mode to which the problem fell back, unless an admin has since undone that."""
    history = events.history(
        work.connection, ADMINISTRATION, kinds=[MaxMissExceeded, ProblemRevised]
    )
    for event in reversed(history):
        match event.data:
            case MaxMissExceeded(problem=problem, fallback="order-everything") if problem == name:
                return "order-everything"
            case ProblemRevised(changes={"mode": None | "shadow"}) as revised:
                is_its_own = (revised.problem, revised.model_version) == (name, active)
                if is_its_own and event.actor != SYSTEM:
                    return None
    return None


def _newly_broken(
    work: UnitOfWork, name: str, version: int, terms: Problem, fallback: str | None
) -> MaxMissExceeded | None:
    """Find a maximum miss rate that is newly shown to be exceeded.

    Each causes one fallback only. If an admin then turns the model on again, that stands.
    """
    for rate in limited_rates(work, name, version, terms):
        which = name, version, rate.outcome
        if rate.status == "broken" and not any(
            (each.problem, each.model_version, each.label) == which
            and fallback in (None, each.fallback)
            for each in events.administrative(work.connection, MaxMissExceeded)
        ):
            return MaxMissExceeded(
                problem=name,
                model_version=version,
                label=rate.outcome,
                limit=terms.max_miss[rate.outcome],
                cases=rate.cases,
                missed=rate.missed,
                low=rate.low,
                fallback=fallback,
            )
    return None


def _record_and_fall_back(work: UnitOfWork, broken: MaxMissExceeded) -> None:
    work.record(broken)
    if broken.fallback == "shadow":
        end_trial_beside(work, broken.problem)
    elif broken.fallback:
        amend(work, broken.problem, {"mode": broken.fallback})

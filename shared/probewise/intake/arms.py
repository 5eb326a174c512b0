"""Draws whether a new case follows the active model, the one beside it, or today's practice."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from probewise.cases.inputs import Arm
from probewise.cases.sampling import drawn_arm
from probewise.store import cases, problems
from probewise.store.rows import ModelRow, ProblemRow
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.problem import Problem


class Assignment(NamedTuple):
    model_version: int
    terms: Problem
    arm: Arm


class Arms:
    """The draws for one batch of openings."""

    def __init__(self, work: UnitOfWork) -> None:
        self._work = work
        self._model: Callable[..., ModelRow] = cache(partial(problems.get_model, work.connection))

    def assign(self, problem: ProblemRow, case_id: str, supersedes: str | None) -> Assignment:
        """Assign a new case. A rework stays with the earlier case, so nobody can draw again."""
        terms = self._work.terms(problem.name, problem.revision)
        active, share = Assignment(problem.active_model, terms, Arm()), terms.live_share_in_force
        connection = self._work.connection
        if supersedes and 0 < share < 1:
            is_watched = supersedes in cases.in_shadow(connection, [supersedes])
            return active._replace(arm=Arm(shadow=is_watched))
        if share < 1:
            return active._replace(
                arm=drawn_arm(problem.name, case_id, problem.active_model, share)
            )
        if problem.shadow_model is None:
            return active
        beside = self._model(problem.name, problem.shadow_model)
        new = Assignment(beside.version, self._work.terms(problem.name, beside.revision), Arm())
        share = new.terms.live_share_in_force
        if supersedes:
            earlier = cases.headers_by_id(connection, [supersedes])[supersedes]
            return new if share and earlier.model_version == beside.version else active
        arm = drawn_arm(problem.name, case_id, beside.version, share)
        if arm.shadow:  # today's practice is the active model
            return active._replace(arm=arm.model_copy(update={"shadow": False}))
        return new._replace(arm=arm)

"""Brings a skipped test back once it has failed, and lists the units that went without it."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice

from probewise.cases.administration import TestReinstated
from probewise.cases.announcements import announce
from probewise.cases.history.chain import instant
from probewise.cases.safety_net import has_skipped, is_good_sample
from probewise.cases.state import Case
from probewise.errors import NotFoundError
from probewise.store import events, outbox
from probewise.store.rows import CaseSearch, StoredCase
from probewise.store.unit_of_work import UnitOfWork
from probewise.store.writes import WriteBatch
from probewise.terms.problem import Problem
from probewise.usecases import cases, problems
from probewise.wording import quoted

_PAGE = 100
_LATE_REPORTS = timedelta(minutes=10)  # how long after the failed unit earlier samples may come


def reinstate(work: UnitOfWork, case: Case, test: str, limit: str) -> None:
    """Bring back a skipped test that `case` has failed.

    It comes back in every model that has the test, so also for open cases.
    """
    events.lock_administration(work.connection)
    every_model = problems.terms_to_revise(work, case.problem)
    own = next(terms for model, terms in every_model.items() if model.version == case.model_version)
    if test in own.reinstated:
        return
    for model, terms in every_model.items():
        if test in terms.tests:
            problems.revise(work, model, terms, {"reinstated": sorted({*terms.reinstated, test})})
    reinstated = TestReinstated(problem=case.problem, test=test, case_id=case.id, limit=limit)
    with WriteBatch(work.connection) as batch:
        outbox.add(batch, filter(None, [announce(case, work.record(reinstated))]))


def suspects(
    work: UnitOfWork, name: str, test: str, since: datetime | int, *, before: str | None, limit: int
) -> tuple[list[StoredCase], str | None]:
    """List those of the next `limit` cases that passed without the test, newest first.

    The cursor at which to go on is returned too. `since` is a time, or how many good samples to go
    back from the test's reinstatement.
    """
    problems.check_tests(work, name, [test], "test")
    *_, terms = (t for t in problems.terms_of_every_model(work, name).values() if test in t.tests)
    if isinstance(since, datetime):
        start = instant(since)
    else:
        start = next(islice(_good_samples(work, name, terms, test), since - 1, None), "")
    wanted = CaseSearch(problem=name, opened_from=datetime.fromisoformat(start) if start else None)
    found = cases.search(work, wanted, before=before, limit=limit)
    skipped = [s for s in found if s.case.began_at > start and has_skipped(s.case, terms, test)]
    standing = [each for each in skipped if not _is_reworked(work, each.case)]
    return standing, found[-1].case.id if len(found) == limit else None


def _is_reworked(work: UnitOfWork, case: Case) -> bool:
    """Whether a later case stands for the unit. A rework that was cancelled has shown nothing."""
    while case.superseded_by:
        case = work.case(case.superseded_by).case
        if case.status != "cancelled":
            return True
    return False


def _good_samples(work: UnitOfWork, name: str, terms: Problem, test: str) -> Iterator[str]:
    """Yield the times of the good samples, back from the failure.

    One that is overlooked only makes the list longer.
    """
    failed, before = work.case(_last_reinstated(work, name, test).case_id).case, None
    earliest = failed.began_at  # reports may have come out of turn
    opened_before = datetime.fromisoformat(failed.opened_at) + _LATE_REPORTS
    samples = CaseSearch(problem=name, fully_tested=True, opened_before=opened_before)
    while page := [each.case for each in cases.search(work, samples, before=before, limit=_PAGE)]:
        good = (case.began_at for case in page if is_good_sample(case, terms, test))
        for time in sorted((time for time in good if time < failed.began_at), reverse=True):
            yield (earliest := min(time, earliest))
        before = page[-1].id


def _last_reinstated(work: UnitOfWork, name: str, test: str) -> TestReinstated:
    for each in reversed(events.administrative(work.connection, TestReinstated)):
        if (each.problem, each.test) == (name, test):
            return each
    raise NotFoundError(
        f"the safety net has never brought {quoted(test)} back; give since", field="test"
    )

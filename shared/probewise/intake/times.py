"""Gives local times their zone, and stops a result whose turn among the others is not known."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, tzinfo

from probewise.cases import inputs
from probewise.cases.history.chain import SYSTEM, instant
from probewise.cases.history.journal import Journal
from probewise.cases.results.effects import UnknownTurnError
from probewise.cases.results.recording import check_turns, record_results
from probewise.cases.results.stated_times import as_instant_if_certain, is_instant
from probewise.cases.state import Case
from probewise.errors import InputError
from probewise.store import cases, histories
from probewise.store.rows import CaseHeader
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.problem import Problem

_TIMES = ("observed_at", "issued_at")
_NO_ZONE = (
    "which result counts depends on the zone of a time that states none; set the problem's "
    "time_zone (or PROBEWISE_TIME_ZONE), and resubmit this"
)
_CLOCK_CHANGE = (
    "which result counts depends on a time in the hour in which the clocks of the time_zone {} "
    "change; give it an offset, or send the value that counts as corrected"
)


class Timelines:
    """The times that the cases of one batch have been sent, up to the message in hand.

    Two transactions cannot see each other's results, so the worker checks the turn again.
    """

    def __init__(self, work: UnitOfWork, case_ids: Collection[str]) -> None:
        """Read the cases whose results in the batch depend on times, in one query."""
        self._work, self._now = work, instant(datetime.now(UTC))
        found = cases.states_and_inputs(work.connection, case_ids) if case_ids else []
        self._cases = {case.id: histories.with_attempts(work, case) for case, _ in found}
        self._waiting = {case.id: list(inputs.results_in(waiting)) for case, waiting in found}

    def placed(
        self,
        header: CaseHeader,
        problem: Problem,
        results: Sequence[inputs.Result],
        before: Iterable[inputs.Result],
    ) -> list[inputs.Result]:
        """Return `results` with their local times as instants, as far as those are known.

        `before` are the case's results that come earlier in the batch. Raises if which value
        counts depends on an instant that is not known.
        """
        if header.id not in self._cases:
            return list(results)
        case, zone = self._cases[header.id], self._work.settings.zone_of(problem.time_zone)
        if case.archived:  # its summary has no times
            whole = self._work.case(case.id).case
            case = self._cases[case.id] = replace(
                histories.with_attempts(self._work, whole), archived=None
            )
        waiting = [*self._waiting[header.id], *before]
        known = {*_times_of_case(case), *_times_of(waiting)}
        placed = [_in_zone(each, zone, known) if zone else each for each in results]
        if all(map(is_instant, [*known, *_times_of(placed)])):
            return placed
        trial = Journal(Case.from_json(case.to_json()), problem, 0, self._now, zone=zone)
        names = {each.attribute for each in placed}
        record_results(trial, [r for r in waiting if r.attribute in names], SYSTEM, self._now)
        try:
            check_turns(trial, placed, self._now)
        except UnknownTurnError as error:
            why = _CLOCK_CHANGE.format(zone) if zone else _NO_ZONE
            raise InputError(why, field=error.attribute) from None
        return placed


def _in_zone(result: inputs.Result, zone: tzinfo, known: Collection[str]) -> inputs.Result:
    """Turn a result's local times into instants.

    One that the case was sent before the zone was set stays as it is, to name the same attempt.
    """
    changes = {
        field: as_instant_if_certain(stated, zone)
        for field in _TIMES
        if (stated := getattr(result, field)) and stated not in known
    }
    return result.model_copy(update=changes)


def _times_of(results: Sequence[inputs.Result]) -> Iterator[str]:
    return (stated for each in results for field in _TIMES if (stated := getattr(each, field)))


def _times_of_case(case: Case) -> Iterator[str]:
    for attempts in case.attempts.values():
        for attempt in attempts.all:
            yield from (*attempt.times, *attempt.issue_times)

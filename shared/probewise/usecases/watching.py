"""Reports on a model that is going live: what it would do, and what its live share has done."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple

from probewise.cases import observed
from probewise.cases.state import Case
from probewise.deciding.model import Model
from probewise.learn.comparison.roll_out import RollOut, TrialCase, roll_out
from probewise.learn.comparison.sequence import WINDOW
from probewise.learn.comparison.settling import may_go_on, settling_seconds
from probewise.learn.shadow.shapes import Shadow, Source, WatchedCase
from probewise.store import problems, totals
from probewise.store.connection import database
from probewise.store.rows import CaseSearch, ModelRow
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.problem import Problem
from probewise.usecases import cases, learning, models
from probewise.usecases.cases import BeginWork, all_matching
from probewise.usecases.problems import list_problems, terms_of_every_model

_MOST_VALUES, _LEAST_WINDOW = 1_000_000, 1000


class _Subject(NamedTuple):
    """The model that a report is about, and what else is read once."""

    row: ModelRow
    model: Model
    terms: dict[int, Problem]  # of each version
    beside: int | None  # the version that is fully live, if this one runs beside it
    now: datetime
    cases_opened: int

    @property
    def window(self) -> int:
        return min(max(_MOST_VALUES // len(self.model.problem.attributes), _LEAST_WINDOW), WINDOW)

    def passed_over(self, cases: Sequence[Case]) -> int:
        """Count all of the problem's other cases, which errs on the safe side."""
        return max(self.cases_opened - self.window, 0) if len(cases) == self.window else 0


def _subject(work: UnitOfWork, name: str, version: int | None) -> _Subject:
    problem = work.problem(name)
    row = models.get_model(work, name, version or problem.shadow_model or problem.active_model)
    terms = {each.version: own for each, own in terms_of_every_model(work, name).items()}
    is_beside_live = not row.active and terms[problem.active_model].live_share_in_force == 1
    opened = totals.read(work.connection, work.caller.scope)["cases_opened"].get((name,), 0)
    return _Subject(
        row,
        work.catalog.model(work.connection, name, row.version, row.revision),
        terms,
        problem.active_model if is_beside_live else None,
        database.now(work.connection),
        int(opened),
    )


def going_live(work: UnitOfWork) -> list[tuple[str, int, float]]:
    """List the problem, version and live share of each model that is in shadow or partly live."""
    beside = {(each.name, each.shadow_model) for each in list_problems(work)}
    rows = problems.models_of(work.connection, work.caller.scope)
    running = (row for row in rows if row.active or (row.problem, row.version) in beside)
    found = ((row, work.terms(row.problem, row.revision)) for row in running)
    return [
        (row.problem, row.version, terms.live_share_in_force)
        for row, terms in found
        if terms.live_share_in_force < 1 and not terms.retired
    ]


def shadow_report(
    begin: BeginWork, name: str, version: int | None = None, rehearsal: str | None = None
) -> dict[str, Any]:
    """Report on a model: by default, the one beside the active model, or else that one.

    It takes the cases since the model was published. While there is none, or with `rehearsal`, it
    takes a rehearsal's: the latest, or those whose references hold that text.
    """
    from probewise.learn.shadow.report import shadow_report  # it needs pandas

    with begin() as work:
        subject = _subject(work, name, version)
    source, found = _cases_to_watch(begin, subject, rehearsal)
    problem, shadow = (
        subject.model.problem,
        Shadow(model_version=subject.row.version, source=source),
    )
    alike = {number for number, own in subject.terms.items() if own.reads_values_like(problem)}
    standing = (case for case in found if case.status != "cancelled" and not case.superseded_by)
    usable = [case for case in standing if case.model_version in alike]
    settled = usable if source == "rehearsal" else _settled(usable, subject.now)
    if source == "live":
        settled = [case for case in usable if case.status in ("labelled", "referred")]
        pair = name, subject.row.version, subject.beside
        shadow.comparison = learning.compare_models(begin, *pair, keep_terms=True)[1]
    shadow.pending = len(usable) - len(settled)
    watched = [_watched(subject, case) for case in reversed(settled)]
    return shadow_report(
        subject.model, subject.row.sha256, watched, shadow, subject.passed_over(found)
    )


def _cases_to_watch(
    begin: BeginWork, subject: _Subject, rehearsal: str | None
) -> tuple[Source, list[Case]]:
    def latest(**wanted: Any) -> list[Case]:
        matching = all_matching(begin, CaseSearch(problem=subject.row.problem, **wanted))
        return list(islice(matching, subject.window))

    if rehearsal:
        return "rehearsal", latest(rehearsal=True, reference_contains=rehearsal)
    since = {"opened_from": subject.row.published_at, "rehearsal": False}
    if subject.beside:
        found = latest(model_version=subject.beside, **since)
        if live := [case for case in found if not case.shadow]:
            return "live", live
    if found := latest(status="shadow", **since):
        return "shadow", found
    with begin() as work:
        newest = cases.summaries(
            work, CaseSearch(problem=subject.row.problem, rehearsal=True), limit=1
        )
    if newest:
        start = str(newest[0].case.reference).rpartition("-")[0]
        return _cases_to_watch(begin, subject, f"{start}-")
    return "live" if subject.beside else "shadow", []


def _settled(found: Sequence[Case], now: datetime) -> list[Case]:
    least = settling_seconds([observed.seconds_to_last_news(case) for case in found])
    return [case for case in found if _age(case, now) >= least]


def _age(case: Case, now: datetime) -> float:
    return max((now - datetime.fromisoformat(case.opened_at)).total_seconds(), 0)


def _watched(subject: _Subject, case: Case) -> WatchedCase:
    label = observed.label_of(case, subject.model)
    return WatchedCase(
        case.id,
        case.reference,
        case.opened_at,
        case.values_with_expired(subject.terms[case.model_version]),
        label,
        observed.outcome_of(case, subject.model, label),
        free=case.start.attributes if case.start else (),
    )


def roll_out_report(begin: BeginWork, name: str, version: int | None = None) -> RollOut | None:
    """Compare the arms of a model's live share, if any case has been drawn for it."""
    with begin() as work:
        subject = _subject(work, name, version)
    wanted = CaseSearch(problem=name, on_trial=subject.row.version)
    found = list(islice(all_matching(begin, wanted), subject.window))
    if not found:
        return None
    with begin() as work:
        reworks = {case.id: _reworks(work, case) for case in found}
    drawn = [case for case in found if [case, *reworks[case.id]][-1].status != "cancelled"]
    draws: dict[str, list[Case]] = defaultdict(list)
    for case in _settled(drawn, subject.now):
        draws[f"{case.station} {case.tested_at}" if case.station else case.id].append(case)
    trial: list[TrialCase] = []
    for draw, units in draws.items():
        spend = observed.spend_per_case(units, subject.terms[units[0].model_version])
        trial += (_on_trial(subject, draw, spend, case, reworks[case.id]) for case in units)
    return roll_out(subject.row.version, subject.model.problem, trial, subject.passed_over(found))


def _reworks(work: UnitOfWork, case: Case) -> list[Case]:
    """List the cases that have replaced this one without a draw of their own, in turn."""
    found = []
    while case.superseded_by and not (case := work.case(case.superseded_by).case).on_trial:
        found.append(case)
    return found


def _on_trial(
    subject: _Subject, draw: str, spend: float, drawn: Case, reworks: Sequence[Case]
) -> TrialCase:
    """A case stays in the arm that it was drawn for, with all that its reworks come to."""
    model, last = subject.model, [drawn, *reworks][-1]
    label = observed.label_of(last, model)
    is_open = may_go_on(_age(last, subject.now), label) if last.shadow else label is None
    outcome, is_measured = observed.outcome_of(last, model, label), False
    if model.problem.is_defined_by_tests:
        label, outcome, is_measured = observed.as_if_not_sampled(last, model)
    again = (observed.spend_per_case([each], subject.terms[each.model_version]) for each in reworks)
    return TrialCase(
        follows_model=not drawn.shadow and drawn.model_version == subject.row.version,
        live_share=drawn.live_share or 0,
        draw=draw,
        spend=spend + sum(again),
        label=label,
        outcome=outcome,
        seconds_to_label=observed.seconds_to_label(last, drawn.began_at),
        is_measured=is_measured,
        was_referred=last.answer is not None and last.answer.label is None,
        is_open=is_open,
    )

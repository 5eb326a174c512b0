"""The cases whose outcomes are known: listing them for retraining, and comparing models on them."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from uuid import UUID

from probewise.cases.state import Case
from probewise.cases.totals.endings import ending_of
from probewise.learn.comparison.sequence import WINDOW
from probewise.learn.comparison.verdict import Comparison, compare
from probewise.store import totals
from probewise.store.rows import CaseSearch
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.problem import Problem
from probewise.training.provenance import has_provenance, last_case_of
from probewise.training.retraining.live_case import LiveCase
from probewise.training.retraining.posting import is_representative
from probewise.usecases import cases, models, publishing
from probewise.usecases.cases import BeginWork

_PAGE = 1000


def cases_with_outcomes(
    work: UnitOfWork, wanted: CaseSearch, *, before: str | None, limit: int
) -> tuple[list[LiveCase], str | None]:
    """List the finished cases among the next `limit` that have an outcome, newest first.

    The cursor at which to go on is returned too.
    """
    return _finished_cases(work, replace(wanted, with_outcome=True), before, limit)


def _finished_cases(
    work: UnitOfWork, wanted: CaseSearch, before: str | None, limit: int
) -> tuple[list[LiveCase], str | None]:
    active = work.problem(wanted.problem or "")
    found = cases.search(work, wanted, before=before, limit=limit)
    endings = totals.endings(work.connection, active.name)
    representative = {
        (version, stratum)
        for version, counts in endings.items()
        for stratum in {ending.stratum for ending in counts}
        if is_representative(counts, stratum)
    }
    in_force, live = work.terms(active.name, active.revision), []
    for stored in found:
        case = stored.case
        if case.status in ("labelled", "referred") and (ending := ending_of(case)):
            terms = work.terms(case.problem, case.start.revision if case.start else stored.revision)
            live.append(_as_live(case, terms, ending.answer))
            if not terms.reads_values_like(in_force):
                live[-1].left_out = "units"
            elif terms.label_from:
                live[-1].left_out = None if live[-1].fully_tested else "chosen"
            elif (case.model_version, ending.stratum) not in representative:
                live[-1].left_out = "selective"
    return live, found[-1].case.id if len(found) == limit else None


def compare_models(
    begin: BeginWork, name: str, version: int, against: int | None, *, keep_terms: bool
) -> tuple[int, Comparison]:
    """Compare `version`, under the terms that it would be activated with, against another.

    The other's version is returned with the comparison.
    """
    with begin() as work:
        against = against or work.problem(name).active_model
        rows = [models.get_model(work, name, each) for each in (against, version)]
        if against == version:
            return against, Comparison(verdict=None, reason="The two versions are the same.")
        old, new = (
            work.catalog.model(work.connection, name, row.version, row.revision) for row in rows
        )
        new = new.under(publishing.terms_if_activated(work, rows[1], keep_terms=keep_terms))
    last_case = max(last_case_of(model.arrays) or "" for model in (old, new))
    # A model of the first release may have trained on any case from before it was published.
    unknown_until = [
        row.published_at
        for row, model in zip(rows, (old, new), strict=True)
        if not has_provenance(model.arrays)
    ]
    wanted = CaseSearch(problem=name, opened_from=max(unknown_until, default=None))
    later = _usable_cases_after(begin, wanted, last_case, old.problem.labels)
    if len(later) < WINDOW:
        return against, compare(old, new, later)
    # The tallies also count cases from before the training, which errs on the safe side.
    with begin() as work:
        by_version = totals.endings(work.connection, name).values()
    known = sum(sum(each.values()) for each in by_version)
    return against, compare(old, new, later[:WINDOW], passed_over=max(known - WINDOW, 0))


def _usable_cases_after(
    begin: BeginWork, wanted: CaseSearch, last_case: str, labels: Sequence[str]
) -> list[LiveCase]:
    """List the latest cases, from the newest that has an outcome. Later ones still await theirs."""
    with begin() as work:
        newest = cases.summaries(work, replace(wanted, with_outcome=True), limit=1)
    if not newest:
        return []
    usable: list[LiveCase] = []
    before: str | None = str(UUID(int=UUID(newest[0].case.id).int + 1))
    while len(usable) < WINDOW:
        with begin() as work:
            page, before = _finished_cases(work, wanted, before, _PAGE)
        usable += (
            case
            for case in page
            if case.case_id > last_case and case.outcome in ("", *labels)
            if case.left_out in (None, "chosen")  # a pairing weighs those that lack an outcome
        )
        if before is None or before <= last_case:
            break
    return usable


def _as_live(case: Case, terms: Problem, answer: str) -> LiveCase:
    """Describe a case for learning. `terms` are those under which it opened."""
    sampling = [order.sequence for order in case.orders if order.by == "sample"]
    later = [order for order in case.orders if sampling and order.sequence >= sampling[0]]
    routine = {name for order in case.orders if order not in later for name in order.attributes}
    given = case.start.attributes if case.start else list(case.values)
    chance = {None: terms.share_in_force, "order-everything": 1, "refer-everything": 0}
    return LiveCase(
        case_id=case.id,
        reference=case.reference,
        model_version=case.model_version,
        opened_at=datetime.fromisoformat(case.opened_at),
        outcome=case.outcome or "",
        answer=answer,
        values=case.values_with_expired(terms),
        given=[name for name in given if name in case.values],
        only_by_chance=sorted(
            {n for order in later for n in order.attributes} - {*routine, *given}
        ),
        chance=chance[terms.off_switch],
        fully_tested=bool(chance[terms.off_switch]) if terms.off_switch else case.fully_tested,
    )

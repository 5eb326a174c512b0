"""Figures over many cases: real savings, and a table to train on."""

from collections.abc import Iterator
from typing import Any

from probewise.cases.history.chain import ADMINISTRATION
from probewise.cases.totals.savings import savings
from probewise.deciding.baseline import Baseline
from probewise.store import archived, totals
from probewise.store.rows import CaseChoice, CaseSearch, Totals
from probewise.store.unit_of_work import UnitOfWork
from probewise.terms.blanks import UNOBTAINABLE
from probewise.usecases.cases import BeginWork, all_matching
from probewise.usecases.miss_rates import live_miss_rates, miss_rate_evidence
from probewise.usecases.problems import terms_of_every_model
from probewise.usecases.subgroups import live_subgroups
from probewise.usecases.totals import Saving, by_model, cases_opened

_CASE_COLUMNS = ("case_id", "reference", "fully_tested", "given_label", "outcome")


def running_totals(work: UnitOfWork) -> Totals:
    return totals.read(work.connection, work.caller.scope)


def savings_by_model(begin: BeginWork, name: str) -> list[dict[str, Any]]:
    with begin() as work:
        terms = terms_of_every_model(work, name)
        baselines = {m: work.catalog.baseline(work.connection, name, m.version) for m in terms}
        tallied = running_totals(work)
        figures_of = by_model(cases_opened(work))
        evidence = {m: miss_rate_evidence(work, name, m.version, m.revision) for m in terms}
    figures = []
    for model, problem in terms.items():
        wanted = CaseSearch(problem=name, model_version=model.version, fully_tested=True)
        baseline, saving = baselines[model], figures_of[name, model.version].against_today
        figures.append(
            {
                "model_version": model.version,
                "today": _against_today(baseline, saving) if baseline else None,
                **savings(all_matching(begin, wanted, whole=False), problem),
                "misses": live_miss_rates(tallied, name, model.version, problem),
                "subgroups": live_subgroups(tallied, name, model.version, problem),
                "miss_limit": evidence[model],
            }
        )
    return figures


def training_table(
    begin: BeginWork,
    name: str,
    *,
    fully_tested: bool | None,
    with_outcome: bool,
) -> Iterator[list[Any]]:
    """Return a training table: a header, and a row for each finished case.

    An unknown problem, or an archive that is away, raises before the first row.
    """
    with begin() as work:
        terms = {model.version: each for model, each in terms_of_every_model(work, name).items()}
        for case_id in archived.ids(work.connection, CaseChoice(name), ADMINISTRATION, 1):
            work.case(case_id)
    attributes = list(
        dict.fromkeys(n for each in reversed(terms.values()) for n in each.attributes)
    )

    def rows() -> Iterator[list[Any]]:
        yield [*attributes, *(f"case_{c}" if c in attributes else c for c in _CASE_COLUMNS)]
        for case in all_matching(begin, CaseSearch(problem=name, fully_tested=fully_tested)):
            is_finished = case.status in ("labelled", "referred", "shadow") and not case.rehearsal
            if is_finished and case.model_version in terms and (case.outcome or not with_outcome):
                values = case.values_with_expired(terms[case.model_version])
                cells = {k: UNOBTAINABLE if value is None else value for k, value in values.items()}
                mark = "yes" if case.fully_tested else "no"
                about = [
                    case.id,
                    case.reference,
                    mark,
                    case.label or case.given_label,
                    case.outcome,
                ]
                yield [*map(cells.get, attributes), *about]

    return rows()


def _against_today(baseline: Baseline, saving: Saving) -> dict[str, Any]:
    return {
        "spend": baseline.spend,
        "error_cost": baseline.error_cost,
        "cases": saving.cases,
        "spend_saved": round(float(saving.saved / saving.cases), 6) if saving.cases else None,
    }

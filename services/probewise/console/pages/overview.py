"""Each problem at a glance, over a period."""

from datetime import datetime
from functools import cache

from fastapi import Response

from probewise.api.call import Call
from probewise.api.guard import READERS, may
from probewise.console.addresses import address
from probewise.console.formats import zone_of
from probewise.console.forms import refuse
from probewise.console.guard import console_router
from probewise.console.periods import Period, named_periods
from probewise.console.render import page, redirect
from probewise.console.summary import Summary
from probewise.deciding.miss_rate.monitor import MissRate
from probewise.errors import InputError
from probewise.store.rows import ProblemRow, Totals
from probewise.terms.problem import Problem
from probewise.usecases import held, miss_rates, problems, reports, totals
from probewise.usecases.subgroups import live_subgroups
from probewise.wording import unknown

router = console_router()


@router.get("/", **may(*READERS, "instrument", "metrics"))
def overview(call: Call, period: str = "", first_day: str = "", last_day: str = "") -> Response:
    if call.key.role == "instrument":
        return redirect("/worklist")
    today = datetime.now(call.request.state.zone).date()
    named, typed = named_periods(today), {"first_day": first_day, "last_day": last_day}
    if period and period not in named:
        raise unknown("period", period, named, "period")
    try:
        days = named[period][1] if period else Period.between(typed)
    except InputError as error:
        refuse(call.request, "period", typed, error)
        return page(call.request, "overview", named=named, period=Period(), summaries=None, held=0)
    with call.read() as work:
        listed, tallied = problems.list_problems(work), reports.running_totals(work)
        cases_in = cache(lambda days: totals.cases_opened(work, *days, by_day=True))
        charges_in = cache(lambda days: totals.spend_by_day(work, None, *days))
        summaries = []
        for problem in listed:
            terms = work.terms(problem.name, problem.revision)
            own_today = datetime.now(zone_of(terms)).date()
            own_days = named_periods(own_today)[period][1] if period else days
            summary = Summary(
                problem,
                own_days,
                own_today,
                [each for each in cases_in(own_days) if each.row.problem == problem.name],
                [row for row in charges_in(own_days) if row.problem == problem.name],
                _monitored_rates(problem, terms, tallied),
                live_subgroups(tallied, problem.name, problem.active_model, terms),
                misses_are_sampled=terms.label_from is not None,
                evidence=miss_rates.miss_rate_evidence(
                    work, problem.name, problem.active_model, problem.revision
                ),
                is_retired=terms.retired,
                going_live=problem.shadow_model
                or (problem.active_model if terms.live_share_in_force < 1 else None),
            )
            if summary.cases or summary.charges or not terms.retired:
                summaries.append(summary)
        waiting = held.count_held(work)
    return page(
        call.request,
        "overview",
        live=address("/", period=period, **typed),
        named=named,
        period=days,
        summaries=summaries,
        spend=sum(summary.spend for summary in summaries),
        held=waiting,
    )


def _monitored_rates(problem: ProblemRow, terms: Problem, tallied: Totals) -> list[MissRate]:
    """List the rates of the labels with a maximum, or else of the one that a test defines."""
    defined = [terms.label(terms.label_from.label)] if terms.label_from else []
    labels = [*terms.max_miss] or defined
    if not labels:
        return []
    rates = miss_rates.live_miss_rates(tallied, problem.name, problem.active_model, terms)
    return [rate for rate in rates if rate.outcome in labels]

"""Each problem at a glance."""

from decimal import Decimal
from typing import Any

from fastapi import Response

from probewise.api.call import Call
from probewise.api.guard import READERS, may
from probewise.console.guard import console_router
from probewise.console.render import page, redirect
from probewise.store.rows import Totals
from probewise.usecases import held, problems, reports

router = console_router()


@router.get("/", **may(*READERS, "instrument", "metrics"))
def overview(call: Call) -> Response:
    if call.key.role == "instrument":
        return redirect("/worklist")
    with call.read() as work:
        listed, tallied = problems.list_problems(work), reports.running_totals(work)
        waiting = held.count_held(work)
    figures = [
        {"name": p.name, "version": p.active_model, **_figures(p.name, tallied)} for p in listed
    ]
    return page(call.request, "overview", problems=figures, held=waiting)


def _figures(problem: str, tallied: Totals) -> dict[str, Any]:
    def of(name: str) -> dict[Any, Decimal]:
        """The problem's totals, by their other labels."""
        own = {
            labels[1:]: amount for labels, amount in tallied[name].items() if labels[0] == problem
        }
        return {key[0] if len(key) == 1 else key: amount for key, amount in own.items() if amount}

    finished, outcomes = sum(of("cases_finished").values()), of("outcomes")

    def per_case(name: str, key: Any = ()) -> Decimal:
        return of(name).get(key, Decimal(0)) / (finished or 1)

    compared, spend, today = (
        sum(of(name).values())
        for name in ("compared_cases", "compared_spend", "compared_today_spend")
    )
    against_today = {
        "spend": today / (compared or 1),
        "saved": today - spend,
        "share_saved": (today - spend) / (today or 1),
    }
    return {
        "today": against_today if today else None,
        "statuses": of("cases"),
        "finished": finished,
        "labels": sorted(of("cases_finished").items(), key=lambda item: -item[1]),
        "spend": per_case("finished_spend"),
        "avoided": per_case("spend_avoided"),
        "tests": per_case("finished_tests"),
        "seconds": per_case("time_to_label_seconds", "sum"),
        "orders": sorted(of("orders").items(), key=lambda item: -item[1])[:6],
        "missed": [
            (
                truth,
                sum(n for (true, given), n in outcomes.items() if true == truth != given),
                sum(n for (true, _), n in outcomes.items() if true == truth),
            )
            for truth in sorted({true for true, _ in outcomes})
        ],
    }

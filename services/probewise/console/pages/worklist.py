"""The list of open orders, and claiming one or entering its result."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from fastapi import Response

from probewise.api.call import Call
from probewise.api.guard import READERS, SENDERS, may
from probewise.api.paging import parsed
from probewise.console import entering
from probewise.console.addresses import address, case_address, pager, view_in
from probewise.console.barcodes import scan_address
from probewise.console.forms import Submit
from probewise.console.guard import console_router
from probewise.console.pages.case import case_page
from probewise.console.render import page, redirect
from probewise.console.rows import rows_for
from probewise.store.ids import split_order_id
from probewise.store.rows import OrderSearch
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import orders, problems

router = console_router()
_PAGE = 30
_CLAIM_SECONDS = 3600
_GIVEN_UP_STAYS = timedelta(days=3)  # over a weekend


@router.get("/worklist", **may(*READERS, "instrument"))
def worklist(call: Call) -> Response:
    return _worklist(call, call.request.query_params)


def _worklist(call: Call, given: Mapping[str, str]) -> Response:
    view = view_in(given)
    wanted = OrderSearch(problem=view["problem"], tests=[view["test"]] if view["test"] else ())
    late = _late(wanted)
    wanted = late.get(view["only"], wanted)
    after = parsed(view["after"], split_order_id)
    with call.read() as work:
        found = orders.search(work, wanted, after=after, limit=_PAGE + 1)
        first = {
            kind: orders.search(work, search, limit=_PAGE + 1)
            for kind, search in late.items()
            if not (after or view["only"])
        }
        listed = (row for each in (*first.values(), found) for row in each[:_PAGE])
        rows = rows_for(work, call.request, list(listed))
        place = orders.place(work, wanted, after, _PAGE)
        terms = problems.terms_in_use(work)
    last = found[_PAGE - 1].id if len(found) > _PAGE else None
    chosen = [each for name, each in terms.items() if view["problem"] in ("", name)]
    return page(
        call.request,
        "worklist",
        live=address("/worklist", **view),
        rows=rows,
        view=view,
        kinds=list(late),
        has_more=[kind for kind, each in first.items() if each[_PAGE:]],
        problems=list(dict.fromkeys([*terms, *filter(None, [view["problem"]])])),
        tests=sorted({test for each in chosen for test in each.tests} | {*wanted.tests}),
        pager=pager("/worklist", view, place, len(found[:_PAGE]), last),
    )


def _late(wanted: OrderSearch) -> dict[str, OrderSearch]:
    """Narrow a search to each kind of order that comes first."""
    since = datetime.now(UTC) - _GIVEN_UP_STAYS
    return {
        "overdue": replace(wanted, is_overdue=True),
        "never came": replace(wanted, statuses=["expired"], is_last=True, due_after=since),
    }


@router.post("/worklist", **may(*SENDERS))
def enter_result(call: Submit) -> Response:
    """Take a result from its case's page."""
    view, order_id = view_in(call.form), call.form["order_id"]

    def enter(work: UnitOfWork) -> Response:
        order = orders.get_order(work, order_id)
        terms = orders.terms_by_case(work, [order])[order.case_id]
        if barcode := entering.scanned_barcode(work, terms, call.form):
            return redirect(scan_address(barcode))
        done = entering.enter_result(work, order.id, call.form)
        about = order.test if done != "keep" else ""
        return redirect(case_address(call.key, order.case_id, done=done, about=about, **view))

    def show_again() -> Response:
        with call.read() as work:
            case_id = orders.get_order(work, order_id).case_id
        return case_page(call, case_id, {**view, "order_id": order_id})

    return call.act(enter, or_show=show_again)


@router.post("/orders/{order_id}/claim", **may(*SENDERS))
def claim(call: Submit, order_id: str) -> Response:
    """Claim an order, or give it back. The key's name stands for the station.

    On its case's page, the form names the case in `on_case`.
    """
    view, on_case = view_in(call.form), call.form["on_case"]

    def lease(work: UnitOfWork) -> Response:
        orders.lease(work, order_id, call.key.name, 0 if call.form["release"] else _CLAIM_SECONDS)
        here = case_address(call.key, on_case, **view) if on_case else address("/worklist", **view)
        return redirect(here)

    return call.act(
        lease, or_show=lambda: case_page(call, on_case, view) if on_case else _worklist(call, view)
    )

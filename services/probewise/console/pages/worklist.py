"""Where a technician claims an order, types its result, and sees what is wanted next."""

from collections.abc import Mapping

from fastapi import Response
from starlette.concurrency import run_in_threadpool

from probewise.api.call import Call
from probewise.api.guard import READERS, SENDERS, may
from probewise.api.paging import parsed
from probewise.api.waiting import wait_until_decided
from probewise.console import entering
from probewise.console.addresses import address, case_address, pager
from probewise.console.barcodes import scan_address
from probewise.console.forms import Submission, Submit
from probewise.console.guard import console_router
from probewise.console.notices import notice_after
from probewise.console.pages.case import case_page
from probewise.console.render import page, redirect
from probewise.console.rows import rows_for
from probewise.store.ids import split_order_id
from probewise.store.rows import OrderSearch, StoredCase
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import orders, problems

router = console_router()
_PAGE = 30
_CLAIM_SECONDS = 3600


@router.get("/worklist", **may(*READERS, "instrument"))
async def worklist(call: Call, case: str = "", done: str = "result") -> Response:
    """Show the open orders. `case` is the one that has just had a result."""
    latest = await wait_until_decided(call, case, 5) if case else None
    return await run_in_threadpool(_worklist, call, call.request.query_params, latest, done)


def _worklist(
    call: Call, given: Mapping[str, str], latest: StoredCase | None = None, done: str = ""
) -> Response:
    view = _view(given)
    wanted = OrderSearch(problem=view["problem"], tests=[view["test"]] if view["test"] else ())
    after = parsed(view["after"], split_order_id)
    with call.read() as work:
        found = orders.search(work, wanted, after=after, limit=_PAGE + 1)
        next_up = []
        if latest:
            of_case = OrderSearch(case_ids=[latest.case.id], tests=wanted.tests)
            next_up = orders.search(work, of_case, limit=_PAGE)
        rows = rows_for(work, call.request, found[:_PAGE], next_up)
        place = orders.place(work, wanted, after, _PAGE)
        terms = problems.terms_in_force(work)
        notice = notice_after(work, done, latest) if latest else None
    last = found[_PAGE - 1].id if len(found) > _PAGE else None
    chosen = [each for name, each in terms.items() if view["problem"] in ("", name)]
    return page(
        call.request,
        "worklist",
        live=address("/worklist", **view),
        notice=notice,
        rows=rows,
        focus=next((r.order.id for r in rows if r.is_open and r.order in next_up), None),
        view=view,
        problems=list(terms),
        tests=sorted({test for each in chosen for test in each.tests}),
        pager=pager("/worklist", view, place, len(found[:_PAGE]), last),
    )


@router.post("/worklist", **may(*SENDERS))
def enter_result(call: Submit) -> Response:
    def enter(work: UnitOfWork) -> Response:
        order = orders.get_order(work, call.form["order_id"])
        terms = orders.terms_by_case(work, [order])[order.case_id]
        if barcode := entering.scanned_barcode(work, terms, call.form):
            return redirect(scan_address(barcode))
        return _back(call, order.case_id, entering.enter_result(work, order.id, call.form))

    return call.act(enter, or_show=lambda: _page_of_form(call))


@router.post("/orders/{order_id}/claim", **may(*SENDERS))
def claim(call: Submit, order_id: str) -> Response:
    """Claim an order, or give it back. The key's name stands for the station."""

    def lease(work: UnitOfWork) -> Response:
        orders.lease(work, order_id, call.key.name, 0 if call.form["release"] else _CLAIM_SECONDS)
        return _back(call, "", "")

    return call.act(lease, or_show=lambda: _page_of_form(call))


def _view(given: Mapping[str, str]) -> dict[str, str]:
    """The filter and the page, which every form of the list carries."""
    return {name: given.get(name, "").strip() for name in ("problem", "test", "after")}


def _back(call: Submission, case_id: str, done: str) -> Response:
    """Redirect to the page that the form came from.

    An order's forms are also on its case's page, and then name the case in `on_case`.
    """
    if on_case := call.form["on_case"]:
        return redirect(case_address(call.key, on_case, done=done))
    return redirect(address("/worklist", **_view(call.form), case=case_id, done=done))


def _page_of_form(call: Submission) -> Response:
    on_case = call.form["on_case"]
    return case_page(call, on_case) if on_case else _worklist(call, call.form)

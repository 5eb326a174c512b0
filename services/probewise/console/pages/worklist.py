"""Where a technician types a result, and sees what is wanted next."""

from typing import Any
from urllib.parse import urlencode

from fastapi import Response
from starlette.concurrency import run_in_threadpool

from probewise.api.call import Call
from probewise.api.guard import READERS, SENDERS, may
from probewise.api.paging import parsed
from probewise.api.waiting import wait_until_decided
from probewise.console.guard import Form, Submit, console_router
from probewise.console.render import page, redirect
from probewise.errors import InputError
from probewise.store.ids import split_order_id
from probewise.store.rows import OrderSearch, StoredCase
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import orders, problems, results

router = console_router()
_PAGE = 30


@router.get("/worklist", **may(*READERS, "instrument"))
async def worklist(
    call: Call, problem: str = "", test: str = "", case: str = "", after: str = ""
) -> Response:
    """`case` is the one that has just had a result. Its orders come first."""
    latest = await wait_until_decided(call, case, 5) if case else None
    return await run_in_threadpool(_worklist, call, problem, test, latest, after)


def _worklist(
    call: Call, problem: str, test: str, latest: StoredCase | None, after: str
) -> Response:
    wanted = OrderSearch(problem=problem, tests=[test] if test else ())
    with call.read() as work:
        rows = orders.search(work, wanted, after=parsed(after, split_order_id), limit=_PAGE + 1)
        first = []
        if latest:
            first = orders.search(work, OrderSearch(case_id=latest.case.id), limit=_PAGE)
        terms = orders.terms_by_case(work, [*first, *rows])
        names = [each.name for each in problems.list_problems(work)]
    filters = {"problem": problem, "test": test}
    last = rows[_PAGE - 1] if len(rows) > _PAGE else None
    return page(
        call.request,
        "worklist",
        latest=latest,
        first=first,
        rest=[row for row in rows[:_PAGE] if not latest or row.case_id != latest.case.id],
        terms=terms,
        problems=names,
        filters=filters,
        more=last and urlencode({**filters, "after": last.id}),
    )


@router.post("/worklist", **may(*SENDERS))
def enter_result(call: Submit, form: Form) -> Response:
    fields = {
        name.removeprefix("value:"): text
        for name, text in form.items()
        if name.startswith("value:")
    }
    values: dict[str, Any] = {
        name: text or None for name, text in fields.items() if text or form["unobtainable"]
    }
    if not values:
        raise InputError("type a value, or choose Unobtainable")

    def post(work: UnitOfWork) -> Response:
        receipt = results.post_result(work, {"order_id": form["order_id"], "values": values})
        case_id = receipt.destination.case_id
        query = {"problem": form["problem"], "test": form["test"], "case": case_id}
        return redirect(f"/worklist?{urlencode(query)}")

    return call.write(post)

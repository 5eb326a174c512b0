"""Where a technician types a result, and sees what is wanted next."""

from typing import Any
from urllib.parse import urlencode

from fastapi import Response
from starlette.concurrency import run_in_threadpool

from probewise.api.call import Call
from probewise.api.guard import READERS, SENDERS, may
from probewise.api.paging import parsed
from probewise.api.waiting import decided
from probewise.console.guard import Form, Submit, console_router
from probewise.console.render import page, redirect
from probewise.errors import InputError
from probewise.intake.desk import Desk
from probewise.intake.messages import AddressedResult
from probewise.intake.tickets import Ticket
from probewise.store import cases, orders, problems
from probewise.store.ids import split_order_id

router = console_router()
_PAGE = 30


@router.get("/worklist", **may(*READERS, "instrument"))
async def worklist(
    call: Call, problem: str = "", test: str = "", case: str = "", after: str = ""
) -> Response:
    """`case` is the one that has just had a result. Its orders come first."""
    latest = await decided(call, case, 5) if case else None
    return await run_in_threadpool(_worklist, call, problem, test, latest, after)


def _worklist(
    call: Call, problem: str, test: str, latest: cases.Stored | None, after: str
) -> Response:
    with call.read() as connection:
        rows = orders.worklist(
            connection,
            call.scope,
            problem=problem,
            tests=[test] if test else (),
            after=parsed(after, split_order_id),
            limit=_PAGE + 1,
        )
        first = (
            orders.worklist(connection, call.scope, case_id=latest.case.id, limit=_PAGE)
            if latest
            else []
        )
        terms = {
            target.id: call.services.catalog.problem(connection, target.problem, target.revision)
            for target in cases.targets_by_id(connection, {row.case_id for row in [*first, *rows]})
        }
        names = [each.name for each in problems.listing(connection, call.scope)]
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
        more=last and urlencode({**filters, "after": f"{last.case_id}.{last.sequence}"}),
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

    def work(desk: Desk) -> Response:
        ticket = Ticket(
            AddressedResult.kind, {"order_id": form["order_id"], "values": values}, call.sender
        )
        desk.accept(ticket)
        query = {"problem": form["problem"], "test": form["test"], "case": ticket.case_id}
        return redirect(f"/worklist?{urlencode(query)}")

    return call.write(work)

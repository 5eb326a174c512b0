"""Searching cases, the queue of those that need a person, and one case's page."""

from typing import Literal
from urllib.parse import urlencode

from fastapi import Response
from starlette.concurrency import run_in_threadpool

from probewise.api.call import Call
from probewise.api.guard import READERS, may
from probewise.api.paging import parsed
from probewise.api.routes.cases import Filters, NewLabel, NewOrder
from probewise.api.shapes import Because
from probewise.api.waiting import decided
from probewise.cases import inputs
from probewise.console.chart import chart_of
from probewise.console.guard import Form, Submit, console_router
from probewise.console.render import page, redirect
from probewise.intake import people
from probewise.store import cases, events, problems
from probewise.store.ids import as_case_id
from probewise.wording import validated

router = console_router()
_PAGE = 50
_ASKS: dict[str, tuple[type[Because], type[people.Request]]] = {
    "label": (NewLabel, inputs.Label),
    "order": (NewOrder, inputs.AddOrder),
    "cancel": (Because, inputs.Cancel),
}


@router.get("/cases", **may(*READERS))
def search(call: Call) -> Response:
    given = {name: text.strip() for name, text in call.request.query_params.items() if text.strip()}
    filters = validated(Filters, given)
    if case_id := as_case_id(filters.reference or ""):
        return redirect(f"/cases/{case_id}")
    with call.read() as connection:
        names = [problem.name for problem in problems.listing(connection, call.scope)]
        before = parsed(filters.after, as_case_id)
        found = cases.search(
            connection, filters.search(), call.scope, before=before, limit=_PAGE + 1
        )
    older = urlencode({**given, "after": found[_PAGE - 1].case.id}) if len(found) > _PAGE else None
    return page(
        call.request, "cases", found=found[:_PAGE], filters=filters, problems=names, older=older
    )


@router.get("/review", **may(*READERS))
def review(call: Call) -> Response:
    wanted = {
        "referred": cases.Search(status="referred"),
        "flagged": cases.Search(flagged=True, status="labelled"),
        "set_aside": cases.Search(set_aside=True),
    }
    with call.read() as connection:
        queues = {
            name: cases.search(connection, each, call.scope, limit=_PAGE)
            for name, each in wanted.items()
        }
    return page(call.request, "review", most=_PAGE, **queues)


@router.get("/cases/{case_id}", **may(*READERS))
async def show_case(call: Call, case_id: str) -> Response:
    return await run_in_threadpool(_case_page, call, await decided(call, case_id, 2))


def _case_page(call: Call, stored: cases.Stored) -> Response:
    case = stored.case
    with call.read() as connection:
        history = events.history(connection, case.id, limit=case.sequence)
        problem = call.services.catalog.problem(connection, case.problem, stored.revision)
    shown = {"stored": stored, "case": case, "problem": problem, "history": history}
    return page(call.request, "case", chart=chart_of(history), **shown)


@router.post("/cases/{case_id}/{action}", **may("operator"))
def act(
    call: Submit, case_id: str, action: Literal["label", "order", "cancel", "retry"], form: Form
) -> Response:
    if action == "retry":
        return call.write(
            lambda desk: redirect(f"/cases/{people.retry_case(desk, case_id, call.sender)}")
        )
    shape, kind = _ASKS[action]
    request = kind(
        **validated(shape, {name: form[name] for name in shape.model_fields}).model_dump()
    )
    return call.write(
        lambda desk: redirect(f"/cases/{people.ask(desk, case_id, request, call.sender)}")
    )

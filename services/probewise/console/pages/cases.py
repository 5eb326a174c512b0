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
from probewise.api.waiting import wait_until_decided
from probewise.console.chart import chart_of
from probewise.console.guard import Form, Submit, console_router
from probewise.console.render import page, redirect
from probewise.store.ids import as_case_id
from probewise.store.rows import CaseSearch, StoredCase
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import cases, problems
from probewise.wording import Shape, validated

router = console_router()
_PAGE = 50


@router.get("/cases", **may(*READERS))
def search(call: Call) -> Response:
    given = {name: text.strip() for name, text in call.request.query_params.items() if text.strip()}
    filters = validated(Filters, given)
    if case_id := as_case_id(filters.reference or ""):
        return redirect(f"/cases/{case_id}")
    with call.read() as work:
        names = [problem.name for problem in problems.list_problems(work)]
        before = parsed(filters.after, as_case_id)
        found = cases.search(work, filters.search(), before=before, limit=_PAGE + 1)
    older = urlencode({**given, "after": found[_PAGE - 1].case.id}) if len(found) > _PAGE else None
    return page(
        call.request, "cases", found=found[:_PAGE], filters=filters, problems=names, older=older
    )


@router.get("/review", **may(*READERS))
def review(call: Call) -> Response:
    wanted = {
        "referred": CaseSearch(status="referred"),
        "flagged": CaseSearch(flagged=True, status="labelled"),
        "set_aside": CaseSearch(set_aside=True),
    }
    with call.read() as work:
        queues = {name: cases.search(work, each, limit=_PAGE) for name, each in wanted.items()}
    return page(call.request, "review", most=_PAGE, **queues)


@router.get("/cases/{case_id}", **may(*READERS))
async def show_case(call: Call, case_id: str) -> Response:
    return await run_in_threadpool(_case_page, call, await wait_until_decided(call, case_id, 2))


def _case_page(call: Call, stored: StoredCase) -> Response:
    case = stored.case
    with call.read() as work:
        history = cases.history(work, case.id, limit=case.sequence)
        problem = cases.terms_of(work, stored)
    context = {"stored": stored, "case": case, "problem": problem, "history": history}
    return page(call.request, "case", chart=chart_of(history), **context)


@router.post("/cases/{case_id}/{action}", **may("operator"))
def act(
    call: Submit, case_id: str, action: Literal["label", "order", "cancel", "retry"], form: Form
) -> Response:
    def fields(shape: type[Shape]) -> Shape:
        return validated(shape, {name: form[name] for name in shape.model_fields})

    def act_and_show(work: UnitOfWork) -> Response:
        match action:
            case "label":
                stored = cases.give_label(work, case_id, **fields(NewLabel).model_dump())
            case "order":
                stored = cases.add_order(work, case_id, **fields(NewOrder).model_dump())
            case "cancel":
                stored = cases.cancel(work, case_id, fields(Because).reason)
            case "retry":
                stored = cases.retry(work, case_id)
        return redirect(f"/cases/{stored.case.id}")

    return call.write(act_and_show)

"""One case's page, and what people do to the case there."""

from collections.abc import Mapping
from typing import Literal

from fastapi import Response
from starlette.concurrency import run_in_threadpool

from probewise.api.call import Call
from probewise.api.guard import READERS, SENDERS, may
from probewise.api.routes.cases import Confirmation, NewLabel, NewOrder, Outcome
from probewise.api.shapes import Because
from probewise.api.waiting import wait_until_decided
from probewise.cases.state import Case
from probewise.console import barcodes, entering, flow_charts
from probewise.console.addresses import case_address, view_in
from probewise.console.charts import chart_of
from probewise.console.formats import zone_of
from probewise.console.forms import Submission, Submit
from probewise.console.guard import console_router
from probewise.console.notices import notice_after
from probewise.console.render import page, redirect
from probewise.console.rows import MOST_ROWS, Rows, rows_for
from probewise.console.timeline import tests_not_run, timeline_of
from probewise.store.rows import OrderRow, OrderSearch
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import cases, entries, held, orders, problems
from probewise.wording import Shape, validated

router = console_router()
_MOST_HELD = 20
_GOING_ON = ("scan", "open", "result")


@router.get("/cases/{case_id}", **may(*READERS))
@router.get("/worklist/{case_id}", **may(*READERS, "instrument"))
async def show_case(call: Call, case_id: str, done: str = "") -> Response:
    await wait_until_decided(call, case_id, 5 if done else 2)
    return await run_in_threadpool(case_page, call, case_id, call.request.query_params)


def case_page(call: Call, case_id: str, given: Mapping[str, str]) -> Response:
    """Render a case's page, where its values are entered.

    Among what is `given`, `done` is what has just been done to the case, and `about` the test or
    attributes of that. It is "scan" if the case was reached by its barcode. `order_id` is the order
    to work on. The worklist's view is kept for the way back.
    """
    may_read_history, view = call.key.role != "instrument", view_in(given)
    done, named = given.get("done", ""), given.get("order_id", "")
    with call.read() as work:
        entered = entries.latest(work, case_id)  # first, so that it is no newer than what is shown
        stored = cases.get_case(work, case_id)
        case, terms = stored.case, cases.terms_of(work, stored)
        history = cases.history(work, case.id, limit=case.sequence) if may_read_history else []
        rows = rows_for(work, call.request, _orders_of(work, case, named), named)
        about = given.get("about", "")
        names = terms.tests[about].attributes if about in terms.tests else about.split("\n")
        values = {name: entered.values[name] for name in names if name in entered.values}
        repairs = held.resubmitted_for(work, case, limit=_MOST_HELD) if may_read_history else []
        taken = {each.problem for each in cases.holding_references(work, [case.reference or ""])}
        return page(
            call.request,
            "case",
            live=case_address(call.key, case.id, **view),
            notice=notice_after(work, done, stored, values),
            stored=stored,
            case=case,
            terms=terms,
            zone=zone_of(terms),
            full_price=cases.every_test_price(work, stored),
            entered=entered,
            rows=rows,
            view=view,
            focus=named or _focus(rows, done, about, view["test"]),
            may_open_another=case.reference and problems.terms_in_use(work).keys() - taken,
            held=held.held_for(work, case, limit=_MOST_HELD) if may_read_history else [],
            not_run=tests_not_run(terms, case.values),
            chart=chart_of(history),
            flow_chart=flow_charts.of_case(work, stored, history),
            timeline=timeline_of(history, terms, repairs),
        )


def _orders_of(work: UnitOfWork, case: Case, named: str) -> list[OrderRow]:
    """List the order that is named, and the latest order of each test."""
    latest = {order.test: order for order in case.orders}.values()
    wanted = [order for order in latest if order.status in ("open", "expired")]
    wanted = [*filter(None, [case.order(named)]), *wanted][:MOST_ROWS]
    keys = [(case.id, order.sequence) for order in wanted]
    return orders.search(work, OrderSearch(statuses=(), keys=keys), limit=MOST_ROWS)


def _focus(rows: Rows, done: str, about: str, test: str) -> str | None:
    """Name the order that gets the focus, or else the "way back", which is just above the orders.

    A sample's barcode does not say which test is meant, unless the worklist's filter does. After a
    result, the focus only goes down.
    """
    if done not in _GOING_ON:
        return None
    saved = [at for at, row in enumerate(rows.listed) if row.order.test == about]
    below = rows.listed[saved[0] :] if saved else rows.listed
    wanted = [each.order for each in below if each.is_open and test in ("", each.order.test)]
    return wanted[0].id if len(wanted) == 1 or (wanted and done == "result") else "way back"


@router.post("/worklist/{case_id}", **may(*SENDERS))
def change_value(call: Submit, case_id: str) -> Response:
    def change(work: UnitOfWork) -> Response:
        done = entering.change_value(work, case_id, call.form)
        about = call.form["attribute"] if done != "keep" else ""
        return redirect(case_address(call.key, case_id, done=done, about=about))

    return call.act(change, or_show=lambda: case_page(call, case_id, {}))


@router.post("/cases/{case_id}/outcome", **may(*SENDERS))
def post_outcome(call: Submit, case_id: str) -> Response:
    return _act(call, case_id, "outcome")


@router.post("/cases/{case_id}/{action}", **may("operator"))
def act(
    call: Submit, case_id: str, action: Literal["label", "order", "confirm", "cancel", "retry"]
) -> Response:
    return _act(call, case_id, action)


def _act(call: Submission, case_id: str, action: str) -> Response:
    form = call.form

    def fields(shape: type[Shape]) -> Shape:
        return validated(shape, {name: form[name] for name in shape.model_fields})

    def act_and_show(work: UnitOfWork) -> Response:
        if form["keep"]:
            return redirect(case_address(call.key, case_id, done="keep"))
        barcodes.refuse_as_reason(work, form["reason"])
        match action:
            case "label":
                entering.check_unchanged(
                    work, case_id, entries.lock(work, case_id).label, "the label", form
                )
                cases.give_label(work, case_id, **fields(NewLabel).model_dump())
            case "outcome":
                entering.check_unchanged(
                    work, case_id, entries.lock(work, case_id).outcome, "the outcome", form
                )
                cases.record_outcome(work, case_id, fields(Outcome).label)
            case "order":
                cases.add_order(work, case_id, **fields(NewOrder).model_dump())
            case "confirm":
                cases.confirm_value(work, case_id, **dict(fields(Confirmation)))
            case "cancel":
                cases.cancel(work, case_id, fields(Because).reason)
            case "retry":
                cases.retry(work, case_id)
        return redirect(case_address(call.key, case_id, done=action))

    return call.act(act_and_show, or_show=lambda: case_page(call, case_id, {}))

"""Where a barcode leads: to its case, or to opening one."""

from fastapi import Response

from probewise.api.call import Call
from probewise.api.guard import READERS, SENDERS, may
from probewise.console import entering
from probewise.console.addresses import case_address
from probewise.console.forms import Submit
from probewise.console.guard import console_router
from probewise.console.render import page, redirect
from probewise.errors import NotFoundError
from probewise.intake.messages import Opening
from probewise.store.ids import split_order_id
from probewise.store.rows import CaseSearch, StoredCase
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import cases, models, orders, problems
from probewise.wording import validated

router = console_router()
_MOST_SIMILAR = 10


@router.get("/scan", **may(*READERS, "instrument"))
def scan(
    call: Call, barcode: str = "", problem: str = "", test: str = "", another: str = ""
) -> Response:
    """Go to what a barcode stands for.

    A barcode is a reference, or the id of a case or an order. `problem` asks to open a case, and
    so does `another`. `test` is the one that the bench is working on.
    """
    barcode = barcode.strip()
    if not barcode:
        return redirect("/worklist")
    with call.read() as work:
        found, order_id = _called(work, barcode)
    if len(found) == 1 and found[0].case.status != "cancelled" and not (problem or another):
        wanted = {"done": "scan", "order_id": order_id, "test": test}
        return redirect(case_address(call.key, found[0].case.id, **wanted))
    return _scan_page(call, barcode, problem)


def _scan_page(call: Call, barcode: str, problem: str) -> Response:
    with call.read() as work:
        found, _ = _called(work, barcode)
        in_use = [each.case for each in found if each.case.status != "cancelled"]
        similar = []
        if not found and call.key.role != "instrument":  # which may not search
            wanted = CaseSearch(reference_contains=barcode)
            similar = cases.summaries(work, wanted, limit=_MOST_SIMILAR)
        terms = problems.terms_in_use(work)
    free = [name for name in terms if name not in {case.problem for case in in_use}]
    chosen = problem if problem in free else free[0] if len(free) == 1 else None
    return page(
        call.request,
        "scan",
        barcode=barcode,
        found=found,
        similar=similar,
        problems=free,
        chosen=chosen,
        is_asked_for=bool(problem),
        terms=terms[chosen] if chosen else None,
    )


def _called(work: UnitOfWork, barcode: str) -> tuple[list[StoredCase], str | None]:
    """Find the cases that a barcode stands for, and the order if it is an order's."""
    if holders := cases.holding_references(work, [barcode]):
        return [cases.get_case(work, case.id) for case in holders], None
    order = split_order_id(orders.full_id(work, barcode))
    try:
        stored = cases.get_case(work, order[0] if order else barcode)
    except NotFoundError:
        return [], None
    return [stored], f"{stored.case.id}.{order[1]}" if order else None


@router.post("/scan", **may(*SENDERS))
def open_case(call: Submit) -> Response:
    problem, reference = call.form["problem"], call.form["reference"]

    def open_and_show(work: UnitOfWork) -> Response:
        given = {
            "problem": problem,
            "reference": reference,
            "values": entering.filled_in(call.form),
        }
        opening = validated(Opening, given)
        entering.check_values(work, models.active_model(work, problem), call.form)
        return redirect(case_address(call.key, cases.open_case(work, opening).case.id, done="open"))

    return call.act(open_and_show, or_show=lambda: _scan_page(call, reference, problem))

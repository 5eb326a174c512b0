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
from probewise.usecases import cases, orders, problems
from probewise.wording import validated

router = console_router()
_MOST_SIMILAR = 10


@router.get("/scan", **may(*READERS, "instrument"))
def scan(call: Call, barcode: str = "", problem: str = "") -> Response:
    """Go to what a barcode stands for.

    A barcode is a reference, or the id of a case or an order. `problem` asks to open a case.
    """
    barcode = barcode.strip()
    if not barcode:
        return redirect("/worklist")
    return _scan_page(call, barcode, problem)


def _scan_page(call: Call, barcode: str, problem: str) -> Response:
    with call.read() as work:
        found = _cases_called(work, barcode)
        in_use = [each.case for each in found if each.case.status != "cancelled"]
        if len(found) == len(in_use) == 1 and not problem:
            return redirect(case_address(call.key, in_use[0].id, done="scan"))
        similar = []
        if not found and call.key.role != "instrument":  # which may not search
            wanted = CaseSearch(reference_contains=barcode)
            similar = cases.search(work, wanted, limit=_MOST_SIMILAR)
        terms = problems.terms_in_force(work)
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
        terms=terms[chosen] if chosen else None,
    )


def _cases_called(work: UnitOfWork, barcode: str) -> list[StoredCase]:
    if holders := cases.holding_references(work, [barcode]):
        return [cases.get_case(work, case.id) for case in holders]
    order = split_order_id(orders.full_id(work, barcode))
    try:
        return [cases.get_case(work, order[0] if order else barcode)]
    except NotFoundError:
        return []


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
        entering.check_values(work, work.terms(problem, work.problem(problem).revision), call.form)
        return redirect(case_address(call.key, cases.open_case(work, opening).case.id, done="open"))

    return call.act(open_and_show, or_show=lambda: _scan_page(call, reference, problem))

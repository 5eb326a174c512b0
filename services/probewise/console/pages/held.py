"""Held messages, and their repair."""

from fastapi import Response

from probewise.api.call import Call
from probewise.api.guard import READERS, may
from probewise.api.paging import Position
from probewise.api.routes.held import Held, HeldId, Repair
from probewise.api.shapes import Because
from probewise.console.guard import Form, Submit, console_router
from probewise.console.render import page, redirect
from probewise.intake.documents import read_json
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import held
from probewise.wording import validated

router = console_router()
_PAGE = 25


@router.get("/held", **may(*READERS))
def list_held(call: Call, after: Position = 0) -> Response:
    with call.read() as work:
        rows = held.list_held(work, after=after, limit=_PAGE + 1)
    messages = [Held.of(row) for row in rows[:_PAGE]]
    return page(call.request, "held", messages=messages, more=len(rows) > _PAGE)


@router.post("/held/{held_id}/resubmit", **may("operator"))
def resubmit(call: Submit, held_id: HeldId, form: Form) -> Response:
    repair = validated(
        Repair, {"message": read_json(form["message"]), "kind": form["kind"] or None}
    )

    def resubmit_and_show(work: UnitOfWork) -> Response:
        applied = held.resubmit(work, held_id, repair.message, repair.kind)
        return redirect(f"/cases/{applied.case_id}")

    return call.write(resubmit_and_show)


@router.post("/held/{held_id}/discard", **may("operator"))
def discard(call: Submit, held_id: HeldId, form: Form) -> Response:
    reason = validated(Because, {"reason": form["reason"]}).reason

    def discard_and_list(work: UnitOfWork) -> Response:
        held.discard(work, held_id, reason)
        return redirect("/held")

    return call.write(discard_and_list)

"""Held messages, and their repair."""

import json

from fastapi import Response

from probewise.api.call import Call
from probewise.api.guard import READERS, may
from probewise.api.paging import Position
from probewise.api.routes import held as routes
from probewise.api.routes.held import HeldId
from probewise.api.shapes import Because
from probewise.console import barcodes, entering
from probewise.console.addresses import address, case_address, pager
from probewise.console.forms import Submit
from probewise.console.guard import console_router
from probewise.console.notices import Notice
from probewise.console.render import page, redirect
from probewise.console.repair import Repair, as_correction
from probewise.console.resubmitting import check_resubmitted
from probewise.intake.documents import read_json
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import held
from probewise.wording import validated

router = console_router()
_PAGE = 25
_MOST_NAMED = 5


@router.get("/held", **may(*READERS))
def list_held(call: Call, after: Position = 0, done: str = "") -> Response:
    with call.read() as work:
        rows = held.list_held(work, after=after, limit=_PAGE + 1)
        place = held.place(work, after, _PAGE)
    rows, last = rows[:_PAGE], rows[_PAGE - 1].id if len(rows) > _PAGE else None
    return page(
        call.request,
        "held",
        notice=Notice("The message is discarded.") if done == "discard" else None,
        repairs=list(map(Repair, rows)),
        after=after,
        pager=pager("/held", {}, place, len(rows), last),
    )


@router.post("/held/{held_id}/resubmit", **may("operator"))
def resubmit(call: Submit, held_id: HeldId, after: Position = 0) -> Response:
    """Resubmit a held message with the form's repairs.

    In place of the form's fields, `message` may hold the whole repair as JSON.
    """
    form = call.form

    def resubmit_and_show(work: UnitOfWork) -> Response:
        row = held.lock_still_held(work, held_id)
        if form["keep"]:
            held.discard(work, held_id, "Its values had been entered meanwhile.")
            return redirect(address("/held", after=after, done="discard"))
        message = read_json(form["message"]) if form["message"] else Repair(row).message_in(form)
        repair = validated(routes.Repair, {"message": message, "kind": form["kind"] or None})
        sent = repair.message
        if form["correct"]:
            sent = as_correction(sent or json.loads(row.message), entering.new_id(form))
        applied, results = held.resubmit(work, held_id, sent, repair.kind)
        check_resubmitted(work, str(applied.case_id), results, form)
        about = "\n".join(result.attribute for result in results[:_MOST_NAMED])
        return redirect(case_address(call.key, str(applied.case_id), done="resubmit", about=about))

    return call.act(resubmit_and_show, or_show=lambda: list_held(call, after))


@router.post("/held/{held_id}/discard", **may("operator"))
def discard(call: Submit, held_id: HeldId, after: Position = 0) -> Response:
    def discard_and_list(work: UnitOfWork) -> Response:
        barcodes.refuse_as_reason(work, call.form["reason"])
        held.discard(work, held_id, validated(Because, {"reason": call.form["reason"]}).reason)
        return redirect(address("/held", after=after, done="discard"))

    return call.act(discard_and_list, or_show=lambda: list_held(call, after))

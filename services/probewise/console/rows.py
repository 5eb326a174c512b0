"""The rows of a live list of orders, which must not move under a technician's hands.

A page names the rows that it shows in the header `Rows-Shown`. They keep their places, even if
their orders have ended, until the page leaves them out. Other orders are added after them.
"""

from collections.abc import Sequence

from fastapi import Request

from probewise.store.ids import split_order_id
from probewise.store.rows import OrderRow, OrderSearch
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import orders
from probewise.usecases.orders import OrderProgress


def rows_for(
    work: UnitOfWork, request: Request, wanted: Sequence[OrderRow], next_up: Sequence[OrderRow] = ()
) -> list[OrderProgress]:
    """List the worklist's rows, keeping those already shown in their places.

    `next_up` are the open orders of the case in hand. They go right after its other rows.
    """
    shown = _shown(work, request)
    listed = {row.id: row for row in shown}
    new = [row for row in next_up if row.id not in listed]
    if new:
        own = [place for place, row in enumerate(shown, 1) if row.case_id == new[0].case_id]
        place = max(own, default=0)
        listed = {row.id: row for row in [*shown[:place], *new, *shown[place:]]}
    listed |= {row.id: row for row in wanted}
    found, kept = orders.progress_of(work, list(listed.values())), {row.id for row in shown}
    return [each for each in found if each.is_open or each.order.id in kept]


def _shown(work: UnitOfWork, request: Request) -> list[OrderRow]:
    ids = request.headers.get("rows-shown", "").split()
    if form := getattr(request.state, "form", None):  # without scripts, a form names only itself
        ids.append(form["order_id"])
    keys = list(dict.fromkeys(filter(None, map(split_order_id, ids))))
    if not keys:
        return []
    found = orders.search(work, OrderSearch(statuses=(), keys=keys), limit=len(keys))
    return sorted(found, key=lambda row: keys.index((row.case_id, row.sequence)))

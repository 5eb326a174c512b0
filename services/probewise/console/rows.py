"""The rows of a live list of orders, which never move.

A page names the rows that it shows in the header `Rows-Shown`. They keep their places, also once
their orders have ended, until the page is loaded anew. Other orders are added after them.
"""

from collections.abc import Sequence
from typing import NamedTuple

from fastapi import Request

from probewise.store.ids import split_order_id
from probewise.store.rows import OrderRow, OrderSearch
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import held, orders
from probewise.usecases.orders import OrderProgress

MOST_ROWS = 150  # their ids must fit into a header


class Rows(NamedTuple):
    listed: list[OrderProgress]
    left_out: int  # for want of room
    with_held: set[str]  # the cases that have a held message


def rows_for(
    work: UnitOfWork, request: Request, wanted: Sequence[OrderRow], named: str = ""
) -> Rows:
    """List the rows that are shown, and then those `wanted` that need a result.

    The order `named` is listed even if it has ended.
    """
    shown = _in_turn(work, request.headers.get("rows-shown", "").split()[:MOST_ROWS])
    kept = {named, *(row.id for row in shown)}
    by_id = {row.id: row for row in [*shown, *wanted]}
    found = orders.progress_of(work, list(by_id.values()))
    rows = [each for each in found if each.is_open or each.is_given_up or each.order.id in kept]
    with_held = held.cases_with_held(work, {each.case.id for each in rows})
    return Rows(rows[:MOST_ROWS], len(rows[MOST_ROWS:]), with_held)


def _in_turn(work: UnitOfWork, ids: Sequence[str]) -> list[OrderRow]:
    keys = list(dict.fromkeys(filter(None, map(split_order_id, ids))))
    if not keys:
        return []
    found = orders.search(work, OrderSearch(statuses=(), keys=keys), limit=len(keys))
    return sorted(found, key=lambda row: keys.index((row.case_id, row.sequence)))

"""Reads a lab's answer to our orders, and ends the orders that it refuses.

A refusal's reason holds only codes, since the lab's own words may be about a person.
"""

import re
from collections.abc import Iterator, Sequence

from probewise.connectors.hl7.outgoing import control_id_of_order
from probewise.connectors.hl7.structure import OrderGroup
from probewise.connectors.hl7.syntax import Segment
from probewise.store.rows import OrderRow, OrderSearch
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import orders

_REFUSING = ("AE", "AR", "CE", "CR")  # table 0008
_PAGE = 1000


def refusal_in(group: OrderGroup) -> str | None:
    """Say why an order in a lab's answer will not be run, or return None if it may be."""
    mark = group.mark_of_cancellation or ("ORC-1 DE" if group.control == "DE" else None)
    return mark and f"The lab system answered with {mark}."


def refusal_by_code(segments: Sequence[Segment]) -> str | None:
    """Say why an acknowledgement refuses a whole message, or return None if it does not."""
    code = next((each.get(1).upper() for each in segments if each.name == "MSA"), "")
    if code not in _REFUSING:
        return None
    errors = (each.get(3) or each.get(1, 4) for each in segments if each.name == "ERR")
    number = next((each for each in errors if re.fullmatch(r"\d{3}", each)), None)
    return f"The lab system answered with MSA-1 {code}{f', error {number}' if number else ''}."


def order_acknowledged(
    work: UnitOfWork, segments: Sequence[Segment], problem: str | None
) -> OrderRow | None:
    """Find the open order whose message MSA-2 names.

    The control id is a digest, so the open orders are gone through.
    """
    named = next((each.get(2) for each in segments if each.name == "MSA"), "")
    if not re.fullmatch("[0-9a-f]{20}", named):
        return None
    return next((o for o in _open_orders(work, problem) if control_id_of_order(o) == named), None)


def _open_orders(work: UnitOfWork, problem: str | None) -> Iterator[OrderRow]:
    after = None
    while page := orders.search(work, OrderSearch(problem=problem), after=after, limit=_PAGE):
        yield from page
        after = page[-1].case_id, page[-1].sequence

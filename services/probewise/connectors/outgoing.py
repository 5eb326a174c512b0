"""Orders with what the connectors need to write them out."""

from collections.abc import Sequence
from dataclasses import dataclass

from probewise.store.rows import OrderRow
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import orders


@dataclass(frozen=True)
class CodedOrder:
    order: OrderRow
    code: str  # the test's code for other systems; it may be SYSTEM|CODE

    @property
    def reference(self) -> str:
        return self.order.reference or self.order.case_id


def with_codes(work: UnitOfWork, found: Sequence[OrderRow]) -> list[CodedOrder]:
    terms = orders.terms_by_case(work, found)
    return [CodedOrder(order, terms[order.case_id].code_of(order.test)) for order in found]


def coded_order(work: UnitOfWork, order_id: str) -> CodedOrder:
    return with_codes(work, [orders.get_order(work, order_id)])[0]

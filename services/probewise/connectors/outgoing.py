"""Orders with what the connectors need to write them out."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from probewise.api.call import Calling
from probewise.api.routes.orders import ListedOrder
from probewise.errors import NotFoundError
from probewise.store import cases, orders
from probewise.store.database import Record
from probewise.store.ids import split_order_id


@dataclass
class CodedOrder:
    order: ListedOrder
    code: str  # the test's code for other systems

    @property
    def reference(self) -> str:
        return self.order.reference or self.order.case_id


def coded(call: Calling, connection: Connection, rows: Sequence[Record]) -> list[CodedOrder]:
    terms = {
        target.id: call.services.catalog.problem(connection, target.problem, target.revision)
        for target in cases.targets_by_id(connection, {row.case_id for row in rows})
    }
    return [CodedOrder(ListedOrder.of(row), terms[row.case_id].code_of(row.test)) for row in rows]


def one_order(call: Calling, order_id: str) -> CodedOrder:
    key = split_order_id(order_id)
    with call.read() as connection:
        rows = (
            orders.worklist(
                connection,
                call.scope,
                statuses=(),
                case_id=key[0],
                after=(key[0], key[1] - 1),
                limit=1,
            )
            if key
            else []
        )
        if not key or not rows or rows[0].sequence != key[1]:
            raise NotFoundError("there is no such order", field="order_id")
        return coded(call, connection, rows)[0]

"""Finds the cases that a batch of messages name, in two queries."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection

from probewise.errors import InputError, NotFoundError
from probewise.intake.messages import Address
from probewise.intake.tickets import Ticket
from probewise.store import cases
from probewise.store.database import Record
from probewise.store.ids import as_case_id, split_order_id
from probewise.wording import listed, quoted


class Finder:
    def __init__(self, connection: Connection, messages: Sequence[Address]) -> None:
        ids = {id for message in messages if (id := as_case_id(_case_named(message) or ""))}
        references = {r for m in messages if not _case_named(m) for r in m.references}
        self._by_id = {row.id: row for row in cases.targets_by_id(connection, ids)}
        self._by_reference: dict[str, list[Record]] = defaultdict(list)
        for row in cases.targets_by_reference(connection, references):
            self._by_reference[row.reference].append(row)

    def find(self, message: Address, ticket: Ticket) -> Record:
        """The message's case, which is also noted on the ticket."""
        scope = ticket.sender.scope
        only = next(iter(scope)) if scope and len(scope) == 1 else None
        ticket.problem, ticket.reference = message.problem or only, message.reference
        if named := _case_named(message):
            found = [row] if (row := self._by_id.get(named.lower())) else []
        elif message.reference:
            found = [row for each in message.references for row in self._by_reference[each]]
            found = [row for row in found if message.problem in (None, row.problem)]
        else:
            raise InputError("name the case by case_id, order_id or reference", field="case_id")
        found = [row for row in found if scope is None or row.problem in scope]
        if len(found) > 1:
            matches = sorted(f"{row.reference} in {row.problem}" for row in found)
            raise InputError(f"more than one case matches: {listed(matches)}", field="problem")
        if not found and named:
            raise cases.missing(named)
        if not found:
            ticket.awaits = message.references
            raise NotFoundError(
                f"no case has the reference {quoted(message.reference)} yet", field="reference"
            )
        target = found[0]
        ticket.case_id, ticket.problem, ticket.reference = (
            target.id,
            target.problem,
            target.reference,
        )
        _check_agreement(message, target)
        return target


def _case_named(message: Address) -> str | None:
    order = split_order_id(message.order_id or "")
    return message.case_id or (order[0] if order else None)


def _check_agreement(message: Address, target: Record) -> None:
    """A message whose names point to different cases may be a mix-up of samples."""
    if message.problem not in (None, target.problem):
        raise InputError(f"is not that of case {target.id}", field="problem")
    if message.references and target.reference not in message.references:
        raise InputError(f"is not that of case {target.id}", field="reference")
    if message.order_id is not None:
        order = split_order_id(message.order_id)
        if order is None or order[0] != target.id or order[1] > target.sequence:
            raise InputError(f"is not an order of case {target.id}", field="order_id")

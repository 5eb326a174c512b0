"""Taking in the openings and the results of several senders in one transaction."""

from collections.abc import Sequence

from probewise.intake.addressed import AddressedResult
from probewise.intake.messages import Opening
from probewise.intake.pipeline import take_in_or_refuse
from probewise.intake.stages import Incoming, Receipt
from probewise.store.access import Caller
from probewise.store.unit_of_work import UnitOfWork

Message = Opening | AddressedResult


def take_in_for_each(work: UnitOfWork, sent: Sequence[tuple[Caller, Message]]) -> list[Receipt]:
    """Take in several senders' messages, each within its own sender's reach.

    Raises if any cannot be used.
    """
    return take_in_or_refuse(work, [Incoming(each.kind, each, sender) for sender, each in sent])

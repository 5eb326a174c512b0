"""Stores the openings and the results of many requests in one transaction."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from fastapi import Response

from probewise.api.idempotency import RequestId, respond_once
from probewise.bootstrap import Services
from probewise.intake.stages import Receipt
from probewise.store.access import ANONYMOUS, Caller
from probewise.store.connection import database
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases.messages import Message, take_in_for_each


class Posted(NamedTuple):
    sender: Caller
    message: Message
    id: RequestId | None
    respond: Callable[[Receipt], Response]


def commit_together(services: Services, posted: Sequence[Posted]) -> list[Response | Exception]:
    """Take in several requests in one transaction, and return a response or an error for each.

    A request that is refused, or fails, is found by halving, and takes no other with it.
    """
    keys = [each.id.key for each in posted if each.id]
    if len(set(keys)) == len(keys):
        try:
            answers = services.write(ANONYMOUS, lambda work: _take_in(work, posted))
        except Exception as error:
            if len(posted) == 1 or (database.is_outage(error) and not database.is_deadlock(error)):
                return [error] * len(posted)
        else:
            services.tasks.wake_workers()
            return list(answers)
    half = len(posted) // 2
    return commit_together(services, posted[:half]) + commit_together(services, posted[half:])


def _take_in(work: UnitOfWork, posted: Sequence[Posted]) -> list[Response]:
    def carry_out(positions: list[int]) -> list[Response]:
        new = [posted[position] for position in positions]
        receipts = take_in_for_each(work, [(each.sender, each.message) for each in new])
        return [each.respond(receipt) for each, receipt in zip(new, receipts, strict=True)]

    return respond_once(work, [each.id for each in posted], carry_out)

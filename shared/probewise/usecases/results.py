"""Posting results."""

from collections.abc import Sequence
from typing import Any

from probewise.cases.results.attempts import AnyResult
from probewise.config.caps import enforce
from probewise.intake.addressed import AddressedResult
from probewise.intake.coded import CodedResults
from probewise.intake.earlier import EarlierResults
from probewise.intake.pipeline import take_in, take_in_or_refuse
from probewise.intake.stages import Incoming, Receipt
from probewise.store.unit_of_work import UnitOfWork


def post_result(work: UnitOfWork, message: dict[str, Any]) -> Receipt:
    """Take in one result, and raise if it cannot be used."""
    return take_in_or_refuse(work, [Incoming(AddressedResult.kind, message, work.caller)])[0]


def post_results(work: UnitOfWork, messages: Sequence[Any]) -> list[Receipt]:
    """Take in a batch of results, and hold those that cannot be used."""
    enforce("max_batch_results", len(messages), "results in one batch", "items")
    return take_in(work, [Incoming(AddressedResult.kind, each, work.caller) for each in messages])


def post_coded_results(work: UnitOfWork, groups: Sequence[CodedResults]) -> list[Receipt]:
    """Take in the groups of results of one message from a connector."""
    messages = [Incoming(CodedResults.kind, each.body(), work.caller) for each in groups]
    return take_in(work, messages, as_one_input=True)


def final_results(work: UnitOfWork, case_id: str, attribute: str) -> list[AnyResult]:
    """List all the final results that were sent for an attribute, whether they count now or not."""
    sent = EarlierResults(work).in_turn(work.case(case_id).case.id)
    return [each for each in sent if (each.attribute, each.status) == (attribute, "final")]

"""Posting the true labels of many cases."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from probewise.cases.inputs import GivenLabel, Input, Outcome
from probewise.cases.prospects import is_in_shadow
from probewise.cases.state import Case
from probewise.config.caps import enforce
from probewise.errors import ProbewiseError
from probewise.intake import capacity
from probewise.intake.finder import CaseFinder
from probewise.intake.messages import Address, Message, Reference
from probewise.intake.stages import UNUSABLE
from probewise.store import cases, inbox
from probewise.store.inbox import NewInput
from probewise.store.rows import CaseHeader
from probewise.store.unit_of_work import UnitOfWork
from probewise.store.writes import WriteBatch
from probewise.terms.fields import Category, Name
from probewise.usecases.cases import contradiction
from probewise.wording import listed, validated


class OutcomeMessage(Message):
    """An outcome, which names its case by `case_id` or by `reference`.

    A reference may need `problem` too.
    """

    case_id: Name | None = None
    problem: Name | None = None
    reference: Reference | None = None
    label: Category | None = Field(None, description="The true label.")
    given_label: Category | None = Field(
        None, description="The label that today's practice gave. Only a case in shadow keeps it."
    )

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        if self.label is None and self.given_label is None:
            raise ValueError("label is missing")
        return self

    @property
    def address(self) -> Address:
        return Address(case_id=self.case_id, problem=self.problem, reference=self.reference)


class OutcomeReceipt(NamedTuple):
    status: Literal["accepted", "repeat", "refused"]
    case_id: str | None = None
    replaces: str | None = None  # the outcome that the case had before
    reason: str | None = None


class _Found(NamedTuple):
    case: CaseHeader
    label: str | None
    given_label: str | None


def post_outcomes(work: UnitOfWork, items: Sequence[Any]) -> list[OutcomeReceipt]:
    """Queue outcomes for their cases, and return a receipt for each.

    An item that cannot be used is refused with its reason, and the others go on.
    """
    enforce("max_batch_results", len(items), "outcomes in one batch", "items")
    found = _find_cases(work, items)
    labels: dict[CaseHeader, set[str]] = defaultdict(set)
    for each in found:
        if isinstance(each, _Found):
            labels[each.case].update(filter(None, [each.label]))
    states = cases.states_and_inputs(work.connection, [case.id for case in labels])
    outcomes, by_id = _latest_outcomes(states), {case.id: case for case, _ in states}
    given = _latest_given_labels(states)
    wanted = [(case, 1 + (case.id in given)) for case in labels]
    has_room = dict(zip(labels, capacity.reserve(work, wanted), strict=True))
    receipts, inputs = [], list[NewInput]()
    for each in found:
        if isinstance(each, ProbewiseError):
            receipts.append(OutcomeReceipt("refused", reason=str(each)))
            continue
        case, label, given_label = each
        news: list[Input] = []
        if label and label != outcomes[case.id]:
            news.append(Outcome(label=label))
        if given_label and given_label != given.get(case.id, given_label):
            news.append(GivenLabel(label=given_label))
        if len(labels[case]) > 1:
            reason = f"this case is given more than one outcome: {listed(sorted(labels[case]))}"
            receipts.append(OutcomeReceipt("refused", case.id, reason=reason))
        elif refusal := label and contradiction(by_id[case.id], label):
            receipts.append(OutcomeReceipt("refused", case.id, reason=refusal))
        elif not news:
            receipts.append(OutcomeReceipt("repeat", case.id))
        elif not has_room[case]:
            receipts.append(OutcomeReceipt("refused", case.id, reason=str(capacity.case_is_full())))
        else:
            replaces = outcomes[case.id] if isinstance(news[0], Outcome) else None
            receipts.append(OutcomeReceipt("accepted", case.id, replaces))
            inputs += (NewInput(case.id, case.problem, work.caller.actor, new) for new in news)
            outcomes[case.id] = label or outcomes[case.id]
            if given_label and case.id in given:
                given[case.id] = given_label
    for problem in {each.problem for each in inputs}:
        work.check_backlog(problem)
    with WriteBatch(work.connection) as batch:
        inbox.add(batch, inputs)
    return receipts


def _find_cases(work: UnitOfWork, items: Sequence[Any]) -> list[_Found | ProbewiseError]:
    messages = list(map(_parsed, items))
    finder = CaseFinder(work, [m.address for m in messages if isinstance(m, OutcomeMessage)])

    def find(message: OutcomeMessage) -> _Found | ProbewiseError:
        try:
            case = finder.find(message.address, work.caller)
            terms = work.terms(case.problem, case.revision)
            label, given = (
                None if (text := getattr(message, field)) is None else terms.label(text, field)
                for field in ("label", "given_label")
            )
            return _Found(case, label, given)
        except UNUSABLE as error:
            return error

    return [find(each) if isinstance(each, OutcomeMessage) else each for each in messages]


def _parsed(item: Any) -> OutcomeMessage | ProbewiseError:
    try:
        return validated(OutcomeMessage, item)
    except UNUSABLE as error:
        return error


def _latest_outcomes(states: list[tuple[Case, list[Input]]]) -> dict[str, str | None]:
    """Find each case's latest outcome, counting those that still wait for a worker."""
    return {
        case.id: [case.outcome, *(each.label for each in waiting if isinstance(each, Outcome))][-1]
        for case, waiting in states
    }


def _latest_given_labels(states: list[tuple[Case, list[Input]]]) -> dict[str, str | None]:
    """Do the same for the labels of today's practice, for the cases in shadow."""
    return {
        case.id: [case.given_label, *(w.label for w in waiting if isinstance(w, GivenLabel))][-1]
        for case, waiting in states
        if is_in_shadow(case, waiting)
    }

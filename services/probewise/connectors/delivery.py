"""Hands what a connector has read to intake, and says what became of each part."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from probewise.config.limits import enforce
from probewise.errors import InputError, NotFoundError
from probewise.intake.coded import CodedResults, Observation
from probewise.intake.desk import Desk
from probewise.intake.finder import Finder
from probewise.intake.tickets import Sender, Ticket
from probewise.learn.problem import Problem
from probewise.store import problems, repeats
from probewise.store.ids import digest, split_order_id
from probewise.wording import listed, validated


@dataclass
class Part:
    """Observations about one case: an OBR group, an Observation resource, a test record."""

    names: list[str]  # our order id, or what may be the case's reference, likeliest first
    observations: list[Observation]
    identity: Sequence[str] = ()  # the same for a second delivery; empty if there is no telling

    accepted: int = 0
    is_repeat: bool = False
    case_id: str | None = None
    skipped: list[str] = field(default_factory=list)  # codes that the problem does not use
    waiting: str | None = None  # held until its case opens
    errors: list[str] = field(default_factory=list)  # held for repair, or not stored at all


def deliver(desk: Desk, sender: Sender, parts: Sequence[Part], problem: str | None) -> None:
    """What one message brings for a case is one input, so that no decision falls between."""
    enforce("max_batch_results", len(parts), "groups of results in one message")
    terms = _terms_in_reach(desk, sender, problem)
    read = [(part, message) for part in parts if (message := _message(part, terms, problem))]
    named = [(part, message) for part, message in read if part.identity]
    identities = [
        (digest(*part.identity), digest(m.model_dump_json(exclude={"problem"})))
        for part, m in named
    ]
    for (part, _), novelty in zip(
        named, repeats.register(desk.connection, identities), strict=True
    ):
        part.is_repeat = novelty == "repeat"
        part.errors += ["this id was used before, for other content"] * (novelty == "conflict")

    finder = Finder(desk.connection, [message for _, message in read])
    to_hold: list[Ticket] = []
    by_case: dict[str, list[tuple[Part, list[Observation]]]] = defaultdict(list)
    for part, message in read:
        ticket = Ticket(CodedResults.kind, None, sender)
        try:
            if part.errors:
                raise InputError(part.errors.pop())
            target = finder.find(message, ticket)
        except (InputError, NotFoundError) as error:
            ticket.fail(error)
            part.waiting = str(error) if ticket.awaits else None
            part.errors += [] if ticket.awaits else [str(error)]
        else:
            own = desk.catalog.problem(desk.connection, target.problem, target.revision)
            usable, message.observations = _sorted_out(part, message.observations, own)
            part.case_id, part.accepted = target.id, len(usable)
            by_case[target.id] += [(part, usable)] * (bool(usable) and not part.is_repeat)
            if message.observations:
                ticket.fail(InputError("; ".join(part.errors)))
        if ticket.error and not part.is_repeat:
            ticket.message = _as_sent(message)
            to_hold.append(ticket)
    for case_id, each in by_case.items():
        whole = CodedResults(
            case_id=case_id, observations=[o for _, usable in each for o in usable]
        )
        ticket = Ticket(CodedResults.kind, _as_sent(whole), sender)
        desk.take([ticket])
        to_hold.append(ticket)
        for part, _ in each if ticket.error else ():
            part.accepted, part.errors = 0, [*part.errors, str(ticket.error)]
    desk.hold(to_hold)


def _as_sent(message: CodedResults) -> object:
    return message.model_dump(mode="json", exclude_defaults=True)


def _terms_in_reach(desk: Desk, sender: Sender, name: str | None) -> list[Problem]:
    connection = desk.connection
    reached = (
        [problems.named(connection, name, sender.scope)]
        if name
        else problems.listing(connection, sender.scope)
    )
    return [
        desk.catalog.problem(connection, problem.name, model.revision)
        for problem in reached
        for model in problems.models_of(connection, problem.name)
    ]


def _message(part: Part, terms: list[Problem], problem: str | None) -> CodedResults | None:
    """Only what some problem uses is kept, even to be held: the rest may be about the person."""
    kept = []
    for observation in part.observations:
        if any(observation.attribute(each) for each in terms):
            kept.append(observation)
        else:
            part.skipped.append(next(iter(observation.codes), ""))
    if not kept:
        return None
    order_id = next((name.lower() for name in part.names if split_order_id(name)), None)
    references = list(
        dict.fromkeys(name for name in part.names if name and not split_order_id(name))
    )
    # Beside our own order id, the other names may be the sender's and mean nothing here.
    address = (
        {"order_id": order_id}
        if order_id
        else {"reference": next(iter(references), None), "other_references": references[1:]}
    )
    for observation in kept:
        observation.order_id = order_id
    try:
        return validated(CodedResults, {"problem": problem, **address, "observations": kept})
    except InputError as error:
        part.errors.append(str(error))
        return None


def _sorted_out(
    part: Part, observations: list[Observation], problem: Problem
) -> tuple[list[Observation], list[Observation]]:
    """Those that can be used, and those that cannot."""
    usable, unusable = [], []
    for observation in observations:
        name = observation.attribute(problem)
        try:
            if name is None:
                part.skipped.append(observation.codes[0])
            else:
                observation.result(problem, name)
                usable.append(observation)
        except InputError as error:
            part.errors.append(str(error).removeprefix("values."))
            unusable.append(observation)
    return usable, unusable


def skipped_note(parts: Sequence[Part]) -> str | None:
    codes = list(dict.fromkeys(code for part in parts for code in part.skipped))
    return f"skipped codes that the problem does not use: {listed(codes, 50)}" if codes else None

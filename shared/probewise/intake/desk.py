"""Takes messages into the inbox, or holds them with the reason, inside the caller's transaction."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from sqlalchemy import Connection

from probewise.cases import inputs
from probewise.cases.events import instant
from probewise.cases.state import Case
from probewise.config.limits import enforce
from probewise.errors import ConflictError, InputError, NotFoundError
from probewise.intake.coded import CodedResults
from probewise.intake.documents import storable
from probewise.intake.finder import Finder
from probewise.intake.messages import Address, AddressedResult, Opening
from probewise.intake.tickets import Sender, Ticket
from probewise.learn.problem import Problem
from probewise.store import cases, held, inbox, problems, repeats
from probewise.store.catalog import Catalog
from probewise.store.database import Record
from probewise.store.ids import digest, new_case_id
from probewise.wording import quoted, validated

SHAPES: dict[str, type[Address]] = {
    AddressedResult.kind: AddressedResult,
    CodedResults.kind: CodedResults,
}
"""The shape of a message with results, by its kind."""


@dataclass
class Desk:
    connection: Connection
    catalog: Catalog
    hold_seconds: float
    admit: Callable[[Connection, str], None] = lambda connection, problem: None  # may refuse

    def open(self, message: Opening, sender: Sender) -> Case:
        """Create a case. If this raises, nothing has been written."""
        connection = self.connection
        active = problems.named(connection, message.problem, sender.scope)
        self.admit(connection, active.name)
        problem = self.catalog.problem(connection, active.name, active.revision)
        given = inputs.Open(results=message.results(problem))
        case = Case(new_case_id(), active.name, message.reference, active.active_model)
        if message.supersedes is not None:
            given.supersedes = self._superseded(message.supersedes, case)
        if case.reference is not None:
            self._take_reference(case, given.supersedes)
            for row in held.waiting_for(
                connection, case.problem, case.reference, self.hold_seconds
            ):
                given.early += self._early(row, case, problem)
        cases.create(connection, case)
        added: list[tuple[str, inputs.Input]] = [(case.id, given)]
        if given.supersedes:
            added.append((given.supersedes, inputs.Supersede(by=case.id)))
        inbox.add(connection, [(id, case.problem, sender.actor, each) for id, each in added])
        return case

    def take(self, tickets: Sequence[Ticket]) -> None:
        """Accept what is sound, in order, and mark the rest. `hold` or raise what is marked."""
        sound = [ticket for ticket in tickets if ticket.status == "accepted"]
        for opens, run in groupby(sound, key=lambda ticket: ticket.kind == Opening.kind):
            if opens:
                for ticket in run:
                    self._take_opening(ticket)
            else:
                self._take_results(list(run))

    def accept(self, ticket: Ticket) -> None:
        """Take one message in, or raise why not."""
        self.take([ticket])
        if ticket.error:
            raise ticket.error

    def hold(self, tickets: Sequence[Ticket]) -> None:
        failed = [ticket for ticket in tickets if ticket.status == "held"]
        rows = [
            held.Held(
                kind=ticket.kind,
                message=message_text(ticket.message),
                reason=storable(str(ticket.error)),
                actor=ticket.sender.actor,
                scope=ticket.sender.scope,
                problem=ticket.problem,
                reference=ticket.reference,
                case_id=ticket.case_id,
                awaits=ticket.awaits,
            )
            for ticket in failed
        ]
        for ticket, id in zip(failed, held.add(self.connection, rows), strict=True):
            ticket.held_id = id

    def retry(self, row: Record, ticket: Ticket) -> None:
        """Take a held message in again, as `ticket`, and note on it how that went."""
        self.take([ticket])
        if ticket.error is None:
            held.settle(
                self.connection, row.id, "applied", case_id=ticket.case_id, problem=ticket.problem
            )
        else:
            held.settle(self.connection, row.id, "held", reason=storable(str(ticket.error)))

    def apply_matched(self) -> None:
        for row in held.matched_since(self.connection, self.hold_seconds):
            self.retry(row, Ticket(row.kind, json.loads(row.message), Sender(row.actor, row.scope)))

    def _take_opening(self, ticket: Ticket) -> None:
        try:
            message = validated(Opening, ticket.message)
            ticket.problem, ticket.reference = message.problem, message.reference
            ticket.case_id = self.open(message, ticket.sender).id
        except (InputError, NotFoundError, ConflictError) as error:
            ticket.fail(error)
            ticket.case_id = error.facts.get("case_id")  # type: ignore[assignment]

    def _take_results(self, tickets: list[Ticket]) -> None:
        addressed: list[tuple[Ticket, Address]] = []
        for ticket in tickets:
            try:
                addressed.append((ticket, validated(SHAPES[ticket.kind], ticket.message)))
            except InputError as error:
                ticket.fail(error)
        finder = Finder(self.connection, [message for _, message in addressed])
        named: list[tuple[Ticket, tuple[str, str]]] = []
        for ticket, message in addressed:
            try:
                target = finder.find(message, ticket)
                self.admit(self.connection, target.problem)
                problem = self.catalog.problem(self.connection, target.problem, target.revision)
                ticket.results = message.results(problem)
                enforce(
                    "max_case_events", target.sequence + len(ticket.results), "events in the case"
                )
            except (InputError, NotFoundError) as error:
                ticket.fail(error)
                continue
            if message.id is not None:
                named.append((ticket, _identity(target.id, message.id, ticket.results)))
        self.mark_repeats(named)
        inbox.add(
            self.connection,
            [
                (t.case_id, t.problem, t.sender.actor, inputs.Results(results=t.results))
                for t in tickets
                if t.status == "accepted" and t.results and t.case_id and t.problem
            ],
        )

    def mark_repeats(self, named: Sequence[tuple[Ticket, tuple[str, str]]]) -> None:
        """Mark the tickets whose (key, content) digests have been seen before."""
        novelties = repeats.register(self.connection, [identity for _, identity in named])
        for (ticket, _), novelty in zip(named, novelties, strict=True):
            if novelty == "repeat":
                ticket.status, ticket.error = "repeat", None
            elif novelty == "conflict":
                ticket.fail(ConflictError("was used before, for other content", field="id"))

    def _superseded(self, case_id: str, case: Case) -> str:
        try:
            return cases.get(self.connection, case_id, [case.problem]).case.id
        except NotFoundError as error:
            raise NotFoundError(f"{error.message} in this problem", field="supersedes") from None

    def _take_reference(self, case: Case, supersedes: str | None) -> None:
        holder = cases.reserve_reference(self.connection, case)
        if holder == case.id:
            return
        if holder != supersedes and not self.is_cancelled(holder):
            raise ConflictError(
                f"case {holder} has the reference {quoted(case.reference)}; name it in supersedes "
                "to rework it",
                field="reference",
                case_id=holder,
            )
        cases.pass_reference(self.connection, case)

    def is_cancelled(self, case_id: str) -> bool:
        """Also if the cancellation is still in the inbox, which is read first for that reason."""
        waiting = [
            json.loads(row.input)["kind"] for row in inbox.inputs_of(self.connection, [case_id])
        ]
        return "cancel" in waiting or cases.get(self.connection, case_id).case.status == "cancelled"

    def _early(self, row: Record, case: Case, problem: Problem) -> list[inputs.Early]:
        """A held message as part of its case's opening, if it can be used now."""
        about = {"case_id": case.id, "problem": case.problem}
        ticket = Ticket(row.kind, row.message, Sender(row.actor))
        try:
            message = validated(SHAPES[row.kind], json.loads(row.message))
            ticket.results = message.results(problem)
            if message.id is not None:
                self.mark_repeats([(ticket, _identity(case.id, message.id, ticket.results))])
        except InputError as error:
            ticket.fail(error)
        if ticket.error:
            held.settle(
                self.connection, row.id, "held", reason=storable(str(ticket.error)), **about
            )
            return []
        held.settle(self.connection, row.id, "applied", **about)
        early = inputs.Early(
            actor=row.actor, received_at=instant(row.received_at), results=ticket.results
        )
        return [early] if ticket.status == "accepted" else []


def message_text(message: Any) -> str:
    return storable(message if isinstance(message, bytes) else json.dumps(message))


def _identity(case_id: str, message_id: str, results: list[inputs.Result]) -> tuple[str, str]:
    content = sorted(result.model_dump_json(exclude={"original"}) for result in results)
    return digest("result", case_id, message_id), digest(*content)

"""What was last said of a case's values, its label and its outcome, and who said it.

A person's form may be older than that. Whoever acts on one locks the case and looks here first.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from probewise.cases import events as changes
from probewise.cases import inputs
from probewise.cases.history.chain import Change, instant
from probewise.cases.history.story import value_text
from probewise.store import histories, inbox
from probewise.store.connection import database
from probewise.store.ids import digest
from probewise.store.unit_of_work import UnitOfWork

_KINDS = changes.ResultRecorded, changes.Labelled, changes.Referred, changes.OutcomeRecorded


class Entry(NamedTuple):
    text: str
    actor: str
    time: str
    reason: str | None = None


def stamp_of(entry: Entry | None) -> str:
    """Compute a stamp that tells one entry from another.

    It is the same before and after a worker has handled the entry.
    """
    return digest(entry.text, entry.actor, entry.reason or "") if entry else "none"


@dataclass
class Entries:
    values: dict[str, Entry] = field(default_factory=dict)
    label: Entry | None = None
    outcome: Entry | None = None
    results: list[tuple[str, Entry]] = field(default_factory=list)  # all of them, in turn


def latest(work: UnitOfWork, case_id: str) -> Entries:
    """Return a case's latest entries, counting the inputs that wait for a worker."""
    entries = Entries()
    for said, actor, time in _in_turn(work, work.case(case_id).case.id):
        match said:
            case changes.ResultRecorded() | inputs.Result() if said.status != "preliminary":
                text = "withdrawn" if said.status == "withdrawn" else value_text(said.value)
                entries.values[said.attribute] = Entry(text, actor, time, said.reason)
                entries.results.append((said.attribute, entries.values[said.attribute]))
            case changes.Labelled() | inputs.Label():
                entries.label = Entry(said.label, actor, time, said.reason)
            case changes.Referred():
                entries.label = Entry("referred", actor, time, said.reason)
            case changes.OutcomeRecorded() | inputs.Outcome():
                entries.outcome = Entry(said.label, actor, time) if said.label else None
    return entries


def lock(work: UnitOfWork, case_id: str) -> Entries:
    """Lock a case, and return its latest entries.

    Until this unit of work ends, others who call this for the case wait.
    """
    database.lock_for_cases(work.connection, [work.case(case_id).case.id])
    return latest(work, case_id)


def _in_turn(
    work: UnitOfWork, case_id: str
) -> Iterator[tuple[Change | inputs.Input | inputs.Result, str, str]]:
    # The inbox is read first, so that an input which a worker takes meanwhile is not missed.
    waiting = inbox.inputs_of(work.connection, [case_id])
    for event in histories.of_kinds(work, case_id, _KINDS):
        yield event.data, event.actor, event.time
    for row in waiting:
        given = inputs.INPUT.validate_json(row.input)
        for said in given.results if isinstance(given, inputs.Results) else [given]:
            yield said, row.actor, instant(row.received_at)

"""A bundle's `events.csv`, which follows from its events byte for byte."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from probewise.audit.earlier_releases import describe_as_first_release
from probewise.audit.models import Models
from probewise.audit.record import UNREADABLE
from probewise.cases.events import CaseOpened, Charged
from probewise.cases.history.chain import Event
from probewise.cases.history.story import describe
from probewise.errors import ConflictError
from probewise.tables.spreadsheet import csv_lines

_HEADER = ["case_id", "problem", "reference", "sequence", "time", "actor", "type"]
_HEADER += ["what", "amount", "data", "hash"]


def csv_content(
    bodies: Iterable[str], models: Models, *, as_first_release: bool = False
) -> Iterator[bytes]:
    events = models.with_derived(map(Event.from_body, bodies))
    return (part.encode() for part in csv_lines(_rows(events, as_first_release)))


def first_wrong_line(path: Path, content: Iterable[bytes]) -> int | None:
    """Find the first line that differs from the `content` that an export writes, or None."""
    line = 1
    with path.open("rb") as file:
        try:
            for expected in content:
                if (found := file.read(len(expected))) != expected:
                    pairs = zip(expected.split(b"\n"), found.split(b"\n"), strict=False)
                    return line + next((n for n, (a, b) in enumerate(pairs) if a != b), 0)
                line += expected.count(b"\n")
        except (*UNREADABLE, ConflictError):
            return line
        return line if file.read(1) else None


def _rows(events: Iterable[Event], as_first_release: bool) -> Iterator[list[Any]]:
    yield _HEADER
    problem = reference = None
    for event in events:
        change, data = event.data, event.document()["data"]
        if isinstance(change, CaseOpened):
            problem, reference = change.problem, change.reference
        amount = float(change.amount) if isinstance(change, Charged) else None
        what = describe_as_first_release(event.type, data) if as_first_release else describe(change)
        about = [event.case_id, problem, reference, event.sequence, event.time, event.actor]
        yield [*about, event.type, what, amount, json.dumps(data, ensure_ascii=False), event.hash]

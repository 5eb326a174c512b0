"""The database as a source for an audit. The connection must hold one snapshot."""

from collections.abc import Iterator
from heapq import merge
from itertools import groupby
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection

from probewise.audit.checkpoints import leaf
from probewise.audit.record import Dossier, Seal
from probewise.store import problems, scans, seals
from probewise.store.scans import Selection


class DatabaseSource:
    def __init__(self, connection: Connection, selection: Selection | None = None) -> None:
        self._connection, self.selection = connection, selection or Selection()
        self.is_whole = self.selection == Selection()

    def event_count(self) -> int:
        return scans.count_events(self._connection, self.selection)

    def dossiers(self) -> Iterator[Dossier]:
        streams = [scans.by_case(self._connection, name, self.selection) for name in scans.BY_CASE]
        for case_id, found in groupby(merge(*streams, key=itemgetter(0)), key=itemgetter(0)):
            rows: dict[str, list[Any]] = {name: [] for name in scans.BY_CASE}
            for _, name, row in found:
                rows[name].append(row)
            sealed = [Seal(r.sequence, r.hash, r.checkpoint, r.position) for r in rows["leaves"]]
            marked = [Seal(r.sequence, r.hash) for r in rows["unsealed"]]
            yield Dossier(case_id, [row.body for row in rows["events"]], sealed + marked, rows)

    def checkpoints(self) -> Iterator[str]:
        number = 0
        while page := seals.checkpoints_after(self._connection, number, 1000):
            yield from (row.signed for row in page)
            number = page[-1].number

    def leaves(self, checkpoint: int) -> list[bytes]:
        return [leaf(*row) for row in seals.leaves_of(self._connection, checkpoint)]

    def revisions(self) -> Iterator[tuple[str, int, str]]:
        return (
            (r.problem, r.revision, r.definition) for r in scans.all_revisions(self._connection)
        )

    def model_versions(self) -> list[tuple[str, int]]:
        return scans.model_versions(self._connection)

    def model_file(self, problem: str, version: int) -> bytes:
        return problems.model_file(self._connection, problem, version)

    def damage(self) -> Iterator[str]:
        return iter(())

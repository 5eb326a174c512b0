"""The database as a source for an audit. The connection must hold one snapshot."""

from collections.abc import Iterator
from itertools import takewhile

from sqlalchemy import Connection

from probewise.audit.record import Seal, StoredChain
from probewise.audit.sealing.checkpoints import leaf
from probewise.store import problems, scans, seals
from probewise.store.scans import ChainFilter


class DatabaseSource:
    def __init__(self, connection: Connection, selection: ChainFilter | None = None) -> None:
        self.connection, self.selection = connection, selection or ChainFilter()
        self.is_whole = self.selection == ChainFilter()

    def event_count(self) -> int:
        return scans.count_events(self.connection, self.selection)

    def chains(self, *, derived: bool = False) -> Iterator[StoredChain]:
        for rows in scans.chains(self.connection, self.selection, derived=derived):
            sealed = [Seal(*each) for each in rows.leaves]
            marked = [Seal(*each) for each in rows.unsealed]
            yield StoredChain(
                rows.case_id, [row.body for row in rows.events], sealed + marked, rows
            )

    def checkpoints(self) -> Iterator[tuple[int, str]]:
        number = -(2**63)
        while page := seals.checkpoints_after(self.connection, number, 1000):
            yield from page
            number = page[-1].number

    def leaves(self, checkpoint: int) -> list[bytes]:
        """Return a checkpoint's leaves, up to the first that is out of place."""
        heads = seals.leaves_of(self.connection, checkpoint)
        return [leaf(*heads[at]) for at in takewhile(heads.__contains__, range(len(heads)))]

    def revisions(self) -> Iterator[tuple[str, int, str]]:
        return ((r.problem, r.revision, r.definition) for r in scans.all_revisions(self.connection))

    def model_versions(self) -> list[tuple[str, int]]:
        return scans.model_versions(self.connection)

    def model_file(self, problem: str, version: int) -> bytes:
        return problems.model_file(self.connection, problem, version)

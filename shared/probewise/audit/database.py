"""The database as a source for an audit. The connection must hold one snapshot."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, takewhile

from sqlalchemy import Connection

from probewise.audit.record import UNREADABLE, Seal, StoredChain
from probewise.audit.sealing.checkpoints import leaf
from probewise.cases.state import Case
from probewise.store import problems, scans, seals
from probewise.store.archive_files import ArchiveFiles
from probewise.store.connection import database
from probewise.store.scans import ChainFilter, ChainRows

_READ_TOGETHER = 200  # chains
_PATIENCE = 60  # seconds


class DatabaseSource:
    """The database's histories, with those that it has moved to the archive."""

    def __init__(
        self,
        connection: Connection,
        selection: ChainFilter | None = None,
        archive: ArchiveFiles | None = None,
    ) -> None:
        self.connection, self.selection = connection, selection or ChainFilter()
        self.archive = archive or ArchiveFiles(None)
        self.is_whole = self.selection == ChainFilter()

    def event_count(self) -> int:
        return scans.count_events(self.connection, self.selection)

    def chains(self, *, derived: bool = False) -> Iterator[StoredChain]:
        found = map(_chain_of, scans.chains(self.connection, self.selection, derived=derived))
        for first in found:
            if not first.archived:
                yield first
                continue
            some = [first, *islice(found, _READ_TOGETHER)]
            self._read_archived(some)
            yield from some

    def checkpoints(self) -> Iterator[tuple[int, str]]:
        since = self.selection.sealed_after
        number = -(2**63) if since is None else since - 1
        while page := seals.checkpoints_after(self.connection, number, 1000):
            yield from page
            number = page[-1].number

    def checkpoint(self, number: int) -> str | None:
        return seals.checkpoint(self.connection, number)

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

    def opener(self) -> Callable[[], "DatabaseSource"]:
        url = self.connection.engine.url.render_as_string(hide_password=False)
        snapshot = database.share_snapshot(self.connection)
        return partial(_opened, url, snapshot, self.selection, self.archive)

    def _read_archived(self, chains: Sequence[StoredChain]) -> None:
        found = self.archive.histories([c.archived for c in chains if c.archived], _PATIENCE)
        for chain in chains:
            if chain.archived and chain.bodies:
                chain.unread = "it is archived, and yet has events in the database"
            elif chain.archived and isinstance(lines := found[chain.archived], list):
                chain.bodies = lines
            elif chain.archived:
                chain.unread = str(found[chain.archived])


def _chain_of(rows: ChainRows) -> StoredChain:
    sealed = [Seal(*each) for each in rows.leaves] + [Seal(*each) for each in rows.unsealed]
    chain = StoredChain(rows.case_id, [row.body for row in rows.events], sealed, rows)
    with suppress(*UNREADABLE):  # then its history is missing, which its seals show
        place = Case.from_json(rows.summaries[0]).archived if rows.summaries else None
        if place and place.start >= 0 and place.length > 0 and isinstance(place.bundle, str):
            chain.archived = place
    return chain


def _opened(
    url: str, snapshot: str, selection: ChainFilter, archive: ArchiveFiles
) -> DatabaseSource:
    connection = database.connect(url, pool_size=1).connect()
    database.hold_snapshot(connection, snapshot)
    return DatabaseSource(connection, selection, archive)

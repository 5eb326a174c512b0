"""Moves finished cases from the database into the archive's bundles, and back.

A part's events are deleted only after its bundle has been verified, stored and read back, and in
the one transaction that records the bundle. So an interruption leaves at most an unused bundle.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from itertools import accumulate, groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Protocol, TypeVar

from probewise.audit.bundles.bundle import BundleSource, sha256_of
from probewise.audit.bundles.export import write_bundle
from probewise.audit.database import DatabaseSource
from probewise.audit.sealing.sealer import REFUSALS
from probewise.audit.verifying.verify import Verification
from probewise.cases.administration import CasesArchived, SigningKeyChanged, StoreRestored
from probewise.cases.archived import case_of, summary_of
from probewise.cases.history.chain import ADMINISTRATION, Event
from probewise.cases.state import Archived, Case
from probewise.errors import ConflictError
from probewise.progress import Progress, between
from probewise.store import archived, events, workers
from probewise.store.archive_files import EVENTS, MANIFEST, ArchiveFiles, bundle_name
from probewise.store.rows import CaseChoice
from probewise.store.scans import ChainFilter
from probewise.store.unit_of_work import UnitOfWork

_Answer = TypeVar("_Answer")
_MOST_CASES, _MOST_EVENTS = 5000, 50_000  # in one bundle
_BROUGHT_BACK_TOGETHER = 50


class Job(Protocol):
    """The job that does the moving, through which the database is reached."""

    def snapshot(self) -> AbstractContextManager[UnitOfWork]: ...

    def write(self, action: Callable[[UnitOfWork], _Answer]) -> _Answer: ...

    def add_to_result(self, work: UnitOfWork, **amounts: int) -> None:
        """Add to the figures of what has been done, in the transaction that does it."""


class _Part(NamedTuple):
    record: CasesArchived
    summaries: list[Case]


def archive(job: Job, choice: CaseChoice, progress: Progress) -> int:
    """Archive the chosen cases that are at rest, and return how many others stay."""
    with job.snapshot() as work:
        files = ArchiveFiles(work.settings.archive_url)
        _require_the_same_archive(work, files)
        total = archived.count(work.connection, choice, is_archived=False)
    after, done = ADMINISTRATION, 0
    while True:
        with TemporaryDirectory() as temporary:
            folder = Path(temporary, "bundle")
            with job.snapshot() as work:
                _require_sealing(work)
                if not (case_ids := _next_cases(work, choice, after)):
                    return archived.count(work.connection, choice, is_archived=False)
                shares = (min(count / max(total, 1), 1) for count in (done, done + len(case_ids)))
                part = _write_part(work, case_ids, folder, between(progress, *shares))
            files.store(part.record.bundle, folder)
        job.write(partial(_record_and_delete, job, part))
        after, done = case_ids[-1], done + len(case_ids)


def bring_back(job: Job, choice: CaseChoice, progress: Progress) -> None:
    """Store the chosen cases in the database again."""
    with job.snapshot() as work:
        total = archived.count(work.connection, choice, is_archived=True)
    after, done = ADMINISTRATION, 0
    while True:
        with job.snapshot() as work:
            case_ids = archived.ids(work.connection, choice, after, _BROUGHT_BACK_TOGETHER)
            if not case_ids:
                return
            whole, failures = archived.whole_cases(
                work.connection, work.settings, work.terms, case_ids
            )
        for failure in failures.values():
            raise failure
        job.write(partial(_store_again, job, whole))
        after, done = case_ids[-1], done + len(case_ids)
        progress(min(done / max(total, 1), 1))


def _store_again(job: Job, whole: Sequence[tuple[Case, list[Event]]], work: UnitOfWork) -> None:
    job.add_to_result(work, cases=archived.bring_back(work.connection, whole))


def _require_the_same_archive(work: UnitOfWork, files: ArchiveFiles) -> None:
    """Refuse to go on in another place than the earlier bundles', as a wrong setting would."""
    files.require()
    for earlier in reversed(events.administrative(work.connection, CasesArchived)):
        if archived.is_in_use(work.connection, earlier.bundle):
            files.manifest(earlier.bundle)
            return


def _require_sealing(work: UnitOfWork) -> None:
    """Leave a store as it is while the workers doubt it, since it may be evidence."""
    for reason in workers.refusals(work.connection, work.settings.stall_seconds):
        raise ConflictError(
            f"nothing is archived while a worker refuses to seal: {REFUSALS[reason]}"
        )


def _next_cases(work: UnitOfWork, choice: CaseChoice, after: str) -> list[str]:
    found = archived.at_rest(work.connection, choice, after, _MOST_CASES)
    before_each = accumulate((size for _, size in found), initial=0)
    return [id for (id, _), size in zip(found, before_each, strict=False) if size < _MOST_EVENTS]


def _write_part(work: UnitOfWork, case_ids: list[str], folder: Path, progress: Progress) -> _Part:
    source = DatabaseSource(work.connection, ChainFilter(case_ids))
    write_bundle(source, folder, between(progress, 0, 0.2), with_csv=False, sealed_only=True)
    check = Verification(BundleSource(folder), _signing_keys(work, folder))
    for finding in check.findings(between(progress, 0.2, 0.8)):
        raise _unsound(finding)
    rows = {case.id: case for case in archived.states(work.connection, case_ids)}
    sha256 = sha256_of(folder / MANIFEST)
    name = bundle_name(rows[case_ids[0]].opened_at[:10], sha256)
    summaries = []
    for history, start, length in _histories_in(folder / EVENTS):
        case = case_of(history, work.terms)
        if rows.pop(case.id, None) != case:
            raise _unsound(f"the row of case {case.id} disagrees with its events")
        summaries.append(summary_of(case, history, Archived(name, start, length)))
    for case_id in rows:
        raise _unsound(f"case {case_id} has no history")
    return _Part(CasesArchived(bundle=name, sha256=sha256, cases=len(summaries)), summaries)


def _signing_keys(work: UnitOfWork, folder: Path) -> set[str]:
    """Collect the keys that the store names. Whether to trust them is for an auditor to say."""
    keys = {json.loads(text)["public_key"] for _, text in BundleSource(folder).checkpoints()}
    keys |= {each.public_key for each in events.administrative(work.connection, SigningKeyChanged)}
    return keys | {e.public_key for e in events.administrative(work.connection, StoreRestored)}


def _histories_in(path: Path) -> Iterator[tuple[list[Event], int, int]]:
    """Yield each case's events from a verified bundle, with their offset and length in bytes."""
    with path.open("rb") as file:
        lines, start = ((Event.from_body(line[:-1].decode()), len(line)) for line in file), 0
        for case_id, of_case in groupby(lines, key=lambda each: each[0].case_id):
            history, lengths = zip(*of_case, strict=True)
            if case_id != ADMINISTRATION:
                yield [*history], start, sum(lengths)
            start += sum(lengths)


def _record_and_delete(job: Job, part: _Part, work: UnitOfWork) -> None:
    """Record a stored bundle, and delete its cases' events. One that has changed since stays."""
    if count := archived.replace_with_summaries(work.connection, part.summaries):
        work.record(replace(part.record, cases=count))
        archived.delete_events(work.connection, part.record.bundle)
        job.add_to_result(work, cases=count, bundles=1)


def _unsound(finding: str) -> ConflictError:
    return ConflictError(
        f"archiving has stopped, since the store fails its check ({finding}); run `probewise "
        "audit verify`"
    )

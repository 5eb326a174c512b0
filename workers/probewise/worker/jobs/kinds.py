"""The work of each kind of job."""

from collections.abc import Iterator
from pathlib import Path
from shutil import make_archive
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

from probewise.audit import archiving
from probewise.audit.bundles.export import wait_for_seals, write_bundle
from probewise.audit.database import DatabaseSource
from probewise.config.caps import enforce
from probewise.progress import between, unreported
from probewise.store import job_files, totals
from probewise.store.archive_files import ArchiveFiles
from probewise.store.rows import CaseChoice
from probewise.store.scans import ChainFilter
from probewise.tables.spreadsheet import csv_lines
from probewise.usecases import job_requests as asked
from probewise.usecases import learning, reports, watching
from probewise.usecases.monitoring import sealing_refusals
from probewise.worker.jobs import retraining
from probewise.worker.jobs.attempt import Attempt

_SECONDS_FOR_SEALS = 60


def carry_out(attempt: Attempt) -> Any:
    """Do a job's work, and return its result."""
    match request := asked.REQUESTS.validate_json(attempt.job.request):
        case asked.Compare(problem=name, version=version):
            old, found = learning.compare_models(
                attempt.read, name, version, request.against, keep_terms=request.keep_terms
            )
            return {**dict(found), "old_version": old, "new_version": version}
        case asked.ReportShadow(problem=name, version=version):
            return watching.shadow_report(attempt.read, name, version, request.rehearsal)
        case asked.ReportRollOut(problem=name, version=version):
            return watching.roll_out_report(attempt.read, name, version)
        case asked.Retrain():
            return retraining.retrain(attempt, request)
        case asked.ScoreFold():
            return retraining.score_fold(attempt, request)
        case asked.ExportTable():
            return _export_table(attempt, request)
        case asked.ExportBundle():
            return _export_bundle(attempt, request)
        case asked.Archive():
            return _archive(attempt, request)
        case asked.BringBack():
            return _bring_back(attempt, request)


def _export_table(attempt: Attempt, request: asked.ExportTable) -> dict[str, int]:
    with attempt.read() as work:
        opened = totals.read(work.connection, work.caller.scope)["cases_opened"]
    most, rows = max(int(opened.get((request.problem,), 0)), 1), -1
    table = reports.training_table(
        attempt.read,
        request.problem,
        fully_tested=request.fully_tested,
        with_outcome=request.with_outcome,
    )

    def counted() -> Iterator[list[Any]]:
        nonlocal rows
        for rows, row in enumerate(table):
            attempt.progress(rows / most)
            yield row

    with TemporaryFile() as file:
        for line in csv_lines(counted()):
            file.write(line.encode())
            enforce("max_job_file_bytes", file.tell(), "bytes in the table")
        file.seek(0)
        attempt.save(job_files.RESULT, file)
    return {"cases": rows}


def _export_bundle(attempt: Attempt, request: asked.ExportBundle) -> dict[str, int]:
    selection = ChainFilter(start=request.start, end=request.end)
    with attempt.read() as work:
        is_sealed = wait_for_seals(work.connection, selection, _SECONDS_FOR_SEALS, unreported)
    with TemporaryDirectory() as temporary:
        folder, progress = Path(temporary, "bundle"), between(attempt.progress, 0, 0.7)
        with attempt.snapshot() as work:
            source = DatabaseSource(
                work.connection, selection, ArchiveFiles(work.settings.archive_url)
            )
            made = write_bundle(
                source, folder, progress, with_csv=request.csv, sealed_only=is_sealed
            )
        packed = Path(make_archive(str(folder), "zip", temporary, folder.name))
        enforce("max_job_file_bytes", packed.stat().st_size, "bytes in the bundle")
        with packed.open("rb") as file:
            attempt.save(job_files.RESULT, file)
    return {"cases": made.cases, "events": made.events, "unsealed": made.unsealed}


def _archive(attempt: Attempt, request: asked.Archive) -> dict[str, int]:
    with attempt.read() as work:
        if not sealing_refusals(work):
            wait_for_seals(work.connection, ChainFilter(), _SECONDS_FOR_SEALS, unreported)
    choice = CaseChoice(request.problem, request.opened_from, request.opened_before)
    left = archiving.archive(attempt, choice, attempt.progress)
    with attempt.read() as work:
        return {"cases": 0, "bundles": 0} | attempt.counted(work) | {"left": left}


def _bring_back(attempt: Attempt, request: asked.BringBack) -> dict[str, int]:
    choice = CaseChoice(**request.model_dump(exclude={"kind"}))
    archiving.bring_back(attempt, choice, attempt.progress)
    with attempt.read() as work:
        return {"cases": 0} | attempt.counted(work)

"""Finds the terms that a station has used, since a restore gives their numbers out again."""

from probewise.errors import InputError
from probewise.intake.station_reports import StationReport
from probewise.store import problems
from probewise.store.unit_of_work import UnitOfWork


def with_present_numbers(work: UnitOfWork, report: StationReport) -> StationReport:
    """Give a report the numbers under which the store has its model and its terms now."""
    if report.terms_sha256 is None:
        return report
    found = problems.find_revision(
        work.connection, report.problem, report.model_sha256, report.terms_sha256, report.revision
    )
    if found is None:
        raise InputError(
            f"the station has used another model or other terms than revision {report.revision}; "
            "if a backup was restored, publish or amend them again, and resubmit this",
            field="terms_sha256",
        )
    return report.model_copy(
        update={"revision": found.revision, "model_version": found.model_version}
    )

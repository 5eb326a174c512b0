"""Stations that decide for themselves: what they decide with, and what they report."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from probewise.config.caps import enforce
from probewise.intake.pipeline import take_in
from probewise.intake.stages import Incoming, Receipt
from probewise.intake.station_reports import StationReport
from probewise.store.ids import digest
from probewise.store.repeats import Identity
from probewise.store.rows import RevisionRow
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import models, problems


class InForce(NamedTuple):
    revision: RevisionRow
    model_sha256: str
    model_file: bytes | None  # unless the station has it


def in_force(work: UnitOfWork, name: str, known_sha256: str | None) -> InForce:
    revision = problems.get_revision(work, name)
    model = models.get_model(work, name, revision.model_version)
    is_known = model.sha256 == known_sha256
    file = None if is_known else models.model_bytes(work, name, model.version)
    return InForce(revision, model.sha256, file)


def post_reports(work: UnitOfWork, reports: Sequence[Any]) -> list[Receipt]:
    """Take in stations' reports, and hold those that do not replay."""
    enforce("max_batch_results", len(reports), "reports in one batch", "items")
    messages = [
        Incoming(StationReport.kind, each, work.caller, _envelope(each)) for each in reports
    ]
    return take_in(work, messages)


def _envelope(report: Any) -> Identity | None:
    """Identify a report by its problem and id.

    The sender's key plays no part, since it may have been replaced between two deliveries.
    """
    if not (isinstance(report, dict) and "id" in report):
        return None
    key = digest("report", str(report.get("problem")), str(report["id"]))
    return Identity(key, digest(json.dumps(report, sort_keys=True)))

"""Replays a station's report inside intake's transaction, so that none can hold up the others."""

import time

import structlog

from probewise.cases import inputs
from probewise.deciding.model import Model
from probewise.errors import InputError, ProbewiseError
from probewise.intake.station_reports import StationReport
from probewise.store.connection import database
from probewise.store.unit_of_work import UnitOfWork

_log = structlog.get_logger(__name__)
_MOST_SILENCE = 2  # seconds; PostgreSQL ends a transaction that stays silent


def replayed(work: UnitOfWork, report: StationReport, model: Model) -> inputs.Report:
    """Replay a report. If the model fails or takes too long, that is the report's own fault."""
    started = heard = time.monotonic()

    def go_on(_: float) -> None:
        nonlocal heard
        if (now := time.monotonic()) - started > work.settings.decision_seconds:
            raise InputError("the report did not replay within PROBEWISE_DECISION_SECONDS")
        if now - heard > _MOST_SILENCE:
            heard = now
            database.now(work.connection)

    try:
        return report.replayed(model, go_on)
    except Exception as error:
        if isinstance(error, ProbewiseError) or database.is_outage(error):
            raise
        _log.error("a report could not be replayed", problem=report.problem, exc_info=error)
        raise InputError(f"the model failed on the report ({type(error).__name__})") from None

"""OpenHTF test records, posted as they are."""

import math
from datetime import UTC, datetime
from typing import Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from probewise.api.call import Post
from probewise.api.guard import SENDERS, GuardedRoute, may
from probewise.cases.short_ids import is_short_id
from probewise.connectors.delivery import Group, deliver
from probewise.intake.coded import Observation
from probewise.intake.documents import read_json
from probewise.store.ids import split_order_id
from probewise.store.unit_of_work import UnitOfWork
from probewise.tables.openhtf.record import Attempt, Record, shared_names
from probewise.tables.records.log import FAILED, PASSED, Limits, bound
from probewise.wording import validated

router = APIRouter(tags=["openhtf"], route_class=GuardedRoute)
_RECORD = {"required": True, "content": {"application/json": {"schema": {"type": "object"}}}}


class RecordAnswer(BaseModel):
    case_id: str | None
    accepted: int = Field(description="Measurements, counting each attempt.")
    repeat: bool
    skipped: list[str] = Field(description="Measurements that the problem does not use.")
    held: list[str] = Field(description="Why something is held.")


@router.post(
    "/openhtf", status_code=202, response_model=RecordAnswer, **may(*SENDERS, requestBody=_RECORD)
)
def post_record(call: Post, problem: str | None = None) -> Response:
    """Post an OpenHTF test record.

    `dut_id` is the reference. `problem` is needed only where problems share references.
    """
    record = validated(Record, read_json(call.request.state.content, allow_nan=True))
    dut_id = str(record.dut_id)
    is_order = split_order_id(dut_id) or is_short_id(dut_id)
    run = record.station_id, record.dut_id, record.start_time_millis
    shared = shared_names(record.attempts)
    blamed = [each.name[:200] for each in record.failures]
    # A run that ended in an error, a timeout or an abort has no verdict, but its failures stand.
    has_failed = bool(blamed) if record.has_failed is None else record.has_failed
    group = Group(
        reference=None if is_order else dut_id,
        names={"order": [dut_id]} if is_order else {},
        observations=[
            each for attempt in record.attempts for each in _observations(attempt, record, shared)
        ],
        failed=blamed if has_failed else None,
        identity=("openhtf", *map(str, run)) if record.start_time_millis else (),
    )

    # Every phase offers its outcome. An unused one is worth naming only if it failed the unit.
    unremarkable = {a.name for a in record.attempts if a.kind == "phase"} - {
        a.name for a in record.failures
    }

    def post(work: UnitOfWork) -> RecordAnswer:
        (receipt,) = deliver(work, [group], problem)
        return RecordAnswer(
            case_id=receipt.case_id,
            accepted=receipt.accepted,
            repeat=receipt.is_repeat,
            skipped=sorted(set(receipt.skipped) - unremarkable),
            held=[*receipt.reasons, *filter(None, [receipt.waiting])],
        )

    return call.write(post, status=202)


def _observations(attempt: Attempt, record: Record, shared: set[str]) -> list[Observation]:
    """Translate an attempt. One that has failed without a value also gets a result that is held."""
    verdict = {True: FAILED, False: PASSED, None: None}[attempt.has_failed]
    value = verdict if attempt.kind in ("series", "phase") else _value(attempt)
    has_time = attempt.millis and 0 < attempt.millis < 1e14
    observation = Observation(
        codes=[attempt.name],
        qualified_code=attempt.qualified_name,
        is_code_shared=attempt.name in shared,
        value=value,
        # For an attribute that is read as pass or fail, since its validator is no spec limit
        synonyms=[verdict] if verdict and attempt.limits != Limits() else [],
        unit=attempt.unit,
        status="unobtainable" if value is None else "final",
        observed_at=datetime.fromtimestamp((attempt.millis or 0) / 1000, UTC) if has_time else None,
        instrument=record.station_id or None,
    )
    has_failed = attempt.has_failed and attempt.counts and not attempt.may_fail
    if value is None and has_failed and attempt.kind == "value":
        why = "the station failed this measurement, and gave no usable value"
        return [observation, observation.model_copy(update={"unusable": why})]
    return [observation]


def _value(attempt: Attempt) -> Any:
    """Return an attempt's value. An overflow that has failed is only known to be past its limit."""
    if attempt.value not in (math.inf, -math.inf):
        return attempt.value
    comparator, limit = (
        (">", attempt.limits.high) if attempt.value > 0 else ("<", attempt.limits.low)
    )
    return bound(comparator, limit) if attempt.has_failed and math.isfinite(limit) else None

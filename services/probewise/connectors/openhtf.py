"""OpenHTF test records, posted as they are."""

from datetime import UTC, datetime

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
    shared = shared_names(record.attempts())
    group = Group(
        reference=None if is_order else dut_id,
        names={"order": [dut_id]} if is_order else {},
        observations=[_observation(attempt, record, shared) for attempt in record.attempts()],
        identity=("openhtf", *map(str, run)) if record.start_time_millis else (),
    )

    def post(work: UnitOfWork) -> RecordAnswer:
        (receipt,) = deliver(work, [group], problem)
        return RecordAnswer(
            case_id=receipt.case_id,
            accepted=receipt.accepted,
            repeat=receipt.is_repeat,
            skipped=sorted(set(receipt.skipped)),
            held=[*receipt.reasons, *filter(None, [receipt.waiting])],
        )

    return call.write(post, status=202)


def _observation(attempt: Attempt, record: Record, shared: set[str]) -> Observation:
    is_series = isinstance(attempt.value, list | dict)
    has_time = attempt.millis and 0 < attempt.millis < 1e14
    return Observation(
        codes=[attempt.name],
        qualified_code=attempt.qualified_name,
        is_code_shared=attempt.name in shared,
        value=None if is_series else attempt.value,
        unit=attempt.unit,
        status="unobtainable" if attempt.value is None else "final",
        observed_at=datetime.fromtimestamp((attempt.millis or 0) / 1000, UTC) if has_time else None,
        instrument=record.station_id or None,
        unusable="a measurement with dimensions is not one value" if is_series else None,
    )

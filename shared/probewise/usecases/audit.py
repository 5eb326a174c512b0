"""The administrative history, and checkpoints to keep elsewhere."""

from probewise.audit.sealing.checkpoints import Checkpoint
from probewise.cases.history.chain import ADMINISTRATION, Event
from probewise.errors import NotFoundError
from probewise.store import events, seals
from probewise.store.unit_of_work import UnitOfWork


def administrative_history(work: UnitOfWork, *, after: int, limit: int) -> list[Event]:
    return events.history(work.connection, ADMINISTRATION, after=after, limit=limit)


def list_checkpoints(work: UnitOfWork, *, after: int, limit: int) -> list[Checkpoint]:
    rows = seals.checkpoints_after(work.connection, after, limit)
    return [Checkpoint.model_validate_json(row.signed) for row in rows]


def latest_checkpoint(work: UnitOfWork) -> Checkpoint:
    signed = seals.last_checkpoint(work.connection)
    if signed is None:
        raise NotFoundError("nothing is sealed yet; does a worker have PROBEWISE_SIGNING_KEY_FILE?")
    return Checkpoint.model_validate_json(signed)

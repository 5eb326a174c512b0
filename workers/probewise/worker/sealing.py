"""A worker's part in sealing. A refusal goes to its log, to `/readyz` and to the metrics."""

import math
import time
from collections.abc import Callable

import structlog

from probewise.audit.sealing.sealer import REFUSALS, Sealer
from probewise.audit.sealing.signing_key import read_key
from probewise.bootstrap import Services
from probewise.store import workers

_log = structlog.get_logger(__name__)
_SECONDS_BETWEEN_COMPLAINTS = 60


def sealing_step(services: Services, worker: str) -> Callable[[], None]:
    settings = services.settings
    if settings.signing_key_file is None:
        _log.warning("this worker seals no events, since PROBEWISE_SIGNING_KEY_FILE is not set")
        return lambda: None
    read_key(settings.signing_key_file)  # a file that holds no key stops the worker at once
    sealer = Sealer(settings.signing_key_file, settings.last_checkpoint_file)
    complained_at = -math.inf

    def seal() -> None:
        nonlocal complained_at
        outcome = sealer.seal(services.engine, settings.seal_seconds)
        if outcome in REFUSALS and time.monotonic() - complained_at > _SECONDS_BETWEEN_COMPLAINTS:
            _log.error("this worker refuses to seal", cause=REFUSALS[outcome])
            complained_at = time.monotonic()
        if outcome:
            with services.engine.begin() as connection:
                workers.note_sealing(connection, worker, outcome)

    return seal

"""The model and the terms that a station decides with, and how fresh they are."""

import base64
import json
import logging
import math
import os
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from probewise.client import Client
from probewise.client._paths import problem_path
from probewise.deciding.batch import Known
from probewise.deciding.model import Model
from probewise.disk import write_bytes
from probewise.errors import InputError
from probewise.policies.model_file import ModelFile
from probewise.terms.problem import Problem
from probewise.wording import validated

_log = logging.getLogger("probewise.station")
_CLOCK_TOLERANCE = 2  # seconds


@dataclass(frozen=True)
class Terms:
    model: Model
    answer: dict[str, Any]  # the service's, always with the model file
    confirmed_by_clock: float
    confirmed_by_timer: float

    @property
    def age(self) -> float:
        """The seconds since the terms were last confirmed, by the clock or the timer.

        The larger counts, since the clock can be set back, and the timer stands still while the
        machine sleeps.
        """
        return max(
            time.time() - self.confirmed_by_clock, time.monotonic() - self.confirmed_by_timer
        )


class TermsKeeper:
    """The keeper of a station's terms.

    It fetches the terms and the service's time, and keeps the terms for a start in an outage.
    """

    def __init__(self, client: Client, problem: str, copy: Path) -> None:
        self._client, self._path, self._copy = client, problem_path(problem, "in-force"), copy
        self._is_copied, self._clock_error = False, 0.0
        self.terms: Terms | None = None

    def now(self) -> str:
        """Tell the time by the service's clock, so that tests at two stations keep their order."""
        return datetime.fromtimestamp(time.time() - self._clock_error, UTC).isoformat()

    def connect(self, client: Client) -> None:
        self._client = client

    def probe(self) -> None:
        """Raise unless the service can answer from its database."""
        self._ask(self.terms)

    def _ask(self, old: Terms | None) -> Any:
        known = old.answer["model_sha256"] if old else None
        return self._client.request("GET", self._path, params={"known": known})

    def refresh(self) -> None:
        old, asked_at = self.terms, (time.time(), time.monotonic())
        answer = self._ask(old)
        self._set_clock(datetime.fromisoformat(answer.pop("now")).timestamp(), asked_at[0])
        if old and not answer["model_file"]:
            answer["model_file"] = old.answer["model_file"]
        is_news = old is None or answer != old.answer
        model = old.model if old and not is_news else _model_in(answer, old)
        self.terms = Terms(model, answer, *asked_at)
        self._is_copied &= not is_news
        try:
            if not self._is_copied:
                write_bytes(self._copy, json.dumps(answer).encode())
            os.utime(self._copy, (asked_at[0], asked_at[0]))
            self._is_copied = True
        except (InputError, OSError) as error:
            self._is_copied = False
            _log.warning("The terms cannot be kept for a restart: %s", error)

    def _set_clock(self, services_time: float, asked_at: float) -> None:
        """Correct the clock only if it is plainly wrong, so that times do not jump to and fro."""
        least, most = asked_at - services_time, time.time() - services_time
        if not least - _CLOCK_TOLERANCE <= self._clock_error <= most + _CLOCK_TOLERANCE:
            self._clock_error = (least + most) / 2

    def load_copy(self) -> bool:
        """Load the copy of the terms from disk, and tell whether there is a usable one.

        Its time of modification says when it was last confirmed.
        """
        try:
            confirmed, answer = self._copy.stat().st_mtime, json.loads(self._copy.read_bytes())
            terms = Terms(_model_in(answer, None), answer, confirmed, -math.inf)
        except (OSError, ValueError, KeyError, TypeError, InputError):
            return False
        if (age := time.time() - confirmed) >= 0:
            terms = replace(terms, confirmed_by_timer=time.monotonic() - age)
        self.terms = terms
        return True


def _model_in(answer: dict[str, Any], old: Terms | None) -> Model:
    if old and old.answer["model_sha256"] == answer["model_sha256"]:
        trained = old.model
    else:
        trained = ModelFile.from_bytes(base64.b64decode(answer["model_file"])).model
    model = trained.under(validated(Problem, answer["definition"]))
    model.decide([Known({})])  # so that no unit waits for it to get ready
    return model

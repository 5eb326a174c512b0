"""The metrics on models that are going live. Workers make their reports, beside the scrapes."""

import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from threading import Lock
from typing import Any, NamedTuple

import structlog

from probewise.api.awaited_jobs import ended_job
from probewise.bootstrap import Services
from probewise.learn.comparison.roll_out import RollOut
from probewise.learn.shadow.shapes import Shadow
from probewise.store.access import ALL_PROBLEMS, Caller
from probewise.usecases import watching
from probewise.usecases.job_requests import ReportRollOut, ReportShadow, Request
from probewise.usecases.jobs import result_of

_log = structlog.get_logger(__name__)
_READER = Caller("metrics", ALL_PROBLEMS, "auditor")
_PATIENCE_SECONDS = 4  # of a scrape, which then shows the reports before
_FREE_SECONDS = 1  # a quicker report is made for every scrape
_REST = 10  # times as long as a slower one took, before it is made again
_MEASURED = ("spend", "error_cost", "total_cost", "wrong_labels", "seconds_to_label")

GAUGES = {
    "live_share": ("The share of new cases that follow a model that is going live.", ()),
    "shadow_cases": ("Cases in a shadow report, and those of some kinds among them.", ("kind",)),
    "shadow_spend": ("Spend per case, by the model and by today's practice.", ("by",)),
    "shadow_miss_rate": ("The bounds on the miss rate in shadow.", ("outcome", "end")),
    "shadow_false_alarm_rate": ("The bounds on its false alarm rate.", ("outcome", "end")),
    "shadow_drift": ("Total variation distance from training, in shadow.", ("attribute",)),
    "shadow_verdict": ("1 for the verdict of the shadow report.", ("verdict",)),
    "shadow_cases_needed": ("About how many more cases a verdict takes.", ()),
    "roll_out_difference": ("With the model less without, per case.", ("measure", "end")),
    "roll_out_verdict": ("1 for the verdict of the roll-out report.", ("verdict",)),
}
"""Each one's text, and its labels after `problem` and `model_version`."""


class Reading(NamedTuple):
    gauge: str
    labels: tuple[str, ...]
    value: float


class Readings:
    """The latest readings. Making them takes at most about a tenth of one worker's time."""

    def __init__(self, services: Services) -> None:
        self._services, self._lock = services, Lock()
        self._thread = ThreadPoolExecutor(1, "going-live")
        self._making: Future[None] | None = None
        self._latest: list[Reading] = []
        self._rests_until = self._taken = 0.0

    def latest(self) -> list[Reading]:
        with self._lock:
            is_idle = self._making is None or self._making.done()
            if is_idle and time.monotonic() >= self._rests_until:
                self._making = self._thread.submit(self._make)
        wait(filter(None, [self._making]), _PATIENCE_SECONDS)
        return self._latest

    def _make(self) -> None:
        self._taken = 0
        try:
            self._latest = list(self._readings())
        except Exception as error:
            self._latest = []  # the other metrics must go on, and stale ones would reassure
            _log.warning("the reports on going live could not be made", cause=str(error))
        self._rests_until = time.monotonic() + _REST * max(self._taken - _FREE_SECONDS, 0)

    def _readings(self) -> Iterator[Reading]:
        with self._services.read(_READER) as work:
            models = watching.going_live(work)
        for name, version, share in models:
            found = [Reading("live_share", (), share)]
            found += _of_shadow(self._report(ReportShadow(problem=name, version=version)))
            if roll_out := self._report(ReportRollOut(problem=name, version=version)):
                found += _of_roll_out(RollOut(**roll_out))
            yield from (each._replace(labels=(name, str(version), *each.labels)) for each in found)

    def _report(self, request: Request) -> Any:
        job = ended_job(self._services, _READER, request)
        if job.started_at and job.ended_at:
            self._taken += (job.ended_at - job.started_at).total_seconds()
        return result_of(job)


def _of_shadow(report: dict[str, Any]) -> Iterator[Reading]:
    shadow = Shadow(**report["shadow"])
    if shadow.source == "rehearsal":  # it says nothing of the present
        shadow = Shadow(model_version=shadow.model_version, source="shadow")
    counts = {
        "all": shadow.cases,
        "with_outcome": shadow.with_outcome,
        "cannot_tell": shadow.cannot_tell,
        "disagreeing": shadow.disagreeing_cases,
    }
    yield from (Reading("shadow_cases", (kind,), count) for kind, count in counts.items())
    yield Reading("shadow_verdict", (shadow.verdict,), 1)
    if shadow.cases_needed:
        yield Reading("shadow_cases_needed", (), shadow.cases_needed)
    if shadow.cases:
        yield Reading("shadow_spend", ("model",), report["policies"][0]["spend"]["mean"])
        yield Reading("shadow_spend", ("today",), report["today"]["spend"]["mean"])
    for rate in shadow.misses:
        for gauge, of in (
            ("shadow_miss_rate", rate),
            ("shadow_false_alarm_rate", rate.false_alarms),
        ):
            yield Reading(gauge, (rate.outcome, "low"), of.low)
            yield Reading(gauge, (rate.outcome, "high"), of.high)
    yield from (Reading("shadow_drift", (name,), each) for name, each in shadow.drift.items())


def _of_roll_out(roll_out: RollOut) -> Iterator[Reading]:
    yield Reading("roll_out_verdict", (roll_out.verdict,), 1)
    for measure in _MEASURED:
        found = getattr(roll_out, measure)
        for end, value in found.difference if found else ():
            if value is not None:
                yield Reading("roll_out_difference", (measure, end), value)

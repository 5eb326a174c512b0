"""One OpenHTF record, and which of its measurements count."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator

from probewise.tables.openhtf.validators import limits_of
from probewise.tables.records.log import OVERFLOW, Limits, nth
from probewise.terms.values import folded

_NOT_FINITE = ("nan", "inf", "+inf", "-inf", "infinity", "-infinity")
_USUAL_REPEAT_LIMIT = 3  # OpenHTF's own
# By UN/CEFACT code, for the suffixes that are the UCUM code of another unit.
_AMBIGUOUS_UNITS = {
    "ARE": "ar",
    "ATT": "att",
    "76": "G",
    "HBA": "100.bar",
    "N12": "{PS}",
    "C80": "RAD",
    "STI": "[stone_av]",
    "D61": "{arcmin}",
}
_InCapitals = BeforeValidator(lambda raw: folded(raw).upper() if isinstance(raw, str) else raw)
_Ending = Literal["PASS", "FAIL", "ERROR", "TIMEOUT", "ABORTED"]
_PhaseOutcome = Literal["PASS", "FAIL", "SKIP", "ERROR"]
_MeasurementOutcome = Literal["PASS", "FAIL", "UNSET", "PARTIALLY_SET", "SKIPPED"]


class _Units(BaseModel):
    suffix: str | None = None
    code: Any = None

    @property
    def unit(self) -> str | None:
        return _AMBIGUOUS_UNITS.get(str(self.code), self.suffix) or None


class _Measurement(BaseModel):
    outcome: Annotated[_MeasurementOutcome | None, _InCapitals] = None
    measured_value: Any = None
    units: _Units | None = None
    validators: list[Any] | None = None
    conditional_validators: list[Any] | None = None
    dimensions: list[Any] | None = None

    @property
    def is_series(self) -> bool:
        return bool(self.dimensions) or isinstance(self.measured_value, list | dict)

    @property
    def value(self) -> Any:
        """The one value that it has. A number that is not finite comes as text in a record."""
        value = self.measured_value
        if self.is_series or self.outcome not in ("PASS", "FAIL", None):
            return None
        if isinstance(value, str) and value.strip().lower() in _NOT_FINITE:
            value = float(value)
        if isinstance(value, int | float) and abs(value) >= OVERFLOW:
            return math.inf if value > 0 else -math.inf
        return None if value != value else value

    @property
    def limits(self) -> Limits:
        limits = limits_of(tuple(map(str, self.validators or ())))
        return limits._replace(has_other_rule=True) if self.conditional_validators else limits


class _Options(BaseModel):
    repeat_on_measurement_fail: Any = None
    repeat_on_timeout: Any = None
    repeat_limit: int | None = None


class _Phase(BaseModel):
    name: str = ""
    descriptor_id: Any = None
    options: _Options | None = None
    outcome: Annotated[_PhaseOutcome | None, _InCapitals] = None
    result: dict[str, Any] | None = None
    start_time_millis: float | None = None
    end_time_millis: float | None = None
    measurements: dict[str, _Measurement] | None = None
    failure_diagnosis_results: list[Any] | None = None

    @property
    def ending(self) -> Any:
        """How the phase has ended.

        A timeout leaves None here, and an error or an abort leaves an object.
        """
        ending = (self.result or {}).get("phase_result", "CONTINUE")
        return folded(ending).upper() if isinstance(ending, str) else ending

    @property
    def is_sound(self) -> bool:
        """Whether the phase's values can be used.

        One that stops the test or runs out of repeats is marked ERROR, like one that broke.
        """
        if self.outcome == "ERROR":
            return self.ending in ("STOP", "REPEAT")
        return isinstance(self.ending, str)

    @property
    def fails_for_lack_of_a_value(self) -> bool:
        """Whether nothing but a measurement that was never set can have failed the phase."""
        has_failure = any(each.outcome == "FAIL" for each in (self.measurements or {}).values())
        has_other_cause = has_failure or self.failure_diagnosis_results or self.ending != "CONTINUE"
        return self.outcome == "FAIL" and not has_other_cause

    def is_repeated_by(self, later: "_Phase", tries: int, *, has_unit_passed: bool) -> bool:
        """Tell whether the next run is another try, and not the same phase at another setting."""
        if (self.name, self.descriptor_id) != (later.name, later.descriptor_id):
            return False
        if self.outcome == "SKIP":
            return bool(self.ending != "SKIP")
        if self.outcome == "PASS":
            return False
        if has_unit_passed:  # so this run has not counted
            return True
        options = self.options or _Options()
        is_asked = (
            options.repeat_on_timeout if self.ending is None else options.repeat_on_measurement_fail
        )
        return bool(is_asked) and tries < (options.repeat_limit or _USUAL_REPEAT_LIMIT)


class _Diagnosis(BaseModel):
    result: Any = None
    is_failure: Any = False


@dataclass(frozen=True)
class Attempt:
    """One try of a measurement, or of a phase as a whole."""

    phase: str
    name: str
    counts: bool  # no later try has replaced it
    has_failed: bool | None  # None without a verdict
    millis: float | None
    seconds: float | None  # that its phase took
    value: Any = None  # None if it did not give one good value
    unit: str | None = None
    limits: Limits = Limits()  # noqa: RUF009
    kind: Literal["value", "unset", "skipped", "series", "phase"] = "value"
    may_fail: bool = False  # it has failed, and its phase has passed all the same

    @property
    def qualified_name(self) -> str:
        return self.name if self.kind == "phase" else f"{self.phase}.{self.name}"


class Record(BaseModel):
    """The parts of an OpenHTF record that are read. The rest of a record is dropped."""

    dut_id: str | int
    station_id: str | None = None
    start_time_millis: float | None = None
    end_time_millis: float | None = None
    outcome: Annotated[_Ending | None, _InCapitals] = None
    metadata: dict[str, Any] | None = None
    phases: list[_Phase]
    diagnoses: list[_Diagnosis] | None = None

    @property
    def has_failed(self) -> bool | None:
        """The station's verdict on the unit. It is None after an error, a timeout or an abort."""
        return _verdict(self.outcome)

    @property
    def failures(self) -> list[Attempt]:
        """The measurements that have failed the unit, and the phases that failed without one."""
        failed = [a for a in self.attempts if a.counts and a.has_failed and not a.may_fail]
        explained = {each.phase for each in failed if each.kind != "phase"}
        return [each for each in failed if each.kind != "phase" or each.phase not in explained]

    @property
    def seconds(self) -> float | None:
        return _seconds(self.start_time_millis, self.end_time_millis)

    @cached_property
    def attempts(self) -> list[Attempt]:
        """An attempt for each measurement of each run of a phase, and one for that run itself."""
        attempts: list[Attempt] = []
        occurrences: Counter[str] = Counter()
        tries, has_passed = 1, self.outcome == "PASS"
        for phase, later in zip(self.phases, [*self.phases[1:], None], strict=False):
            is_repeated = bool(
                later and phase.is_repeated_by(later, tries, has_unit_passed=has_passed)
            )
            occurrences[phase.name] += tries == 1
            tries = tries + 1 if is_repeated else 1
            if is_repeated or phase.outcome != "SKIP" or phase.ending == "REPEAT":
                attempts += self._attempts_of(
                    phase, occurrences[phase.name], counts=not is_repeated
                )
        return attempts

    def _attempts_of(self, phase: _Phase, occurrence: int, *, counts: bool) -> Iterator[Attempt]:
        start, end = phase.start_time_millis, phase.end_time_millis
        if start and end and start < (self.start_time_millis or 0) <= end:
            start = self.start_time_millis  # the first phase has waited for the unit until then
        run: dict[str, Any] = {"phase": nth(phase.name, occurrence), "counts": counts}
        run |= {"millis": end, "seconds": _seconds(start, end)}
        lacks_a_value = phase.fails_for_lack_of_a_value
        for name, measurement in (phase.measurements or {}).items():
            outcome, limits = measurement.outcome, measurement.limits
            has_failed = _verdict(outcome)
            kind: Any = "series" if measurement.is_series else "value"
            if outcome in ("UNSET", "PARTIALLY_SET"):
                kind, has_failed = "unset", lacks_a_value or None
            elif outcome == "SKIPPED":
                kind = "skipped"
            elif not (phase.is_sound or has_failed):
                has_failed = None
            yield Attempt(
                **run,
                name=nth(name, occurrence),
                has_failed=has_failed,
                value=measurement.value if phase.is_sound else None,
                unit=measurement.units.unit if measurement.units else None,
                limits=limits,
                kind=kind,
                may_fail=outcome == "FAIL" and phase.outcome == "PASS",
            )
        # A phase that stops the test, or raises one of its `failure_exceptions`, is marked ERROR.
        has_stopped_it = phase.outcome == "ERROR" and self.has_failed
        if counts and (has_failed := has_stopped_it or _verdict(phase.outcome)) is not None:
            yield Attempt(
                **run, name=f"{run['phase']} outcome", has_failed=has_failed, kind="phase"
            )


def shared_names(attempts: Iterable[Attempt]) -> set[str]:
    """Find the names that more than one phase gives to a measurement, in any letter case."""
    pairs = {(each.name, each.phase) for each in attempts if each.kind != "phase"}
    uses = Counter(folded(name) for name, _ in pairs)
    return {name for name, _ in pairs if uses[folded(name)] > 1}


def _verdict(outcome: str | None) -> bool | None:
    return {"PASS": False, "FAIL": True}.get(outcome or "")


def _seconds(start: float | None, end: float | None) -> float | None:
    return (end - start) / 1000 if start and end and 0 < start <= end < 1e14 else None

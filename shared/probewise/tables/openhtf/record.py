"""One OpenHTF record, and which of its measurements count."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel

from probewise.terms.values import folded

_NOT_A_NUMBER = ("nan", "inf", "-inf", "infinity", "-infinity")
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
_Outcome = Annotated[str, AfterValidator(lambda text: folded(text).upper())]


class _Units(BaseModel):
    suffix: str | None = None
    code: Any = None

    @property
    def unit(self) -> str | None:
        return _AMBIGUOUS_UNITS.get(str(self.code), self.suffix) or None


class _Measurement(BaseModel):
    outcome: _Outcome | None = None
    measured_value: Any = None
    units: _Units | None = None
    validators: Any = None


class _Phase(BaseModel):
    name: str = ""
    outcome: _Outcome | None = None
    result: dict[str, Any] | None = None
    start_time_millis: Any = None
    end_time_millis: float | None = None
    measurements: dict[str, _Measurement] | None = None

    @property
    def ending(self) -> Any:
        """How the phase has ended.

        A timeout leaves None here, and an error or an abort leaves an object.
        """
        return (self.result or {}).get("phase_result", "CONTINUE")

    @property
    def is_sound(self) -> bool:
        """Whether the phase's values can be used.

        One that stops the test or runs out of repeats is marked ERROR, like one that broke.
        """
        if self.outcome == "ERROR":
            return self.ending in ("STOP", "REPEAT")
        return self.outcome in ("PASS", "FAIL", "SKIP") and isinstance(self.ending, str)

    @property
    def seconds(self) -> float | None:
        start, end = self.start_time_millis, self.end_time_millis
        if isinstance(start, int | float) and end and 0 < start <= end < 1e14:
            return (end - start) / 1000
        return None


@dataclass
class Attempt:
    phase: str
    name: str
    value: Any  # None if it did not give a good measurement
    unit: str | None
    millis: float | None
    seconds: float | None  # that its phase took
    validators: tuple[str, ...]

    @property
    def qualified_name(self) -> str:
        return f"{self.phase}.{self.name}"


class Record(BaseModel):
    """The parts of an OpenHTF record that are read. The rest of a record is dropped."""

    dut_id: str | int
    station_id: str | None = None
    start_time_millis: float | None = None
    outcome: _Outcome | None = None
    phases: list[_Phase]

    def attempts(self) -> Iterator[Attempt]:
        """Yield, in order, an attempt for each measurement of each run of a phase."""
        for phase in self.phases:
            if phase.outcome == "SKIP" and phase.ending != "REPEAT":  # a repeated run is SKIP too
                continue
            for name, measurement in (phase.measurements or {}).items():
                value, validators = measurement.measured_value, measurement.validators
                is_good = measurement.outcome in ("PASS", "FAIL") and not _is_nan(value)
                yield Attempt(
                    phase=phase.name,
                    name=name,
                    value=value if is_good and phase.is_sound else None,
                    unit=measurement.units.unit if measurement.units else None,
                    millis=phase.end_time_millis,
                    seconds=phase.seconds,
                    validators=tuple(map(str, validators if isinstance(validators, list) else ())),
                )


def shared_names(attempts: Iterable[Attempt]) -> set[str]:
    """Find the names that more than one phase gives to a measurement."""
    uses = Counter(name for name, _ in {(each.name, each.phase) for each in attempts})
    return {name for name, phases in uses.items() if phases > 1}


def _is_nan(value: object) -> bool:
    if isinstance(value, str):
        return value.strip().lower() in _NOT_A_NUMBER
    return isinstance(value, float) and not math.isfinite(value)

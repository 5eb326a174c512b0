"""OpenHTF's JSON test records: which measurements count, and a folder of records as a table."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel

from probewise.errors import InputError
from probewise.learn.files.disk import decode, naming, read_bytes
from probewise.learn.files.grid import Cell, Grid, typed_cell
from probewise.learn.values import folded
from probewise.wording import validated

_NOT_A_NUMBER = ("nan", "inf", "-inf", "infinity", "-infinity")
_Outcome = Annotated[str, AfterValidator(lambda text: folded(text).upper())]


class _Units(BaseModel):
    suffix: str | None = None


class _Measurement(BaseModel):
    outcome: _Outcome | None = None
    measured_value: Any = None
    units: _Units | None = None


class _Phase(BaseModel):
    name: str = ""
    outcome: _Outcome | None = None
    result: dict[str, Any] | None = None
    end_time_millis: float | None = None
    measurements: dict[str, _Measurement] | None = None


@dataclass
class Attempt:
    phase: str
    name: str
    value: Any  # None if it did not give a good measurement
    unit: str | None
    millis: float | None


class Record(BaseModel):
    """The parts that are read. The rest of a record is dropped."""

    dut_id: str | int
    station_id: str | None = None
    start_time_millis: float | None = None
    outcome: _Outcome | None = None
    phases: list[_Phase]

    def attempts(self) -> Iterator[Attempt]:
        """In order, one for each measurement of each run of a phase."""
        for phase in self.phases:
            ended = (phase.result or {}).get("phase_result", "CONTINUE")
            if phase.outcome == "SKIP" and ended != "REPEAT":  # a repeated run is marked SKIP too
                continue
            # A timeout leaves no phase result, and an error or an abort leaves an object there.
            is_sound = phase.outcome in ("PASS", "FAIL", "SKIP") and isinstance(ended, str)
            for name, measurement in (phase.measurements or {}).items():
                value = measurement.measured_value
                is_good = (
                    is_sound and measurement.outcome in ("PASS", "FAIL") and not _is_nan(value)
                )
                unit = measurement.units.suffix if measurement.units else None
                yield Attempt(
                    phase.name, name, value if is_good else None, unit, phase.end_time_millis
                )


def _is_nan(value: object) -> bool:
    if isinstance(value, str):
        return value.strip().lower() in _NOT_A_NUMBER
    return isinstance(value, float) and not math.isfinite(value)


def read_records(folder: Path) -> Grid:
    """A row for each record that passed or failed, with its `outcome` and its last good values."""
    rows: list[dict[str, Cell]] = []
    units: dict[str, str | None] = {}
    paths = sorted(folder.rglob("*.json"))
    for path in paths:
        with naming(path.relative_to(folder)):
            try:
                document = json.loads(decode(read_bytes(path, "max_table_bytes")))
            except (json.JSONDecodeError, RecursionError) as error:
                raise InputError(f"this is not valid JSON: {error}") from None
            record = validated(Record, document)
            row: dict[str, Cell] = {}
            for attempt in record.attempts():
                if isinstance(attempt.value, str | int | float):
                    row[attempt.name] = typed_cell(attempt.value)
                    if units.setdefault(attempt.name, attempt.unit) != attempt.unit:
                        raise InputError(
                            f"{attempt.name} is in {attempt.unit}, but elsewhere in "
                            f"{units[attempt.name]}"
                        )
        if record.outcome in ("PASS", "FAIL"):
            rows.append(row | {"outcome": record.outcome})
    if not rows:
        raise InputError("the folder holds no OpenHTF record (*.json) that passed or failed")
    header = list(
        dict.fromkeys([*(name for row in rows for name in row if name != "outcome"), "outcome"])
    )
    left_out = len(paths) - len(rows)
    notes = [f"{left_out} records neither passed nor failed, and are left out."] * bool(left_out)
    return Grid(
        header,
        ((n, [row.get(name, "") for name in header]) for n, row in enumerate(rows, 1)),
        None,
        notes,
    )

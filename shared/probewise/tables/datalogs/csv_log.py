"""Reads testers' CSV logs into the same parts and the same log as STDF gives."""

import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from statistics import fmean

from probewise.config.caps import enforce
from probewise.disk import read_bytes
from probewise.errors import InputError
from probewise.tables.datalogs.sheet import Sheet, is_blank, read_sheet
from probewise.tables.ignored import Ignored
from probewise.tables.layout import Layout
from probewise.tables.records.conditions import refuse_mixed_conditions
from probewise.tables.records.files import name_in, reading
from probewise.tables.records.headings import VERDICTS, Heading
from probewise.tables.records.log import Limits, Log, Reading, Series
from probewise.tables.records.order import merged_order
from probewise.tables.stdf.log import runs_of
from probewise.tables.stdf.parts import PART_FAILED, Lot, Part, Wafer, mark_retests
from probewise.tables.stdf.program import base_unit
from probewise.tables.stdf.records import LotStart, PartEnd
from probewise.tables.times import one_as_iso
from probewise.terms.values import folded
from probewise.wording import listed, quoted

_PASSING = {"pass", "passed", "p", "true", "ok", "good"}
_FAILING = {"fail", "failed", "f", "false", "ng", "nok", "bad"}
_PASSING_BIN = 1
_USUAL_SHARE = 0.02  # of the units; a reading that more of them have is no near miss of a limit
_SECONDS = {"": 1, "s": 1, "sec": 1, "seconds": 1, "ms": 1e-3, "msec": 1e-3, "us": 1e-6, "µs": 1e-6}
_CONDITIONS = ("product", "program", "revision", "temperature")


def read_csv_logs(
    path: Path, files: Sequence[Path], layout: Layout, ignored: Ignored
) -> tuple[Log, list[Part]]:
    reader, seen = _Reader(), dict[bytes, str]()
    sheets: dict[Path, Sheet] = {}
    for file in files:
        name = name_in(path, file)
        with reading(file, path):
            digest = hashlib.sha256(read_bytes(file, "max_table_bytes")).digest()
            if (first := seen.setdefault(digest, name)) == name:
                sheets[file] = read_sheet(file, layout, ignored)
            else:
                reader.notes.append(f"{name} is a copy of {first}, and is left out.")
        cells = sum(len(each.units) * len(each.tests) for each in sheets.values())
        enforce("max_table_cells", cells, "readings in the records")
    starts = {file: _lot_start(sheet, file) for file, sheet in sheets.items()}
    refuse_mixed_conditions(((name_in(path, f), s.conditions) for f, s in starts.items()), ignored)
    for rank, file in enumerate(sorted(starts, key=lambda file: starts[file].started)):
        with reading(file, path):
            reader.read(sheets.pop(file), Lot(name_in(path, file), rank, starts[file]))
    if not any(part.has_readings for part in reader.parts):
        raise InputError("no unit has any reading")
    mark_retests(reader.parts)
    return reader.log(), reader.parts


def _lot_start(sheet: Sheet, file: Path) -> LotStart:
    """Read the preamble. A lot that it does not name is called after its file."""
    stated, started = defaultdict(str, sheet.preamble), 0
    stated["program"] = PureWindowsPath(stated["program"]).name
    with suppress(InputError, ValueError):  # the files then go by their names
        moment = datetime.fromisoformat(one_as_iso(stated["started"]))
        started = int(moment.replace(tzinfo=UTC).timestamp())
    lot, conditions = (
        stated["lot"] or file.name.partition(".")[0],
        {c: stated[c] for c in _CONDITIONS},
    )
    program = stated["program"], stated["revision"], stated["tester"]
    return LotStart(started, lot, stated["sublot"], False, conditions, *program)


class _Reader:
    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.notes: list[str] = []
        self._series: dict[str, Series] = {}  # by folded name
        self._flows: dict[tuple[Series, ...], None] = {}
        self._times: dict[str, list[float]] = defaultdict(list)
        self._sections: dict[str, str] = {}
        self._do_times_have_a_unit = True
        self._unused: dict[str, None] = {}

    def log(self) -> Log:
        series = [each for each in merged_order(self._flows, self.notes) if len(each)]
        enforce("max_attributes", len(series), "attributes")
        if self._unused:
            self.notes.append(f"Not used, since it is no test: {listed(self._unused)}.")
        factors = [1] if self._do_times_have_a_unit else [1, _SECONDS["ms"]]
        ways = [
            {
                test: max(round(fmean(times) * factor, 6), 1e-6)
                for test, times in self._times.items()
            }
            for factor in factors
        ]
        runs, program = runs_of(self.parts)
        return Log(runs, series, self.notes, ways, "time", program, "is in ms", self._sections)

    def read(self, sheet: Sheet, lot: Lot) -> None:
        tests = {at: self._test(sheet, at) for at in sheet.tests}
        self._flows[tuple(series for series, _ in tests.values())] = None
        self._unused |= dict.fromkeys(sheet.unused)
        units, passed_over, another_log = _Units(sheet, lot), [], None
        columns = {series: at for at, (series, _) in tests.items()}

        @cache
        def is_usual(series: Series, value: object) -> bool:
            cells = (row[columns[series]] for _, row in sheet.units)
            count = sum(sheet.number(cell) == value for cell in cells if not is_blank(cell))
            return count > max(_USUAL_SHARE * len(sheet.units), 1)

        for number, cells in sheet.units:
            try:
                has_readings = not all(is_blank(cells[at]) for at in tests)
                if not (part := units.part(cells, has_readings=has_readings)):
                    passed_over.append(number)
                    another_log = another_log or (sheet.begins_another_log(cells) and number)
                    continue
                if another_log:
                    raise InputError(
                        f"another log has begun at row {another_log}. Give each a file of its own, "
                        "in one folder"
                    )
                found = {s: _reading(sheet, cells[at], limits) for at, (s, limits) in tests.items()}
            except InputError as error:
                raise InputError(error.message, field=f"row {number}") from None
            readings = {series: each for series, each in found.items() if each}
            if part.has_failed:
                readings = _of_failed_unit(readings, is_usual)
            for series, each in readings.items():
                series.add(len(self.parts), each)
            self.parts.append(part)
        if passed_over:
            self.notes.append(
                f"Row {listed(passed_over, 3)} of {lot.file} has no verdict, and is left out."
            )

    def _test(self, sheet: Sheet, at: int) -> tuple[Series, Limits]:
        name, unit = sheet.tests[at], sheet.about("unit", at)
        series = self._series.setdefault(folded(name), Series(name, name))
        series.units[base_unit(unit, None)] = None
        if (code := sheet.about("number", at)) and sheet.about_tests["number"].count(code) == 1:
            series.code = code
        self._sections[series.test] = sheet.about("suite", at)
        stated = {}
        for meaning in ("low", "high", "time"):
            if text := sheet.about(meaning, at):
                if (number := sheet.number(text.removesuffix(unit).strip() or text)) is None:
                    raise InputError(f"{quoted(text)} is no number", field=f"{meaning} of {name}")
                stated[meaning] = number
        if stated.get("time"):
            time_unit = Heading.of(next(filter(None, sheet.about_tests["time"]))).unit
            self._do_times_have_a_unit &= bool(time_unit)
            self._times[series.test].append(stated["time"] * _seconds_in(time_unit))
        limits = Limits(stated.get("low", -math.inf), stated.get("high", math.inf))
        if limits.low > limits.high:
            raise InputError("the low limit is above the high one", field=name)
        return series, limits


class _Units:
    """Reads what one sheet's rows say of their units."""

    def __init__(self, sheet: Sheet, lot: Lot) -> None:
        self._sheet, self._lots = sheet, {lot.start.lot: lot}
        self._lot, self._wafers = lot, dict[str, Wafer]()
        self._id = "id" if "id" in sheet.columns else "count"
        rows = [
            (self._cell(cells, self._id), self._cell(cells, "site"))
            for _, cells in sheet.units
            if self._cell(cells, "site").isdecimal()
        ]
        self._numbers_touchdowns = any(
            a[0] == b[0] and a[1] != b[1] for a, b in pairwise(rows) if a[0]
        )
        self._seconds = 1.0
        if (at := sheet.columns.get("time")) is not None:
            stated = sheet.about("unit", at).lower()
            unit = stated if stated in _SECONDS and stated else Heading.of(sheet.header[at]).unit
            self._seconds = _seconds_in(unit)

    def part(self, cells: list[str], *, has_readings: bool) -> Part | None:
        """Describe a row's unit. A row without a verdict, such as one of totals, has none."""
        sheet, verdict = self._sheet, folded(self._cell(cells, "verdict"))
        is_judged = any(self._cell(cells, meaning) for meaning in VERDICTS)
        if not (
            is_judged and (has_readings or verdict in _FAILING | _PASSING or cells[0].isdecimal())
        ):
            return None
        hard, soft, site, x, y = (
            self._whole(cells, meaning) for meaning in ("hard_bin", "soft_bin", "site", "x", "y")
        )
        if verdict and verdict not in {*_PASSING, *_FAILING, "0", "1"}:
            raise InputError(f"{quoted(verdict)} is neither pass nor fail")
        by_bin = (soft if hard is None else hard) != _PASSING_BIN
        has_failed = verdict in _FAILING or verdict == "0" if verdict else by_bin
        end = PartEnd(
            site=(1, site or 0),
            flags=PART_FAILED if has_failed else 0,
            hard_bin=hard,
            soft_bin=soft,
            position=None if x is None or y is None else (x, y),
            milliseconds=1000 * self._seconds * (sheet.number(self._cell(cells, "time")) or 0),
            part_id=re.sub(
                r"^(\d+)[.,]0+$", r"\1", self._cell(cells, self._id)
            ),  # as pandas saves it
        )
        name = self._cell(cells, "wafer") or sheet.preamble.get("wafer", "")
        wafer = self._wafers.setdefault(name, Wafer(name, self._lot.start.started))
        part = Part(self._lot_of(cells), wafer, end, has_readings, has_failed)
        part.is_numbered_by_touchdown = self._numbers_touchdowns
        return part

    def _lot_of(self, cells: list[str]) -> Lot:
        name, first = self._cell(cells, "lot") or self._lot.start.lot, self._lot
        return self._lots.setdefault(
            name, Lot(first.file, first.rank, first.start._replace(lot=name))
        )

    def _cell(self, cells: list[str], meaning: str) -> str:
        at = self._sheet.columns.get(meaning)
        return "" if at is None or is_blank(cells[at]) else cells[at]

    def _whole(self, cells: list[str], meaning: str) -> int | None:
        if not (text := self._cell(cells, meaning)):
            return None
        number, lowest = self._sheet.number(text), -32_767 if meaning in ("x", "y") else 0
        if number is None or not (lowest <= number <= 65_534 and number.is_integer()):
            heading = self._sheet.header[self._sheet.columns[meaning]]
            raise InputError(f"{quoted(text)} is no number that fits the column {quoted(heading)}")
        return int(number)


def _seconds_in(unit: str) -> float:
    if unit not in _SECONDS:
        raise InputError(f"times are read in s, ms or us, and not in {quoted(unit)}")
    return _SECONDS[unit]


def _reading(sheet: Sheet, cell: str, limits: Limits) -> Reading | None:
    """Read a cell. The log has no verdict for each reading, so its limits give that."""
    if is_blank(cell):
        return None
    if (number := sheet.number(cell)) is not None:
        has_failed = None if limits == Limits() else not limits.low <= number <= limits.high
        return Reading(number, has_failed, limits)
    if folded(cell) in _PASSING | _FAILING:
        return Reading(None, folded(cell) in _FAILING, limits)
    return Reading(cell, None, limits)


def _of_failed_unit(
    readings: dict[Series, Reading], is_usual: Callable[[Series, object], bool]
) -> dict[Series, Reading]:
    """Mend two habits of testers.

    After a failure, some fill the tests that did not run with zeros. And a reading that is printed
    with few digits may seem to lie on the very limit that it has broken. A zero can also be a real
    failure, and it is taken for one unless such a reading comes just before it.
    """
    steps = list(readings.items())
    ran = steps.copy()
    while ran and ran[-1][1].value == 0:
        ran.pop()
    if any(each.has_failed for _, each in ran):
        return dict(ran)
    if ran and ran[-1][1].value in ran[-1][1].limits[:2]:
        series, last = ran[-1]
        if not (any(each.has_failed for _, each in steps) and is_usual(series, last.value)):
            return dict(ran) | {series: last._replace(has_failed=True)}
    for count, (series, each) in enumerate(steps[len(ran) :], start=len(ran) + 1):
        if each.has_failed or (count == len(steps) and 0 in each.limits[:2]):
            return dict(steps[:count]) | {series: each._replace(has_failed=True)}
    return readings

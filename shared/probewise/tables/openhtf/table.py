"""A folder of OpenHTF records as a table of past cases."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from probewise.config.caps import enforce
from probewise.disk import decode, read_unpacked
from probewise.errors import InputError
from probewise.tables.grid import Grid
from probewise.tables.ignored import Ignored
from probewise.tables.layout import Layout
from probewise.tables.openhtf.record import Attempt, Record, shared_names
from probewise.tables.records.conditions import program_of, refuse_mixed_conditions
from probewise.tables.records.files import name_in, reading
from probewise.tables.records.log import Log, Reading, Run, Series
from probewise.tables.records.order import merged_order
from probewise.tables.records.table import table_of
from probewise.tables.stated_terms import OUTCOME
from probewise.terms.values import category_text, folded
from probewise.wording import listed, quoted, validated

_SHORTEST = 0.001  # seconds; records count whole milliseconds
_TRIGGERS = ("trigger_phase", "trigger")
_PROGRAM = ("test_name", "test_version")


def read_openhtf(folder: Path, files: Sequence[Path], layout: Layout, ignored: Ignored) -> Grid:
    """Read OpenHTF records as a table, with a row for each one that passed or failed."""
    notes: list[str] = []
    records = _judged_records(folder, files, notes)
    programs = ((name, {f: _stated(each, f) for f in _PROGRAM}) for name, each in records.items())
    refuse_mixed_conditions(programs, ignored)
    oldest_first = sorted(records, key=lambda name: records[name].start_time_millis or 0)
    batches = {name: rank for rank, name in enumerate(oldest_first)}
    runs = [
        Run(name, record.has_failed, batches[name], _cause(record), record.seconds)
        for name, record in records.items()
    ]
    series, seconds = _series(list(records.values()), layout, notes)
    latest = records[oldest_first[-1]]
    program = program_of(*(_stated(latest, field) for field in _PROGRAM), sites=1)
    log = Log(runs, series, notes, [seconds], "end_time_millis", program)
    return table_of(log, np.ones(len(runs), bool), layout, ignored)


def _judged_records(folder: Path, files: Sequence[Path], notes: list[str]) -> dict[str, Record]:
    """Read the records that passed or failed, each once, by the name of its file."""
    records: dict[str, Record] = {}
    by_run: dict[object, list[str]] = defaultdict(list)
    unjudged = []
    for file in files:
        with reading(file, folder):
            name, record = name_in(folder, file), _record(file)
        namesakes = by_run[record.station_id, record.dut_id, record.start_time_millis]
        originals = (other for other in namesakes[-1:] if records[other] == record)
        if record.has_failed is None:
            unjudged.append(name)
        elif record.start_time_millis and (original := next(originals, None)):
            notes.append(f"{name} is a copy of {original}, and is left out.")
        else:
            records[name] = record
            namesakes.append(name)
    if not records:
        raise InputError("the folder holds no OpenHTF record that passed or failed")
    if unjudged:
        notes.append(
            f"{len(unjudged):,} records neither passed nor failed, and are left out: "
            f"{listed(unjudged, 3)}."
        )
    if again := len(records) - len({str(record.dut_id) for record in records.values()}):
        notes.append(f"{again:,} records have the dut_id of another. Each run counts on its own.")
    return records


def _record(file: Path) -> Record:
    text = decode(read_unpacked(file, "max_table_bytes"), file)
    try:
        document = json.loads(text, object_pairs_hook=_with_distinct_keys)
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not valid JSON: {error}") from None
    if not (isinstance(document, dict) and "phases" in document):
        raise InputError("this is not one OpenHTF record, since it has no phases")
    return validated(Record, document)


def _with_distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"one object has the key {quoted(key)} twice")
    return found


def _stated(record: Record, field: str) -> str:
    return str((record.metadata or {}).get(field) or "")


def _cause(record: Record) -> str:
    """Name what may have failed a unit whose phases have all passed."""
    failures = (f"diagnosis {each.result}" for each in record.diagnoses or () if each.is_failure)
    return next(failures, "no cause")


def _series(
    records: list[Record], layout: Layout, notes: list[str]
) -> tuple[list[Series], dict[str, float]]:
    """Gather the last try of each measurement. Each phase is one test, of its median time."""
    attempts = [
        (row, attempt)
        for row, record in enumerate(records)
        for attempt in record.attempts
        if attempt.counts and attempt.kind != "skipped"
    ]
    shared = shared_names(attempt for _, attempt in attempts)
    if shared:
        notes.append(f"Several phases measure {listed(sorted(shared))}; each is called PHASE.NAME.")
    found: dict[tuple[str, str, bool], Series] = {}
    times: dict[str, dict[int, float]] = defaultdict(dict)
    flows: dict[int, list[Series]] = defaultdict(list)
    set_up = _set_up_phases(attempts)
    for row, attempt in attempts:
        if (key := (attempt.phase, attempt.name, attempt.kind == "phase")) not in found:
            # A model keeps its names, also where this folder lacks the other phase.
            is_qualified = attempt.name in shared or folded(attempt.qualified_name) in layout.priced
            is_qualified |= folded(attempt.name) == OUTCOME
            name = attempt.qualified_name if is_qualified else attempt.name
            found[key] = Series(name, attempt.phase or name)
            found[key].is_spare = attempt.kind == "phase" and attempt.phase not in set_up
        series = found[key]
        flows[row].append(series)
        series.add(row, _reading(attempt))
        series.is_advisory |= attempt.may_fail
        if attempt.value is not None:
            series.units[attempt.unit or ""] = None
        if attempt.seconds is not None:
            times[series.test][row] = attempt.seconds
    enforce("max_attributes", sum(not each.is_spare for each in found.values()), "attributes")
    seconds = {test: max(round(median(t.values()), 6), _SHORTEST) for test, t in times.items()}
    return merged_order(dict.fromkeys(map(tuple, flows.values())), notes), seconds


def _set_up_phases(attempts: list[tuple[int, Attempt]]) -> set[str]:
    """Find the phases that measure nothing, and may prepare a later one that does.

    The trigger only waits for the unit.
    """
    measuring = {attempt.phase for _, attempt in attempts if attempt.kind != "phase"}
    found, is_measured_later = set(), set()
    for row, attempt in reversed(attempts):
        if attempt.phase in measuring:
            is_measured_later.add(row)
        elif row in is_measured_later and attempt.phase not in _TRIGGERS:
            found.add(attempt.phase)
    return found


def _reading(attempt: Attempt) -> Reading:
    value = attempt.value
    if isinstance(value, bool | str):
        value = category_text(value) or None
    return Reading(value, attempt.has_failed, attempt.limits)

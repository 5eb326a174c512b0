"""A datalog's parts as results to post."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from probewise.config.caps import caps
from probewise.errors import InputError
from probewise.tables.datalogs.table import read_datalogs
from probewise.tables.ignored import Ignored
from probewise.tables.layout import Layout
from probewise.tables.records.columns import column_of
from probewise.tables.records.conditions import printable
from probewise.tables.records.files import record_files
from probewise.tables.records.log import FAILED, Log, Verdicts
from probewise.tables.records.table import declared_for, notes_on
from probewise.tables.stdf.parts import Part, Wafer
from probewise.terms.attribute import Attribute
from probewise.terms.blanks import UNOBTAINABLE
from probewise.terms.values import Value, folded
from probewise.wording import quoted, unknown

_MOST_BLAMED = 20
_VALUES_A_MESSAGE = 1_000  # with the longest names, these still fit into one request


class _Posted(NamedTuple):
    """One run of a part, on its way to its case."""

    number: int  # counting all the parts from 1
    reference: str
    failures: list[str]  # the attributes that the tester has failed, ignored ones too


def read_logged_results(
    path: Path, reference_column: str, layout: Layout
) -> tuple[list[tuple[int, dict[str, Any]]], list[str]]:
    """Read datalogs as (the part's number, a message of results), and return them with notes.

    A test is posted as its numbers, unless it has none or the problem reads it as pass or fail.
    """
    if (column := folded(reference_column)) not in ("reference", "part_id"):
        raise unknown("column", reference_column, ["reference", "part_id"], "--reference-column")
    ignored = Ignored([*layout.ignore, "JOB_REV", "revision"])  # each part states its own
    kind, files = record_files(path, ignored)
    if kind == "OpenHTF":
        raise InputError("no STDF file or CSV log is left to post")
    log, parts = read_datalogs(kind, path, files, layout, ignored)
    ends_failed = [_ends_failed(part) for part in parts]
    if without := sum(not (p.has_readings or f) for p, f in zip(parts, ends_failed, strict=True)):
        log.notes.append(f"{without:,} parts have no readings, and are left out.")
    if bare := sum(f and not p.has_readings for p, f in zip(parts, ends_failed, strict=True)):
        log.notes.append(f"{bare:,} parts have failed without readings. Their verdicts are posted.")
    runs = [_Posted(row + 1, run.about[column], []) for row, run in enumerate(log.runs)]
    values, units, unreadable = _values_to_post(log, runs, layout, ignored)
    for row, part in enumerate(parts):
        last = part.last_verdict
        if last.has_failed is False and last is not part and not last.has_readings:
            why = "the part has since passed a retest, of which no reading was logged"
            unreadable[row] |= dict.fromkeys(values[row].keys() & runs[row].failures, why)
    owners: dict[str, str] = {}
    retests = {part.retest for part in parts}
    messages = []
    for row, (run, about) in enumerate(zip(runs, _about_each(log, parts), strict=True)):
        has_verdict = ends_failed[row] or parts[row].has_failed is not None
        opens = has_verdict and layout.problem.program is not None
        some = list(_messages_of(run, values[row], units, unreadable[row], opens_a_case=opens))
        if ends_failed[row]:
            some[:1] = [{**(some[0] if some else {}), "failed": run.failures[:_MOST_BLAMED]}]
        if some and opens:
            is_named = column == "part_id" or parts[row] in retests or _names_itself(parts[row])
            some[0]["log"] = about if is_named else about | {"running_number": True}
        if some:
            _refuse_doubtful_reference(run, parts[row], owners, is_chosen=column == "part_id")
        messages += [(run.number, {"reference": run.reference, **each}) for each in some]
    return messages, log.notes


def _about_each(log: Log, parts: list[Part]) -> Iterator[dict[str, Any]]:
    """Yield what a case needs to know of each run, if that run is to open it.

    A log times only the start of a lot or a wafer. The touchdowns follow from there, so a run's
    time does not change as its log grows.
    """
    clocks: dict[Wafer | int, tuple[int | None, float]] = {}  # the last touchdown, and its end
    for run, part in zip(log.runs, parts, strict=True):
        start, wafer = part.lot.start, part.wafer if part.wafer.name else part.lot.rank
        touchdown, elapsed = clocks.get(wafer, (None, 0))
        elapsed += max(0 if run.touchdown == touchdown else run.seconds or 0, 0.001)
        clocks[wafer] = run.touchdown, elapsed
        began = datetime.fromtimestamp(part.wafer.started, UTC) + timedelta(seconds=elapsed)
        about = {
            "lot": part.lot_name,
            "tester": printable(start.tester),
            "program": printable(start.program),
            "revision": printable(start.revision),
            "tested_at": began.replace(tzinfo=None).isoformat() if part.wafer.started else "",
        }
        yield {key: text for key, text in about.items() if text} | (
            run.bin.numbers if run.bin else {}
        )


def _names_itself(part: Part) -> bool:
    return part.is_marked_as_retest or not part.is_known_by_number


def _ends_failed(part: Part) -> bool:
    """Tell whether a run has failed, even if it was broken off, and no later verdict stands."""
    is_failed = part.has_failed or (part.has_failed is None and part.is_marked_failed)
    return bool(is_failed) and part.last_verdict is part


def _messages_of(
    run: _Posted,
    values: dict[str, Value],
    units: dict[str, str],
    unreadable: dict[str, str],
    *,
    opens_a_case: bool,
) -> Iterator[dict[str, Any]]:
    """Split a run's values into messages. If it needs several, its failures come in the first."""
    is_long, failures = len(values) > _VALUES_A_MESSAGE, set(run.failures)
    if is_long and opens_a_case:  # the case would be referred until the rest has come
        is_long = len(json.dumps([values, units, unreadable])) > 0.9 * caps().max_request_bytes
    names = iter(sorted(values, key=lambda name: name not in failures) if is_long else values)
    while some := list(islice(names, _VALUES_A_MESSAGE if is_long else None)):
        message = {
            "values": {name: values[name] for name in some},
            "units": {name: units[name] for name in some if name in units},
        }
        reasons = {name: unreadable[name] for name in some if name in unreadable}
        yield message | ({"unreadable": reasons} if reasons else {})


def _values_to_post(
    log: Log, runs: list[_Posted], layout: Layout, ignored: Ignored
) -> tuple[list[dict[str, Value]], dict[str, str], list[dict[str, str]]]:
    """Return each run's values, the units, and why some values must be held. Fill in `failures`."""
    values: list[dict[str, Value]] = [{} for _ in runs]
    unreadable: list[dict[str, str]] = [{} for _ in runs]
    verdicts, columns = Verdicts.of(log.runs), {}
    for series in log.series:
        name, readings = series.name, series.readings(np.ones(len(runs), bool))
        for row in readings.rows[readings.failed]:
            runs[row].failures.append(name)
        if ignored.covers(name, series.code, series.test):
            continue
        declared = declared_for(series, layout)
        if declared == Attribute() and not np.isnan(readings.numbers).all():
            declared = Attribute(kind="number")
        columns[series] = column = column_of(series, readings, verdicts, declared)
        cells = zip(column.rows.tolist(), column.numbers.tolist(), column.texts, strict=True)
        for row, number, text in cells:
            values[row][name] = None if text == UNOBTAINABLE else text or number
        is_unshown = column.lacks_value | (readings.failed & ~column.breaks)
        for at in np.flatnonzero(is_unshown):
            row = column.rows[at]
            if verdicts.passed[row]:  # this failure did not count
                values[row][name] = None if column.lacks_value[at] else values[row][name]
            elif column.lacks_value[at]:
                values[row][name] = FAILED
                unreadable[row][name] = "the tester failed this test, and gave no usable value"
            else:
                unreadable[row][name] = "the tester failed this value, within its usual limits"
    log.notes += notes_on(columns)
    units = {s.name: unit for s, column in columns.items() if (unit := column.attribute.unit)}
    return values, units, unreadable


def _refuse_doubtful_reference(
    run: _Posted, part: Part, owners: dict[str, str], *, is_chosen: bool
) -> None:
    """Refuse a reference that could put two devices on one case."""
    if not run.reference:
        raise InputError(f"part {run.number} has no id, so nothing names its case")
    if owners.setdefault(run.reference, part.reference) != part.reference:
        raise InputError(
            f"the parts {owners[run.reference]} and {part.reference} both have the id "
            f"{quoted(run.reference)}, so it cannot name their cases"
        )
    if part.may_be_another and not is_chosen:
        raise InputError(
            f"part {part.part_id} of {part.lot.file} has only a running number, which another pass "
            f"of its lot may have given to another device, so {part.reference} cannot name its "
            "case. Leave the file out (--ignore). If each device keeps its number, and its case "
            "has that as its reference, give --reference-column part_id"
        )

"""STDF parts as a table of past cases, and as results to post."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from probewise.errors import InputError
from probewise.tables.grid import Grid
from probewise.tables.ignored import Ignored
from probewise.tables.layout import Layout
from probewise.tables.records.columns import column_of
from probewise.tables.records.files import record_files
from probewise.tables.records.log import FAILED, Log, Run, Verdicts
from probewise.tables.records.table import declared_for, notes_on, table_of
from probewise.tables.stdf.parts import Part, Reader
from probewise.terms.attribute import Attribute
from probewise.terms.blanks import UNOBTAINABLE
from probewise.terms.problem import Problem
from probewise.terms.values import Value, folded
from probewise.wording import quoted, unknown

_LOTS_TO_GROUP_BY = 5  # with fewer, wafers are the groups
_MOST_BLAMED = 20
_VALUES_A_MESSAGE = 1_000  # with the longest names, these still fit into one request


class _Posted(NamedTuple):
    """One run of a part, on its way to its case."""

    number: int  # counting all the parts from 1
    reference: str
    failures: list[str]  # the attributes that the tester has failed, ignored ones too


def read_stdf(path: Path, files: Sequence[Path], layout: Layout, ignored: Ignored) -> Grid:
    """Read STDF files as a table, with a row for each part that has readings and a verdict."""
    log, parts = _read_log(path, files, layout.problem, ignored)
    is_kept = np.ones(len(parts), bool)
    for why, holds in (
        ("were replaced by a retest", [part.is_superseded for part in parts]),
        ("have no readings", [not part.has_readings for part in parts]),
        ("neither passed nor failed", [part.has_failed is None for part in parts]),
    ):
        if count := int((is_kept & holds).sum()):
            log.notes.append(f"{count:,} parts {why}, and are left out.")
        is_kept &= np.logical_not(holds)
    kept = [log.runs[row].about for row in np.flatnonzero(is_kept)]
    if not kept:
        raise InputError("no part with readings has passed or failed")
    if twice := sum(n - 1 for name, n in Counter(a["reference"] for a in kept).items() if name):
        log.notes.append(
            f"{twice:,} parts have the position or id of an earlier one, but are not marked as "
            "retests. Each counts as a part of its own."
        )
    grid = table_of(log, is_kept, layout, ignored)
    assert grid.stated
    grid.stated.group = _group(kept)
    return grid


def read_stdf_results(
    path: Path, reference_column: str, ignore: Collection[str], problem: Problem | None = None
) -> tuple[list[tuple[int, dict[str, Any]]], list[str]]:
    """Read STDF files as (the part's number, a message of results), and return them with notes.

    A test is posted as its numbers, unless it has none or `problem` reads it as pass or fail.
    """
    if (column := folded(reference_column)) not in ("reference", "part_id"):
        raise unknown("column", reference_column, ["reference", "part_id"], "--reference-column")
    ignored, layout = Ignored(ignore), Layout(problem=problem or Problem())
    kind, files = record_files(path, ignored)
    if kind != "STDF":
        raise InputError("no STDF file is left to post")
    log, parts = _read_log(path, files, layout.problem, ignored)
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
    messages = []
    for row, run in enumerate(runs):
        some = list(_messages_of(run, values[row], units, unreadable[row]))
        if ends_failed[row]:
            some[:1] = [{**(some[0] if some else {}), "failed": run.failures[:_MOST_BLAMED]}]
        if some:
            _refuse_doubtful_reference(run, parts[row], owners, is_chosen=column == "part_id")
        messages += [(run.number, {"reference": run.reference, **each}) for each in some]
    return messages, log.notes


def _ends_failed(part: Part) -> bool:
    """Tell whether a run has failed, even if it was broken off, and no later verdict stands."""
    is_failed = part.has_failed or (part.has_failed is None and part.is_marked_failed)
    return bool(is_failed) and part.last_verdict is part


def _messages_of(
    run: _Posted, values: dict[str, Value], units: dict[str, str], unreadable: dict[str, str]
) -> Iterator[dict[str, Any]]:
    """Split a run's values into messages. If it needs several, its failures come in the first."""
    is_long, failures = len(values) > _VALUES_A_MESSAGE, set(run.failures)
    names = iter(sorted(values, key=lambda name: name not in failures) if is_long else values)
    while some := list(islice(names, _VALUES_A_MESSAGE)):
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


def _read_log(
    path: Path, files: Sequence[Path], problem: Problem, ignored: Ignored
) -> tuple[Log, list[Part]]:
    reader = Reader(path, files, ignored)
    if not any(part.has_readings for part in reader.parts):
        raise InputError(" ".join(["No part has any reading.", *reader.notes]))
    series, numbers = reader.attributes.named(reader.program.slots, problem, reader.notes)
    means, of_totals = {}, {}  # TEST_TIM should be a mean, but some testers write the total
    for test, number in numbers.items():
        timed = [(s.seconds, s.executions or 1) for s in reader.summaries[number] if s.seconds]
        if timed:
            means[test] = max(round(fmean(seconds for seconds, _ in timed), 6), 1e-6)
            of_totals[test] = max(round(fmean(s / count for s, count in timed), 6), 1e-6)
    runs = list(map(_run_of, reader.parts))
    return Log(runs, series, reader.notes, [means, of_totals], "TEST_TIM"), reader.parts


def _run_of(part: Part) -> Run:
    about = {
        "reference": part.reference,
        "part_id": part.part_id,
        "lot": part.lot_name,
        "wafer": ":".join(part.origin) if part.wafer.name else "",
        "site": "{}:{}".format(*part.end.site),
        "started": f"{datetime.fromtimestamp(part.wafer.started, UTC):%Y-%m-%d %H:%M:%S}",
    }
    name = f"part {about['reference'] or 'without an id'} of {part.lot.file}"
    cause = "no bin" if part.end.hard_bin is None else f"bin {part.end.hard_bin}"
    return Run(name, part.has_failed, part.lot.rank, cause, part.end.milliseconds / 1000, about)


def _group(parts: list[dict[str, str]]) -> str | None:
    lots, wafers = ({about[name] for about in parts} for name in ("lot", "wafer"))
    by_lot, by_wafer = (len(names) > 1 and all(names) for names in (lots, wafers))
    if by_lot and (len(lots) >= _LOTS_TO_GROUP_BY or not by_wafer):
        return "lot"
    return "wafer" if by_wafer else None

"""A folder of OpenHTF records as a table of past cases."""

import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from statistics import median

from probewise.disk import decode, naming, read_bytes
from probewise.errors import InputError
from probewise.tables.grid import Cell, Grid, typed_cell
from probewise.tables.openhtf.record import Attempt, Record, shared_names
from probewise.tables.openhtf.validators import limits_of
from probewise.tables.stated_terms import FAIL, OUTCOME, PASS, StatedTerms, StatedTest
from probewise.terms.problem import Attribute
from probewise.wording import listed, validated

_SHORTEST = 0.001  # seconds; records count whole milliseconds


def read_records(folder: Path) -> Grid:
    """Read a folder of OpenHTF records as a table.

    It has a row for each record that passed or failed, with its `outcome` and its last good values.
    """
    paths = sorted(folder.rglob("*.json"))
    records = [r for path in paths if (r := _record(path, folder)).outcome in (PASS, FAIL)]
    if not records:
        raise InputError(
            "the folder holds no STDF file (*.stdf), and no OpenHTF record (*.json) that passed "
            "or failed"
        )
    notes = []
    if left_out := len(paths) - len(records):
        notes.append(f"{left_out} records neither passed nor failed, and are left out.")
    shared = shared_names(attempt for record in records for attempt in record.attempts())
    if shared:
        notes.append(f"Several phases measure {listed(sorted(shared))}; each is called PHASE.NAME.")

    rows: list[dict[str, Cell]] = [{} for _ in records]
    by_column: dict[str, list[Attempt]] = defaultdict(list)  # oldest first
    for at in sorted(range(len(records)), key=lambda at: records[at].start_time_millis or 0):
        for attempt in records[at].attempts():
            if isinstance(attempt.value, str | int | float):
                name = attempt.qualified_name if attempt.name in shared else attempt.name
                rows[at][name] = typed_cell(attempt.value)
                by_column[name].append(attempt)
    by_column.pop(OUTCOME, None)
    names = list(dict.fromkeys(name for row in rows for name in row if name != OUTCOME))
    cells = (
        (number, [*(row.get(name, "") for name in names), str(record.outcome)])
        for number, (row, record) in enumerate(zip(rows, records, strict=True), start=1)
    )
    stated = StatedTerms(attributes=_attributes(by_column, notes), tests=_tests(by_column))
    return Grid([*names, OUTCOME], cells, None, notes, stated=stated)


def _record(path: Path, folder: Path) -> Record:
    with naming(path.relative_to(folder)):
        try:
            document = json.loads(decode(read_bytes(path, "max_table_bytes"), path))
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"this is not valid JSON: {error}") from None
        return validated(Record, document)


def _attributes(by_column: Mapping[str, list[Attempt]], notes: list[str]) -> dict[str, Attribute]:
    attributes, unclear, varying = {}, [], []
    for name, attempts in by_column.items():
        units = list(dict.fromkeys(attempt.unit for attempt in attempts))
        if len(units) > 1:
            raise InputError(f"{name} is in {units[1]}, but elsewhere in {units[0]}")
        limits, is_understood = limits_of(attempts[-1].validators)
        is_truth = isinstance(attempts[-1].value, bool)
        categories = ("false", "true") if is_truth else limits.one_of if limits else ()
        if is_truth and limits and limits.one_of not in (("true",), ("false",)):
            limits, is_understood = None, False
        if not is_understood:
            unclear.append(name)
        if len({attempt.validators for attempt in attempts}) > 1:
            varying.append(name)
        found = {
            "limits": limits,
            "categories": categories,
            "unit": None if categories else units[0],
        }
        attributes[name] = validated(Attribute, found, [name])
    if unclear:
        notes.append(f"A validator of {listed(unclear)} is no plain limit, and is not applied.")
    if varying:
        notes.append(f"The limits of {listed(varying)} vary. The latest are used.")
    return attributes


def _tests(by_column: Mapping[str, list[Attempt]]) -> dict[str, StatedTest]:
    """Each phase is one test, which takes its median time."""
    by_phase: dict[str, list[str]] = defaultdict(list)
    for name, attempts in by_column.items():
        by_phase[attempts[0].phase or name].append(name)
    tests = {}
    for phase, names in by_phase.items():
        times = [each.seconds for each in by_column[names[0]] if each.seconds is not None]
        seconds = max(round(median(times), 6), _SHORTEST) if times else None
        tests[phase] = StatedTest(attributes=names, seconds=seconds)
    return tests

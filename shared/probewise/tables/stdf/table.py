"""STDF parts as a table of past cases, and as results to post."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from probewise.errors import InputError
from probewise.tables.blanks import UNOBTAINABLE
from probewise.tables.grid import Grid, Row
from probewise.tables.stated_terms import FAIL, OUTCOME, PASS, StatedTerms
from probewise.tables.stdf.parts import Log, Part, read_log
from probewise.tables.stdf.program import FAILED, PASSED, shortest
from probewise.terms.values import Value, folded
from probewise.wording import listed, quoted, unknown

_ABOUT: dict[str, Callable[[Part], str]] = {
    "reference": lambda part: part.reference,
    "part_id": lambda part: part.part_id,
    "lot": lambda part: part.lot,
    "wafer": lambda part: part.wafer and f"{part.lot}:{part.wafer}",
    "site": lambda part: "{}:{}".format(*part.end.site),
    "started": lambda part: f"{datetime.fromtimestamp(part.started, UTC):%Y-%m-%d %H:%M:%S}",
}
_LOTS_TO_GROUP_BY = 5  # with fewer, wafers are the groups
_shortest = lru_cache(maxsize=2**16)(shortest)


def read_stdf(path: Path) -> Grid:
    """Read STDF files as a table, with a row for each part that has readings and a verdict."""
    log = read_log(path)
    current = _without(log, log.parts, "were replaced by a retest", lambda p: p.is_superseded)
    parts = _with_readings(log, current)
    parts = _without(log, parts, "neither passed nor failed", lambda p: p.has_failed is None)
    if not parts:
        raise InputError("no part with readings has passed or failed")
    if twice := sum(n - 1 for name, n in Counter(p.reference for p in parts).items() if name):
        log.notes.append(
            f"{twice:,} parts have the position or id of an earlier one, but are not marked as "
            "retests. Each counts as a part of its own."
        )
    stated = log.program.stated_terms(log.notes)
    stated.about = [name for name, of in _ABOUT.items() if any(map(of, parts))]
    stated.group = _group(parts)
    if timed := [part for part in parts if part.end.milliseconds]:
        runs = sum(_tests_run(part, stated) for part in timed)
        stated.seconds_each = round(sum(part.end.milliseconds for part in timed) / runs / 1000, 6)
    by_length = sorted(parts, key=lambda part: -len(part.readings))  # for the order of the flow
    names = list(dict.fromkeys(name for part in by_length for name in part.readings))

    def rows() -> Iterator[Row]:
        for number, part in enumerate(parts, start=1):
            values = _values(part, stated)
            cells = (UNOBTAINABLE if (v := values.get(name, "")) is None else v for name in names)
            about = (_ABOUT[name](part) for name in stated.about)
            yield number, [*about, *cells, FAIL if part.has_failed else PASS]

    return Grid([*stated.about, *names, OUTCOME], rows(), None, log.notes, stated=stated)


def read_stdf_results(
    path: Path, reference_column: str, ignore: Collection[str]
) -> tuple[list[tuple[int, dict[str, Any]]], list[str]]:
    """Read STDF files as results, and return them with notes.

    Each run with readings gives (the part's number, its message).
    """
    if folded(reference_column) not in ("reference", "part_id"):
        raise unknown("column", reference_column, ["reference", "part_id"], "--reference-column")
    name_of, log = _ABOUT[folded(reference_column)], read_log(path)
    stated, skipped = log.program.stated_terms([]), set(map(folded, ignore))
    kept = {
        name
        for name, attribute in stated.attributes.items()
        if skipped.isdisjoint(map(folded, [name, *attribute.codes]))
    }
    _with_readings(log, log.parts)
    messages, owners = [], dict[str, str]()
    for number, part in enumerate(log.parts, start=1):
        if not (values := {n: v for n, v in _values(part, stated).items() if n in kept}):
            continue
        if not (reference := name_of(part)):
            raise InputError(f"part {number} has no id, so nothing names its case")
        if owners.setdefault(reference, part.reference) != part.reference:
            raise InputError(
                f"the parts {owners[reference]} and {part.reference} both have the id "
                f"{quoted(reference)}, so it cannot name their cases"
            )
        units = {name: unit for name in values if (unit := stated.attributes[name].unit)}
        messages.append((number, {"reference": reference, "values": values, "units": units}))
    return messages, log.notes


def _with_readings(log: Log, parts: list[Part]) -> list[Part]:
    if not any(part.readings for part in parts):
        raise InputError(" ".join(["No part has any reading.", *log.notes]))
    if log.repeated:
        log.notes.append(
            f"{listed(log.repeated, 3)} ran more than once on some parts. The last reading "
            "counts, or the one that failed the part."
        )
    return _without(log, parts, "have no readings", lambda part: not part.readings)


def _without(log: Log, parts: list[Part], why: str, holds: Callable[[Part], bool]) -> list[Part]:
    kept = [part for part in parts if not holds(part)]
    if len(kept) < len(parts):
        log.notes.append(f"{len(parts) - len(kept):,} parts {why}, and are left out.")
    return kept


def _values(part: Part, stated: StatedTerms) -> dict[str, Value]:
    """Return a part's values. None stands for a test that was run, and gave no usable value."""
    verdicts = {True: FAILED, False: PASSED, None: None}
    return {
        name: verdicts[has_failed]
        if stated.attributes[name].categories
        else value and _shortest(value)
        for name, (value, has_failed) in part.readings.items()
    }


def _tests_run(part: Part, stated: StatedTerms) -> int:
    return sum(test.attributes[0] in part.readings for test in stated.tests.values()) or 1


def _group(parts: list[Part]) -> str | None:
    lots, wafers = ({_ABOUT[name](part) for part in parts} for name in ("lot", "wafer"))
    by_lot, by_wafer = (len(names) > 1 and all(names) for names in (lots, wafers))
    if by_lot and (len(lots) >= _LOTS_TO_GROUP_BY or not by_wafer):
        return "lot"
    return "wafer" if by_wafer else None

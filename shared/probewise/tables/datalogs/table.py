"""A datalog's parts as a table of past cases."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from probewise.errors import InputError
from probewise.tables.datalogs.csv_log import read_csv_logs
from probewise.tables.grid import Grid
from probewise.tables.ignored import Ignored
from probewise.tables.layout import Layout
from probewise.tables.records.files import Format
from probewise.tables.records.log import Log
from probewise.tables.records.table import table_of
from probewise.tables.stdf.log import read_stdf
from probewise.tables.stdf.parts import Part

_LOTS_TO_GROUP_BY = 5  # with fewer, wafers are the groups


def read_datalogs(
    kind: Format, path: Path, files: Sequence[Path], layout: Layout, ignored: Ignored
) -> tuple[Log, list[Part]]:
    if kind == "STDF":
        return read_stdf(path, files, layout.problem, ignored)
    return read_csv_logs(path, files, layout, ignored)


def table_of_parts(log: Log, parts: list[Part], layout: Layout, ignored: Ignored) -> Grid:
    """Build a table with a row for each part that has readings and a verdict."""
    is_kept = np.ones(len(parts), bool)
    for why, holds in (
        ("were replaced by a retest", [part.is_superseded for part in parts]),
        ("have no readings", [not part.has_readings for part in parts]),
        ("neither passed nor failed", [part.has_failed is None for part in parts]),
    ):
        if count := int((is_kept & holds).sum()):
            failed = sum(bool(parts[row].has_failed) for row in np.flatnonzero(is_kept & holds))
            of_them = f" {failed:,} of them have failed." if failed and "retest" not in why else ""
            log.notes.append(f"{count:,} parts {why}, and are left out.{of_them}")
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


def _group(parts: list[dict[str, str]]) -> str | None:
    lots, wafers = ({about[name] for about in parts} for name in ("lot", "wafer"))
    by_lot, by_wafer = (len(names) > 1 and all(names) for names in (lots, wafers))
    if by_lot and (len(lots) >= _LOTS_TO_GROUP_BY or not by_wafer):
        return "lot"
    return "wafer" if by_wafer else None

"""Reads STDF files as a log."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean

from probewise.errors import InputError
from probewise.tables.ignored import Ignored
from probewise.tables.records.conditions import printable, program_of
from probewise.tables.records.log import Log, Run
from probewise.tables.stdf.parts import Part, Reader
from probewise.terms.problem import Problem
from probewise.terms.program import Bin, Program

_AS_TOTALS = "is each test's total over all units"


def read_stdf(
    path: Path, files: Sequence[Path], problem: Problem, ignored: Ignored
) -> tuple[Log, list[Part]]:
    reader = Reader(path, files, ignored)
    if not any(part.has_readings for part in reader.parts):
        raise InputError(" ".join(["No part has any reading.", *reader.notes]))
    series, numbers = reader.attributes.named(reader.program.slots, problem, reader.notes)
    means, of_totals = {}, {}  # TEST_TIM should be a mean, but some testers write the total
    sections = {}
    for test, number in numbers.items():
        summaries = reader.summaries[number]
        sections[test] = printable(summaries[-1].section) if summaries else ""
        if timed := [(s.seconds, s.executions or 1) for s in summaries if s.seconds]:
            means[test] = max(round(fmean(seconds for seconds, _ in timed), 6), 1e-6)
            of_totals[test] = max(round(fmean(s / count for s, count in timed), 6), 1e-6)
    runs, program = runs_of(reader.parts)
    times = [means, of_totals], "TEST_TIM"
    return Log(runs, series, reader.notes, *times, program, _AS_TOTALS, sections), reader.parts


def runs_of(parts: Sequence[Part]) -> tuple[list[Run], Program]:
    """Describe the parts as runs, and the program by the latest lot and the sites that it uses.

    A head's parts share a touchdown until one of its sites comes again.
    """
    runs, most_sites = [], 1
    touchdowns: dict[object, tuple[int, set[int]]] = {}  # by lot and head: its number and its sites
    for row, part in enumerate(parts):
        head, site = part.end.site
        number, sites = touchdowns.get((part.lot, head), (row, set()))
        number, sites = (row, {site}) if site in sites else (number, sites | {site})
        touchdowns[part.lot, head], most_sites = (number, sites), max(most_sites, len(sites))
        runs.append(_run_of(part, number))
    latest = parts[-1].lot.start
    return runs, program_of(latest.program, latest.revision, sites=most_sites)


def _run_of(part: Part, touchdown: int) -> Run:
    end, started = part.end, datetime.fromtimestamp(part.wafer.started, UTC)
    about = {
        "reference": part.reference,
        "part_id": part.part_id,
        "lot": part.lot_name,
        "wafer": ":".join(part.origin) if part.wafer.name else "",
        "site": "{}:{}".format(*end.site),
        "started": f"{started:%Y-%m-%d %H:%M:%S}" if part.wafer.started else "",
    }
    bin = Bin(hard=end.hard_bin, soft=end.soft_bin)
    return Run(
        name=f"part {about['reference'] or 'without an id'} of {part.lot.file}",
        has_failed=part.has_failed,
        batch=part.lot.rank,
        cause=f"bin {bin.numbers['bin']}" if bin.numbers else "no bin",
        seconds=end.milliseconds / 1000,
        about=about,
        bin=bin if bin.numbers else None,
        touchdown=touchdown,
    )

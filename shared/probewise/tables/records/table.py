"""Makes a table of a log, once its spec limits give every unit the verdict that the tester gave."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from probewise.config.caps import enforce
from probewise.deciding.arrays import Flags, Indices
from probewise.errors import InputError
from probewise.tables.grid import Grid, Row
from probewise.tables.ignored import Ignored
from probewise.tables.layout import Layout
from probewise.tables.records.columns import WAYS_ON, Column, column_of
from probewise.tables.records.log import Log, Series, Verdicts
from probewise.tables.records.times import agreed_times
from probewise.tables.stated_terms import FAIL, OUTCOME, PASS, StatedTerms, StatedTest
from probewise.terms.attribute import Attribute
from probewise.terms.program import Bin
from probewise.terms.values import folded
from probewise.wording import counted, listed, quoted

_ADVISORY = "A failure of {} does not fail a unit, so its limits are not applied."


def table_of(log: Log, is_kept: Flags, layout: Layout, ignored: Ignored) -> Grid:
    """Build the table of the runs that `is_kept` marks, each of which has passed or failed."""
    runs, is_kept = Verdicts.of(log.runs), is_kept.copy()
    failures = {each: (found := each.readings(is_kept)).rows[found.failed] for each in log.series}
    columns: dict[Series, Column] = {}
    unchecked: dict[Series, Column] = {}  # a model does not use them, but an option may name them
    for series in log.series:
        readings = series.readings(is_kept)
        if ignored.covers(series.name, series.code, series.test) or not readings.rows.size:
            continue
        if not layout.passes_over(series.name):
            columns[series] = column_of(series, readings, runs, declared_for(series, layout))
            continue
        with suppress(InputError):
            unchecked[series] = column_of(series, readings, runs, Attribute())
    if folded(layout.label or OUTCOME) != OUTCOME:  # the tester's verdicts say nothing of it
        used = {s: each.without_spec_limits() for s, each in columns.items() if not s.is_spare}
        return _grid(log, is_kept, used | unchecked, ignored)

    failing = _failing_tests(failures, columns, runs, layout, log.notes)
    _refuse_objections(columns, layout)
    unexplained = is_kept & runs.failed & ~_explained(columns, failing, layout, len(is_kept))
    for series in [each for each in columns if each.is_spare]:
        if unexplained[failures[series]].any() or folded(series.name) in layout.priced:
            unexplained[failures[series]] = False
        else:
            del columns[series]
    if any(column.attribute.limits for column in columns.values()):
        _refuse_unexplained(log, unexplained, ignored)
        is_kept &= ~unexplained
    log.notes += notes_on(columns)
    return _grid(log, is_kept, columns | unchecked, ignored)


def declared_for(series: Series, layout: Layout) -> Attribute:
    """Return what the problem says of a series, under its name or its code."""
    by_name = layout.declared(series.name)
    return layout.declared(series.code) if series.code and by_name == Attribute() else by_name


def _has_own_limits(series: Series, layout: Layout) -> bool:
    """Tell whether the user, or a model that is being scored, settles a test's spec limits."""
    return layout.only_priced or bool(declared_for(series, layout).limits)


def notes_on(columns: dict[Series, Column]) -> list[str]:
    names = defaultdict(list)
    for series, column in columns.items():
        for note in column.notes:
            names[note].append(series.name)
    return [note.format(listed(some, 3)) for note, some in names.items()]


def _failing_tests(
    failures: dict[Series, Indices],
    columns: dict[Series, Column],
    runs: Verdicts,
    layout: Layout,
    notes: list[str],
) -> dict[Series, Indices]:
    """Keep the failures that fail a unit, and take the spec limits from the tests of the others.

    A test may only sort good units into grades. Then units pass although it has failed, and it is
    never the only failure of a bad one.
    """
    advisory = [s for s, rows in failures.items() if s.is_advisory or runs.passed[rows].any()]
    failing = {series: failures[series] for series in failures.keys() - set(advisory)}
    has_other_failure = np.zeros(len(runs.passed), bool)
    for rows in failing.values():
        has_other_failure[rows] = True
    lifted = []
    for series in filter(columns.__contains__, advisory):
        rows = failures[series]
        alone = rows[runs.failed[rows] & ~has_other_failure[rows]]
        if _has_own_limits(series, layout):
            failing[series] = alone
        elif alone.size and not series.is_advisory:
            raise InputError(
                f"test {quoted(series.name)} failed for {runs.names[rows[runs.passed[rows]][0]]}, "
                f"which passed, but is the only failure of {runs.names[alone[0]]}, which failed. "
                "State the limits that fail a unit (--limits), or leave the test out (--ignore)"
            )
        else:
            columns[series] = columns[series].without_spec_limits()
            lifted.append(series.name)
    if lifted:
        notes.append(_ADVISORY.format(listed(lifted, 3)))
    return failing | {series: failures[series] for series in advisory if series not in columns}


def _refuse_objections(columns: dict[Series, Column], layout: Layout) -> None:
    """Refuse spec limits that contradict the tester, unless the user's own take their place."""
    disputed = [
        series
        for series, column in columns.items()
        if column.objection and not _has_own_limits(series, layout)
    ]
    if disputed:
        first, *others = disputed
        also = f". The same goes for {listed(each.name for each in others)}" if others else ""
        raise InputError(f"test {quoted(first.name)} {columns[first].objection}. {WAYS_ON}{also}")


def _explained(
    columns: dict[Series, Column], failing: dict[Series, Indices], layout: Layout, size: int
) -> Flags:
    """Find the runs in which a test has failed, or a reading breaks the spec limits."""
    explained = np.zeros(size, bool)
    for series, rows in failing.items():
        explained[rows] |= not (series.is_spare and series in columns)
    for series, column in columns.items():
        declared = declared_for(series, layout)
        if not series.is_spare:
            explained[column.rows[column.breaks | _may_break(declared, column)]] = True
    return explained


def _may_break(declared: Attribute, column: Column) -> Flags:
    """Find the cells that break the user's own spec limits. In another unit, any of them may."""
    if not (limits := declared.limits):
        return np.zeros_like(column.breaks)
    if limits.one_of:
        passing = set(map(folded, limits.one_of))
        return np.array([folded(text) not in passing for text in column.texts], bool)
    if declared.unit and declared.unit != column.attribute.unit:
        return np.ones_like(column.breaks)
    low, high = np.array([limits.low, limits.high], float)
    return np.asarray((column.numbers < low) | (column.numbers > high))


def _refuse_unexplained(log: Log, unexplained: Flags, ignored: Ignored) -> None:
    """Refuse failed units that no test explains, unless the user has asked to leave them out."""
    for cause in {run.cause for run in log.runs}:
        ignored.covers(cause)  # the same options then serve a lot without such units
    runs = [log.runs[row] for row in np.flatnonzero(unexplained)]
    if refused := [run for run in runs if not ignored.covers(run.cause)]:
        causes = [cause for cause, _ in Counter(run.cause for run in refused).most_common(8)]
        options = " ".join(f"--ignore {shlex.quote(cause)}" for cause in causes)
        raise InputError(
            f"the tester failed {counted(len(refused), 'unit')} in which no logged test failed, "
            f"such as {refused[0].name} ({refused[0].cause}). No model could catch these. Have the "
            f"tester log the test that fails them, or leave them out with {options}"
        )
    if runs:
        log.notes.append(f"{len(runs):,} failed units that no test explains are left out.")


def _bins(log: Log, columns: dict[Series, Column]) -> dict[str, Bin]:
    """Find the bin that a failure of each attribute gives.

    It is the commonest among the units that failed nothing else, or else that failed it first.
    """
    failures: dict[int, list[Series]] = defaultdict(list)
    for series, column in columns.items():
        for row in column.rows[column.breaks].tolist():
            failures[row].append(series)
    alone: dict[str, Counter[Bin]] = defaultdict(Counter)
    first: dict[str, Counter[Bin]] = defaultdict(Counter)
    for row, failed in failures.items():
        if (bin := log.runs[row].bin) and log.runs[row].has_failed:
            first[failed[0].test][bin] += 1
            if len(failed) == 1:
                alone[failed[0].name][bin] += 1
    counts = {series.name: alone[series.name] or first[series.test] for series in columns}
    return {name: bins.most_common(1)[0][0] for name, bins in counts.items() if bins}


def _grid(log: Log, is_kept: Flags, columns: dict[Series, Column], ignored: Ignored) -> Grid:
    kept = np.flatnonzero(is_kept).tolist()
    enforce("max_table_cells", len(log.runs) * len(columns), "cells in the table")
    about = [name for name in log.runs[0].about if any(log.runs[row].about[name] for row in kept)]
    header = [*about, *(series.name for series in columns), OUTCOME]
    if twice := [name for name, count in Counter(map(folded, header)).items() if count > 1]:
        raise InputError(f"more than one test is called {listed(twice)}, but for letter case")
    times = agreed_times(log, is_kept, {series.test for series in columns}, ignored)
    found = {"other_seconds": times.other, "bins": _bins(log, columns)}
    program = log.program.model_copy(update=found)
    stated = StatedTerms(about=about, seconds_each=times.each, program=program)
    numbers = np.zeros((len(log.runs), len(columns)))
    codes, words = np.ones(numbers.shape, np.int32), {None: 0, "": 1}  # 0 stands for the number
    for at, (series, column) in enumerate(columns.items()):
        code = {"codes": (series.code,) if series.code else ()}
        stated.attributes[series.name] = column.attribute.model_copy(update=code)
        name = times.suites.get(series.test, series.test)
        test = stated.tests.setdefault(
            name, StatedTest(attributes=[], seconds=times.seconds.get(name))
        )
        test.attributes.append(series.name)
        if name != series.test and series.test not in test.members:
            test.members.append(series.test)
        numbers[column.rows, at] = column.numbers
        codes[column.rows, at] = [words.setdefault(t or None, len(words)) for t in column.texts]
    stated.left_out = sorted(ignored.used)
    spelled, runs = np.array(list(words), object), log.runs

    def rows() -> Iterator[Row]:
        for number, row in enumerate(kept, start=1):
            cells = np.where(codes[row], spelled[codes[row]], numbers[row]).tolist()
            label = FAIL if runs[row].has_failed else PASS
            yield number, [*(runs[row].about[name] for name in about), *cells, label]

    return Grid(header, rows(), None, log.notes, stated=stated)

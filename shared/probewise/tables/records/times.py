"""Compares the times of single tests with those of whole units, since times become prices."""

import shlex

import numpy as np

from probewise.deciding.arrays import Flags
from probewise.errors import InputError
from probewise.tables.ignored import Ignored
from probewise.tables.records.log import Log

_MOST = 1.5  # times a unit's time that its tests may add up to, since theirs are only averages
_LEAST = 0.2  # of a unit's time; the rest may be handling, or tests that are not logged
_TICK = 0.001  # seconds, in which both formats count a unit's time


def agreed_times(
    log: Log, is_kept: Flags, ignored: Ignored
) -> tuple[dict[str, float], float | None]:
    """Return the seconds of each timed test, and an even share of the rest for any other."""
    ways = [{}] if ignored.covers(log.times_field) else log.times
    is_timed = is_kept & np.array([bool(run.seconds) for run in log.runs])
    if not is_timed.any():
        return ways[0], None
    whole = float(np.mean([log.runs[row].seconds or 0 for row in np.flatnonzero(is_timed)]))
    shares: dict[str, float] = {}  # of the timed units that got each test
    for series in log.series:
        share = len(series.readings(is_timed).rows) / int(is_timed.sum())
        shares[series.test] = max(share, shares.get(series.test, 0))
    sums = [sum(share * way.get(test, 0) for test, share in shares.items()) for way in ways]
    fitting = [
        (way, total)
        for way, total in zip(ways, sums, strict=True)
        if total <= _MOST * whole + _TICK * len(way) and (way is ways[0] or total >= _LEAST * whole)
    ]
    if not fitting:
        raise InputError(
            f"the tests' times add up to {sums[0]:.3g} seconds a unit, but a whole unit takes "
            f"{whole:.3g}. To share the unit's time evenly among its tests, give --ignore "
            + shlex.quote(log.times_field)
        )
    seconds, total = fitting[0]
    if seconds is not ways[0]:
        log.notes.append(
            f"{log.times_field} is each test's total over all units, as their times show."
        )
    untimed = sum(share for test, share in shares.items() if test not in seconds)
    if not untimed and total < _LEAST * whole:
        log.notes.append(
            f"The tests take {total:.3g} of a unit's {whole:.3g} seconds. Skipping them does not "
            "save the rest."
        )
    return seconds, max(round((whole - total) / untimed, 6), 1e-6) if untimed else None

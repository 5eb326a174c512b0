"""Reconciles the times of single tests with those of whole units, since times become prices.

A *suite* is several tests that run as one execution. Some testers write its whole time beside each
of its tests, so tests in a row that have the same time may be one.
"""

import shlex
from collections import defaultdict
from collections.abc import Collection
from itertools import groupby
from statistics import median
from typing import NamedTuple

import numpy as np

from probewise.deciding.arrays import Flags
from probewise.errors import InputError
from probewise.tables.ignored import Ignored
from probewise.tables.records.log import Log
from probewise.wording import listed

_MOST = 1.2  # times a unit's time that its tests may add up to, since theirs are only averages
_LEAST = 0.2  # of a unit's time; the rest may be handling, or tests that are not logged
_TICK = 0.001  # seconds, in which the formats count a unit's time
_EXPLAINED = 0.1  # of the time in question, which a reading of the times may leave over
_TELLING_DIGITS = 4  # two tests do not take the same time to so many digits by chance
_LONGEST_NAME = 95


class Times(NamedTuple):
    seconds: dict[str, float]  # by test or suite, where the records say
    suites: dict[str, str]  # the suite of each test that is in one
    each: float | None  # a guess for any other test, from what is left of a unit's time
    other: float  # of a touchdown, outside the tests that are used


class _Stretch(NamedTuple):
    """Tests in a row that have the same time."""

    tests: tuple[str, ...]
    excess: float  # by so much a unit would take longer, if they ran one after another
    is_divided: bool  # some unit had only part of them
    is_telling: bool  # their section or their time makes a coincidence unlikely


class _Reading(NamedTuple):
    """One way to read the times."""

    seconds: dict[str, float]
    suites: list[_Stretch]
    doubtful: list[_Stretch]  # taken to be single tests, though they may be suites
    total: float


def agreed_times(log: Log, is_kept: Flags, used: Collection[str], ignored: Ignored) -> Times:
    """Find the times that agree with the units' own. `used` are the tests that become columns."""
    whole, shares = _touchdowns(log, is_kept)
    ways = [{}] if ignored.covers(log.times_field) else log.times
    readings = [_read(seconds, shares, log.sections, whole) for seconds in ways]
    reading = readings[0] if whole is None else _fitting(readings, whole, log)
    seconds, suites = dict(reading.seconds), dict[str, str]()
    for stretch in reading.suites:
        name = _name_of(stretch.tests, log.sections or {}, taken=seconds)
        suites |= dict.fromkeys(stretch.tests, name)
        seconds[name] = max(reading.seconds.get(test, 0) for test in stretch.tests)
        shares[name] = max(shares[test] for test in stretch.tests)
    _add_notes(log.notes, reading, list(dict.fromkeys(suites.values())))
    if whole is None:
        return Times(seconds, suites, None, 0)
    untimed = sum(share for test, share in shares.items() if suites.get(test, test) not in seconds)
    each = max(round((whole - reading.total) / untimed, 6), 1e-6) if untimed else None
    if each and seconds:  # the rest may be a soak that is not logged, and that no skip would save
        each = min(each, median(seconds.values()))
        timed = seconds.keys() | suites
        if guessed := [test for test in shares if test in used and test not in timed]:
            log.notes.append(
                f"The records give no time for {listed(guessed, 3)}, so {each:.3g} seconds is a "
                "guess. State the time with --prices."
            )
    elif each:
        log.notes.append(
            "The records time only whole units. Each test gets an even share of that, so the "
            "seconds saved are a guess. State each test's time with --prices."
        )
    elif reading.total < _LEAST * whole:
        log.notes.append(
            f"The tests take {reading.total:.3g} of a unit's {whole:.3g} seconds. Skipping them "
            "does not save the rest."
        )
    executions = {suites.get(test, test) for test in used}
    in_tests = sum(shares[name] * seconds.get(name, each or 0) for name in sorted(executions))
    return Times(
        seconds, suites, each, round(whole - in_tests, 6) if whole > in_tests + _TICK else 0
    )


def _touchdowns(log: Log, is_kept: Flags) -> tuple[float | None, dict[str, float]]:
    """Return a touchdown's mean time, if any is timed, and the share of them that ran each test."""
    seconds = np.array([run.seconds or 0 for run in log.runs])
    if (is_kept & (seconds > 0)).any():
        is_kept = is_kept & (seconds > 0)
    numbers = np.array(
        [r if run.touchdown is None else run.touchdown for r, run in enumerate(log.runs)]
    )
    longest = np.zeros(numbers.max() + 1)
    np.maximum.at(longest, numbers[is_kept], seconds[is_kept])
    count, ran = len(np.unique(numbers[is_kept])), dict[str, Flags]()
    for series in log.series:
        flags = ran.setdefault(series.test, np.zeros(len(longest), bool))
        flags[numbers[series.readings(is_kept).rows]] = True
    shares = {test: float(flags.sum()) / count for test, flags in ran.items()}
    return float(longest.sum()) / count or None, shares


def _read(
    seconds: dict[str, float],
    shares: dict[str, float],
    sections: dict[str, str] | None,
    whole: float | None,
) -> _Reading:
    """Decide which stretches are suites.

    If the units' time is explained by taking just some of them for single tests, those are. If not,
    part of that time lies outside the tests, and each stretch is judged by its own signs.
    """
    stretches = [] if sections is None else _stretches(seconds, shares, sections)
    in_turn = sum(share * seconds.get(test, 0) for test, share in shares.items())
    if whole is None:
        singles = [each for each in stretches if each.is_divided or not each.is_telling]
        is_settled = False
    else:
        room = whole - in_turn + sum(each.excess for each in stretches)
        singles = _filling(room, stretches)
        freed = sum(each.excess for each in singles)
        if not (is_settled := abs(room - freed) <= _EXPLAINED * freed):
            has_suites = in_turn > _MOST * whole
            unlikely = [s for s in stretches if s.is_divided or not (s.is_telling or has_suites)]
            singles = _filling(room, unlikely)
    are_single = set(singles)
    suites = [each for each in stretches if each not in are_single]
    doubtful = [] if is_settled else [each for each in singles if not each.is_divided]
    return _Reading(seconds, suites, doubtful, in_turn - sum(each.excess for each in suites))


def _filling(room: float, stretches: list[_Stretch]) -> list[_Stretch]:
    """Choose stretches whose excess comes near `room`, the likeliest single tests first."""
    chosen = []
    for each in sorted(stretches, key=lambda s: (not s.is_divided, s.is_telling, -s.excess)):
        if 0 < each.excess <= room * (1 + _EXPLAINED):
            chosen.append(each)
            room -= each.excess
    return chosen


def _stretches(
    seconds: dict[str, float], shares: dict[str, float], sections: dict[str, str]
) -> list[_Stretch]:
    """Find the stretches. A section with just one time has it for its untimed tests too."""
    if len(set(sections.values())) < 2:  # then the section is the whole program
        sections = {}
    times_in: dict[str, set[float]] = defaultdict(set)
    for test in sections.keys() & seconds.keys():
        times_in[sections[test]].add(seconds[test])

    def key(test: str) -> tuple[str, float | None]:
        section = sections.get(test, "")
        only = min(times_in[section]) if section and len(times_in[section]) == 1 else None
        return section, seconds.get(test, only)

    found = []
    for (section, time), group in groupby(shares, key):
        if time and len(tests := tuple(group)) > 1:
            own = [shares[test] for test in tests]
            excess = sum(shares[t] * seconds.get(t, 0) for t in tests) - max(own) * time
            digits = len(f"{time:.5e}".partition("e")[0].replace(".", "").rstrip("0"))
            is_divided = min(own) < max(own) and seconds.keys() >= set(tests)
            found.append(
                _Stretch(tests, excess, is_divided, bool(section) or digits >= _TELLING_DIGITS)
            )
    return found


def _fitting(readings: list[_Reading], whole: float, log: Log) -> _Reading:
    """Choose the reading that comes nearest to the units' time, and stop if none fits into it."""
    usual = readings[0]
    fitting = [
        each
        for each in readings
        if each.total <= _MOST * whole + _TICK * len(each.seconds)
        and (each is usual or each.total >= _LEAST * whole)
    ]
    if not fitting:
        raise InputError(
            f"the tests' times add up to {usual.total:.3g} seconds a unit, but a whole unit takes "
            f"{whole:.3g}. To share the unit's time evenly among its tests, give --ignore "
            + shlex.quote(log.times_field)
        )
    best = min(fitting, key=lambda each: abs(each.total - whole))
    if best is not usual:
        log.notes.append(f"{log.times_field} {log.other_times}, as the units' times show.")
    return best


def _name_of(tests: tuple[str, ...], sections: dict[str, str], taken: Collection[str]) -> str:
    """Name a suite by its section if it fills that, or else by its first and its last test."""
    section = sections.get(tests[0], "")
    if section and section not in taken and [*sections.values()].count(section) == len(tests):
        return section
    return f"{tests[0][:_LONGEST_NAME]} to {tests[-1][:_LONGEST_NAME]}"


def _add_notes(notes: list[str], reading: _Reading, suites: list[str]) -> None:
    if suites:
        notes.append(
            "Tests that share one time run as one suite, and are skipped and paid as one: "
            f"{listed(suites)}."
        )
    if spans := [f"{each.tests[0]} to {each.tests[-1]}" for each in reading.doubtful]:
        notes.append(
            f"The tests {listed(spans, 3)} have equal times, and are taken to run one by one. If "
            "they are a suite, make them one test's attributes in the problem file."
        )

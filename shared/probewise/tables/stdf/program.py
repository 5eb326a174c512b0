"""The tests that STDF records describe, and what one execution of a test has measured."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import numpy as np

from probewise.config.caps import enforce
from probewise.errors import InputError
from probewise.tables.stated_terms import StatedTerms, StatedTest
from probewise.tables.stdf.records import Execution, Setup
from probewise.terms.problem import Attribute, SpecLimits
from probewise.terms.values import folded, tidy
from probewise.wording import listed, quoted

PASSED, FAILED = "pass", "fail"
"""The categories of a test that gives no number."""

_INVALID, _NOT_EXECUTED, _NO_VERDICT, _FAILED = 0x02, 0x10, 0x40, 0x80  # in TEST_FLG
_DOUBTFUL = 0x2D  # in TEST_FLG: an alarm, an unreliable result, a timeout or an abort
_UNSTEADY, _LOW_PASSES, _HIGH_PASSES = 0x07, 0x40, 0x80  # in PARM_FLG
_LARGEST = float(np.finfo(np.float32).max)
_LONGEST_TEXT = 120
_UNITS = {"v": "V", "volts": "V", "a": "A", "amps": "A", "w": "W", "hz": "Hz", "db": "dB"}
_UNITS |= {"ohm": "Ohm", "ohms": "Ohm", "sec": "s"}


class Reading(NamedTuple):
    value: float | None  # in single precision; None if it is not to be used
    has_failed: bool | None  # None without a verdict


class _Terms(NamedTuple):
    low: float | None = None
    high: float | None = None
    unit: str = ""
    pins: tuple[int, ...] = ()


@dataclass(eq=False)
class Test:
    number: int
    name: str
    attributes: dict[str, None] = field(default_factory=dict)  # in order
    limits: dict[tuple[float | None, float | None], None] = field(default_factory=dict)  # as used
    unit: str = ""
    has_numbers: bool = False
    fails_at_low: bool = False
    fails_at_high: bool = False

    def attribute(self) -> Attribute:
        if not self.has_numbers:
            return Attribute(categories=(FAILED, PASSED), limits=SpecLimits(one_of=(PASSED,)))
        low, high = (end and shortest(end) for end in next(reversed(self.limits), (None, None)))
        if low is not None and self.fails_at_low and low != high:
            low = math.nextafter(low, math.inf)
        if high is not None and self.fails_at_high and low != high:
            high = math.nextafter(high, -math.inf)
        is_usable = low <= high if low is not None and high is not None else low != high
        limits = SpecLimits(low=low, high=high) if is_usable else None
        return Attribute(unit=self.unit or None, limits=limits)


class Program:
    """The tests of one or more files. A test is known by its number and its text together."""

    def __init__(self) -> None:
        self.tests: dict[tuple[int, str], Test] = {}
        self.seconds: dict[int, list[float]] = {}
        self.pin_names: dict[int, str] = {}
        self._first: dict[int | Test, tuple[Test, _Terms]] = {}
        self._resolved: dict[tuple[int, Setup], tuple[Test, _Terms]] = {}
        self._attribute_count = 0

    def start_lot(self) -> None:
        """Forget the defaults, since they hold only within the file that sets them."""
        for known in (self.pin_names, self._first, self._resolved):
            known.clear()

    def readings(self, run: Execution) -> Iterator[tuple[str, Reading]]:
        """Yield the readings in a test's record, by attribute.

        A record that only sets defaults has none.
        """
        if (key := (run.number, run.setup)) not in self._resolved:
            self._resolved[key] = self._resolve(*key)
        test, (low, high, _, pins) = self._resolved[key]
        if run.flags & _NOT_EXECUTED:
            return
        has_failed = None if run.flags & _NO_VERDICT else bool(run.flags & _FAILED)
        if has_failed is not None and (low, high) != (None, None):  # others are not enforced
            test.limits.pop((low, high), None)
            test.limits[low, high] = None
        is_doubtful = run.flags & _DOUBTFUL or run.parametric_flags & _UNSTEADY
        if inclusive := run.parametric_flags & (_LOW_PASSES | _HIGH_PASSES):
            test.fails_at_low |= inclusive == _HIGH_PASSES
            test.fails_at_high |= inclusive == _LOW_PASSES
        names = self._names(test, pins, len(run.values)) if run.kind == "M" else (test.name,)
        for name, value in zip(names, run.values, strict=True):
            if name not in test.attributes:
                test.attributes[name], self._attribute_count = None, self._attribute_count + 1
                enforce("max_attributes", self._attribute_count, "attributes")
            if value is None or run.flags & _INVALID:
                yield name, Reading(None, has_failed if has_failed or not is_doubtful else None)
                continue
            test.has_numbers = True
            is_outside = (low is not None and value < low) or (high is not None and value > high)
            if has_failed and run.kind == "P" and not is_doubtful:
                # Many testers never set the flags that say whether a spec limit itself passes.
                test.fails_at_low |= value == low
                test.fails_at_high |= value == high
            # A doubtful value counts only as the one that has failed the part.
            is_usable = value == value and (not is_doubtful or (has_failed and is_outside))
            usable = min(max(value, -_LARGEST), _LARGEST) if is_usable else None
            yield name, Reading(usable, has_failed and (is_outside or run.kind == "P"))

    def _resolve(self, number: int, setup: Setup) -> tuple[Test, _Terms]:
        text = printable(setup.text)
        if not text and number in self._first:
            test = self._first[number][0]
        else:
            new = Test(number, f"{number} {text}".strip())
            test = self.tests.setdefault((number, folded(text)), new)
        _, default = self._first.get(test) or self._first.get(number) or (test, _Terms())
        options = setup.options or 0
        terms = _Terms(
            low=_limit(setup.low, default.low, options & 0x10, options & 0x40),
            high=_limit(setup.high, default.high, options & 0x20, options & 0x80),
            unit=_unit(setup) if setup.unit else default.unit,
            pins=setup.pins or default.pins,
        )
        if test.unit and terms.unit and terms.unit != test.unit:
            raise InputError(
                f"test {quoted(test.name)} is in {terms.unit}, but elsewhere in {test.unit}"
            )
        test.unit = test.unit or terms.unit
        self._first.setdefault(number, (test, terms))
        self._first.setdefault(test, (test, terms))
        return test, terms

    def _names(self, test: Test, pins: tuple[int, ...], count: int) -> list[str]:
        """Name a test's results: by pin if each has its own, or else by position, from 1."""
        named = [printable(self.pin_names.get(pin, ""))[:60] or f"pin {pin}" for pin in pins]
        if not len(named) == len(set(map(folded, named))) == count:
            named = [str(position + 1) for position in range(count)]
        return [f"{test.name} [{each}]" for each in named]

    def stated_terms(self, notes: list[str]) -> StatedTerms:
        tests = [test for test in self.tests.values() if test.attributes]
        sharing = Counter(test.number for test in tests for _ in test.attributes)
        terms = StatedTerms()
        for test in tests:
            codes = (str(test.number),) if sharing[test.number] == 1 else ()
            attribute = test.attribute().model_copy(update={"codes": codes})
            terms.attributes |= dict.fromkeys(test.attributes, attribute)
            terms.tests[test.name] = StatedTest(
                attributes=list(test.attributes), seconds=_mean(self.seconds, test.number)
            )
        if changed := [test.name for test in tests if len(test.limits) > 1]:
            notes.append(f"The limits of {listed(changed, 3)} vary. The latest are used.")
        return terms


def shortest(value: float) -> float:
    """Return the decimal number that a single-precision one stands for: 3.385, not 3.38499999."""
    return float(str(np.float32(value)))


def printable(text: str) -> str:
    return tidy(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text))[:_LONGEST_TEXT].strip()


def _limit(own: float | None, default: float | None, as_first: int, is_absent: int) -> float | None:
    if is_absent:
        return None
    if as_first or own is None:
        return default
    return own if math.isfinite(own) else None


def _unit(setup: Setup) -> str:
    """Return the unit of a test's values.

    Values are stored in the base unit. The scale only says how to show them; 2 is percent.
    """
    unit = printable(setup.unit)
    if unit == "%" and setup.scale == 2 and not (setup.options or 0) & 0x01:
        return "1"
    prefix = unit[:1] if unit[:1] in "pnuµmk" and unit.lower() != "mhz" else ""
    return prefix + _UNITS.get(unit[len(prefix) :].lower(), unit[len(prefix) :])


def _mean(seconds: Mapping[int, list[float]], number: int) -> float | None:
    usable = [each for each in seconds.get(number, ()) if 0 < each < 1e9]
    return max(round(fmean(usable), 6), 1e-6) if usable else None

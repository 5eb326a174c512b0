"""The tests that STDF records describe, and what one execution of a test has measured."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from probewise.config.caps import caps, over_cap
from probewise.errors import InputError
from probewise.tables.records.conditions import printable
from probewise.tables.records.log import Limits, Reading
from probewise.tables.stdf.records import Execution, Pin, Setup, Site
from probewise.terms.values import folded

_INVALID, _NOT_EXECUTED, _NO_VERDICT, _FAILED = 0x02, 0x10, 0x40, 0x80  # in TEST_FLG
_DOUBTFUL = 0x2D  # in TEST_FLG: an alarm, an unreliable result, a timeout or an abort
_UNSTEADY, _TOO_HIGH, _TOO_LOW, _BY_OTHER_LIMITS = 0x07, 0x08, 0x10, 0x20  # in PARM_FLG
_LOW_PASSES, _HIGH_PASSES = 0x40, 0x80  # in PARM_FLG
_UNITS = {"v": "V", "volts": "V", "a": "A", "amps": "A", "w": "W", "hz": "Hz", "db": "dB"}
_UNITS |= {"ohm": "Ohm", "ohms": "Ohm", "sec": "s"}


@dataclass(eq=False)
class Test:
    """A test, which is known by its number and its text together."""

    number: int
    text: str
    slots: dict[str, "Slot"] = field(default_factory=dict)  # by pin
    units: dict[str, None] = field(default_factory=dict)
    sweeps: set[tuple[float, ...]] = field(default_factory=set)
    fails_at_low: bool = False
    fails_at_high: bool = False


@dataclass(eq=False)
class Slot:
    """One result of a test: its only one, or that of one pin."""

    test: Test
    pin: str  # empty for a test's only result
    sites: set[Site] = field(default_factory=set)


class _Terms(NamedTuple):
    """What holds for one record, with the defaults filled in."""

    low: float = -math.inf  # in single precision, as the values are
    high: float = math.inf
    limits: Limits = Limits()
    scale: int | None = None
    unit: str = ""
    pins: tuple[int, ...] = ()
    sweep: tuple[float, ...] = ()


class Program:
    """The tests of one or more files."""

    def __init__(self) -> None:
        self.slots: list[Slot] = []  # in the order of their first readings
        self._tests: dict[tuple[int, str], Test] = {}
        self._sites: set[Site] = set()
        self._pin_names: dict[tuple[int, Site | None], str] = {}
        self._defaults: dict[int | Test, _Terms] = {}
        self._with_number: dict[tuple[int, Site | None], dict[Test, None]] = {}
        self._resolved: dict[tuple[int, Site, Setup], tuple[Test, _Terms]] = {}
        self._slots_of: dict[tuple[Test, Site, tuple[int, ...], int], list[Slot]] = {}

    def start_lot(self) -> None:
        """Forget the defaults and the pin map, which hold only within the lot that sets them."""
        self._pin_names, self._defaults, self._with_number = {}, {}, {}
        self._resolved, self._slots_of = {}, {}

    def name_pin(self, pin: Pin) -> None:
        self._pin_names[pin.number, pin.site] = self._pin_names[pin.number, None] = pin.name
        self._slots_of.clear()

    def readings(self, run: Execution) -> list[tuple[Slot, Reading]]:
        """List the readings in a test's record. One that only sets defaults has none."""
        if (key := (run.number, run.site, run.setup)) not in self._resolved:
            self._resolved[key] = self._resolve(*key)
        test, terms = self._resolved[key]
        if run.flags & _NOT_EXECUTED:
            return []
        if inclusive := run.parametric_flags & (_LOW_PASSES | _HIGH_PASSES):
            test.fails_at_low |= inclusive == _HIGH_PASSES
            test.fails_at_high |= inclusive == _LOW_PASSES
        slots = self._slots(test, run, terms.pins)
        values = run.values or (None,) * len(slots)
        return list(zip(slots, _judged(run, values, terms), strict=True))

    def _resolve(self, number: int, site: Site, setup: Setup) -> tuple[Test, _Terms]:
        test = self._test(number, site, printable(setup.text))
        default = self._defaults.get(test) or self._defaults.get(number) or _Terms()
        options = setup.options or 0
        low = _limit(setup.low, default.low, options & 0x10, options & 0x40, -math.inf)
        high = _limit(setup.high, default.high, options & 0x20, options & 0x80, math.inf)
        if low > high:
            low, high = -math.inf, math.inf
        scale = default.scale if setup.scale is None or options & 0x01 else setup.scale
        terms = _Terms(
            low=low,
            high=high,
            limits=Limits(_shortest(low), _shortest(high)),
            scale=scale,
            unit=base_unit(printable(setup.unit), scale) if setup.unit else default.unit,
            pins=setup.pins or default.pins,
            sweep=setup.sweep or default.sweep,
        )
        if terms.unit or setup.options is not None:  # a record may end before it could say
            test.units[terms.unit] = None
        test.sweeps.add(terms.sweep)
        self._defaults.setdefault(number, terms)
        self._defaults.setdefault(test, terms)
        return test, terms

    def _test(self, number: int, site: Site, text: str) -> Test:
        """Find a record's test. A record without a text has that of its number's first one."""
        known = self._with_number.get((number, site)) or self._with_number.get((number, None))
        if known and not text:
            if len(self._with_number.get((number, site), ())) > 1:
                raise InputError(
                    f"several tests have the number {number}, and a record without a text does "
                    "not say which of them it is"
                )
            return next(iter(known))
        test = self._tests.setdefault((number, folded(text)), Test(number, text))
        for where in (site, None):
            self._with_number.setdefault((number, where), {})[test] = None
        return test

    def _slots(self, test: Test, run: Execution, pins: tuple[int, ...]) -> list[Slot]:
        count = len(run.values) if run.kind == "M" else -1
        if count == 0 and test.slots:  # a verdict without values is about all the pins
            return [slot for slot in test.slots.values() if run.site in slot.sites] or [
                *test.slots.values()
            ]
        if (key := (test, run.site, pins, count)) not in self._slots_of:
            names = self._pins(pins, count or len(pins), run.site) if count >= 0 else []
            self._slots_of[key] = [self._slot(test, name, run.site) for name in names or [""]]
        return self._slots_of[key]

    def _slot(self, test: Test, pin: str, site: Site) -> Slot:
        if pin not in test.slots:
            test.slots[pin] = Slot(test, pin)
            self.slots.append(test.slots[pin])
            self._sites.add(site)
            if len(self.slots) > caps().max_attributes * len(self._sites):  # each may have its own
                raise over_cap("max_attributes", "attributes")
        test.slots[pin].sites.add(site)
        return test.slots[pin]

    def _pins(self, pins: tuple[int, ...], count: int, site: Site) -> list[str]:
        """Name a test's results: by pin if each has its own, or else by position, from 1."""
        known = self._pin_names
        names = (known.get((pin, site)) or known.get((pin, None), "") for pin in pins)
        named = [
            printable(name)[:60] or f"pin {pin}" for pin, name in zip(pins, names, strict=True)
        ]
        if len(named) == len(set(map(folded, named))) == count:
            return named
        return [str(position + 1) for position in range(count)]


def _judged(run: Execution, values: tuple[float | None, ...], terms: _Terms) -> list[Reading]:
    """Give each of a record's values its verdict, and drop those that must not be used."""
    has_failed = None if run.flags & _NO_VERDICT else bool(run.flags & _FAILED)
    is_doubtful = run.flags & _DOUBTFUL or run.parametric_flags & _UNSTEADY
    limits = Limits() if run.parametric_flags & _BY_OTHER_LIMITS else terms.limits
    if run.flags & _INVALID:
        values = (None,) * len(values)
    if not has_failed:
        if is_doubtful:
            return [Reading(None, None, limits)] * len(values)
        return [Reading(value, has_failed, limits) for value in values]

    # The record has one verdict for all its pins. It falls on the first suspects that there are.
    numbers = np.array(values, float)
    is_outside = (numbers < terms.low) | (numbers > terms.high)
    is_on_limit = ((numbers == terms.low) | (numbers == terms.high)) & (not is_doubtful)
    suspects = is_outside, np.isnan(numbers), is_on_limit, np.ones(len(values), bool)
    is_blamed = next(each for each in suspects if each.any())
    if is_doubtful:  # such a value counts only as the one that has failed the part
        numbers[~is_outside] = np.nan
    if side := {_TOO_HIGH: 1, _TOO_LOW: -1}.get(run.parametric_flags & (_TOO_HIGH | _TOO_LOW)):
        numbers[is_blamed & np.isnan(numbers)] = side * math.inf
    pairs = zip(numbers.tolist(), is_blamed.tolist(), strict=True)
    return [Reading(number, is_to_blame, limits) for number, is_to_blame in pairs]


def _shortest(value: float) -> float:
    """Return the decimal number that a single-precision one stands for: 3.385, not 3.38499999."""
    return float(str(np.float32(value)))


def _limit(own: float | None, default: float, as_first: int, is_absent: int, none: float) -> float:
    if is_absent:
        return none
    if as_first or own is None:
        return default
    return own if math.isfinite(own) else none


def base_unit(unit: str, scale: int | None) -> str:
    """Return the unit of a test's values.

    Values are stored in the base unit. The scale only says how to show them; 2 is percent.
    """
    if unit == "%" and scale == 2:
        return "1"
    prefix = unit[:1] if unit[:1] in "pnuµmk" and unit.lower() != "mhz" else ""
    return prefix + _UNITS.get(unit[len(prefix) :].lower(), unit[len(prefix) :])

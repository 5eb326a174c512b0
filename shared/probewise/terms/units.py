"""Converts a measurement to its attribute's declared unit."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from threading import Lock
from typing import Any, NamedTuple

from probewise.errors import UnknownValueError
from probewise.terms.attribute import Attribute
from probewise.terms.problem import Problem
from probewise.terms.unit_spellings import KINDS_OF_CELL, LOGARITHM, Spelling, spelling_of
from probewise.wording import quoted

_RATIOS = ("[ppth]", "[ppm]", "[ppb]", "[pptr]", "[pi]")
# These say what is counted or referred to, and never change the number.
_HARMLESS = {"cells", "copies", "creat", "beats", "breaths", "hb", "hba1c", "ratio", "total"}
_HARMLESS.update(KINDS_OF_CELL)
# These do change it, but a sender who leaves one out is taken to mean the declared one.
_OFTEN_LEFT_OUT = {"feu", "ddu"}
# What has the dimension of something else, and yet is another quantity: rad/s is not Hz.
_KINDS = {"rad": "angle", "deg": "angle", "Bq": "decays", "Ci": "decays"} | {
    word: word for word in ("eq", "osm", "sr", "Gy", "Sv")
}
_LOADING = Lock()


class _Unit(NamedTuple):
    text: str
    is_alias: bool  # the user has said what it stands for, so its letter case is meant

    @property
    def spelling(self) -> Spelling:
        found = spelling_of(self.text)
        if not self.is_alias or _parsed(found.plain) is None:
            return found
        others = [code for code in found.codes if code != found.plain]
        if found.plain in found.codes:
            others = [code for code in others if code.lower() != found.plain.lower()]
        return found._replace(codes=[found.plain, *others])


class _Route(NamedTuple):
    """From one reading of a unit, to the declared unit or to one with a stated factor."""

    source: str
    target: str
    factor: float

    def applied_to(self, number: float) -> float:
        if self.source == self.target and self.factor == 1:
            return number
        value = _convert(number, self.source, self.target)
        assert value is not None
        return float(f"{value * self.factor:.12g}")


def converted(problem: Problem, attribute: Attribute, number: float, unit: str) -> float:
    """Convert `number` from `unit` to the attribute's declared unit."""
    if attribute.unit is None:
        return number

    def read(name: str) -> _Unit:
        alias = problem.unit_aliases.get(name.strip())
        return _Unit(alias or name.strip(), is_alias=alias is not None)

    factors = [(attribute.unit, 1.0), *attribute.unit_factors.items()]
    routes = _routes(read(unit), tuple((read(name), factor) for name, factor in factors))
    if not routes:
        raise UnknownValueError(
            f"{quoted(unit)} cannot be converted to {quoted(attribute.unit)}; use that unit, or "
            "add unit_aliases or unit_factors to the problem"
        )
    if len({route.applied_to(1) for route in routes}) > 1:
        sources = dict.fromkeys(route.source for route in routes)
        readings = sources if len(sources) > 1 else (route.target for route in routes)
        raise UnknownValueError(
            f"{quoted(unit if len(sources) > 1 else attribute.unit)} can be read as "
            f"{' or '.join(map(quoted, readings))}; say which in the problem's unit_aliases"
        )
    return routes[0].applied_to(number)


def are_one_unit(one: str, other: str, problem: Problem) -> bool:
    """Tell whether two spellings stand for the same unit, so that a number is the same in both."""
    try:
        return all(converted(problem, Attribute(unit=one), n, other) == n for n in (0.0, 1.0))
    except UnknownValueError:
        return False


def is_registry_loaded() -> bool:
    return _registry.cache_info().currsize > 0


def load_registry() -> None:
    """Load the unit definitions now, which takes a second or two.

    Otherwise the first conversion does it.
    """
    with _LOADING:
        _registry()


@lru_cache(maxsize=1024)
def _routes(unit: _Unit, targets: tuple[tuple[_Unit, float], ...]) -> list[_Route]:
    """Find a route for each reading of `unit` that fits. `targets` are units with their factors."""
    for target, factor in targets:
        if target.text == unit.text:
            return [_Route(unit.text, unit.text, factor)]
    given = unit.spelling
    wanted = [
        (declared, factor)
        for target, factor in targets
        if _qualifiers_agree(given.qualifiers, (declared := target.spelling).qualifiers)
    ]
    for declared, factor in wanted:
        if declared.plain == given.plain:
            return [_Route(given.plain, given.plain, factor)]
    routes = _fitting(given.codes, [(declared.codes, factor) for declared, factor in wanted])
    if any(word.startswith((LOGARITHM, "ln")) for word in given.qualifiers):  # no factor fits it
        return [route for route in routes if route.applied_to(1) == 1]
    # MIU/L is the usual way to print mIU/L, and is a million times too much for anything else.
    as_declared = [
        r for r in routes if re.match(r"m(U|\[IU\])/", r.source) and r.applied_to(1) == 1
    ]
    return as_declared or routes


def _fitting(sources: Iterable[str], wanted: list[tuple[list[str], float]]) -> list[_Route]:
    """Find the routes from `sources` to the `wanted` units.

    A stated factor outranks UCUM, and also serves units that UCUM converts to the factor's.
    """
    routes = []
    for source in sources:
        for codes, factor in sorted(wanted, key=lambda target: source not in target[0]):
            if fitting := [code for code in codes if _convert(1, source, code) is not None]:
                routes += [_Route(source, code, factor) for code in fitting]
                break
    return routes


def _qualifiers_agree(sent: frozenset[str], declared: frozenset[str]) -> bool:
    """Tell whether the qualifiers of a unit that is sent mean the declared quantity."""
    if sent <= declared:
        return declared - sent <= _HARMLESS | _OFTEN_LEFT_OUT
    return declared <= sent and sent - declared <= _HARMLESS


def _convert(number: float, source: str, target: str) -> float | None:
    if source == target:
        return number
    one, other = _parsed(source), _parsed(target)
    if one is None or other is None:
        return None
    try:
        if _kinds(source, one) != _kinds(target, other):
            return None
        quantity = _registry().Quantity(number * one.magnitude, one.units)
        return float(quantity.to(other.units).magnitude / other.magnitude)
    except Exception:  # a code may parse and yet name no unit; see `_parsed`
        return None


def _kinds(code: str, quantity: Any) -> object:
    """What must match besides the dimension: mg/g and mmol/mol are both pure numbers."""
    atoms = [_registry().Unit(name).dimensionality for name, _ in quantity.unit_items()]
    cancelled = {str(atom) for atom in atoms if atom} if quantity.dimensionless else set()
    words = re.findall(rf"\[.*?\]|{'|'.join(_KINDS)}", code.replace("[iU]", "[IU]"))
    return cancelled, sorted(_KINDS.get(word, word) for word in words if _is_its_own_kind(word))


def _is_its_own_kind(word: str) -> bool:
    """Tell whether a word in a unit converts to no other.

    The converter takes [CFU], [HPF] and the like for the number 1, and an equivalent for a mole,
    although their factors depend on the method or the substance.
    """
    if word in _KINDS:
        return True
    return word not in _RATIOS and getattr(_parsed(word), "dimensionless", False)


@lru_cache(maxsize=1024)
def _parsed(code: str) -> Any:
    if len(code) > 60 or re.search(r"[^\d/.(][+-]?\d{3}", code):  # no vast powers
        return None
    try:
        return _registry().from_ucum(code)
    except Exception:  # the parser's errors share no base class
        return None


@cache
def _registry() -> Any:
    from ucumvert import PintUcumRegistry

    return PintUcumRegistry()

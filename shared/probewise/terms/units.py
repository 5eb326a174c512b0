"""Converts a measurement to its attribute's declared unit."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from threading import Lock
from typing import Any, NamedTuple

from probewise.errors import UnknownValueError
from probewise.terms.problem import Attribute, Problem
from probewise.terms.unit_spellings import Spelling, spelling_of
from probewise.wording import quoted

_RATIOS = ("[ppth]", "[ppm]", "[ppb]", "[pptr]", "[pi]")
_LOADING = Lock()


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

    def meant(name: str) -> str:
        return problem.unit_aliases.get(name.strip(), name.strip())

    factors = [(attribute.unit, 1.0), *attribute.unit_factors.items()]
    targets = tuple((meant(name), factor) for name, factor in factors)
    routes = _routes(meant(unit), targets, is_alias=unit.strip() in problem.unit_aliases)
    if not routes:
        raise UnknownValueError(
            f"{quoted(unit)} cannot be converted to {quoted(attribute.unit)}; send that unit, or "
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


def is_unit(text: str) -> bool:
    """Tell whether a text names a unit.

    A bare number is a UCUM code too, but is more likely the number of a part.
    """
    given = spelling_of(text)
    codes = [given.exact or "", *given.in_any_case, *given.counts]
    return not text.strip().isdecimal() and any(_parsed(code) is not None for code in codes)


def is_registry_loaded() -> bool:
    return _registry.cache_info().currsize > 0


def load_registry() -> None:
    """Load the unit definitions now, which takes a second or two.

    Otherwise the first conversion does it.
    """
    with _LOADING:
        _registry()


@lru_cache(maxsize=1024)
def _routes(unit: str, targets: tuple[tuple[str, float], ...], *, is_alias: bool) -> list[_Route]:
    """Find a route for each reading of `unit` that fits. `targets` are units with their factors."""
    for name, factor in targets:
        if name == unit:
            return [_Route(unit, unit, factor)]
    given = spelling_of(unit)
    wanted = [
        (_declared_readings(declared), factor)
        for name, factor in targets
        if _qualifiers_agree(given, declared := spelling_of(name))
    ]
    is_case_meant = is_alias or given.has_small_letters
    if given.exact and is_case_meant and (routes := _fitting([given.exact], wanted)):
        return routes
    routes = _fitting([*given.in_any_case, *given.counts], wanted)
    # MIU/L is the usual way to print mIU/L, and is a million times too much for anything else.
    as_declared = [
        r for r in routes if re.match(r"m(U|\[IU\])/", r.source) and r.applied_to(1) == 1
    ]
    alike = [_Route(unit, unit, factor) for name, factor in targets if name.lower() == unit.lower()]
    return as_declared or routes or alike


def _declared_readings(declared: Spelling) -> list[str]:
    if declared.exact and _parsed(declared.exact) is not None:
        return [declared.exact, *declared.counts]
    return [*declared.in_any_case, *declared.counts]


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


def _qualifiers_agree(one: Spelling, other: Spelling) -> bool:
    """Tell whether two units' qualifiers can mean the same quantity.

    Senders often leave a qualifier out, or shorten it. Two different ones are two quantities.
    """

    def are_among(some: frozenset[str], others: frozenset[str]) -> bool:
        return all(any(a.startswith(b) or b.startswith(a) for b in others) for a in some)

    return are_among(one.qualifiers, other.qualifiers) or are_among(
        other.qualifiers, one.qualifiers
    )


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
    except Exception:  # a code may parse and yet name no unit, as "mph" does; see `_parsed`
        return None


def _kinds(code: str, quantity: Any) -> object:
    """What must match besides the dimension: mg/g and mmol/mol are both pure numbers."""
    atoms = [_registry().Unit(name).dimensionality for name, _ in quantity.unit_items()]
    cancelled = {str(atom) for atom in atoms if atom} if quantity.dimensionless else set()
    words = re.findall(r"\[.*?\]|eq|osm", code.replace("[iU]", "[IU]"))
    return cancelled, sorted(filter(_is_its_own_kind, words))


def _is_its_own_kind(word: str) -> bool:
    """Tell whether a word in a unit converts to no other.

    The converter takes [CFU], [HPF] and the like for the number 1, and an equivalent for a mole,
    although their factors depend on the method or the substance.
    """
    if not word.startswith("["):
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

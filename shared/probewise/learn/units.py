"""Converts a measurement to its attribute's declared unit."""

import re
from functools import cache, lru_cache
from threading import Lock
from typing import Any

from probewise.errors import InputError
from probewise.learn.problem import Attribute, Problem
from probewise.wording import quoted

# Spellings that instruments use for UCUM codes.
_USUAL = {
    "°C": "Cel",
    "degC": "Cel",
    "°F": "[degF]",
    "degF": "[degF]",
    "mmHg": "mm[Hg]",
    "mm Hg": "mm[Hg]",
    "bpm": "/min",
    "ppm": "[ppm]",
}
# The same within a compound unit. As UCUM codes, most would mean nothing, and "ft" a femtotonne.
_USUAL_PARTS = {
    "in": "[in_i]",
    "ft": "[ft_i]",
    "yd": "[yd_i]",
    "mi": "[mi_i]",
    "mile": "[mi_i]",
    "lb": "[lb_av]",
    "oz": "[oz_av]",
    "lbf": "[lbf_av]",
    "psi": "[psi]",
    "ppb": "[ppb]",
    "pct": "%",
    "°": "deg",
    "Å": "Ao",
    **{f"{prefix}byte": f"{prefix}By" for prefix in ("", "k", "M", "G", "T", "Ki", "Mi", "Gi")},
}
_PART = re.compile(r"\[.*?\]|\{.*?\}|[A-Za-z°Å]+")
_POWER = re.compile(r"(?<=[A-Za-z\]])⁻?[¹²³⁴]")
_IN_LINE = str.maketrans("⁻¹²³⁴", "-1234")
# Units that the converter would equate with others, though the factor depends on the substance.
_OWN_KIND = re.compile(r"\[(?:arb'U|[iI]U|USP'U)\]|eq|osm")
_LOADING = Lock()


def converted(problem: Problem, attribute: Attribute, number: float, unit: str) -> float:
    """`number`, which is in `unit`, in the declared unit."""
    if attribute.unit is None:
        return number
    given, declared = _ucum(problem, unit), _ucum(problem, attribute.unit)
    # A stated factor outranks UCUM, and also serves units that UCUM converts to the factor's.
    routes = [(_ucum(problem, other), factor) for other, factor in attribute.unit_factors.items()]
    for target, factor in sorted([(declared, 1.0), *routes], key=lambda route: route[0] != given):
        if (value := _convert(number, given, target)) is not None:
            return value if factor == 1 and target == given else float(f"{value * factor:.12g}")
    raise InputError(
        f"{quoted(unit)} cannot be converted to {quoted(attribute.unit)}; send that unit, or add "
        "unit_aliases or unit_factors to the problem"
    )


def is_registry_loaded() -> bool:
    return _registry.cache_info().currsize > 0


def load_registry() -> None:
    """This takes a second or two. Otherwise the first conversion does it."""
    with _LOADING:
        _registry()


def _ucum(problem: Problem, unit: str) -> str:
    unit = problem.unit_aliases.get(unit.strip(), unit.strip())
    unit = re.sub(r"(?<!\[)IU", "[IU]", _USUAL.get(unit, unit))
    unit = _PART.sub(lambda part: _USUAL_PARTS.get(part[0], part[0]), unit).replace("·", ".")
    unit = _POWER.sub(lambda power: power[0].translate(_IN_LINE), unit)
    return re.sub("[\u00b5\u03bc]", "u", re.sub("[\u03a9\u2126]", "Ohm", unit))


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
    return cancelled, sorted(_OWN_KIND.findall(code.replace("[iU]", "[IU]")))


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

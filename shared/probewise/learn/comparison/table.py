"""A comparison's figures as text, for the command line and the console."""

from collections.abc import Callable, Mapping
from typing import Any

from probewise.terms.money import mean_text

_AMOUNTS = {"spend": "Spend", "error_cost": "Error cost", "total_cost": "Total"}


def comparison_rows(found: Mapping[str, Any]) -> list[list[str]]:
    """Lay out a comparison as rows of name, old, new and difference.

    `found` is the JSON form of a `Comparison` that has figures.
    """
    rows = [_row(name, found[amount], mean_text) for amount, name in _AMOUNTS.items()]
    return rows + [_row(f"Missed {each['outcome']}", each, _rate_text) for each in found["misses"]]


def _rate_text(rate: float, *, signed: bool = False) -> str:
    return format(rate, "+.1%" if signed else ".1%")


def _row(name: str, figure: Mapping[str, Any], text: Callable[..., str]) -> list[str]:
    known = (each for each in figure["difference"].values() if each is not None)
    mean, *ends = (text(each, signed=True) for each in known)
    interval = " to ".join(ends) or "too few cases for an interval"
    return [name, text(figure["old"]), text(figure["new"]), f"{mean} ({interval})"]

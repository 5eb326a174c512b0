"""The figures of a comparison or of a roll-out as text, for the command line and the console."""

from collections.abc import Callable, Mapping
from typing import Any

from probewise.terms.money import mean_text
from probewise.wording import counted, time_unit

_AMOUNTS = {"spend": "Spend", "error_cost": "Error cost", "total_cost": "Total"}


def comparison_rows(found: Mapping[str, Any]) -> list[list[str]]:
    """Lay out a comparison as rows of name, old, new and difference.

    `found` is the JSON form of a `Comparison` that has figures.
    """
    misses = [_row(f"Missed {each['outcome']}", each, _rate_text) for each in found["misses"]]
    return [*_amount_rows(found), *misses]


def roll_out_rows(found: Mapping[str, Any]) -> list[list[str]]:
    """Do the same for the JSON form of a `RollOut`."""
    rows = _amount_rows(found)
    if found["wrong_labels"]:
        rows.append(_row("Wrong labels", found["wrong_labels"], _rate_text))
    if times := found["seconds_to_label"]:
        unit, size = time_unit(max(times["old"], times["new"]))

        def text(seconds: float, *, signed: bool = False) -> str:
            return mean_text(seconds / size, signed=signed)

        rows.append(_row(f"Time to label ({unit})", times, text))
    return rows


def basis_sentence(found: Mapping[str, Any]) -> str:
    """Say which cases a comparison rests on."""
    return (
        f"Per case, on {counted(found['cases'], 'case')} that neither model trained on; "
        f"{found['replayed_cases']:,} had every test that either orders, and "
        f"{found['agreeing_cases']:,} of those get the same answer from both."
    )


def arms_sentence(found: Mapping[str, Any]) -> str:
    treated, control = found["treated"], found["control"]
    referrals = f" The model referred {treated['referred']:,}." if treated["referred"] else ""
    return (
        f"Per case. {counted(treated['cases'], 'case')} followed the model and "
        f"{control['cases']:,} did not, by a random draw. {treated['labelled']:,} and "
        f"{control['labelled']:,} have a label, and {treated['with_outcome']:,} and "
        f"{control['with_outcome']:,} an outcome too.{referrals}"
    )


def reason_text(found: Mapping[str, Any]) -> str:
    """Give the reason for a verdict, and how many more cases one would take."""
    if not found["cases_needed"]:
        return str(found["reason"])
    more = counted(found["cases_needed"], "more case")
    return f"{found['reason']} If they go on like these, a verdict takes about {more}."


def _amount_rows(found: Mapping[str, Any]) -> list[list[str]]:
    return [_row(name, found[key], mean_text) for key, name in _AMOUNTS.items() if found[key]]


def _rate_text(rate: float, *, signed: bool = False) -> str:
    return format(rate, "+.1%" if signed else ".1%")


def _row(name: str, figure: Mapping[str, Any], text: Callable[..., str]) -> list[str]:
    known = (each for each in figure["difference"].values() if each is not None)
    mean, *ends = (text(each, signed=True) for each in known)
    interval = " to ".join(ends) or "too few cases for an interval"
    return [name, text(figure["old"]), text(figure["new"]), f"{mean} ({interval})"]

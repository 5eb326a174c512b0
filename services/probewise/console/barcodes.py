"""Keeps a barcode out of the field that happened to have the focus when it was scanned."""

import re
from collections.abc import Mapping

from probewise.console.addresses import address
from probewise.console.forms import Choice, Link, Refusal
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases import cases
from probewise.wording import quoted

_SHORTEST = 6  # a shorter reference, such as a die's number, may well equal a true value
_LONGEST = 200


def scan_address(barcode: str) -> str:
    return address("/scan", barcode=barcode)


def is_reference(work: UnitOfWork, text: str) -> bool:
    return bool(cases.holding_references(work, [text]))


def look_up_link(text: str) -> Link | None:
    """Offer a link for text that is no value, and may be the barcode of a sample without a case."""
    is_like_one = re.fullmatch(r"(?=.*\d)[\w./-]{4,200}", text)
    return Link(f"Look up {text} as a barcode", scan_address(text)) if is_like_one else None


def refuse_in_values(work: UnitOfWork, typed: Mapping[str, str], form: Mapping[str, str]) -> None:
    """Refuse a typed value that is, or ends in, the barcode of a case.

    A scan can follow what was typed, so the endings of each value are looked up too.
    """
    endings = {
        text[start:]: name
        for name, text in typed.items()
        for start in range(max(len(text) - _LONGEST, 0), len(text) - _SHORTEST + 1)
    }
    for case in cases.holding_references(work, endings) if endings else ():
        barcode = str(case.reference)
        if form.get("no_barcode") != barcode:
            raise Refusal(
                {f"value:{endings[barcode]}": f"{quoted(barcode)} is the barcode of a case."},
                choices=[Choice("It is the value", "no_barcode", barcode)],
                link=Link(f"Go to {barcode}", scan_address(barcode)),
            )


def refuse_as_reason(work: UnitOfWork, reason: str) -> None:
    if reason and is_reference(work, reason):
        raise Refusal(
            {"reason": f"{quoted(reason)} is the barcode of a case, and not a reason."},
            link=Link(f"Go to {reason}", scan_address(reason)),
        )

"""Results without a value: the test was not ordered, or it was paid for and gave nothing."""

import re
from collections.abc import Collection
from typing import Literal, get_args

from probewise.errors import InputError
from probewise.terms.attribute import Attribute
from probewise.terms.values import folded

Blank = Literal["not-ordered", "unobtainable"]
NOT_ORDERED: Blank = "not-ordered"
UNOBTAINABLE: Blank = "unobtainable"


def _letters(text: str) -> str:
    return re.sub(r"[\s_*.-]+", "", folded(text))


def _words(text: str) -> frozenset[str]:
    return frozenset(map(_letters, text.split(",")))


_NOT_DONE = _words(
    """not done, not ordered, not requested, not tested, not performed, not measured, not run,
    not collected, not available, not applicable, untested"""
)
_FAILED = _words(
    """unobtainable, qns, quantity not sufficient, insufficient sample, insufficient specimen,
    sample insufficient, specimen insufficient, tnp"""
)
# Among categories these can be results, such as the look of a specimen or the state of a unit.
_NOT_DONE_AMONG_NUMBERS = _words("pending, cancelled, canceled, skipped")
_FAILED_AMONG_NUMBERS = _words(
    """hemolyzed, hemolysed, haemolysed, haemolyzed, hemolysis, haemolysis, clotted, lipemic,
    lipaemic, icteric, insufficient, contaminated, unsuitable, rejected, invalid, error"""
)


def blank_meant(text: str, *, among_numbers: bool) -> Blank | None:
    """Say what a word means that labs commonly write in place of a result.

    Return None for any other text.
    """
    word = _letters(text)
    if word in _FAILED or (among_numbers and word in _FAILED_AMONG_NUMBERS):
        return UNOBTAINABLE
    if word in _NOT_DONE or (among_numbers and word in _NOT_DONE_AMONG_NUMBERS):
        return NOT_ORDERED
    return None


def means_unobtainable(attribute: Attribute, raw: object) -> bool:
    """Tell whether a value is a lab's word for a failed test, such as QNS."""
    if not isinstance(raw, str) or attribute.category_code(raw) is not None:
        return False
    return blank_meant(raw, among_numbers=attribute.kind == "number") == UNOBTAINABLE


def checked_blank(blank: object) -> Blank:
    choices: Collection[Blank] = get_args(Blank)
    for choice in choices:
        if blank == choice:
            return choice
    raise InputError(f"must be {NOT_ORDERED} or {UNOBTAINABLE}", field="blank")

"""Spec limits from OpenHTF's validators, which a record holds only as text."""

import math
import re
from functools import lru_cache

from probewise.tables.records.log import Limits
from probewise.terms.values import tidy

_NUMBER = r"[+-]?(?:\d+\.?\d*(?:[eE][+-]?\d+)?|inf)"
_RANGE = re.compile(rf"(?:({_NUMBER}) <= )?x(?: <= ({_NUMBER}))?")
_MARGINAL = re.compile(rf"Marginal:{_NUMBER} <= (?=x)|(?<=x) <= Marginal:{_NUMBER}| Marginal: .*")
_EQUAL = re.compile(rf"x == ({_NUMBER})")
_PERCENT = re.compile(rf"'x' is within ({_NUMBER})% of ({_NUMBER})\.")
_TRUTH = re.compile(r"x == (True|False)|'x' is equal to '(True|False)'")
_TEXT = re.compile(r"'x' matches /\^((?:\\\W|[^\\.^$*+?{}\[\]|()]){1,100})\$/")  # from equals()


@lru_cache(maxsize=2**14)
def limits_of(validators: tuple[str, ...]) -> Limits:
    """Return the limits within which all the validators pass."""
    low, high, has_other_rule = -math.inf, math.inf, False
    for text in validators:
        if word := _word(text):
            return Limits(word=word, has_other_rule=len(validators) > 1)
        if span := _span(_MARGINAL.sub("", text)):
            low, high = max(low, span[0]), min(high, span[1])
        else:
            has_other_rule = True
    return Limits(low, high, None, has_other_rule) if low <= high else Limits(has_other_rule=True)


def _word(text: str) -> str | None:
    if truth := _TRUTH.fullmatch(text):
        return (truth[1] or truth[2]).lower()
    found = _TEXT.fullmatch(text)
    word = tidy(re.sub(r"\\(\W)", r"\1", found[1])) if found else ""
    return word if word.isprintable() else None


def _span(text: str) -> tuple[float, float] | None:
    if found := _RANGE.fullmatch(text):
        return float(found[1] or "-inf"), float(found[2] or "inf")
    if found := _EQUAL.fullmatch(text):
        return float(found[1]), float(found[1])
    if found := _PERCENT.fullmatch(text):
        expected = float(found[2])
        margin = abs(expected * float(found[1]) / 100)
        return expected - margin, expected + margin
    return None

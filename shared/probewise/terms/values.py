"""Single values as instruments and people write them: numbers, bounds and categories."""

import math
import re
import unicodedata
from numbers import Real

import numpy as np

from probewise.errors import InputError
from probewise.wording import quoted

Value = float | str | None
"""A number, a bound such as "<0.01", a category, or None for a value that could not be obtained."""

COMPARATORS = {"=": "", "=<": "<=", "≤": "<=", "≦": "<=", "=>": ">=", "≥": ">=", "≧": ">="} | {
    sign: sign for sign in ("<", "<=", ">", ">=")
}
"""The signs that may stand before a number, and how each is stored."""

_COMPARATOR = re.compile(r"([<>]=|=[<>]|[<>=≤≦≥≧])?\s*(.*)", re.DOTALL)
_IN_WORDS = re.compile(r"^(?:(?P<less>less)|greater|more) than ", re.IGNORECASE)
_POWER = re.compile(r"(?:(?<=[\d.]) ?[x*\u00d7\u00b7] ?|^)10(?:\^|\*\*)([+-]?\d+)$", re.IGNORECASE)
_SUPERSCRIPT = re.compile("[⁺⁻]?[⁰¹²³⁴-⁹]+")
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_GROUPED_OR_DECIMAL = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_TITRE = re.compile(r"1 ?[:/] ?([1-9]\d{0,8})", re.ASCII)
_NO_REACTION = ("negative", "neg", "nonreactive", "non-reactive", "non reactive")


def tidy(text: str) -> str:
    """Return text without stray or invisible spaces, in one Unicode form."""
    visible = unicodedata.normalize("NFC", text).replace("\u200b", "").replace("\ufeff", "")
    return " ".join(visible.split())


def folded(text: str) -> str:
    """Reduce a name to one form for all its spellings, whatever case, width and spacing."""
    return unicodedata.normalize("NFKC", tidy(text)).casefold()


def category_text(raw: object) -> str:
    """Return the text of a category or label that may have been given as a number or a boolean."""
    if isinstance(raw, bool | np.bool_):
        return "true" if raw else "false"
    if isinstance(raw, float | np.floating) and float(raw).is_integer():
        return str(int(raw))
    return tidy(str(raw))


def split_comparator(text: str) -> tuple[str, str]:
    """Split a value into its comparator and the rest, as ("<", "0.01") for "< 0.01".

    The comparator is empty for a plain number. Digits, signs and powers of ten come back in their
    plain forms, such as "-1.2e3".
    """
    text = text.strip() if text.isascii() else _in_ascii(text.strip())
    text = _IN_WORDS.sub(lambda words: "<" if words["less"] else ">", text)
    match = _COMPARATOR.match(text)
    assert match  # both groups may be empty
    rest = _POWER.sub(lambda power: f"{'' if power.start() else 1}e{power[1]}", match[2])
    return COMPARATORS.get(match[1], ""), rest


def _in_ascii(text: str) -> str:
    """Rewrite the digits of any script, wide signs, dashes and superscripts."""
    text = _SUPERSCRIPT.sub(lambda power: f"^{power[0]}", text)
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").replace("\u2013", "-")
    return "".join(str(unicodedata.decimal(character, character)) for character in text)


def is_titre(raw: object) -> bool:
    """Tell whether a value is a dilution, such as "1:160" or "<1:40"."""
    return isinstance(raw, str) and bool(_TITRE.fullmatch(split_comparator(raw)[1]))


def read_number(raw: object, *, titre: bool = False) -> tuple[str, float]:
    """Read the comparator and the finite number in a value such as 7.2, "7,2" or ">60".

    The comparator is "" if there is none.

    As a `titre`, "1:160" is 160, and "negative" is 0.
    """
    if isinstance(raw, str):
        comparator, digits = split_comparator(raw)
        if titre and (dilution := _TITRE.fullmatch(digits)):
            digits = dilution[1]
        elif titre and folded(raw) in _NO_REACTION:
            digits = "0"
        if _GROUPED_OR_DECIMAL.fullmatch(digits):
            raise InputError(
                f"{quoted(raw)} is ambiguous: write {digits.replace(',', '')} "
                f"or {digits.replace(',', '.')}"
            )
        digits = digits.replace(",", ".")
        if not _PLAIN.fullmatch(digits):
            raise InputError(f"{quoted(raw)} is not a number")
    elif isinstance(raw, bool | np.bool_) or not (
        isinstance(raw, Real) or hasattr(raw, "as_integer_ratio")
    ):
        raise InputError(f"{quoted(raw)} is not a number")
    else:
        comparator, digits = "", str(raw)
    number = float(digits)
    if not math.isfinite(number):
        raise InputError(f"{quoted(raw)} is not a finite number")
    return comparator, number + 0.0  # adding zero turns -0.0 into 0.0


def number_value(comparator: str, number: float) -> float | str:
    """Return the stored form of a number, or of a bound."""
    return f"{comparator}{repr(number).removesuffix('.0')}" if comparator else number


def number_and_side(raw: object, *, titre: bool = False) -> tuple[float, int]:
    """Return the nearest number that a value allows, and the side on which it may also lie.

    The side is -1, 0 or 1.
    """
    comparator, number = read_number(raw, titre=titre)
    if not comparator:
        return number, 0
    side = -1 if comparator[0] == "<" else 1
    strict = len(comparator) == 1
    return (math.nextafter(number, side * math.inf) if strict else number), side

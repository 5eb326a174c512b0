"""The UCUM codes that a unit, as an instrument prints it, can stand for."""

import re
import unicodedata
from functools import lru_cache
from itertools import islice, product
from typing import NamedTuple

from probewise.terms.unit_words import codes_of

_MOST_READINGS = 64
_COUNTS = {  # as in K/uL
    r"(?i:k|thou\w*|ths?|tsd)": "10*3",
    r"(?i:m|mill?|millions?|mio)": "10*6",
    r"GI?|(?i:giga|gpt|billions?)": "10*9",
    r"TI?|(?i:tera|tpt)": "10*12",
}
_VOLUME = r"(?i:(?:mc|[dcmunpf])?l|[cm]m3|cc|cu?mm)"
_REWRITES = [
    (r"\s+per\s+", "/"),
    (r"\s*/\s*", "/"),
    (r"\bcu\.? ?mm\b", "mm3"),
    (r"(?<=mm) (?=hg)|(?<=cm) (?=h2o)|(?<=°) |(?<=deg) ", ""),
    (r"(?:^[x*] ?|(?<![\w.]))10 ?(?:\^|\*\*?|e|~) ?\(?([+-]?\d+)\)?", r"10*\1"),
    (r"(?:^[x*] ?|^)10\((\d+)\)", r"10*\1"),
    (r"^[x*]? ?10[-. ]?([2-9]|1[0-2])(?=/)", r"10*\1"),  # a superscript that has been lost
    (r"^[x*]? ?e(\d+)(?=/)", r"10*\1"),
    (r"^[x*] ?(?=\d)|^#(?=/)", ""),
    (r"(?<=[a-z\]])\^", ""),
    (r"[. ]([a-z]+)-1\b", r"/\1"),
    (r"/[{(]?1[.,]73(?:[ _.]?(?:m2|sq ?m))?[})]?", "/(173.dm2)"),  # a body's surface area
    (r"/(\d+) ?([a-z]+\d?)", r"/(\1.\2)"),
    (r"^(\w?g)%$", r"\1/dL"),
]
_WORD = re.compile(r"([A-Za-z]*\[.*?\]|(?i:cmh2o)|[A-Za-z°Å]+|‰)")
_UNIT = re.compile(r"(?!(?i:n/a)$)(?=.*(?:[^\W\d_]|[%‰°$€£¥]))[^-+,.].{0,59}")
_QUANTITY = re.compile(
    r"(?P<number>\W{0,4}\d(?:[\d.,']| \d{3}\b){0,30}(?:[eE][-+]?\d+)?)"
    r" ?(?P<unit>[^\d\s].*|(?<= )10\D.*)"
)
_PRICE = re.compile(r"(?P<before>[-<>= ]{0,3})(?P<unit>[$€£¥]) ?(?P<number>-?\d[\d.,' ]*)")
_IN_LINE = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
_SIGNS = str.maketrans(
    {"\u03bc": "u", "\u039c": "u", "\u03a9": "Ohm", "\u00b7": ".", "\u00d7": "x", "\u00ba": "°"}
)

LOGARITHM = "log"
KINDS_OF_CELL = {"wbc": "wbcs?|leu[ck]ocytes", "rbc": "rbcs?|erythrocytes", "plt": "platelets"}
_QUALIFIERS = {  # those that are also written without braces, and their other spellings
    "cells": r"cells?",
    **KINDS_OF_CELL,
    "copies": r"copies|cop|cp",
    "creat": r"crea(?:t|tinine?)?",
    LOGARITHM: r"log ?(?:10)?|lg",
    **{word: word for word in ("beats", "breaths", "ddu", "feu", "index", "inr", "ratio")},
}
_QUALIFIER = re.compile(
    r" ?(?:\{(?!1[.,]73)(?P<braced>[^}]+)\}"
    rf"|\(?(?<![a-z\[])(?P<bare>{'|'.join(_QUALIFIERS.values())})\b\)?)",
    re.IGNORECASE,
)


class Spelling(NamedTuple):
    """How a printed unit can be read."""

    codes: list[str]  # the plausible readings; none if one of its words is unknown
    plain: str  # the text in ASCII and without its qualifiers, for a comparison letter by letter
    qualifiers: frozenset[str]  # what is measured, such as {FEU}; UCUM itself ignores them


@lru_cache(maxsize=1024)
def spelling_of(printed: str) -> Spelling:
    """Work out which UCUM codes a printed unit can stand for."""
    text, qualifiers = _without_qualifiers(_in_ascii(printed))
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    pieces = _WORD.split(text)  # words stand at the odd positions
    options = [_readings(piece) if at % 2 else [piece] for at, piece in enumerate(pieces)]
    codes = _joined(options)
    for pattern, power in _COUNTS.items():
        if re.fullmatch(f"(?:{pattern})/{_VOLUME}", text):
            codes += _joined([[power], *options[2:]])
    return Spelling(codes, text, qualifiers)


def is_unit(text: str) -> bool:
    """Tell whether a text is made of known words of units. A bare number is not."""
    return bool(_UNIT.fullmatch(text.strip()) and spelling_of(text).codes)


def split_unit(text: str) -> tuple[str, str | None]:
    """Split a value such as "5.6%" or "<12 mg/dL" into its number and its unit.

    Any other text comes back whole. A whole number with one letter, as in "3a", is rather a code.
    """
    if match := _PRICE.fullmatch(text):
        return match["before"] + match["number"], match["unit"]
    match = _QUANTITY.fullmatch(text)
    if match and is_unit(match["unit"]) and not re.fullmatch(r"\d+[a-zA-Z]", text):
        return match["number"], match["unit"]
    return text, None


def _readings(word: str) -> list[str]:
    """List a word's codes. One with brackets can only be a UCUM code, known here or not."""
    if "[" not in word:
        return codes_of(word)
    bare = word.replace("[", "").replace("]", "")
    return [code for code in codes_of(bare) if code.casefold() == word.casefold()] or [word]


def _joined(options: list[list[str]]) -> list[str]:
    return ["".join(codes) for codes in islice(product(*options), _MOST_READINGS)]


def _in_ascii(printed: str) -> str:
    text = re.sub("⁻?[⁰¹²³⁴-⁹]+", lambda power: "^" + power[0].translate(_IN_LINE), printed)
    return " ".join(unicodedata.normalize("NFKC", text.translate(_SIGNS)).translate(_SIGNS).split())


def _without_qualifiers(text: str) -> tuple[str, frozenset[str]]:
    found: set[str] = set()

    def take(match: re.Match[str]) -> str:
        words = re.split("[ _]+", match["braced"]) if match["braced"] else [match["bare"]]
        found.update(map(_usual_qualifier, words))
        return "1" if text[: match.start()].endswith("/") else ""

    rest = _QUALIFIER.sub(take, text).strip()
    if not found.isdisjoint(KINDS_OF_CELL):
        found.add("cells")
    return rest or "1", frozenset(found - {"#", "count"})


def _usual_qualifier(word: str) -> str:
    fitting = (name for name, spelled in _QUALIFIERS.items() if re.fullmatch(spelled, word, re.I))
    return next(fitting, word.casefold())

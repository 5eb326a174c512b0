"""The UCUM codes that a unit, as an instrument prints it, can stand for.

UCUM tells prefixes apart by letter case, and many instruments print capitals only. So one spelling
can have several readings. The tables here hold only the prefixes that a unit has in practice: there
are megavolts, but no megagrams per decilitre.
"""

import re
import unicodedata
from collections import defaultdict
from functools import lru_cache
from itertools import islice, product
from typing import NamedTuple

_MOST_READINGS = 64
_WHOLE = {
    "°C": "Cel",
    "degC": "Cel",
    "°F": "[degF]",
    "degF": "[degF]",
    "mm Hg": "mm[Hg]",
    "bpm": "/min",
}
# As UCUM codes, most of these would mean nothing, and "ft" a femtotonne.
_WORDS = {
    "in": "[in_i]",
    "ft": "[ft_i]",
    "yd": "[yd_i]",
    "mi": "[mi_i]",
    "mile": "[mi_i]",
    "lb": "[lb_av]",
    "oz": "[oz_av]",
    "lbf": "[lbf_av]",
    "pct": "%",
    "°": "deg",
    "Å": "Ao",
    "mmHg": "mm[Hg]",
    **{name: f"[{name}]" for name in ("psi", "ppm", "ppb", "CFU", "PFU", "HPF", "LPF")},
    **{f"{prefix}byte": f"{prefix}By" for prefix in ("", "k", "M", "G", "T", "Ki", "Mi", "Gi")},
    **{f"{prefix}IU": f"{prefix}[IU]" for prefix in ("", "k", "M", "m", "u")},
}
_SYNONYMS = {
    "h": "h hr hrs hour hours",
    "min": "min mins",
    "s": "sec secs seconds",
    "ms": "msec",
    "d": "d day",
    "g": "gm",
    "U": "unit units",
    "cm3": "cc",
    "mm3": "cmm cumm",
    "Cel": "cel",
    "dB": "db",
    "[arb'U]": "au",
    **{f"({prefix}mol/L)": f"{prefix}m" for prefix in "munp"},  # molar
}
_PREFIXES = {  # by atom; "mc" is read as "u"
    "g": "kmunpf",
    "L": "dcmunpf",
    "mol": "munpf",
    "eq": "mu",
    "osm": "m",
    "kat": "mun",
    "U": "kMmu",
    "m": "kdcmun",
    "s": "munp",
    "bar": "m",
    "cal": "k",
    "Bq": "kMG",
    "Ohm": "kMGmu",
    "Hz": "kMGm",
    "Pa": "hkMGm",
    "A": "kmunp",
    "S": "mu",
    **dict.fromkeys("VWJN", "kMmun"),
    **dict.fromkeys("FH", "munp"),
}
_PREFIX_NAMES = {
    "": "",
    "kilo": "k",
    "deci": "d",
    "milli": "m",
    "micro": "u",
    "nano": "n",
    "pico": "p",
    "femto": "f",
}
_ATOM_NAMES = {"g": "gram grams", "L": "liter liters litre litres", "mol": "mol mole moles"}
_COUNTS = {  # as in K/uL
    r"(?i:k|thou\w*|ths?|tsd)": "10*3",
    r"(?i:m|mil\w*|mio)": "10*6",
    r"G|(?i:giga|gpt|billions?)": "10*9",
    r"T|(?i:tera|tpt)": "10*12",
}
_VOLUME = r"(?i:(?:mc|[dcmunpf])?l|[cm]m3|cc|cu?mm)"
_QUALIFIERS = r"cells?|[wr]bcs?|copies|feu|ddu|creat\w*"
_REWRITES = [
    (r"\s+per\s+", "/"),
    (r"\s*/\s*", "/"),
    (r"\bcu\.? ?mm\b", "mm3"),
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
_CELLS = ("cell", "cells", "wbc", "wbcs", "rbc", "rbcs")
_TOKEN = re.compile(r"(\[.*?\]|[A-Za-z°Å]+)")
_IN_LINE = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
_SIGNS = str.maketrans(
    {"\u03bc": "u", "\u039c": "u", "\u03a9": "Ohm", "\u00b7": ".", "\u00d7": "x"}
)


class Spelling(NamedTuple):
    exact: str | None  # with the letter case as it is, unless nobody would mean that
    in_any_case: list[str]
    counts: list[str]  # in which a leading letter is a power of ten
    has_small_letters: bool  # capitals alone do not tell milli from mega
    qualifiers: frozenset[str]  # what is measured, such as {FEU}; UCUM itself ignores them


def _codes_by_word() -> dict[str, list[str]]:
    pairs = [*_WORDS.items()]
    pairs += ((word, code) for code, words in _SYNONYMS.items() for word in words.split())
    pairs += ((p + atom, p + atom) for atom, some in _PREFIXES.items() for p in ("", *some))
    pairs += ((f"mc{word[1:]}", code) for word, code in list(pairs) if word[0] == "u" == code[0])
    pairs += (
        (prefix_name + name, prefix + atom)
        for prefix_name, prefix in _PREFIX_NAMES.items()
        for atom, names in _ATOM_NAMES.items()
        for name in names.split()
    )
    pairs += ((code, code) for _, code in list(pairs) if re.fullmatch(r"\[.*\]", code))
    codes: dict[str, list[str]] = defaultdict(list)
    for word, code in dict.fromkeys(pairs):
        codes[word.casefold()].append(code)
    return {**codes, "[hg]": ["[Hg]"]}


_CODES = _codes_by_word()


@lru_cache(maxsize=1024)
def spelling_of(printed: str) -> Spelling:
    text, qualifiers = _without_qualifiers(_in_ascii(printed))
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    pieces = _TOKEN.split(text)
    exact = [_WORDS.get(piece, piece) for piece in pieces]
    options = [
        _CODES.get(piece.casefold(), [code]) for piece, code in zip(pieces, exact, strict=True)
    ]
    # "Mg" is a megagram, but "Mg/dL" and "ML" are merely capitalised.
    may_be_capitalised = text.isupper() or bool(re.search(f"/{_VOLUME}", text))
    is_in_use = all(
        code in (*known, *(each.replace("L", "l") for each in known))
        for code, known in zip(exact, options, strict=True)
    )
    counts = [
        code
        for pattern, power in _COUNTS.items()
        if re.fullmatch(f"(?:{pattern})/{_VOLUME}", text)
        for code in _joined([[power], *options[2:]])
    ]
    return Spelling(
        "".join(exact) if is_in_use or not may_be_capitalised else None,
        _joined(options),
        counts,
        not text.isupper(),
        qualifiers,
    )


def _joined(options: list[list[str]]) -> list[str]:
    return ["".join(codes) for codes in islice(product(*options), _MOST_READINGS)]


def _in_ascii(printed: str) -> str:
    text = re.sub("⁻?[⁰¹²³⁴-⁹]+", lambda power: "^" + power[0].translate(_IN_LINE), printed)
    text = " ".join(unicodedata.normalize("NFKC", text).translate(_SIGNS).split())
    return next((code for name, code in _WHOLE.items() if name.lower() == text.lower()), text)


def _without_qualifiers(text: str) -> tuple[str, frozenset[str]]:
    found = set()

    def take(match: re.Match[str]) -> str:
        name = (match["braced"] or match["bare"]).casefold()
        found.add("cells" if name in _CELLS else name)
        return "1" if text[: match.start()].endswith("/") else ""

    braced, bare = (
        r"\{(?!1[.,]73)(?P<braced>[^}]+)\}",
        rf"\(?(?<![a-z\[])(?P<bare>{_QUALIFIERS})\b\)?",
    )
    rest = re.sub(rf" ?(?:{braced}|{bare})", take, text, flags=re.IGNORECASE).strip()
    return rest or "1", frozenset(found - {"#", "count"})

"""The words that a unit may be spelled with, and the UCUM code of each.

A word that is not here converts to nothing but itself. UCUM alone would read far too much: `Mg` as
a megagram, `ft` as a femtotonne and `mph` as a milliphot.
"""

from collections import defaultdict

# UCUM codes that are written as they are, with the prefixes that they have in practice.
_CODES = """
    kg g dg cg mg ug ng pg fg  L dL cL mL uL nL pL fL  mol mmol umol nmol pmol fmol
    eq meq ueq  osm mosm  kat mkat ukat nkat  U MU kU mU uU  km m dm cm mm um nm pm
    s ms us ns ps min h d wk mo a  Hz GHz MHz kHz mHz  rad mrad deg sr  K Cel  dB
    V MV kV mV uV nV  A kA mA uA nA pA fA  W GW MW kW mW uW nW  Ohm GOhm MOhm kOhm mOhm uOhm
    S mS uS nS  F mF uF nF pF fF  H mH uH nH  C mC uC nC pC  T mT uT nT  Wb mWb  lx lm cd
    J MJ kJ mJ uJ nJ  eV keV MeV meV  cal kcal  N MN kN mN uN  Pa GPa MPa kPa hPa mPa
    bar mbar atm  Bq GBq MBq kBq mBq  Ci mCi uCi  Gy cGy mGy uGy  Sv mSv uSv  bit kbit Mbit Gbit
    By kBy MBy GBy TBy KiBy MiBy GiBy
"""
# Other spellings, by the code that they stand for.
_SPELLINGS = {
    "g": "gm",
    "[lb_av]": "lb lbs",
    "[oz_av]": "oz",
    "[lbf_av]": "lbf",
    "[in_i]": "in inch inches",
    "[ft_i]": "ft",
    "[yd_i]": "yd",
    "[mi_i]": "mi mile miles",
    "Ao": "Å",
    "cm3": "cc",
    "mm3": "cmm cumm",
    "s": "sec secs second seconds",
    "ms": "msec",
    "us": "usec",
    "min": "mins minute minutes",
    "h": "hr hrs hour hours",
    "d": "day days",
    "wk": "week weeks",
    "mo": "month months",
    "a": "y yr yrs year years",
    "Ohm": "ohms",
    "deg": "°",
    "Cel": "°C degC",
    "[degF]": "°F degF",
    "mm[Hg]": "mmHg Torr",
    "kcal": "Cal",
    "(N.m)": "Nm",
    "cm[H2O]": "cmH2O",
    "%": "pct percent",
    "[ppth]": "‰",
    "(/min)": "bpm rpm",
    "U": "unit units",
    "[arb'U]": "AU",
    "dBm": "dBm",
    **{f"[{name}]": name for name in ("pH", "psi", "ppm", "ppb", "CFU", "PFU", "HPF", "LPF")},
    "M[IU]": "MIU",
    **{f"{prefix}[IU]": f"{prefix}IU {prefix}UI {prefix}IE" for prefix in ("", "k", "m", "u")},
    **{f"({prefix}mol/L)": f"{prefix}M" for prefix in "munp"},  # molar
    **{f"{prefix}By": f"{prefix}byte" for prefix in ("", "k", "M", "G", "T", "Ki", "Mi", "Gi")},
}
_PREFIX_NAMES = {
    "": "",
    "k": "kilo",
    "d": "deci",
    "c": "centi",
    "m": "milli",
    "u": "micro",
    "n": "nano",
    "p": "pico",
    "f": "femto",
}
_FULL_NAMES = {
    "g": "gram grams",
    "L": "liter liters litre litres",
    "mol": "mol mole moles",
    "m": "meter meters metre metres",
}
_MICRO_AS_MC = {
    "mcg": "ug",
    "mcL": "uL",
    "mcU": "uU",
    "mcIU": "u[IU]",
    "mcmol": "umol",
    "mckat": "ukat",
}


def _all_words() -> dict[str, str]:
    words = {code: code for code in _CODES.split()} | _MICRO_AS_MC
    words |= {word: code for code, some in _SPELLINGS.items() for word in some.split()}
    return words | {
        prefix_name + name: prefix + atom
        for prefix, prefix_name in _PREFIX_NAMES.items()
        for atom, names in _FULL_NAMES.items()
        for name in names.split()
        if prefix + atom in words
    }


def _in_any_case(words: dict[str, str]) -> dict[str, list[str]]:
    codes = defaultdict(set)
    for word, code in words.items():
        codes[word.casefold()].add(code)
    return {word: sorted(found) for word, found in codes.items()}


WORDS = _all_words()
"""Each known word, as it is properly written, and its code."""
_IN_ANY_CASE = _in_any_case(WORDS)


def codes_of(word: str) -> list[str]:
    """List the codes that a word can stand for. An unknown word has none.

    A word that is written properly has one. Many instruments print capitals only, so `MV` can be
    either of the known words `mV` and `MV`, while `Mg` can only be `mg`.
    """
    if word == "MHZ":  # no instrument reports millihertz in capitals
        return ["MHz"]
    if word in WORDS and not word.isupper():
        return [WORDS[word]]
    return _IN_ANY_CASE.get(word.casefold(), [])

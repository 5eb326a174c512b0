"""Units as instruments print them. Each factor is worked out by hand from the SI prefixes."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from probewise.errors import InputError
from probewise.terms.attribute import Attribute
from probewise.terms.problem import Problem
from probewise.terms.unit_words import WORDS
from probewise.terms.units import converted

FACTORS = """
    10*9/L    | 10^9/L 10*9/l x10^9/L X10E9/L 10E9/L 10**9/L 10⁹/L \u00d710⁹/L | 1
    10*9/L    | 10~9/L E9/L G/L /nL | 1
    10*9/L    | x10^3/uL 10^3/µL 10³/mm³ K/uL k/mcL K/UL Thou/cumm x1000/uL 10*3{cells}/uL | 1
    10*9/L    | giga.l-1 Giga/L Gpt/l Tsd/µl x10(9)/L x10(3)/mcL 10*9.L-1 | 1
    10*9/L    | 109/L x109/L 10-9/L 10.9/L 103/uL | 1
    10*9/L    | 1012/L x106/uL | 1000
    10*9/L    | 100/uL | 0.1
    10*9/L    | cells/uL CELLS/UL /mm3 #/uL {cells}/uL cells/cmm 1/uL | 0.001
    K/uL      | 10^9/L 10*3/uL THOU/MM3 | 1
    10^12/L   | M/uL m/uL Mill/uL x10E6/uL T/L tera.l-1 10^6/\u039cL | 1
    mg/dL     | MG/DL mg/dl Mg/dL Mg/Dl mg/100mL MG/100ML mg% mg·dL⁻¹ | 1
    mg/dL     | milligram/deciliter Milligrams/dL | 1
    MG/DL     | mg/dL | 1
    g/L       | MG/DL mg/100ml | 0.01
    g/L       | G/DL gm/dL g% | 10
    g/L       | G/L | 1
    ug/dL     | mcg/dL MCG/DL UG/DL µg/dl μg/dL | 1
    ng/mL     | NG/ML UG/L mcg/L | 1
    ng/mL     | PG/ML | 0.001
    meq/L     | mEq/L MEQ/L meq/l | 1
    mEq/L     | meq/L | 1
    mmol/L    | MMOL/L Mmol/L mM | 1
    mmol/L    | UMOL/L uM mcmol/L micromol/litre | 0.001
    mosm/kg   | mOsm/kg MOSM/KG | 1
    m[IU]/L   | mIU/L MIU/L uIU/mL UIU/ML µIU/mL miu/l mcIU/mL | 1
    [IU]/L    | m[IU]/mL m[iU]/mL IU/L | 1
    [IU]/L    | k[IU]/L | 1000
    m[Hg]     | mm[Hg] MM[HG] | 0.001
    U/L       | u/l units/L mU/mL | 1
    fL        | FL fl um3 µm³ | 1
    mm/h      | mm/hr MM/HR | 1
    mg/d      | mg/24h MG/24HR mg/day | 1
    s         | sec SEC S | 1
    mm[Hg]    | mmHg MMHG mmhg | 1
    V         | mV | 0.001
    Ohm       | MOhm MΩ | 1000000
    Ohm       | KOHM kohm | 1000
    A         | MA ma | 0.001
    F         | PF | 1e-12
    m2        | cm² cm^2 CM2 | 0.0001
    /[HPF]    | /HPF /hpf cells/HPF WBC/hpf | 1
    [CFU]/mL  | CFU/mL cfu/ml | 1
    ng{FEU}/mL | ng/mL ug{FEU}/L ng{feu}/mL | 1
    mg/g{creat} | mg/g{creatinine} | 1
    Index     | INDEX | 1
    mg/g      | Mg/g MG/G Mg/G g/kg mg/g{creat} | 1
    mg/mmol   | Mg/mmol g/mol | 1
    mL/min    | Ml/min ML/MIN | 1
    mm        | Mm MM | 1
    kHz       | MHZ MHz | 1000
    /min      | bpm {beats}/min | 1
    a         | years yr | 1
    {Log_copies}/mL | {log10_copies}/ml | 1
    mL/min/{1.73_m2} | mL/min/1.73m2 ML/MIN/1.73M2 mL/min/1.73m² mL/min/1,73m^2 ml/min/1.73 | 1
    mL/min/1.73m2    | mL/min/{1.73_m2} mL/min/(1.73m2) | 1
    mL/min/1.73m2    | mL/s/1.73m2 | 60
"""
WITH_SPACES = [
    ("10*9/L", "x 10^3 / uL", 1),
    ("10*9/L", "10^3 cells/uL", 1),
    ("10*9/L", "cells/cu mm", 0.001),
    ("mg/dL", "mg per 100 mL", 1),
    ("mL/min/kg", "L min⁻¹ kg⁻¹", 1000),
    ("kg.m/s", "m.s-1.g", 0.001),
    ("mL/min/{1.73_m2}", "mL/min/1.73 m2", 1),
    ("ng{FEU}/mL", "mg/L FEU", 1000),
    ("ng/mL FEU", "ug FEU/mL", 1000),
]


def convert(declared, unit, number=2.0, aliases=None, **more):
    problem = Problem(unit_aliases=aliases or {})
    return converted(problem, Attribute(unit=declared, **more), number, unit)


def test_everyday_spellings_convert_without_an_alias():
    rows = [line.split("|") for line in FACTORS.strip().splitlines()]
    cases = [(to.strip(), unit, float(by)) for to, units, by in rows for unit in units.split()]
    for declared, unit, factor in [*cases, *WITH_SPACES]:
        assert convert(declared, unit) == pytest.approx(2 * factor), (unit, declared)


@pytest.mark.parametrize(
    ("declared", "unit", "readings"),
    [
        ("V", "MV", "'MV' or 'mV'"),
        ("mOhm", "MOHM", "'MOhm' or 'mOhm'"),
        ("Pa", "mpa", "'MPa' or 'mPa'"),
        ("U/L", "MU/L", "'MU/L' or 'mU/L'"),
    ],
)
def test_where_two_readings_fit_both_are_named(declared, unit, readings):
    with pytest.raises(InputError, match=readings):
        convert(declared, unit, number=0)


def test_an_alias_settles_the_reading_and_a_factor_serves_every_spelling():
    assert convert("V", "MV", aliases={"MV": "mV"}) == 0.002
    assert convert("V", "MV", aliases={"MV": "MV"}) == 2e6
    assert convert("mg/dL", "MMOL/L", unit_factors={"mmol/L": 18}) == 36
    assert convert("mmol/L", "MEQ/L", unit_factors={"mEq/L": 0.5}) == 1


@pytest.mark.parametrize(
    ("declared", "unit"),
    [
        ("/[HPF]", "/[LPF]"),
        ("/[HPF]", "cells/lpf"),
        ("[CFU]/mL", "[PFU]/mL"),
        ("[CFU]/mL", "/mL"),
        ("[GPL'U]/mL", "[MPL'U]/mL"),
        ("[IU]/mL", "copies/mL"),
        ("ng{FEU}/mL", "ng{DDU}/mL"),
        ("ng/mL FEU", "ng/mL (DDU)"),
        ("{copies}/uL", "cells/uL"),
        ("mL/min/{1.73_m2}", "mL/min"),
        ("mmol/L", "mEq/L"),
        ("10*9/L", "g/L"),
        ("%", "/[HPF]"),
        ("/mL", "{Log_copies}/mL"),
        ("copies/mL", "log10 copies/mL"),
        ("log copies/mL", "log copies/L"),
        ("[IU]/mL", "log IU/mL"),
        ("mg{N}/L", "mg{NO3}/L"),
        ("mg/L", "mg{NO3}/L"),
        ("MB/s", "Mb/s"),
        ("Hz", "rad/s"),
        ("Hz", "Bq"),
        ("Gy", "Sv"),
        ("ms", "mS"),
        ("mmol/L", "10*9/L"),
        ("kg", "tg"),
        ("{RBC}/uL", "{WBC}/uL"),
    ],
)
def test_different_quantities_are_never_taken_one_to_one(declared, unit):
    for one, other in ((declared, unit), (unit, declared)):
        with pytest.raises(InputError, match="cannot be converted"):
            convert(one, other)


def test_a_qualifier_that_changes_the_number_is_never_dropped():
    with pytest.raises(InputError, match="'mg/L FEU' cannot be converted to 'ng/mL'"):
        convert("ng/mL", "mg/L FEU")


def test_a_declared_unit_with_two_readings_is_named():
    with pytest.raises(InputError, match="'MV' can be read as 'MV' or 'mV'"):
        convert("MV", "mV")


PREFIXES = dict(zip("TGMkhdcmunpf", (12, 9, 6, 3, 2, -1, -2, -3, -6, -9, -12, -15), strict=True))
PREFIX_NAMES = {"kilo": 3, "deci": -1, "centi": -2, "milli": -3, "micro": -6, "mc": -6}
POWERS = PREFIXES | PREFIX_NAMES | {"": 0, "nano": -9, "pico": -12, "femto": -15}
TAKE_PREFIXES = """
    g: g gram grams | L: L liter liters litre litres | mol: mol mole moles | eq: eq | osm: osm
    | m: m meter meters metre metres | kat: kat | U: U | [IU]: IU UI IE | s: s sec | Hz: Hz
    | rad: rad | V: V | A: A | W: W | Ohm: Ohm | S: S | F: F | H: H | C: C | T: T | Wb: Wb | J: J
    | eV: eV | cal: cal | N: N | Pa: Pa | bar: bar | Bq: Bq | Ci: Ci | Gy: Gy | Sv: Sv
    | bit: bit | By: By byte
"""
# The words, the unit to convert 1 to, and what comes out.
OTHER_WORDS = """
    gm: g 1 | lb lbs: g 453.59237 | oz: g 28.349523 | lbf: N 4.4482216 | in inch inches: cm 2.54
    | ft: cm 30.48 | yd: cm 91.44 | mi mile miles: m 1609.344 | Å: nm 0.1 | cc: mL 1
    | cmm cumm: uL 1 | secs second seconds: s 1 | min mins minute minutes: s 60
    | h hr hrs hour hours: s 3600 | d day days: h 24 | wk week weeks: d 7
    | mo month months: d 30.4375 | a y yr yrs year years: d 365.25 | ohms: Ohm 1
    | deg °: rad 0.01745329 | Cel °C degC: K 274.15 | K: Cel -272.15 | °F degF: Cel -17.222222
    | Cal: J 4184 | Nm: J 1
    | mmHg Torr: kPa 0.133322 | cmH2O: Pa 98.0665 | psi: kPa 6.894757 | atm: kPa 101.325
    | pct percent: 1 0.01 | ‰: % 0.1 | ppm: % 1e-4 | ppb: % 1e-7 | bpm rpm: /h 60
    | unit units: U 1 | AU: [arb'U] 1 | pH: [pH] 1 | CFU: [CFU] 1 | PFU: [PFU] 1 | HPF: [HPF] 1
    | LPF: [LPF] 1 | mM: umol/L 1000 | uM: umol/L 1 | nM: pmol/L 1000 | pM: pmol/L 1
    | KiBy Kibyte: By 1024 | MiBy Mibyte: By 1048576 | GiBy Gibyte: By 1073741824
    | sr: sr 1 | dB: dB 1 | dBm: dBm 1 | lx: lx 1 | lm: lm 1 | cd: cd 1
"""


def expected_of_every_word():
    expected = {}
    for entry in TAKE_PREFIXES.split("|"):
        atom, names = entry.split(":")
        for name in names.split():
            expected |= {p + name: (atom.strip(), 10.0**power) for p, power in POWERS.items()}
    for entry in OTHER_WORDS.split("|"):
        words, result = entry.split(":")
        expected |= dict.fromkeys(words.split(), (result.split()[0], float(result.split()[1])))
    return {word: expected[word] for word in WORDS}


def test_every_known_word_converts_as_a_lab_expects_and_no_letter_case_changes_that():
    expected = expected_of_every_word()
    for word, (declared, result) in expected.items():
        may_be_milli = word[0] == "M" and word.isupper()
        aliases = {word: word.replace("IU", "[IU]")} if may_be_milli else {}
        assert convert(declared, word, 1, aliases) == pytest.approx(result, rel=1e-5, abs=0), word
        for other in {word.upper(), word.lower(), word.capitalize()} - expected.keys():
            with suppress(InputError):  # it may be ambiguous, but never wrong
                found = convert(declared, other, 1)
                assert found == pytest.approx(1e6 if other == "MHZ" else result, rel=1e-5, abs=0)


@given(st.text("mMgGlL/.^*10239eExX{}[]() µ²%K", max_size=14))
def test_any_text_converts_or_is_refused(unit):
    with suppress(InputError):
        assert convert("mg/dL", unit) >= 0

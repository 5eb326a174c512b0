"""Values and units as instruments send them."""

from itertools import product

import pytest

from probewise.errors import InputError
from probewise.intake.messages import ResultMessage
from probewise.terms.problem import Problem

PROBLEM = Problem(
    attributes={
        "glucose": {
            "kind": "number",
            "unit": "mg/dL",
            "range": [0, 2000],
            "unit_factors": {"mmol/L": 18.016},
        },
        "heat": {"kind": "number", "unit": "Cel"},
        "hormone": {"kind": "number", "unit": "m[IU]/L"},
        "calcium": {"kind": "number", "unit": "mmol/L"},
        "ratio": {"kind": "number", "unit": "mg/g"},
        "plain": {"kind": "number"},
        "strip": {"kind": "category", "categories": ["negative", "positive"]},
        "smoker": {"kind": "category", "categories": ["no", "yes"]},
    },
    unit_aliases={"mg%": "mg/dL"},
)


def read(attribute, value, unit=None):
    return ResultMessage(attribute=attribute, value=value, unit=unit).results(PROBLEM)[0]


@pytest.mark.parametrize(
    ("attribute", "value", "unit", "stored"),
    [
        ("plain", "7.2", None, 7.2),
        ("plain", " 7,2 ", None, 7.2),
        ("plain", "0,123", None, 0.123),
        ("plain", "1e-3", "anything", 0.001),
        ("plain", "<0.01", None, "<0.01"),
        ("plain", "≥ 60", None, ">=60"),
        ("strip", " Positive", None, "positive"),
        ("smoker", True, None, "yes"),
        ("glucose", 1.1, "g/L", 110),
        ("glucose", 90, "mg%", 90),
        ("glucose", 5, "mmol/L", 90.08),
        ("glucose", 5000, "µmol/L", 90.08),
        ("glucose", ">1", "g/L", ">100"),
        ("glucose", "<3000", None, "<3000"),
        ("heat", 212, "°F", 100),
        ("hormone", 2.5, "uIU/mL", 2.5),
    ],
)
def test_a_value_is_stored_in_the_declared_unit_and_spelling(attribute, value, unit, stored):
    assert read(attribute, value, unit).value == stored


def test_the_original_is_kept_only_when_it_differs():
    assert read("glucose", 5, "mmol/L").original == {"value": 5, "unit": "mmol/L"}
    assert read("glucose", 90, "mg/dL").original is None


@pytest.mark.parametrize(
    ("attribute", "value", "unit", "cause"),
    [
        ("plain", "1,234", None, "'1,234' is ambiguous: write 1234 or 1.234"),
        ("plain", "nan", None, "not a number"),
        ("plain", "1e999", None, "not a finite number"),
        ("plain", "1_000", None, "not a number"),
        ("plain", True, None, "not a number"),
        ("plain", [1], None, "one number or text"),
        ("plain", None, None, "send the status unobtainable"),
        ("strip", "maybe", None, "'maybe' is not one of 'negative', 'positive'"),
        ("glucose", 2001, None, "outside the possible range, 0 to 2000 mg/dL"),
        ("glucose", 30, "g/L", "outside the possible range"),
        ("glucose", "<0", None, "outside the possible range"),
        ("glucose", 5, "kg", "'kg' cannot be converted to 'mg/dL'"),
        ("glucose", 5, "furlongs", "'furlongs' cannot be converted to 'mg/dL'"),
        ("glucose", 5, "mph", "'mph' cannot be converted to 'mg/dL'"),
        ("glucose", 5, "10*999999999/L", "cannot be converted"),
        ("hormone", 5, "[arb'U]/L", "cannot be converted"),
        ("calcium", 5, "meq/L", "cannot be converted"),
        ("ratio", 5, "mmol/mol", "cannot be converted"),
    ],
)
def test_what_cannot_be_trusted_is_refused_with_its_cause(attribute, value, unit, cause):
    with pytest.raises(InputError, match=cause):
        read(attribute, value, unit)


def test_no_short_spelling_of_a_unit_raises_anything_but_a_refusal():
    refused = 0
    for letters in product("mpkdh", "pmahdt", ["h", "a", "d", "t", "m", "in", "2", "/h", ""]):
        try:
            read("heat", 5, "".join(letters))
        except InputError:
            refused += 1
    assert refused == 5 * 6 * 9  # none of them is a temperature

"""A patient's age and sex, for a problem that asks for them. Nothing else of a patient is read."""

from collections.abc import Sequence
from datetime import date

from probewise.intake.coded import Observation
from probewise.terms.problem import PATIENT_AGE, PATIENT_SEX

_SEXES = {"F": "female", "M": "male", "O": "other"}
_LETTERS = {word: letter for letter, word in _SEXES.items()}


def age_observation(born: date | None, on: Sequence[date | None], field: str) -> Observation:
    """Give the age in whole years, on the first of the days `on` that is known.

    `born` is None if the `field` that holds it is not a whole date. No message quotes it.
    """
    day = next(filter(None, on), None)
    if born is None or day is None:
        why = "is not a whole date" if born is None else "gives no age, since there is no date"
        return Observation(codes=[PATIENT_AGE], unusable=f"{field} {why}")
    years = day.year - born.year - ((day.month, day.day) < (born.month, born.day))
    if years < 0:
        return Observation(codes=[PATIENT_AGE], unusable=f"{field} is after the sample's date")
    return Observation(codes=[PATIENT_AGE], value=years)


def sex_observation(code: str, field: str) -> Observation:
    """Give the sex, from HL7's letter or FHIR's word. A category may be spelled as either."""
    letter = _LETTERS.get(code.lower(), code.upper())
    if letter in ("U", "UNKNOWN"):
        return Observation(codes=[PATIENT_SEX], status="unobtainable")
    if letter not in _SEXES and letter not in ("A", "N", "X"):  # the rest of HL7's table 0001
        return Observation(codes=[PATIENT_SEX], unusable=f"{field} is no known code for a sex")
    return Observation(codes=[PATIENT_SEX], value=letter, synonyms=[_SEXES.get(letter, "other")])

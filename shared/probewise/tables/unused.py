"""Columns that a reader has no use for. Each is harmless, is left out on purpose, or stops it."""

import re
import shlex
from collections.abc import Collection, Iterable
from typing import NamedTuple

from probewise.errors import InputError
from probewise.tables.blanks import UNOBTAINABLE, blank_meant
from probewise.tables.numerals import MISSING, readings
from probewise.terms.values import COMPARATORS, category_text, folded
from probewise.wording import quoted

_MOST_EXPLAINED = 3
_OF_A_PERSON = re.compile(
    r"(patient|pt|first|last|given|family|full) ?name|(sur|fore)name|date of birth|birth ?date|dob"
    r"|mrn|(patient|nhs|hospital|medical record) (id|no|number)|address|(tele)?phone|e ?mail"
)
_OF_FLAGS = re.compile(r".*\b(flags?|interpretation)")
_QUALIFYING = re.compile(
    r"(?P<subject>.*?) ?\b(status|flags?|qc|quality|valid(ity)?|comparator|qualifier|modifier"
    r"|dilution( factor)?|factor|multiplier|scale|censored|excluded?|deleted|void(ed)?)"
)
_SUBJECTS = ("", "result", "value", "test", "sample", "specimen", "run", "outcome", "label", "is")
_HIGH_OR_LOW = {"h", "hh", "hi", "high", "l", "ll", "lo", "low", "n", "normal", "a", "abnormal"}
_ALL_IS_WELL = {"f", "final", "ok", "valid", "verified", "validated", "complete", "completed", "="}
_STATUSES = re.compile(
    r"prelim(inary)?|provisional|unverified|corrected|amended|withdrawn|cancell?ed|void(ed)?"
    r"|deleted|entered.in.error|qc\b.*|quality control|calibrator"
)


class Unused(NamedTuple):
    name: str
    cells: Iterable[object]  # the different ones
    varies: bool = False  # from result to result, and so may say something about each


def is_about_a_person(heading: str) -> bool:
    """Tell whether a column names or identifies a patient, which changes no result."""
    return bool(_OF_A_PERSON.fullmatch(_in_words(heading)))


def refuse_unless_harmless(columns: Iterable[Unused], attributes: Collection[str] = ()) -> None:
    """Stop at the columns that may change what a value means, or whether it counts."""
    subjects = {*_SUBJECTS, *map(_in_words, attributes)}
    doubts = {each.name: why for each in columns if (why := _doubt(each, subjects))}
    if doubts:
        explained = [f"{quoted(name)} {why}" for name, why in doubts.items()][:_MOST_EXPLAINED]
        options = " ".join(f"--ignore {shlex.quote(name)}" for name in doubts)
        raise InputError(
            f"a column that is not used may change what the values mean: {'; '.join(explained)}. "
            f"Remove the rows that must not count, and leave out what is harmless with {options}"
        )


def _doubt(column: Unused, subjects: Collection[str]) -> str | None:
    """Say why a column cannot be passed over, or return None if it can."""
    heading = _in_words(column.name)
    texts = sorted({folded(category_text(cell)) for cell in column.cells} - MISSING)
    is_flags = _OF_FLAGS.fullmatch(heading) and _HIGH_OR_LOW.issuperset(texts)
    if not texts or is_flags or is_about_a_person(heading):
        return None
    # A word among numbers is the result of a test that is not used, and concerns no other.
    telling = [] if any(map(readings, texts)) else list(filter(_changes_a_result, texts))
    qualifying = _QUALIFYING.fullmatch(heading)
    if qualifying and qualifying["subject"] in subjects:
        usual = {"1"} if re.search("dilution|factor|multiplier", heading) else _ALL_IS_WELL
        telling += [text for text in texts if text not in usual]
    if telling:
        return f"has {quoted(telling[0])}"
    return "varies from result to result" if column.varies else None


def _changes_a_result(text: str) -> bool:
    has_failed = blank_meant(text, among_numbers=True) == UNOBTAINABLE
    return bool(has_failed or COMPARATORS.get(text) or _STATUSES.fullmatch(text))


def _in_words(heading: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", heading)
    return " ".join(re.split(r"[\W_]+", folded(spaced))).strip()

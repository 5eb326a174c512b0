"""Columns that a reader has no use for. Each is harmless, is left out on purpose, or stops it."""

import re
import shlex
from collections.abc import Collection, Iterable
from typing import NamedTuple

from probewise.errors import InputError
from probewise.tables.numerals import MISSING, readings
from probewise.tables.times import is_moment
from probewise.terms.blanks import UNOBTAINABLE, blank_meant
from probewise.terms.headings import UNIT_HEADING, in_words, is_about_a_person
from probewise.terms.unit_spellings import is_unit
from probewise.terms.values import COMPARATORS, category_text, folded
from probewise.wording import quoted

_MOST_EXPLAINED = 3
_OF_FLAGS = re.compile(r".*\b(flags?|interpretation)")
_OF_UNITS = re.compile(rf".*\b({UNIT_HEADING})")
_QUALIFYING = re.compile(
    r"(?P<subject>.*?) ?\b(status|flags?|qc|quality|valid(ity)?|comparator|qualifier|modifier"
    r"|dilution( factor)?|factor|multiplier|scale|censored|excluded?|deleted|void(ed)?"
    rf"|operator concept id|{UNIT_HEADING})"
)
# Who and what has done the work, where and for whom; and the range of healthy people.
_DESCRIBING = re.compile(
    r"(\w+ )?(operator|user|technician|technologist|analyst|physician|doctor|clinician|requester"
    r"|provider|by|shift|instrument|analy[sz]er|device|machine|tester|station|line|site|lab"
    r"|laboratory|department|dept|ward|clinic|hospital|location|facility|cent(er|re)|country"
    r"|batch|lot|plate|rack|tray|position|run|study|project|product|sex|gender|race|ethnicity"
    r"|id|tube|barcode|accession|serial|reference|range|interval)( (name|id|no|number|code))?"
)
_CODE = re.compile(r"[a-z]|[a-z]+[-./ ]?\d+")  # F, M and S-1 would all pass for units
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


def refuse_unless_harmless(
    columns: Iterable[Unused], attributes: Collection[str] = (), *, beside_results: bool = False
) -> None:
    """Stop at the columns that may change what a value means, or whether it counts.

    Words `beside_results`, as in a lab system's export, may be remarks in any language, so they
    pass only if they are known to be harmless. Those of a wide table of past cases are mostly
    other attributes, and pass unless they are known to qualify a value.
    """
    columns = list(columns)
    subjects = {*_SUBJECTS, *map(in_words, attributes)}
    unused = {in_words(each.name) for each in columns} - subjects
    doubts = {
        each.name: why
        for each in columns
        if (why := _doubt(each, subjects, unused, beside_results))
    }
    if doubts:
        explained = [f"{quoted(name)} {why}" for name, why in doubts.items()][:_MOST_EXPLAINED]
        options = " ".join(f"--ignore {shlex.quote(name)}" for name in doubts)
        raise InputError(
            f"a column that is not used may change what the values mean: {'; '.join(explained)}. "
            f"Remove the rows that must not count, and leave out what is harmless with {options}"
        )


def _doubt(
    column: Unused, subjects: Collection[str], unused: Collection[str], beside_results: bool
) -> str | None:
    """Say why a column cannot be passed over, or return None if it can."""
    heading = in_words(column.name)
    texts = sorted({folded(category_text(cell)) for cell in column.cells} - MISSING)
    is_flags = _OF_FLAGS.fullmatch(heading) and _HIGH_OR_LOW.issuperset(texts)
    qualifying = _QUALIFYING.fullmatch(heading)
    is_about_another = qualifying and qualifying["subject"] in unused
    if not texts or is_flags or is_about_another or is_about_a_person(heading):
        return None
    # A word among numbers is the result of a test that is not used, and concerns no other.
    words = [] if any(map(readings, texts)) else texts
    telling = list(filter(_changes_a_result, words))
    if qualifying and qualifying["subject"] in subjects and not _OF_UNITS.fullmatch(heading):
        usual = {"1"} if re.search("dilution|factor|multiplier", heading) else _ALL_IS_WELL
        telling += [text for text in texts if text not in usual]
    if telling:
        return f"has {quoted(telling[0])}"
    if column.varies:
        return "varies from result to result"
    if _DESCRIBING.fullmatch(heading):
        return None
    if words and all(map(is_unit, words)) and not all(map(_CODE.fullmatch, words)):
        return "holds units; with a row for each result, name it last in --long"
    unknown = [w for w in words if w not in _ALL_IS_WELL | _HIGH_OR_LOW and not is_moment(w)]
    return f"has {quoted(unknown[0])}" if beside_results and unknown else None


def _changes_a_result(text: str) -> bool:
    has_failed = blank_meant(text, among_numbers=True) == UNOBTAINABLE
    return bool(has_failed or COMPARATORS.get(text) or _STATUSES.fullmatch(text))

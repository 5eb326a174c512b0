"""Turns one test's readings into a column whose spec limits agree with the tester's verdicts."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probewise.config.caps import caps
from probewise.deciding.arrays import Flags, Floats, Indices
from probewise.errors import InputError
from probewise.tables.piles import piles_in
from probewise.tables.records.log import (
    FAILED,
    OVERFLOW,
    PASSED,
    Limits,
    Readings,
    Series,
    Verdicts,
    bound,
)
from probewise.terms.attribute import Attribute, SpecLimits
from probewise.terms.blanks import UNOBTAINABLE
from probewise.terms.values import category_text, folded, read_number
from probewise.wording import counted, quoted, validated

WAYS_ON = (
    "State the spec limits that hold (--limits), or leave the test out (--ignore). To go by the "
    'tester\'s verdicts alone, give it categories = ["pass", "fail"] in the problem file'
)

_VARIED = (
    "The limits of {} vary. Those usual in the latest records are used, and fit every verdict."
)
_BY_VERDICT = "No fixed spec limits give the verdicts of {}, so it is read as pass or fail."
_CODES = "{} has a code or a clamped reading in place of some values. Those are no measurements."


@dataclass(frozen=True)
class Column:
    """The k cells that one attribute has."""

    attribute: Attribute
    rows: Indices  # (k,)
    numbers: Floats  # (k,)
    texts: NDArray[np.object_]  # (k,) where it is not empty, it stands in place of the number
    breaks: Flags  # (k,) the cell lies outside the spec limits
    lacks_value: Flags  # (k,) the tester has failed it, and no value shows why
    notes: tuple[str, ...] = ()  # each with a place for the attribute's name
    objection: str | None = None  # how the spec limits contradict the tester

    def without_spec_limits(self) -> "Column":
        texts = self.texts
        if not self.attribute.categories:
            texts = np.where(self.lacks_value, UNOBTAINABLE, texts)
        nothing = np.zeros_like(self.breaks)
        attribute = self.attribute.model_copy(update={"limits": None})
        return Column(attribute, self.rows, self.numbers, texts, nothing, nothing)


def column_of(series: Series, readings: Readings, runs: Verdicts, declared: Attribute) -> Column:
    """Read a series as numbers, texts or verdicts. What the user has `declared` chooses first."""
    if series.fault:
        raise _unreadable(series, series.fault)
    if len(series.units) > 1:
        first, second, *_ = (unit or "no unit" for unit in series.units)
        raise _unreadable(series, f"is in {second}, but elsewhere in {first}")
    texts = set(map(folded, set(readings.texts) - {""}))
    if set(map(folded, declared.categories)) == {PASSED, FAILED} and not (
        texts and texts <= {PASSED, FAILED}
    ):
        return _of_verdicts(readings)
    is_number = declared.kind == "number" or bool(declared.unit or declared.range)
    is_number |= bool(declared.limits and not declared.limits.one_of)
    if not (texts or is_number) and np.isnan(readings.numbers).all():
        return _of_verdicts(readings)
    has_ends = any(math.isfinite(end) for each in readings.limits for end in each[:2])
    are_numerals = has_ends or (any(series.units) and _are_numerals(readings))
    are_numerals &= not texts <= {"true", "false"}
    are_words = np.isnan(readings.numbers).all() or any(each.word for each in readings.limits)
    if texts and are_words and not (is_number or are_numerals):
        return _of_texts(series, readings, runs, is_declared=bool(declared.categories))
    return _of_numbers(series, _as_numbers(series, readings), runs, is_declared=is_number)


def _unreadable(series: Series, why: str) -> InputError:
    return InputError(f"test {quoted(series.name)} {why}. Leave out the test or a file (--ignore)")


def _of_verdicts(readings: Readings, *notes: str) -> Column:
    texts = np.select([readings.failed, readings.passed], [FAILED, PASSED], UNOBTAINABLE)
    limits = SpecLimits(one_of=(PASSED,))
    attribute = Attribute(kind="category", categories=(FAILED, PASSED), limits=limits)
    nothing = np.zeros(len(texts), bool)
    cells = readings.numbers, texts.astype(object)
    return Column(attribute, readings.rows, *cells, readings.failed, nothing, notes)


def _of_texts(series: Series, readings: Readings, runs: Verdicts, *, is_declared: bool) -> Column:
    """Read texts as categories. Those pass that the limits name, or else that the tester passed."""
    texts, failed = readings.texts.copy(), readings.failed
    is_number = ~np.isnan(readings.numbers)
    texts[is_number] = [category_text(number) for number in readings.numbers[is_number]]
    lacks_value = failed & (texts == "")
    texts[lacks_value] = FAILED
    spellings = {folded(text): text for text in texts if text}
    keys = np.array([folded(text) for text in texts], object)
    usual = _usual_limits(readings, runs)
    current = readings.limits[usual[max(usual)]]
    passing = [current.word] if current.word else sorted(set(texts[readings.passed]) - {""})
    is_judged = bool(current.word or failed.any() or current != Limits())
    breaks = is_judged & (texts != "") & ~np.isin(keys, [folded(text) for text in passing])
    wrong = (failed & ~breaks) | (breaks & runs.passed[readings.rows])
    objection = _revision(readings, runs, usual, wrong)
    is_unruly = not passing or len(spellings) > caps().max_categories or wrong.any()
    if is_judged and is_unruly and not (objection or is_declared):
        return _of_verdicts(readings, _BY_VERDICT)
    spellings |= {folded(text): text for text in passing}
    if spellings.keys() <= {"true", "false"}:  # the other may come, though it has not yet
        spellings = {"true": "true", "false": "false"} | spellings
    found: dict[str, Any] = {"kind": "category", "categories": sorted(spellings.values())}
    if is_judged and passing:
        found["limits"] = {"one_of": list({folded(text): text for text in passing}.values())}
    texts[texts == ""] = UNOBTAINABLE
    attribute = validated(Attribute, found, [series.name])
    cells = readings.numbers, texts
    return Column(attribute, readings.rows, *cells, breaks, lacks_value, objection=objection)


def _number_in(text: str) -> float | None:
    try:
        comparator, number = read_number(text)
    except InputError:
        return None
    return None if comparator else number


def _are_numerals(readings: Readings) -> bool:
    return any(_number_in(text) is not None for text in set(readings.texts) - {""})


def _as_numbers(series: Series, readings: Readings) -> Readings:
    """Read the texts among numbers as numbers. One that the tester has failed is no value."""
    numbers = readings.numbers.copy()
    for at in np.flatnonzero(readings.texts != ""):
        if (number := _number_in(readings.texts[at])) is not None:
            numbers[at] = number
        elif not readings.failed[at]:
            raise _unreadable(
                series, f"has the text {quoted(readings.texts[at])} among its numbers"
            )
    return readings._replace(numbers=numbers)


def _of_numbers(series: Series, readings: Readings, runs: Verdicts, *, is_declared: bool) -> Column:
    numbers, failed, of_good_unit = readings.numbers, readings.failed, runs.passed[readings.rows]
    is_code = np.abs(numbers) >= OVERFLOW
    is_code |= np.isin(numbers, piles_in(np.where(is_code, np.nan, numbers)))
    is_measured = ~(is_code | np.isnan(numbers))
    usual = _usual_limits(readings, runs)
    stated = current = readings.limits[usual[max(usual)]]
    is_outside = (numbers < stated.low) | (numbers > stated.high)
    if _are_only_for_show(stated, readings, is_outside & is_measured, runs):
        stated = current = Limits()
    elif stated.low < stated.high:
        current = _without_failing_ends(stated, series, readings, of_good_unit)
    is_outside = (numbers < current.low) | (numbers > current.high)

    # Rounding can put a failed reading on the very limit at which others have passed.
    is_on_limit = failed & ~is_outside & ((numbers == stated.low) | (numbers == stated.high))
    is_beyond = failed & (~is_measured | is_on_limit)
    has_limits = current[:2] != Limits()[:2]
    breaks = (is_outside & is_measured) | (is_beyond & has_limits)
    wrong = (failed & ~breaks) | (breaks & of_good_unit & ~failed)

    objection = _revision(readings, runs, usual, wrong)
    has_own_limits = readings.limit_codes != usual[max(usual)]
    has_other_rule = any(each.has_other_rule for each in readings.limits)
    if has_other_rule or (wrong.any() and not objection):
        if has_limits and not (has_other_rule or has_own_limits[wrong].all()):
            objection = _contradiction(readings, runs, wrong & ~has_own_limits, stated)
        elif not is_declared:
            return _of_verdicts(readings, _BY_VERDICT)
        elif wrong.any():
            objection = "is declared as a number, but no fixed spec limits give its verdicts"

    texts = np.where(is_measured, "", UNOBTAINABLE).astype(object)
    if has_limits:
        is_low = (numbers <= stated.low) & math.isfinite(stated.low) | math.isinf(stated.high)
        texts[is_beyond & is_low] = bound("<", stated.low)
        texts[is_beyond & ~is_low] = bound(">", stated.high)
    ends = [end if math.isfinite(end) else None for end in current[:2]]
    limits = SpecLimits(low=ends[0], high=ends[1]) if has_limits else None
    unit = next(iter(series.units), "") or None
    attribute = validated(Attribute, {"unit": unit, "limits": limits}, [series.name])
    notes = [_CODES] if (is_code & np.isfinite(numbers)).any() else []
    if has_own_limits.any() and not wrong.any():
        notes.append(_VARIED)
    lacks_value = is_beyond & ~(has_limits & (is_outside | is_on_limit))
    column = Column(attribute, readings.rows, numbers, texts, breaks, lacks_value)
    return replace(column, notes=tuple(notes), objection=objection)


def _usual_limits(readings: Readings, runs: Verdicts) -> dict[int, int]:
    """Find, for each batch, the position of the limits that most of its readings have."""
    batches = runs.batches[readings.rows]
    if len(readings.limits) == 1:
        return {int(batches.max()): 0}
    counts = Counter(zip(batches.tolist(), readings.limit_codes.tolist(), strict=True))

    def rank(pair: tuple[int, int]) -> tuple[bool, int]:
        return readings.limits[pair[1]] != Limits(), counts[pair]

    usual: dict[int, int] = {}
    for batch, code in sorted(counts, key=rank, reverse=True):  # of equals, the first seen
        usual.setdefault(batch, code)
    return usual


def _are_only_for_show(limits: Limits, readings: Readings, outside: Flags, runs: Verdicts) -> bool:
    """Tell whether the tester has logged limits that it does not apply.

    Those of a test without verdicts count only if they tell failed units from passed ones. Limits
    of 0 to 0 that nothing fails are fields that the tester has left empty.
    """
    has_passed_outside = bool((outside & runs.passed[readings.rows]).any())
    if not (readings.passed.any() or readings.failed.any()):
        return has_passed_outside or not outside.any()
    return limits[:2] == (0, 0) and has_passed_outside and not readings.failed.any()


def _without_failing_ends(
    limits: Limits, series: Series, readings: Readings, of_good_unit: Flags
) -> Limits:
    """Move a limit inwards by the least amount, if a reading that equals it fails."""

    def moved(end: float, is_said_to_fail: bool, towards: float) -> float:
        is_on_it = readings.numbers == end
        fails = is_said_to_fail or (is_on_it & readings.failed).any()
        passes = (is_on_it & (readings.passed | of_good_unit)).any()
        return math.nextafter(end, towards) if fails and not passes and math.isfinite(end) else end

    low = moved(limits.low, series.fails_at_low, math.inf)
    return limits._replace(low=low, high=moved(limits.high, series.fails_at_high, -math.inf))


def _revision(
    readings: Readings, runs: Verdicts, usual: dict[int, int], wrong: Flags
) -> str | None:
    """Describe the change of spec limits that accounts for all the `wrong` verdicts, if one does.

    Limits that come and go, or that single records bring, are not a revision.
    """
    eras = [code for code, _ in groupby(usual[batch] for batch in sorted(usual))]
    if not wrong.any() or not 1 < len(eras) == len(set(eras)):
        return None
    rows, codes = readings.rows[wrong], readings.limit_codes[wrong]
    if any(
        code != usual[runs.batches[row]] or code == eras[-1]
        for row, code in zip(rows, codes, strict=True)
    ):
        return None
    return (
        f"had the limits {readings.limits[codes[0]]} for {runs.names[rows[0]]}, but has "
        f"{readings.limits[eras[-1]]} in the latest records, which changes the verdict on "
        f"{counted(len(rows), 'unit')}. Leave out the earlier files (--ignore), or do one of these"
    )


def _contradiction(readings: Readings, runs: Verdicts, wrong: Flags, limits: Limits) -> str:
    at = int(wrong.argmax())
    verdict, side = ("failed", "within") if readings.failed[at] else ("passed", "outside")
    units = counted(int(wrong.sum()), "unit")
    return (
        f"read {readings.numbers[at]:g} for {runs.names[readings.rows[at]]}, which is {side} its "
        f"limits of {limits}, yet the tester {verdict} it ({units} in all)"
    )

"""One column of a table: whether it holds numbers or words, and which."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probewise.errors import InputError
from probewise.tables.frames import (
    are_measurements,
    category_key,
    commonest_spellings,
    holds_numbers,
)
from probewise.tables.grid import Cell
from probewise.tables.numerals import (
    MISSING,
    MISSING_NUMBER,
    Mark,
    Readings,
    marks_shown,
    readings,
    settled,
)
from probewise.tables.spreadsheet import from_text, is_error
from probewise.terms.blanks import NOT_ORDERED, UNOBTAINABLE, Blank, blank_meant
from probewise.terms.unit_spellings import split_unit
from probewise.terms.values import COMPARATORS, category_text, folded
from probewise.wording import listed, quoted

Values = NDArray[np.float64] | NDArray[np.object_]

_FLAG = r"(?:HH?|LL?|HI|LO|HIGH|LOW|CRIT|CRITICAL|ABN|[*!\u2191\u2193]+)"
_FLAGGED = re.compile(
    rf"(?:{_FLAG} )?(?P<number>[^a-z]*?\d)(?: ?[(\[]?(?:{_FLAG}|(?<=[ (\[])[AN])[)\]]?){{0,2}}",
    re.IGNORECASE,
)
_ONE_LETTER = re.compile(r".*\d ?([hHlLAN])")
# One number and no word before it, as in "~5.5", "(3.2)", "45y" or "5.1 ± 0.2", but not "2nd".
_ABOUT_A_NUMBER = re.compile(r"\W*(?P<number>\d+(?:[.,]\d+)?)(?!st|nd|rd|th)(?:\D*| ?(?:±|\+/-).*)")


@dataclass(frozen=True)
class OwnWords:
    """The user's further words for a cell without a value, folded."""

    missing: Collection[str] = ()
    unobtainable: Collection[str] = ()


@dataclass(frozen=True)
class DecimalMarks:
    """What tells the decimal mark where a column's own numbers do not."""

    given: set[Mark]
    in_file: set[Mark]
    usual: set[Mark]


class Column:
    """One column of a table, as it is being read.

    Plain numbers are kept as floats from the start, so a large table is never held as text.

    `categories` makes it a column of text, in which those words are results whatever else they
    could mean. A column that is not `of_results`, such as the labels, knows no words of labs.
    """

    def __init__(
        self,
        name: str,
        own_words: OwnWords,
        *,
        categories: Collection[str] | None = None,
        of_results: bool = True,
    ) -> None:
        self.name = name
        self._own_words, self._of_results = own_words, of_results
        self._is_text = categories is not None or not of_results
        self._declared_categories = tuple(categories or ())
        self._categories = {folded(category) for category in categories or ()}
        self._row_numbers: list[Sequence[int]] = []
        self._plain: list[NDArray[np.float64]] = []
        self._size = 0
        self._odd: dict[str, list[int]] = {}  # any other text -> the positions that hold it
        self._shows_point = False
        self._maybe_grouped: list[NDArray[np.bool_]] = []  # plain numbers that look like 1.234

    def extend(self, cells: Sequence[Cell], row_numbers: Sequence[int]) -> None:
        series = pd.Series(cells, dtype=object)
        written = series.map(type).eq(str).to_numpy()
        texts = series.where(written, "").astype(str).str.strip()
        plain = ~written | texts.str.fullmatch(r"[+-]?[0-9]{1,30}(\.[0-9]+)?").to_numpy()
        plain &= not self._is_text
        values = np.full(len(cells), np.nan)
        values[plain] = series[plain].to_numpy().astype(float)
        if codes := self._codes_for_no_value:
            plain &= ~np.isin(values, list(codes))
            series = series.where(~np.isin(values, list(codes)), pd.Series(values).map(codes))
            values[~plain] = np.nan
        grouped = plain & texts.str.fullmatch(r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}").to_numpy()
        self._shows_point |= bool((plain & ~grouped & texts.str.contains(".", regex=False)).any())
        self._plain.append(values)
        self._maybe_grouped.append(grouped)
        for cell, positions in series[~plain].groupby(series[~plain], sort=False).groups.items():
            rows = self._odd.setdefault(from_text(category_text(cell)), [])
            rows += (positions + self._size).tolist()
        self._row_numbers.append(row_numbers)
        self._size += len(cells)

    @cached_property
    def _codes_for_no_value(self) -> dict[float, str]:
        """The user's words that are numbers, such as -999, which may also be written -999.0."""
        words = [*self._own_words.missing, *self._own_words.unobtainable]
        return {float(word): word for word in words if re.fullmatch(r"[+-]?\d+(\.\d+)?", word)}

    def _blank(self, text: str, *, among_numbers: bool) -> Blank | None:
        """What a text means if it stands for no value."""
        word = folded(text)
        if word in self._categories:
            return None
        if word in self._own_words.unobtainable and self._of_results:
            return UNOBTAINABLE
        if word in self._own_words.missing or word in MISSING:
            return NOT_ORDERED
        if among_numbers and word in MISSING_NUMBER:
            return NOT_ORDERED
        return blank_meant(text, among_numbers=among_numbers) if self._of_results else None

    @cached_property
    def _readings(self) -> dict[str, Readings]:
        """The readings of each text that is not a blank among numbers. A word has none."""
        return {
            text: readings_without_flag(text) or readings(split_unit(text)[0])
            for text in self._odd
            if not self._blank(text, among_numbers=True)
        }

    @cached_property
    def is_numeric(self) -> bool:
        """Whether the column holds numbers. If so, a stray word is an error, and not a category."""
        if self._is_text:
            return False
        plain = np.concatenate(self._plain)
        numbers, counts = (
            each.tolist() for each in np.unique(plain[plain == plain], return_counts=True)
        )
        words = []
        for text, found in self._readings.items():
            if found:
                numbers.append(float(next(iter(found.values())).lstrip("<>=")))
                counts.append(len(self._odd[text]))
            else:
                words.append(len(self._odd[text]))
        if self._has_measurements_among_words():
            return True
        if not numbers:  # then "-" or "invalid" is a result
            return all(self._blank(text, among_numbers=False) for text in self._odd)
        has_bare = plain.size > np.isnan(plain).sum() or any(
            readings(text.removesuffix("%").strip()) for text in self._readings
        )
        if not (has_bare or are_measurements(numbers)):
            return False  # codes such as 12H and 24H, or 5 mg and 10 mg
        return holds_numbers(numbers, sum(counts), words)

    def _has_measurements_among_words(self) -> bool:
        """Tell whether most of the words are measurements in a form that cannot be read.

        As categories they would lose their order, and match no later value.
        """
        words = [text for text, found in self._readings.items() if not found]
        matches = filter(None, map(_ABOUT_A_NUMBER.fullmatch, words))
        numbers = [float(match["number"].replace(",", ".")) for match in matches]
        return 2 * len(numbers) > len(words) + 1 and are_measurements(sorted(set(numbers)))

    @property
    def row_numbers(self) -> NDArray[np.intp]:
        return np.concatenate(self._row_numbers)

    def units(self, *, are_flags_units: bool = False) -> NDArray[np.object_] | None:
        """Return the unit that each cell is written with, or None if no cell has one."""
        if not are_flags_units and all(map(readings_without_flag, self._readings)):
            return None
        units = np.full(self._size, None, object)
        for text in self._readings:  # beside "500 mL", the L of "2.9 L" is no flag
            if not readings(text):
                units[self._odd[text]] = split_unit(text)[1] or self.flag_like_units.get(text)
        return units

    @cached_property
    def flag_like_units(self) -> dict[str, str]:
        """The letter that ends each cell such as "2.9 L", and is both a flag and a unit."""
        endings = ((text, _ONE_LETTER.fullmatch(text)) for text in self._readings)
        return {text: end[1] for text, end in endings if end and readings_without_flag(text)}

    @property
    def is_all_flagged_alike(self) -> bool:
        """Whether every number ends in one and the same of `flag_like_units`."""
        has_plain = any(np.isfinite(each).any() for each in self._plain)
        letters = {self.flag_like_units.get(text) for text in self._readings}
        return not has_plain and len(letters) == 1 and None not in letters

    def _refusal(self, text: str, position: int, why: str) -> InputError:
        where = f"row {self.row_numbers[position]}, column {quoted(self.name)}"
        return InputError(f"{quoted(text)} {why}", field=where)

    @property
    def marks(self) -> set[Mark]:
        return marks_shown(self._readings.values()) | ({"."} if self._shows_point else set())

    def values(self, marks: DecimalMarks) -> Values:
        """Return the column's values, as floats where that will do.

        A bound, a category and `UNOBTAINABLE` are text.
        """
        blanks = {text: self._blank(text, among_numbers=self.is_numeric) for text in self._odd}
        for text in filter(is_error, self._odd):
            if not blanks[text] and folded(text) not in self._categories:
                why = "stands in place of a value; mend the cell, or name it with --missing"
                raise self._refusal(text, self._odd[text][0], why)
        values = self._numbers(marks) if self.is_numeric else self._words(blanks)
        if failed := [text for text, blank in blanks.items() if blank == UNOBTAINABLE]:
            values = values.astype(object)
            values[np.concatenate([self._odd[text] for text in failed])] = UNOBTAINABLE
        return values

    def _words(self, blanks: dict[str, Blank | None]) -> Values:
        plain = np.concatenate(self._plain)
        words = np.full(self._size, np.nan, object)
        is_plain = ~np.isnan(plain)
        words[is_plain] = [category_text(number) for number in plain[is_plain]]
        texts = [text for text in self._odd if not blanks[text]]
        signs = [text for text in texts if COMPARATORS.get(text)]
        if signs and not self._is_text and all(text in COMPARATORS for text in texts):
            why = "belongs to a value; write it in that value's cell, as in <10"
            raise self._refusal(signs[0], self._odd[signs[0]][0], why)
        key = category_key(self._declared_categories)
        spelled = commonest_spellings(((text, len(self._odd[text])) for text in texts), key)
        for text in texts:
            words[self._odd[text]] = spelled[key(text)]
        return words

    def _numbers(self, marks: DecimalMarks) -> Values:
        own_marks = self.marks

        def read(text: str, position: int) -> float | str:
            found = self._readings.get(text) or readings(text)
            usual = marks.usual if "." in text else set()
            plain = found and settled(found, marks.given, own_marks, marks.in_file, usual)
            if not found and text[0] + text[-1] == "()" and readings(text[1:-1]):
                why = f"could be negative, as in a ledger; write -{text[1:-1]} or {text[1:-1]}"
            elif not found:
                others = [word for word, as_number in self._readings.items() if not as_number][1:]
                also = f" (nor {listed(others)})" if others else ""
                why = (
                    f"is not a number{also}, unlike the rest of the column. If it means that "
                    "the test was not done, name it with --missing; if the test failed, with "
                    '--unobtainable. If the column holds categories, give it kind = "category" in '
                    "the problem file"
                )
            elif not plain:
                why = f"could be {' or '.join(found.values())}; choose with --decimal"
            elif not math.isfinite(float(plain.lstrip("<>="))):
                why = "is too large"
            else:
                return plain if plain[0] in "<>" else float(plain)
            raise self._refusal(text, position, why)

        values = np.concatenate(self._plain)
        grouped = np.flatnonzero(np.concatenate(self._maybe_grouped))
        if grouped.size:
            first = values[grouped[0]]
            if read(f"{first:.3f}", grouped[0]) != first:
                values[grouped] = (values[grouped] * 1000).round()
        odd = {text: read(text, self._odd[text][0]) for text in self._readings}
        column = values.astype(object) if any(isinstance(v, str) for v in odd.values()) else values
        for text, value in odd.items():
            column[self._odd[text]] = value
        return column


def readings_without_flag(text: str) -> Readings:
    """Read a number, dropping any flag.

    A lab's flag beside a number, as in "6.2 H", says nothing that the number does not.
    """
    flagged = _FLAGGED.fullmatch(text)
    return readings(text) or (readings(flagged["number"].strip()) if flagged else {})

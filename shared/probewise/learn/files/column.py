"""One column of a table: whether it holds numbers or words, and which."""

import math
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probewise._wording import quoted
from probewise.errors import InputError
from probewise.learn.files.grid import Cell
from probewise.learn.files.numerals import (
    MISSING,
    MISSING_NUMBER,
    Mark,
    Readings,
    marks_shown,
    readings,
    settled,
)
from probewise.learn.files.spreadsheet import from_text
from probewise.learn.frames import commonest_spellings
from probewise.learn.values import category_text, folded


class Column:
    """Plain numbers are kept as floats from the start, so a large table is never held as text."""

    def __init__(self, name: str, is_text: bool) -> None:
        self.name = name
        self._is_text = is_text
        self._plain: list[NDArray[np.float64]] = []
        self._size = 0
        self._odd: dict[str, list[int]] = {}  # any other text -> the positions that hold it
        self._shows_point = False
        self._maybe_grouped: list[NDArray[np.bool_]] = []  # plain numbers that look like 1.234

    def extend(self, cells: tuple[Cell, ...]) -> None:
        series = pd.Series(cells, dtype=object)
        written = series.map(type).eq(str).to_numpy()
        texts = series.where(written, "").astype(str).str.strip()
        plain = ~written | texts.str.fullmatch(r"[+-]?[0-9]{1,30}(\.[0-9]+)?").to_numpy()
        plain &= not self._is_text
        values = np.full(len(cells), np.nan)
        values[plain] = series[plain].to_numpy().astype(float)
        grouped = plain & texts.str.fullmatch(r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}").to_numpy()
        self._shows_point |= bool((plain & ~grouped & texts.str.contains(".", regex=False)).any())
        self._plain.append(values)
        self._maybe_grouped.append(grouped)
        for position in np.flatnonzero(~plain).tolist():
            self._odd.setdefault(from_text(category_text(cells[position])), []).append(
                self._size + position
            )
        self._size += len(cells)

    @cached_property
    def _readings(self) -> dict[str, Readings]:
        absent = MISSING | MISSING_NUMBER
        return {text: readings(text) for text in self._odd if text.casefold() not in absent}

    @cached_property
    def is_numeric(self) -> bool:
        """Whether most values are numbers. A stray word is then an error, not a category."""
        words = sum(len(self._odd[text]) for text, found in self._readings.items() if not found)
        signs = sum(
            len(rows) for text, rows in self._odd.items() if text.casefold() in MISSING_NUMBER
        )
        blanks = sum(len(rows) for text, rows in self._odd.items() if text.casefold() in MISSING)
        numbers = self._size - words - signs - blanks
        return not self._is_text and numbers >= words and (numbers > 0 or not signs)

    @property
    def marks(self) -> set[Mark]:
        return marks_shown(self._readings.values()) | ({"."} if self._shows_point else set())

    def words(self) -> NDArray[np.object_]:
        plain = np.concatenate(self._plain)
        words = np.full(self._size, np.nan, object)
        is_plain = ~np.isnan(plain)
        words[is_plain] = [category_text(number) for number in plain[is_plain]]
        spelled = commonest_spellings((text, len(rows)) for text, rows in self._odd.items())
        for text, rows in self._odd.items():
            if text.casefold() not in MISSING:
                words[rows] = spelled[folded(text)]
        return words

    def numbers(
        self, numbers: NDArray[np.int64], given: set[Mark], in_file: set[Mark], usual: set[Mark]
    ) -> NDArray[np.float64] | NDArray[np.object_]:
        """Floats; or, if the column holds bounds such as "<0.01", floats and those texts."""

        def read(text: str, position: int) -> float | str:
            found = readings(text)
            plain = found and settled(
                found, given, self.marks, in_file, usual if "." in text else set()
            )
            if not found:
                why = (
                    "is not a number, unlike the rest of the column; correct it, or empty the cell"
                )
            elif not plain:
                why = f"could be {' or '.join(found.values())}; choose with --decimal"
            elif not math.isfinite(float(plain.lstrip("<>="))):
                why = "is too large"
            else:
                return plain if plain[0] in "<>" else float(plain)
            where = f"row {numbers[position]}, column {quoted(self.name)}"
            raise InputError(f"{quoted(text)} {why}", field=where)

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

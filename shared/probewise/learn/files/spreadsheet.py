"""Writes CSV in which no text can become a formula in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence

_RISKY = ("=", "+", "-", "@", "\t", "\r", "\n", "\uff1d", "\uff0b", "\uff0d", "\uff20", "'")


def as_text(text: str) -> str:
    """With an apostrophe in front if needed, which spreadsheets take to mean "this is text"."""
    return f"'{text}" if text.startswith(_RISKY) or text.lstrip().startswith(_RISKY) else text


def from_text(text: str) -> str:
    """Undoes `as_text`."""
    return text[1:] if text.startswith("'") and as_text(text[1:]) == text else text


def csv_lines(rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Text is always quoted, so that a spreadsheet which splits on semicolons cannot cut it."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    yield "\ufeff"  # tells Excel that this is UTF-8
    for row in rows:
        writer.writerow([as_text(cell) if isinstance(cell, str) else cell for cell in row])
        if buffer.tell() > 65_536:
            yield buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()
    yield buffer.getvalue()

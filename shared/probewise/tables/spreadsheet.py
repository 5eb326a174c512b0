"""Guards against spreadsheets: text that would become a formula, rounded ids, and error cells."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence

from probewise.errors import InputError
from probewise.wording import quoted

_RISKY = ("=", "+", "-", "@", "\t", "\r", "\n", "\uff1d", "\uff0b", "\uff0d", "\uff20", "'")
_SCIENTIFIC = re.compile(r"\d([.,]\d+E\+?|E\+)\d+", re.IGNORECASE)
_ERROR = re.compile(r"#[^\W\d_][\w /]*[!?]|#{3,}|Err:\d{3}")


def is_error(text: str) -> bool:
    """Tell whether a text is what a spreadsheet shows in place of a value, such as #DIV/0!."""
    return bool(_ERROR.fullmatch(text))


def as_text(text: str) -> str:
    """Put an apostrophe in front of text if needed.

    Spreadsheets take that to mean "this is text".
    """
    return f"'{text}" if text.startswith(_RISKY) or text.lstrip().startswith(_RISKY) else text


def from_text(text: str) -> str:
    """Remove the apostrophe that `as_text` has added."""
    return text[1:] if text.startswith("'") and as_text(text[1:]) == text else text


def csv_lines(rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Write rows as CSV, and yield it in pieces.

    Text is always quoted, so that a spreadsheet which splits on semicolons cannot cut it.
    """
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


def check_ids(cells: Iterable[object], column: object) -> None:
    """Refuse ids that a spreadsheet has rounded, or has failed to work out.

    A spreadsheet takes a long id for a number, keeps 15 digits, and may show only six.
    """
    for cell in cells:
        if is_error(str(cell).strip()):
            raise InputError(f"{quoted(cell)} is not an id", field=f"column {quoted(column)}")
        is_cut = isinstance(cell, float) and abs(cell) >= 1e15
        if is_cut or _SCIENTIFIC.fullmatch(str(cell).strip()):
            raise InputError(
                f"a spreadsheet has rounded the id {quoted(str(cell))}, so cases cannot be told "
                "apart; export the column as text",
                field=f"column {quoted(column)}",
            )

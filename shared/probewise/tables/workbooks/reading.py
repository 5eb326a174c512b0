"""Reads a workbook's sheets, and refuses one that would take far more than its size suggests.

The library builds a whole rectangle for each sheet before it can be asked how large that is, and
it ends the process if memory runs out. So it runs in a process of its own, under caps.
"""

import io
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

from probewise.config.caps import caps, enforce
from probewise.errors import InputError, LimitError
from probewise.wording import quoted, unknown

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_READER = Path(__file__).with_name("process.py")
_CELLS_IN_ANY_CASE = 5_000_000  # beyond these, one for each byte, which no real table comes near


class Sheet(NamedTuple):
    rows: list[list[object]]  # from cell A1 on, as they are shown
    hidden: list[int]  # positions in `rows`


def read_sheets(content: bytes, sheet: str | None) -> dict[str, Sheet]:
    """Read one sheet, or all that are not hidden."""
    unpacked = _unpacked_size(content)
    enforce("max_table_bytes", unpacked, "bytes in the unpacked workbook")
    most_cells = min(max(unpacked, _CELLS_IN_ANY_CASE), caps().max_table_cells)
    most_bytes = 300_000_000 + 6 * unpacked + 40 * most_cells
    request = content, sheet, most_cells, most_bytes, 20 + unpacked // 250_000
    reader = subprocess.run(
        [sys.executable, "-P", _READER], input=pickle.dumps(request), capture_output=True
    )
    sheets, answers, name = {}, io.BytesIO(reader.stdout), None
    while answers.tell() < len(reader.stdout):
        match _next_answer(answers):
            case "names", names if sheet is not None and sheet not in names:
                raise unknown("sheet", sheet, names)
            case "reading", name:
                pass
            case "rows", rows:
                sheets[str(name)] = Sheet(*rows)
            case "unreadable", cause if "Cell limit exceeded" in cause:  # the library's own
                raise _too_large(name, most_cells)
            case "unreadable", cause:
                raise InputError(f"this is not a workbook that can be read ({cause})")
            case "done", _:
                return sheets
    if reader.returncode == 1 and b"MemoryError" not in reader.stderr:
        cause = reader.stderr.decode(errors="replace").strip().splitlines()[-1]
        raise InputError(f"this is not a workbook that can be read ({cause})")
    raise _too_large(name, most_cells)


def _next_answer(answers: io.BytesIO) -> tuple[str, Any] | None:
    try:
        answer: tuple[str, Any] = pickle.load(answers)
    except (EOFError, pickle.UnpicklingError):  # the process was ended while it wrote
        return None
    return answer


def _unpacked_size(content: bytes) -> int:
    """Return the unpacked size that the archive states.

    One that lies runs into the caps on the process.
    """
    if not content.startswith(SIGNATURES[0]):
        return len(content)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return len(content)  # the library says what is wrong


def _too_large(sheet: str | None, most_cells: int) -> LimitError:
    if sheet is None:
        return LimitError("the workbook holds far more than its size says; save the table as CSV")
    is_setting = most_cells == caps().max_table_cells
    limit = "(PROBEWISE_MAX_TABLE_CELLS)" if is_setting else "for a file of this size"
    return LimitError(
        f"too many cells up to the sheet {quoted(sheet)}, counting empty ones: the limit is "
        f"{most_cells:,} {limit}. A stray cell far from the table does that, and Ctrl+End finds "
        "it. Delete it, name another sheet (--sheet), or save the table as CSV"
    )

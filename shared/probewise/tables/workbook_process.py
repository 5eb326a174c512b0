"""The process that `workbook.py` starts. It answers as it goes, since it may be cut short."""

import io
import pickle
import sys
from contextlib import suppress

from python_calamine import CalamineError, CalamineWorkbook


def main() -> None:
    content, wanted, cells_left, most_bytes, most_seconds = pickle.load(sys.stdin.buffer)
    _cap_resources(most_bytes, most_seconds)
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        _answer("names", book.sheet_names)
        for name in [wanted] if wanted else book.sheet_names:
            _answer("reading", name)
            sheet = book.get_sheet_by_name(name)
            last_row, last_column = sheet.end or (-1, -1)
            cells_left -= (last_row + 1) * (last_column + 1)
            if cells_left < 0:
                return
            _answer("rows", sheet.to_python(skip_empty_area=False))
    except CalamineError as error:
        _answer("unreadable", str(error))
    else:
        _answer("done", None)


def _cap_resources(most_bytes: int, most_seconds: int) -> None:
    with suppress(ImportError):  # Windows has no such caps
        import resource

        for kind, most in (
            (resource.RLIMIT_CORE, 0),
            (resource.RLIMIT_AS, most_bytes),
            (resource.RLIMIT_CPU, most_seconds),
        ):
            with suppress(ValueError, OSError):  # it is lower already, or this system lacks it
                resource.setrlimit(kind, (most, most))


def _answer(kind: str, content: object) -> None:
    pickle.dump((kind, content), sys.stdout.buffer)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()

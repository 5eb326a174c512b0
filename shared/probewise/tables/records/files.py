"""Finds the files of test records, and accounts for every other file in their folder."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from probewise.disk import naming, unpacking
from probewise.errors import InputError, LimitError
from probewise.tables.ignored import Ignored
from probewise.tables.records.headings import is_csv_log
from probewise.wording import listed

Format = Literal["STDF", "OpenHTF", "CSV log"]

STDF_STARTS = {b"\x02\x00\x00\x0a": "<", b"\x00\x02\x00\x0a": ">"}
"""The header of the record that opens every STDF file, and the byte order that it shows."""
ATDF_START = b"FAR:"

_PACKED = r"(\.(gz|bz2|xz|zst))?"
_STDF_NAME = re.compile(rf".*\.(stdf?|atdf?){_PACKED}", re.IGNORECASE)
_JSON_NAME = re.compile(rf".*\.json{_PACKED}", re.IGNORECASE)
_OF_THE_SYSTEM = re.compile(
    r"\._.*|\.DS_Store|__MACOSX|Thumbs\.db|desktop\.ini|\.git(keep|ignore|attributes)?",
    re.IGNORECASE,
)
_CSV_LOG = "A CSV log has a column of verdicts or of bins, and rows of low and high limits"
_FIRST_BLOCK = 2**20  # bzip2 gives nothing before it has a whole block, of up to 900 kB
_HEAD = 2**19  # unpacked bytes, among which a CSV log has its header and its limits


def format_of(file: Path) -> Format | None:
    """Tell a file's format by its first bytes, or else by its name."""
    start = b""
    if file.is_file():  # a pipe can be read only once
        with (
            suppress(InputError),  # reading it will say what is wrong
            file.open("rb") as packed,
            unpacking(packed.read(_FIRST_BLOCK)) as stream,
        ):
            while len(start) < _HEAD and (more := stream.read(2**12)):  # the block may end first
                start += more
    if start[:4] in (*STDF_STARTS, ATDF_START) or _STDF_NAME.fullmatch(file.name):
        return "STDF"
    if start.startswith(b"{") or _JSON_NAME.fullmatch(file.name):
        return "OpenHTF"
    return "CSV log" if is_csv_log(start) else None


def record_files(path: Path, ignored: Ignored) -> tuple[Format, list[Path]]:
    """List the files to read at `path`, with their format. Refuse any other in a folder."""
    if not path.is_dir():
        return format_of(path) or "STDF", [path]
    by_format: dict[Format | None, list[Path]] = {}
    for file in files_under(path, ignored):
        with reading(file, path):
            by_format.setdefault(format_of(file), []).append(file)
    names = {kind: [name_in(path, file) for file in files] for kind, files in by_format.items()}
    if not by_format.keys() - {None}:
        others = f", but only {listed(names[None], 3)}" if names else ""
        raise InputError(
            f"the folder holds no STDF file, no OpenHTF record and no CSV log{others}. {_CSV_LOG}"
        )
    if None in by_format:
        raise InputError(
            f"the folder holds {listed(names[None])}, which is neither STDF, an OpenHTF record nor "
            f"a CSV log. Unpack an archive first. To leave it out, give {_option(names[None][0])}"
        )
    if len(by_format) > 1:
        both = " and ".join(f"{kind} ({listed(some, 3)})" for kind, some in names.items())
        raise InputError(
            f"the folder holds both {both}. Leave one kind out, as with --ignore '*.json'"
        )
    [(kind, files)] = by_format.items()
    assert kind
    return kind, files


def files_under(folder: Path, ignored: Ignored) -> Iterator[Path]:
    """Yield the files in a folder and in all folders below it, following links."""
    seen: set[str] = set()

    def walk(parent: Path) -> Iterator[Path]:
        seen.add(os.path.realpath(parent))
        with reading(parent, folder):
            entries = sorted(parent.iterdir())
        for entry in entries:
            if ignored.covers(entry.name, name_in(folder, entry), str(entry)):
                continue
            if _OF_THE_SYSTEM.fullmatch(entry.name):
                continue
            if not entry.is_dir():
                yield entry
            elif os.path.realpath(entry) not in seen:
                yield from walk(entry)

    return walk(folder)


def name_in(folder: Path, file: Path) -> str:
    return file.name if file == folder else file.relative_to(folder).as_posix()


@contextmanager
def reading(file: Path, folder: Path) -> Iterator[None]:
    """Put the name of a folder's file on what goes wrong with it, and say how to leave it out."""
    if file == folder:
        yield
        return
    try:
        with naming(file.relative_to(folder)):
            yield
    except LimitError:
        raise
    except InputError as error:
        raise InputError(
            f"{error.message}. To leave it out, give {_option(name_in(folder, file))}",
            field=error.field,
        ) from None


def _option(name: str) -> str:
    return f"--ignore {shlex.quote(name)}"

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
from probewise.wording import listed

Format = Literal["STDF", "OpenHTF"]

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
_FIRST_BLOCK = 2**20  # bzip2 gives nothing before it has a whole block, of up to 900 kB


def format_of(file: Path) -> Format | None:
    """Tell a file's format by its first bytes, or else by its name."""
    start = b""
    if file.is_file():  # a pipe can be read only once
        with (
            suppress(InputError),  # reading it will say what is wrong
            file.open("rb") as packed,
            unpacking(packed.read(_FIRST_BLOCK)) as stream,
        ):
            start = stream.read(4)
    if start in (*STDF_STARTS, ATDF_START) or _STDF_NAME.fullmatch(file.name):
        return "STDF"
    return "OpenHTF" if start.startswith(b"{") or _JSON_NAME.fullmatch(file.name) else None


def record_files(path: Path, ignored: Ignored) -> tuple[Format, list[Path]]:
    """List the files to read at `path`, with their format. Refuse any other in a folder."""
    if not path.is_dir():
        return "STDF", [path]
    by_format: dict[Format | None, list[Path]] = {}
    for file in files_under(path, ignored):
        with reading(file, path):
            by_format.setdefault(format_of(file), []).append(file)
    names = {kind: [name_in(path, file) for file in files] for kind, files in by_format.items()}
    if not by_format.keys() - {None}:
        others = f", but only {listed(names[None], 3)}" if names else ""
        raise InputError(f"the folder holds no STDF file and no OpenHTF record{others}")
    if None in by_format:
        raise InputError(
            f"the folder holds {listed(names[None])}, which is neither STDF nor an OpenHTF record. "
            f"Unpack an archive first. To leave a file out, give {_option(names[None][0])}"
        )
    if len(by_format) > 1:
        raise InputError(
            f"the folder holds both STDF ({listed(names['STDF'], 3)}) and JSON "
            f"({listed(names['OpenHTF'], 3)}). Leave one kind out, as with --ignore '*.json'"
        )
    return ("STDF", by_format["STDF"]) if "STDF" in by_format else ("OpenHTF", by_format["OpenHTF"])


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

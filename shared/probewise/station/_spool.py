"""Reports on disk, until the service has them.

Each unit has a file of JSON lines: its start, one line for each test, and its end. The process that
writes it holds a lock. So a file without an end, and without a lock, is what a crash has left.
"""

import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from probewise.errors import InputError, UnavailableError

Report = dict[str, Any]
_CRASHED = {"interrupted": "its process ended in the middle of the unit"}


class Entry:
    """The spool file of one unit, while it is being written."""

    def __init__(self, path: Path, start: Report) -> None:
        self.path, self._lock = path, _lock_of(path)
        with writing(path.parent):
            self._lock.acquire()
            self._file = path.open("xb")
        self._append({"start": start})

    def add_step(self, step: Report) -> None:
        """Append a step to the file.

        The step outlives the process, but only `close` makes it outlive a power cut.
        """
        self._append({"step": step})

    def close(self, end: Report) -> None:
        try:
            self._append({"end": end})
            with writing(self.path.parent):
                os.fsync(self._file.fileno())
        finally:
            with suppress(OSError):
                self._file.close()
            self._lock.release()

    def _append(self, line: Report) -> None:
        with writing(self.path.parent):
            self._file.write(json.dumps(line).encode() + b"\n")
            self._file.flush()


class Spool:
    """A folder of the reports that wait to be sent. Several processes may share one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)

    def begin(self, start: Report) -> Entry:
        return Entry(self.folder / f"{time.time_ns():020}-{start['id']}.jsonl", start)

    def count_unit(self, lot: str) -> None:
        """Add a byte to the lot's file, so that a restart and other processes count on."""
        with writing(self.folder):
            (path := self._file_of(lot)).parent.mkdir(exist_ok=True)
            with path.open("ab") as file:
                file.write(b".")

    def units_of(self, lot: str) -> int:
        return path.stat().st_size if (path := self._file_of(lot)).exists() else 0

    def _file_of(self, lot: str) -> Path:
        return self.folder / "lots" / hashlib.sha256(lot.encode()).hexdigest()[:16]

    def waiting(self) -> Iterator[tuple[Path, Report | None]]:
        """Yield each waiting file with its report, oldest first.

        Units that are being tested are left out. The report is None if it cannot be read.
        """
        for path in sorted(self.folder.glob("*.jsonl")):
            try:
                with _lock_of(path).acquire(blocking=False):
                    content = path.read_bytes()
            except Timeout:
                continue
            except FileNotFoundError:  # another process has sent it
                content = b""
            if content:
                yield path, _report(content)
            else:
                self.remove(path)

    def remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        with suppress(OSError):
            path.with_suffix(".lock").unlink()

    def set_aside(self, path: Path) -> Path:
        """Mark a report's file as refused, and return its new path.

        It stays on disk, and is not sent again.
        """
        with suppress(FileNotFoundError):
            path.replace(path.with_suffix(".refused"))
        self.remove(path)
        return path.with_suffix(".refused")


def _report(content: bytes) -> Report | None:
    """Read the report in a spool file, or return None if it is damaged.

    A crash may have torn the last line. Any other damage leaves nothing to be trusted.
    """
    try:
        first, *rest = map(json.loads, content.split(b"\n")[:-1])
        end = rest.pop()["end"] if rest and "end" in rest[-1] else _CRASHED
        return {**first["start"], "steps": [line["step"] for line in rest], **end}
    except (ValueError, KeyError, TypeError):
        return None


def _lock_of(path: Path) -> FileLock:
    return FileLock(path.with_suffix(".lock"), thread_local=False)


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, InputError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UnavailableError(
            f"the station cannot write to its spool, {folder}: {cause}"
        ) from None

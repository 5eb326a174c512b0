"""The archive's files, in a folder or an object store. It has one folder for each bundle."""

import hashlib
import os
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

import fsspec
from fsspec.implementations.local import LocalFileSystem
from pydantic import SecretStr

from probewise.cases.state import Archived
from probewise.errors import InputError, UnavailableError

EVENTS, MANIFEST = "events.jsonl", "manifest.json"
_BUNDLE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}-[0-9a-f]{16}")
_SETTING = "PROBEWISE_ARCHIVE_URL"
_LONGEST_GAP, _LONGEST_READ = 64_000, 2_000_000  # bytes
_READERS = ThreadPoolExecutor(8, "archive")
_NO_ANSWER, _SILENT_SECONDS = "it did not answer in time", 10
_silent_until: dict[str | None, float] = {}  # by URL


class _Read(NamedTuple):
    """One request, for the histories that lie near each other in a bundle."""

    bundle: str
    start: int
    end: int
    places: list[Archived]


def bundle_name(day: str, manifest_sha256: str) -> str:
    """Name a bundle by its first case's day and by its content, so that none replaces another."""
    return f"{day}-{manifest_sha256[:16]}"


class ArchiveFiles:
    """The files of the archive at a URL. Whatever goes wrong is raised as `UnavailableError`."""

    def __init__(self, url: SecretStr | None) -> None:
        self._url = url.get_secret_value() if url else None

    def require(self) -> None:
        """Refuse to archive into nothing, or into a place that was mistyped or is not mounted."""
        if self._url is None:
            raise InputError("is not set for the workers, so there is no archive", field=_SETTING)
        try:
            files, root = fsspec.url_to_fs(self._url)
            # In an object store, a folder comes to be with its first file, but a bucket must not.
            is_local = isinstance(files, LocalFileSystem)
            is_there = files.exists(root if is_local else re.split("(?<=.)/", root)[0])
        except Exception as error:
            raise UnavailableError(
                f"cannot be used ({self._cause(error)})", field=_SETTING
            ) from None
        if not is_there:
            raise InputError("names a folder or a bucket that does not exist", field=_SETTING)

    def histories(
        self, places: Sequence[Archived], patience: float
    ) -> dict[Archived, list[str] | UnavailableError]:
        """Read the lines at each place, or else say why not.

        It gives up once `patience` seconds have passed without an answer. For a while after that it
        does not ask again, so that a batch of requests waits only once.
        """
        if time.monotonic() < _silent_until.get(self._url, 0):
            return {place: unreadable(place.bundle, _NO_ANSWER) for place in places}
        reads = {_READERS.submit(self._bytes_of, each): each for each in _joined(places)}
        pending = set(reads)
        while pending:
            done, pending = wait(pending, patience, FIRST_COMPLETED)
            if not done:
                _silent_until[self._url] = time.monotonic() + _SILENT_SECONDS
                break
        return {
            place: lines
            for future, read in reads.items()
            for place, lines in _lines_at_each(read, future)
        }

    def sha256(self, bundle: str, name: str) -> str:
        with self._reaching(bundle) as (files, folder), files.open(f"{folder}/{name}") as file:
            digest = hashlib.sha256()
            while piece := file.read(_LONGEST_READ):
                digest.update(piece)
        return digest.hexdigest()

    def manifest(self, bundle: str) -> bytes:
        with self._reaching(bundle) as (files, folder):
            return bytes(files.cat_file(f"{folder}/{MANIFEST}"))

    def store(self, bundle: str, source: Path) -> None:
        """Copy a local bundle into the archive, and read it back to be sure.

        The manifest goes last, so a folder that has one is complete. A file that is there already
        is left alone, since an earlier attempt's cases may depend on it.
        """
        names = (p.relative_to(source).as_posix() for p in source.rglob("*") if p.is_file())
        for name in sorted(names, key=lambda name: name == MANIFEST):
            with (source / name).open("rb") as file:
                expected = hashlib.file_digest(file, "sha256").hexdigest()
            with self._reaching(bundle, "written") as (files, folder):
                target = f"{folder}/{name}"
                if not (files.exists(target) and self.sha256(bundle, name) == expected):
                    _put(files, source / name, target, Path(folder).parent)
            if self.sha256(bundle, name) != expected:
                raise UnavailableError(f"the archive gave back another {name} than it was sent")

    def _bytes_of(self, read: _Read) -> bytes:
        with self._reaching(read.bundle) as (files, folder):
            return bytes(files.cat_file(f"{folder}/{EVENTS}", start=read.start, end=read.end))

    @contextmanager
    def _reaching(self, bundle: str, how: str = "read") -> Iterator[tuple[Any, str]]:
        """Yield the file system, and the path of a bundle's folder in it."""
        if self._url is None:
            raise unreadable(bundle, f"{_SETTING} is not set")
        if not _BUNDLE.fullmatch(bundle):
            raise unreadable(bundle, "no bundle has such a name")
        try:
            files, root = fsspec.url_to_fs(self._url)
            files.invalidate_cache()  # another process may have written since it last listed
            yield files, f"{root.rstrip('/')}/{bundle}"
        except UnavailableError:
            raise
        except Exception as error:  # each store's library has errors of its own
            raise unreadable(bundle, self._cause(error), how) from error

    def _cause(self, error: Exception) -> str:
        if isinstance(error, FileNotFoundError):
            return f"it is not where {_SETTING} says"
        text = getattr(error, "strerror", None) or str(error).replace(str(self._url), _SETTING)
        return f"{type(error).__name__}: {text}"[:200]


def unreadable(bundle: str, cause: str, how: str = "read") -> UnavailableError:
    return UnavailableError(f"the archive's bundle {bundle} cannot be {how} ({cause})")


def _put(files: Any, source: Path, target: str, root: Path) -> None:
    """Write a file whole or not at all, and so that it outlasts a power cut.

    A writer that was given up for dead may wake and write the same file, which cases depend on by
    then. An object store sees to all this by itself.
    """
    files.makedirs(target.rpartition("/")[0], exist_ok=True)
    if not isinstance(files, LocalFileSystem):
        files.put_file(str(source), target)
        return
    with NamedTemporaryFile(dir=root, prefix=".draft-", delete=False) as draft:
        try:
            with source.open("rb") as content:
                shutil.copyfileobj(content, draft)
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).replace(target)
        finally:
            Path(draft.name).unlink(missing_ok=True)
    for folder in takewhile(lambda each: each != root.parent, Path(target).parents):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _joined(places: Sequence[Archived]) -> list[_Read]:
    reads: list[_Read] = []
    for place in sorted(set(places), key=lambda each: (each.bundle, each.start)):
        last, end = reads[-1] if reads else None, place.start + place.length
        is_near = last and last.bundle == place.bundle and place.start - last.end < _LONGEST_GAP
        if last and is_near and end - last.start < _LONGEST_READ:
            last.places.append(place)
            reads[-1] = last._replace(end=max(end, last.end))
        else:
            reads.append(_Read(place.bundle, place.start, end, [place]))
    return reads


def _lines_at_each(
    read: _Read, future: Future[bytes]
) -> Iterator[tuple[Archived, list[str] | UnavailableError]]:
    try:
        if not future.done():
            future.cancel()
            raise unreadable(read.bundle, _NO_ANSWER)
        content = future.result()
    except UnavailableError as error:
        yield from ((place, error) for place in read.places)
        return
    for place in read.places:
        start = place.start - read.start
        own = content[start : start + place.length]
        yield place, [line.decode(errors="replace") for line in own.splitlines()]

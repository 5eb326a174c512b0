"""An audit bundle: a folder of plain files that can be checked without a database."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from heapq import merge
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from probewise.audit.bundles.spreadsheet import csv_content, first_wrong_line
from probewise.audit.earlier_releases import is_bundle_of_first_release
from probewise.audit.models import Models
from probewise.audit.record import Seal, StoredChain
from probewise.disk import naming
from probewise.errors import InputError
from probewise.wording import Shape, validated

FORMAT = 1
LINES = ("events.jsonl", "proofs.jsonl", "checkpoints.jsonl", "revisions.jsonl")
CSV = "events.csv"
_CASE_ID = re.compile(r'"case_id":"([^"]*)"')  # the first in a canonical event is its own


class Manifest(BaseModel):
    format: Literal[1]
    software: str | None = None  # the first release did not say
    whole: bool
    selection: dict[str, str | None]
    cases: int
    events: int
    unsealed: int = 0
    models: list[tuple[str, int]]
    sha256: dict[str, str]
    model_files: dict[str, str] = {}  # their hashes too, from the release after 0.2.0 on


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def lines_of(path: Path) -> Iterator[str]:
    with path.open("rb") as file:
        for line in file:
            if content := line.strip():
                yield content.decode("utf-8-sig", errors="replace")


class BundleSource:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        if folder.is_file():
            raise InputError(
                "is a file, and a bundle is a folder; unzip it first", field=str(folder)
            )
        with naming(folder / "manifest.json"):
            try:
                stated = json.loads((folder / "manifest.json").read_bytes())
                newer = stated["format"] > FORMAT
            except (ValueError, KeyError, TypeError, RecursionError):
                raise InputError("this is not the manifest of an audit bundle") from None
            if newer:
                raise InputError("the bundle was made by a newer Probewise; upgrade")
            self.manifest = validated(Manifest, stated)
        for name in LINES:
            if not (folder / name).is_file():
                raise InputError("the bundle lacks this file", field=str(folder / name))
        self.is_whole, self.has_csv = self.manifest.whole, (folder / CSV).is_file()

    def event_count(self) -> int:
        return self.manifest.events

    def chains(self, *, derived: bool = False) -> Iterator[StoredChain]:
        events = (
            (found[1] if (found := _CASE_ID.search(line)) else "unreadable", line)
            for line in lines_of(self._folder / "events.jsonl")
        )
        proofs = (
            (proof.case_id, Seal(**proof.model_dump(exclude={"case_id"})))
            for proof in self._read("proofs.jsonl", _Proof)
        )
        for case_id, found_here in groupby(
            merge(events, proofs, key=itemgetter(0)), key=itemgetter(0)
        ):
            parts = [part for _, part in found_here]
            yield StoredChain(
                case_id,
                [p for p in parts if isinstance(p, str)],
                [p for p in parts if isinstance(p, Seal)],
            )

    def checkpoints(self) -> Iterator[tuple[None, str]]:
        return ((None, line) for line in lines_of(self._folder / "checkpoints.jsonl"))

    def leaves(self, checkpoint: int) -> None:
        return None

    def revisions(self) -> Iterator[tuple[str, int, str]]:
        return (
            (r.problem, r.revision, r.definition) for r in self._read("revisions.jsonl", _Revision)
        )

    def model_versions(self) -> list[tuple[str, int]]:
        return self.manifest.models

    def model_file(self, problem: str, version: int) -> bytes:
        path = self._folder / f"models/{self.manifest.models.index((problem, version))}.probewise"
        with naming(path):
            return path.read_bytes()

    def opener(self) -> Callable[[], "BundleSource"]:
        return partial(BundleSource, self._folder)

    def damage(self, cases: int, events: int) -> Iterator[str]:
        """Yield what is wrong with the files themselves, given what has been counted in them."""
        folder, manifest = self._folder, self.manifest
        for name in (*LINES, CSV):
            found = sha256_of(folder / name) if (folder / name).is_file() else None
            if manifest.sha256.get(name) != found:
                yield f"{name} is not the file that the manifest describes"
        if (manifest.cases, manifest.events) != (cases, events):
            yield f"the manifest counts {manifest.events:,} events of {manifest.cases:,} cases"
        if self.has_csv:
            bodies = lines_of(folder / "events.jsonl")
            is_first = is_bundle_of_first_release(manifest.software)
            content = csv_content(bodies, Models(self), as_first_release=is_first)
            if line := first_wrong_line(folder / CSV, content):
                yield f"{CSV}, line {line}: it does not say what the events say"

    def other_files(self) -> list[str]:
        models = (f"models/{index}.probewise" for index in range(len(self.manifest.models)))
        own = {"manifest.json", CSV, *LINES, *models}
        files = (path for path in self._folder.rglob("*") if not path.is_dir())
        return sorted({path.relative_to(self._folder).as_posix() for path in files} - own)

    def _read(self, name: str, shape: type[Shape]) -> Iterator[Shape]:
        for number, line in enumerate(lines_of(self._folder / name), start=1):
            try:
                yield shape.model_validate_json(line)
            except ValueError:
                raise InputError(
                    f"line {number} cannot be read", field=str(self._folder / name)
                ) from None


class _Proof(BaseModel):
    case_id: str
    sequence: int
    hash: str
    checkpoint: Annotated[int, Field(ge=1, lt=2**53)]
    position: int
    path: list[Annotated[str, Field(pattern="^[0-9a-f]{64}$")]]


class _Revision(BaseModel):
    problem: str
    revision: int
    definition: str

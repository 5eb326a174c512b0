"""An audit bundle: a folder of plain files that can be checked without a database."""

import hashlib
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from functools import lru_cache
from heapq import merge
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import mkdtemp
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from probewise.audit.database import DatabaseSource
from probewise.audit.merkle import MerkleTree
from probewise.audit.record import Seal, StoredChain
from probewise.cases.chain import ADMINISTRATION, Event
from probewise.cases.events import CaseOpened, Charged
from probewise.cases.story import describe
from probewise.errors import InputError
from probewise.learn.files.disk import naming
from probewise.learn.files.spreadsheet import csv_lines
from probewise.learn.training import Progress
from probewise.wording import Shape, validated

FORMAT = 1
_LINES = ("events.jsonl", "proofs.jsonl", "checkpoints.jsonl", "revisions.jsonl")
_CASE_ID = re.compile(r'"case_id":"([^"]*)"')  # the first in a canonical event is its own


class Manifest(BaseModel):
    format: Literal[1]
    whole: bool
    selection: dict[str, str | None]
    cases: int
    events: int
    models: list[tuple[str, int]]
    sha256: dict[str, str]


def write_bundle(
    source: DatabaseSource, folder: Path, progress: Progress, *, with_csv: bool
) -> Manifest:
    """The folder appears only once it is complete."""
    with naming(folder):
        if folder.exists() and any(folder.iterdir()):
            raise InputError("the folder is not empty")
        folder.resolve().parent.mkdir(parents=True, exist_ok=True)
        draft = Path(mkdtemp(prefix=".bundle-", dir=folder.resolve().parent))
        try:
            manifest = _write(source, draft, progress, with_csv)
            draft.replace(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return manifest


def _write(source: DatabaseSource, folder: Path, progress: Progress, with_csv: bool) -> Manifest:
    tree = lru_cache(64)(lambda number: MerkleTree(source.leaves(number)))
    total, cases, written = source.event_count(), 0, 0
    needed: set[int] = set()
    models = set(source.model_versions() if source.is_whole else ())
    with ExitStack() as files:
        events, proofs, checkpoints, revisions = (
            files.enter_context((folder / name).open("w", encoding="utf-8", newline=""))
            for name in _LINES
        )
        for stored in source.chains():
            events.writelines(f"{body}\n" for body in stored.bodies)
            for seal in (seal for seal in stored.seals if seal.checkpoint):
                path = [node.hex() for node in tree(seal.checkpoint).path(seal.position)]
                print(
                    json.dumps({"case_id": stored.case_id, **seal._asdict(), "path": path}),
                    file=proofs,
                )
                needed.add(seal.checkpoint or 0)
            if stored.bodies and stored.case_id != ADMINISTRATION:
                opening = json.loads(stored.bodies[0])["data"]
                models.add((opening["problem"], opening["model_version"]))
                cases += 1
            written += len(stored.bodies)
            progress(written / max(total, 1))
        for text in source.checkpoints():
            if source.is_whole or json.loads(text)["number"] in needed:
                print(text, file=checkpoints)
        for problem, revision, definition in source.revisions():
            if any(problem == name for name, _ in models):
                print(
                    json.dumps(
                        {"problem": problem, "revision": revision, "definition": definition}
                    ),
                    file=revisions,
                )
    (folder / "models").mkdir()
    for index, model in enumerate(sorted(models)):
        (folder / f"models/{index}.probewise").write_bytes(source.model_file(*model))
    if with_csv:
        with (folder / "events.csv").open("w", encoding="utf-8", newline="") as file:
            file.writelines(csv_lines(_csv_rows(folder / "events.jsonl")))
    manifest = Manifest(
        format=1,
        whole=source.is_whole,
        selection={key: value and str(value) for key, value in vars(source.selection).items()},
        cases=cases,
        events=written,
        models=sorted(models),
        sha256={name: _sha256(folder / name) for name in (*_LINES, *["events.csv"] * with_csv)},
    )
    (folder / "manifest.json").write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
    return manifest


def _csv_rows(events: Path) -> Iterator[list[Any]]:
    yield [
        "case_id",
        "problem",
        "reference",
        "sequence",
        "time",
        "actor",
        "type",
        "what",
        "amount",
        "data",
        "hash",
    ]
    problem = reference = None
    for event in map(Event.from_body, _lines(events)):
        change = event.data
        if isinstance(change, CaseOpened):
            problem, reference = change.problem, change.reference
        amount = float(change.amount) if isinstance(change, Charged) else None
        data = json.dumps(event.document()["data"], ensure_ascii=False)
        about = [event.case_id, problem, reference, event.sequence, event.time, event.actor]
        yield [*about, event.type, describe(change), amount, data, event.hash]


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _lines(path: Path) -> Iterator[str]:
    with path.open("rb") as file:
        for line in file:
            if content := line.strip():
                yield content.decode("utf-8-sig", errors="replace")


class BundleSource:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with naming(folder / "manifest.json"):
            try:
                stated = json.loads((folder / "manifest.json").read_bytes())
                newer = stated["format"] > FORMAT
            except (ValueError, KeyError, TypeError):
                raise InputError("this is not the manifest of an audit bundle") from None
            if newer:
                raise InputError("the bundle was made by a newer Probewise; upgrade")
            self._manifest = validated(Manifest, stated)
        self.is_whole = self._manifest.whole

    def event_count(self) -> int:
        return self._manifest.events

    def chains(self) -> Iterator[StoredChain]:
        events = (
            (found[1] if (found := _CASE_ID.search(line)) else "unreadable", line)
            for line in _lines(self._folder / "events.jsonl")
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

    def checkpoints(self) -> Iterator[str]:
        return _lines(self._folder / "checkpoints.jsonl")

    def leaves(self, checkpoint: int) -> None:
        return None

    def revisions(self) -> Iterator[tuple[str, int, str]]:
        return (
            (r.problem, r.revision, r.definition) for r in self._read("revisions.jsonl", _Revision)
        )

    def model_versions(self) -> list[tuple[str, int]]:
        return self._manifest.models

    def model_file(self, problem: str, version: int) -> bytes:
        path = self._folder / f"models/{self._manifest.models.index((problem, version))}.probewise"
        with naming(path):
            return path.read_bytes()

    def damage(self) -> Iterator[str]:
        for name in (*_LINES, *({"events.csv"} & self._manifest.sha256.keys())):
            if self._manifest.sha256.get(name) != _sha256(self._folder / name):
                yield f"{name} is not the file that the manifest describes"

    def _read(self, name: str, shape: type[Shape]) -> Iterator[Shape]:
        for number, line in enumerate(_lines(self._folder / name), start=1):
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
    checkpoint: int
    position: int
    path: list[Annotated[str, Field(pattern="^[0-9a-f]{64}$")]]


class _Revision(BaseModel):
    problem: str
    revision: int
    definition: str

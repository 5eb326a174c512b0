"""Writes an audit bundle from the database."""

import json
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, TextIO

from sqlalchemy import Connection

from probewise.audit.bundles.bundle import CSV, LINES, Manifest, lines_of, sha256_of
from probewise.audit.bundles.spreadsheet import csv_content
from probewise.audit.database import DatabaseSource
from probewise.audit.models import Models
from probewise.audit.sealing.merkle import MerkleTree
from probewise.cases.administration import ModelPublished, ProblemRevised
from probewise.cases.history.chain import ADMINISTRATION
from probewise.cases.releases import SOFTWARE
from probewise.disk import naming
from probewise.errors import InputError, UnavailableError
from probewise.progress import Progress
from probewise.store import seals
from probewise.store.scans import ChainFilter


def wait_for_seals(
    connection: Connection, selection: ChainFilter, seconds: float, progress: Progress
) -> bool:
    """Wait until all that these chains have now is sealed, and tell whether that was in time.

    The connection must see commits.

    It does not wait in a store that has never been sealed.
    """
    started, marks = time.monotonic(), seals.mark_ids(connection, selection)
    newest = marks[1] if marks else 0
    while marks and marks[0] <= newest:
        waited = time.monotonic() - started
        if waited >= seconds or seals.last_checkpoint(connection) is None:
            return False
        progress(waited / seconds)
        time.sleep(0.2)
        marks = seals.mark_ids(connection, selection)
    return True


def require_empty(folder: Path) -> None:
    with naming(folder):
        if folder.exists() and any(folder.iterdir()):
            raise InputError("the folder is not empty")


def write_bundle(
    source: DatabaseSource, folder: Path, progress: Progress, *, with_csv: bool, sealed_only: bool
) -> Manifest:
    """Export `source` as a bundle in `folder`, and return its manifest.

    The folder appears only once it is complete.

    With `sealed_only`, the bundle shows the store as of its last checkpoint.
    """
    with naming(folder):
        folder.resolve().parent.mkdir(parents=True, exist_ok=True)
        draft = Path(mkdtemp(prefix=".bundle-", dir=folder.resolve().parent))
        try:
            manifest = _Export(source, sealed_only).write(draft, progress, with_csv)
            draft.replace(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return manifest


def _described(selection: ChainFilter) -> dict[str, str | None]:
    ids, start, end = selection.case_ids or (), selection.start, selection.end
    return {
        "case_id": ids[0] if len(ids) == 1 else None,
        "start": str(start) if start else None,
        "end": str(end) if end else None,
    }


class _Export:
    def __init__(self, source: DatabaseSource, sealed_only: bool) -> None:
        self._source, self._sealed_only = source, sealed_only
        self._cases = self._events = self._unsealed = 0
        self._checkpoints: set[int] = set()  # that a partial bundle needs
        self._models: set[tuple[str, int]] = set()
        self._revisions: set[tuple[str, int]] = set()  # that the exported events record

    def write(self, folder: Path, progress: Progress, with_csv: bool) -> Manifest:
        source = self._source
        with ExitStack() as files:
            events, proofs, checkpoints, revisions = (
                files.enter_context((folder / name).open("w", encoding="utf-8", newline=""))
                for name in LINES
            )
            self._write_chains(events, proofs, progress)
            for number, text in source.checkpoints():
                if source.is_whole or number in self._checkpoints:
                    print(text, file=checkpoints)
            for revision in self._needed_revisions():
                print(json.dumps(revision), file=revisions)
        (folder / "models").mkdir()
        for index, model in enumerate(sorted(self._models)):
            (folder / f"models/{index}.probewise").write_bytes(source.model_file(*model))
        if with_csv:
            with (folder / CSV).open("wb") as file:
                file.writelines(csv_content(lines_of(folder / "events.jsonl"), Models(source)))
        manifest = Manifest(
            format=1,
            software=SOFTWARE,
            whole=source.is_whole,
            selection=_described(source.selection),
            cases=self._cases,
            events=self._events,
            unsealed=self._unsealed,
            models=sorted(self._models),
            sha256={
                name: sha256_of(folder / name) for name in ((*LINES, CSV) if with_csv else LINES)
            },
            model_files={
                f"models/{path.name}": sha256_of(path) for path in sorted(folder.glob("models/*"))
            },
        )
        (folder / "manifest.json").write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
        return manifest

    def _write_chains(self, events: TextIO, proofs: TextIO, progress: Progress) -> None:
        source, total = self._source, self._source.event_count()
        tree = lru_cache(64)(lambda number: MerkleTree(source.leaves(number)))
        for stored in source.chains():
            if stored.unread:
                raise UnavailableError(f"case {stored.case_id} cannot be exported: {stored.unread}")
            # Events that have neither a seal nor a mark are exported too, for `verify` to find.
            is_marked = any(not seal.checkpoint for seal in stored.seals)
            bodies = (
                stored.bodies[: stored.sealed] if self._sealed_only and is_marked else stored.bodies
            )
            events.writelines(f"{body}\n" for body in bodies)
            for seal in stored.seals:
                if seal.checkpoint:
                    path = [node.hex() for node in tree(seal.checkpoint).path(seal.position)]
                    proof = {"case_id": stored.case_id, **seal._asdict(), "path": path}
                    print(json.dumps(proof), file=proofs)
                    if not source.is_whole:
                        self._checkpoints.add(seal.checkpoint)
            if stored.case_id == ADMINISTRATION:
                self._note_terms(bodies)
            elif bodies:
                opening = json.loads(bodies[0])["data"]
                self._models.add((opening["problem"], opening["model_version"]))
                self._cases += 1
            self._events += len(bodies)
            self._unsealed += max(len(bodies) - stored.sealed, 0)
            progress(self._events / max(total, 1))

    def _note_terms(self, administration: list[str]) -> None:
        for event in map(json.loads, administration):
            data = event["data"]
            if event["type"] == ProblemRevised.type:
                self._revisions.add((data["problem"], data["revision"]))
            elif event["type"] == ModelPublished.type and self._source.is_whole:
                self._models.add((data["problem"], data["version"]))

    def _needed_revisions(self) -> Iterator[dict[str, Any]]:
        problems = {problem for problem, _ in self._models}
        for problem, revision, definition in self._source.revisions():
            if problem in problems and (problem, revision) in self._revisions:
                yield {"problem": problem, "revision": revision, "definition": definition}

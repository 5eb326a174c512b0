"""Checks that nothing has been changed, removed, inserted or reordered."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain as chained
from itertools import islice
from typing import Any

from probewise.audit.checkpoints import Checkpoint, leaf
from probewise.audit.merkle import MerkleTree, root_from
from probewise.audit.record import Dossier, Seal, Source
from probewise.cases.events import ADMINISTRATION, Event, instant
from probewise.cases.state import Case
from probewise.errors import InputError
from probewise.learn.files.model import ModelFile
from probewise.learn.training import Progress
from probewise.store import cases, orders

UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError)
"""What reading an event can raise, if someone has written anything at all into it."""


def place(case_id: str, sequence: int) -> str:
    return (
        f"{'administration' if case_id == ADMINISTRATION else f'case {case_id}'}, event {sequence}"
    )


@dataclass
class Verification:
    """`trusted` holds the public keys that may sign; if it is empty, the first one met is taken."""

    source: Source
    trusted: set[str]
    earlier: Collection[Checkpoint] = ()
    cases: int = 0
    events: int = 0
    unsealed: int = 0
    _roots: dict[int, tuple[bytes, int]] = field(default_factory=dict)
    _leaves_met: Counter[int] = field(default_factory=Counter)

    @property
    def checkpoints(self) -> int:
        return len(self._roots)

    def findings(self, progress: Progress) -> Iterator[str]:
        yield from self.source.damage()
        yield from self._check_checkpoints()
        total, last_id, administration = self.source.event_count(), "", []
        for dossier in self.source.dossiers():
            if dossier.case_id <= last_id:
                yield f"{place(dossier.case_id, 1)}: the case stands out of order, or twice"
            last_id = dossier.case_id
            chain: list[Event] = []
            yield from self._check_dossier(dossier, chain)
            if dossier.case_id == ADMINISTRATION:
                administration = chain
            self.cases += dossier.case_id != ADMINISTRATION and bool(dossier.bodies)
            self.events += len(dossier.bodies)
            progress(self.events / max(total, 1))
        yield from self._check_models(administration)
        for number, (_, size) in self._roots.items() if self.source.is_whole else ():
            if self._leaves_met[number] != size:
                yield (
                    f"checkpoint {number}: it seals {size} chains, and {self._leaves_met[number]} "
                    f"are here"
                )

    def _check_checkpoints(self) -> Iterator[str]:
        awaited = {checkpoint.number: checkpoint for checkpoint in self.earlier}
        last: Checkpoint | None = None
        for text in self.source.checkpoints():
            expected = last.number + 1 if last else 1
            try:
                checkpoint = Checkpoint.model_validate_json(text)
                is_signed = checkpoint.is_signed()
            except ValueError:
                yield f"checkpoint {expected}: it cannot be read"
                continue
            name = f"checkpoint {checkpoint.number}"
            self.trusted = self.trusted or {checkpoint.public_key}
            if not is_signed:
                yield f"{name}: its signature is wrong"
            elif checkpoint.public_key not in self.trusted:
                yield f"{name}: it is signed by a key that is not trusted, {checkpoint.public_key}"
            if checkpoint.number != expected and self.source.is_whole:
                yield f"checkpoint {expected}: it is missing"
            elif checkpoint.number == expected and checkpoint.previous != (last and last.digest):
                yield f"{name}: it does not follow the one before"
            leaves = self.source.leaves(checkpoint.number)
            if leaves is not None and MerkleTree(leaves).root.hex() != checkpoint.root:
                yield f"{name}: its leaves do not give the signed root"
            if awaited.pop(checkpoint.number, checkpoint) != checkpoint:
                yield (
                    f"{name}: it is not the one that you kept, so the store was rolled back or "
                    f"rewritten"
                )
            self._roots[checkpoint.number] = (
                bytes.fromhex(checkpoint.root if is_signed else ""),
                checkpoint.size,
            )
            last = checkpoint
        for number in awaited if self.source.is_whole else ():
            yield (
                f"checkpoint {number}: you kept it, and the store does not have it, so it was "
                f"rolled back"
            )

    def _check_dossier(self, dossier: Dossier, chain: list[Event]) -> Iterator[str]:
        """The first fault in a chain, since the rest follows from it. Fills `chain`."""
        self._leaves_met.update(
            checkpoint
            for _, checkpoint in {(s.sequence, s.checkpoint) for s in dossier.seals}
            if checkpoint
        )
        sealed = max((seal.sequence for seal in dossier.seals if seal.checkpoint), default=0)
        self.unsealed += max(len(dossier.bodies) - sealed, 0)
        faults = chained(
            _chain_faults(dossier, chain),
            self._seal_faults(dossier, chain),
            _row_faults(dossier, chain),
        )
        for sequence, fault in islice(faults, 1):
            yield f"{place(dossier.case_id, sequence)}: {fault}"

    def _seal_faults(self, dossier: Dossier, chain: list[Event]) -> Iterator[tuple[int, str]]:
        sound = 0
        for seal in sorted(dossier.seals, key=lambda seal: seal.sequence):
            by = f"checkpoint {seal.checkpoint}" if seal.checkpoint else "the mark for sealing"
            if seal.checkpoint and not self._is_in_checkpoint(dossier.case_id, seal):
                yield seal.sequence, f"its seal is not in {by}"
            elif not 0 < seal.sequence <= len(chain):
                what = "the history's end is cut off" if chain else "the whole case is gone"
                yield len(chain) + 1, f"{what}; {by} covers it up to event {seal.sequence}"
            elif chain[seal.sequence - 1].hash != seal.hash:
                since = f", so something from event {sound + 1} on was rewritten" * (
                    seal.sequence > sound + 1
                )
                yield seal.sequence, f"it is not the event in {by}{since}"
            sound = seal.sequence
        if dossier.rows is not None and sound < len(chain):
            yield (
                sound + 1,
                "it is neither sealed nor marked for sealing, so the service did not write it",
            )

    def _is_in_checkpoint(self, case_id: str, seal: Seal) -> bool:
        if seal.checkpoint not in self._roots:
            return False
        root, size = self._roots[seal.checkpoint]
        content = leaf(case_id, seal.sequence, seal.hash)
        # Without a path, the checkpoint's root has been computed from all its leaves.
        return seal.path is None or root == root_from(
            content, seal.position, size, [*map(bytes.fromhex, seal.path)]
        )

    def _check_models(self, administration: list[Event]) -> Iterator[str]:
        """Models and revisions are the ones whose hashes the administrative chain records."""
        recorded = {
            (
                event.type,
                event.data.get("problem"),
                event.data.get("revision", event.data.get("version")),
            ): event.data.get("sha256")
            for event in administration
            if event.type in ("model.published", "problem.revised")
        }
        for problem, version in self.source.model_versions():
            try:
                found = ModelFile.from_bytes(self.source.model_file(problem, version)).content_hash
            except InputError as error:
                found = str(error)
            if recorded.pop(("model.published", problem, version), None) != found:
                yield f"model {version} of {problem}: it is not the one that was published"
        for problem, revision, definition in self.source.revisions():
            found = hashlib.sha256(definition.encode()).hexdigest()
            if recorded.pop(("problem.revised", problem, revision), None) != found:
                yield f"revision {revision} of {problem}: it is not the one that was recorded"
        for kind, name, number in recorded if self.source.is_whole else ():
            yield (
                f"{'model' if kind == 'model.published' else 'revision'} {number} of {name}: it "
                f"is missing"
            )


def _chain_faults(dossier: Dossier, chain: list[Event]) -> Iterator[tuple[int, str]]:
    for sequence, body in enumerate(dossier.bodies, start=1):
        try:
            event = Event.from_body(body)
            event.data.keys()
        except UNREADABLE:
            yield sequence, "it cannot be read"
            return
        row = dossier.rows["events"][sequence - 1] if dossier.rows else None
        if (event.case_id, event.sequence) != (dossier.case_id, sequence):
            yield sequence, f"it is missing or moved; event {event.sequence} stands in its place"
        elif row and row.hash != event.hash:
            yield sequence, "its content does not match its hash"
        elif event.previous_hash != (chain[-1].hash if chain else None):
            yield (
                max(sequence - 1, 1),
                "the next event does not follow from it, so one of them was changed",
            )
        elif row and (row.sequence, row.type, instant(row.time), row.actor) != (
            sequence,
            event.type,
            event.time,
            event.actor,
        ):
            yield sequence, "its columns disagree with its content"
        chain.append(event)


def _row_faults(dossier: Dossier, chain: list[Event]) -> Iterator[tuple[int, str]]:
    """The case and order rows must be what the events add up to."""
    if dossier.rows is None or dossier.case_id == ADMINISTRATION:
        return
    last, rows = max(len(chain), 1), dossier.rows["cases"]
    if not rows:
        yield last, "the case row is missing"
        return
    row = rows[0]
    try:
        case = (
            Case.from_events(chain)
            if chain
            else Case(row.id, row.problem, row.reference, row.model_version)
        )
        differing = _differences(
            cases.row_of(case) | {"state": case},
            row._asdict() | {"state": Case.from_json(row.state)},
        )
    except UNREADABLE:
        yield last, "the case row or its events cannot be read"
        return
    if differing:
        yield last, f"the case row disagrees with its events in {', '.join(differing)}"
    expected, found = [orders.row_of(case, order) for order in case.orders], dossier.rows["orders"]
    if len(expected) != len(found) or any(
        _differences(e, f._asdict()) for e, f in zip(expected, found, strict=False)
    ):
        yield last, "the order rows disagree with the events"


def _differences(expected: Mapping[str, Any], found: Mapping[str, Any]) -> list[str]:
    return [
        name
        for name, value in expected.items()
        if value != (instant(found[name]) if isinstance(found[name], datetime) else found[name])
    ]

"""Checks that nothing has been changed, removed, inserted or reordered."""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain as chained
from itertools import islice
from typing import Any

import rfc8785

from probewise.audit.checkpoints import Checkpoint, leaf
from probewise.audit.merkle import MerkleTree, root_from
from probewise.audit.record import Seal, Source, StoredChain
from probewise.cases.administration import ModelPublished, ProblemRevised
from probewise.cases.chain import ADMINISTRATION, Event, instant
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
        for stored in self.source.chains():
            if stored.case_id <= last_id:
                yield f"{place(stored.case_id, 1)}: the case stands out of order, or twice"
            last_id = stored.case_id
            chain: list[Event] = []
            yield from self._check_chain(stored, chain)
            if stored.case_id == ADMINISTRATION:
                administration = chain
            self.cases += stored.case_id != ADMINISTRATION and bool(stored.bodies)
            self.events += len(stored.bodies)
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

    def _check_chain(self, stored: StoredChain, chain: list[Event]) -> Iterator[str]:
        """The first fault in a chain, since the rest follows from it. Fills `chain`."""
        self._leaves_met.update(
            checkpoint
            for _, checkpoint in {(s.sequence, s.checkpoint) for s in stored.seals}
            if checkpoint
        )
        sealed = max((seal.sequence for seal in stored.seals if seal.checkpoint), default=0)
        self.unsealed += max(len(stored.bodies) - sealed, 0)
        faults = chained(
            _chain_faults(stored, chain),
            self._seal_faults(stored, chain),
            _row_faults(stored, chain),
        )
        for sequence, fault in islice(faults, 1):
            yield f"{place(stored.case_id, sequence)}: {fault}"

    def _seal_faults(self, stored: StoredChain, chain: list[Event]) -> Iterator[tuple[int, str]]:
        sound = 0
        for seal in sorted(stored.seals, key=lambda seal: seal.sequence):
            by = f"checkpoint {seal.checkpoint}" if seal.checkpoint else "the mark for sealing"
            if seal.checkpoint and not self._is_in_checkpoint(stored.case_id, seal):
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
        if stored.rows is not None and sound < len(chain):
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
        recorded: dict[tuple[str, str, int], str] = {}
        for change in (event.data for event in administration):
            if isinstance(change, ModelPublished):
                recorded["model", change.problem, change.version] = change.sha256
            elif isinstance(change, ProblemRevised):
                recorded["revision", change.problem, change.revision] = change.sha256
        for problem, version in self.source.model_versions():
            try:
                found = ModelFile.from_bytes(self.source.model_file(problem, version)).content_hash
            except InputError as error:
                found = str(error)
            if recorded.pop(("model", problem, version), None) != found:
                yield f"model {version} of {problem}: it is not the one that was published"
        for problem, revision, definition in self.source.revisions():
            found = hashlib.sha256(definition.encode()).hexdigest()
            if recorded.pop(("revision", problem, revision), None) != found:
                yield f"revision {revision} of {problem}: it is not the one that was recorded"
        for kind, name, number in recorded if self.source.is_whole else ():
            yield f"{kind} {number} of {name}: it is missing"


def _chain_faults(stored: StoredChain, chain: list[Event]) -> Iterator[tuple[int, str]]:
    for sequence, body in enumerate(stored.bodies, start=1):
        try:
            event = Event.from_body(body)
            is_canonical = _is_canonical(body)
        except UNREADABLE:
            yield sequence, "it cannot be read"
            return
        row = stored.rows.events[sequence - 1] if stored.rows else None
        if (event.case_id, event.sequence) != (stored.case_id, sequence):
            yield sequence, f"it is missing or moved; event {event.sequence} stands in its place"
        elif row and row.hash != event.hash:
            yield sequence, "its content does not match its hash"
        elif not is_canonical:
            yield sequence, "it is not in the form of RFC 8785, so the service did not write it"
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


def _is_canonical(body: str) -> bool:
    """By the reference library, and not by the faster code that wrote the event."""
    document = json.loads(body, parse_int=float)  # in RFC 8785, every number is a double
    return rfc8785.dumps(document) == body.encode()


def _row_faults(stored: StoredChain, chain: list[Event]) -> Iterator[tuple[int, str]]:
    """The case and order rows must be what the events add up to."""
    if stored.rows is None or stored.case_id == ADMINISTRATION:
        return
    last = max(len(chain), 1)
    if not stored.rows.cases:
        yield last, "the case row is missing"
        return
    row = stored.rows.cases[0]
    try:
        stored_state = Case.from_json(row["state"])
        if chain:
            case = Case.from_events(chain)
        else:
            case = Case(row["id"], row["problem"], row["reference"], row["model_version"])
        state = case.in_first_format() if stored_state.is_outdated else case
        differing = _differences(
            cases.row_of(case) | {"state": state}, row | {"state": stored_state}
        )
    except UNREADABLE:
        yield last, "the case row or its events cannot be read"
        return
    if differing:
        yield last, f"the case row disagrees with its events in {', '.join(differing)}"
    expected, found = [orders.row_of(case, order) for order in case.orders], stored.rows.orders
    if len(expected) != len(found) or any(map(_differences, expected, found)):
        yield last, "the order rows disagree with the events"


def _differences(expected: Mapping[str, Any], found: Mapping[str, Any]) -> list[str]:
    return [
        name
        for name, value in expected.items()
        if value != (instant(found[name]) if isinstance(found[name], datetime) else found[name])
    ]

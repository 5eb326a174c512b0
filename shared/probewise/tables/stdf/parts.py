"""The parts in STDF files, each with its lot, its verdict and the reference that names it."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import assert_never

from probewise.config.caps import enforce
from probewise.disk import read_bytes, unpacking
from probewise.errors import InputError
from probewise.tables.ignored import Ignored
from probewise.tables.memory import enforce_memory
from probewise.tables.records.conditions import printable, refuse_mixed_conditions
from probewise.tables.records.files import name_in, reading
from probewise.tables.records.log import Reading
from probewise.tables.stdf import records
from probewise.tables.stdf.attributes import Attributes
from probewise.tables.stdf.program import Program, Slot
from probewise.tables.stdf.records import PartEnd, Raw, Site, split_records
from probewise.wording import listed

_SAME_ID, _SAME_POSITION, _ABORTED, PART_FAILED, _NO_VERDICT = 1, 2, 4, 8, 16  # PART_FLG
_MIR = (1, 10)
_MAKERS_OWN = (180, 181, *range(200, 256))  # values of REC_TYP that the standard leaves to others
_BYTES_A_READING = 100  # that reading and training need together


@dataclass(eq=False)
class Lot:
    """One pass of a lot over a tester, which is mostly one file."""

    file: str
    rank: int  # in the order of testing
    start: records.LotStart
    retested_bins: tuple[int, ...] | None = None  # an empty tuple stands for all
    bins: dict[tuple[str, int | None], bool] = field(default_factory=dict)  # whether each fails

    @property
    def is_retest(self) -> bool:
        return self.start.is_retest or self.retested_bins is not None


@dataclass(eq=False)
class Wafer:
    name: str
    started: int  # in seconds since 1970, on the tester's clock


@dataclass(eq=False)
class Part:
    """One run of the test program. A part that is tested again has another."""

    lot: Lot
    wafer: Wafer
    end: PartEnd
    has_readings: bool
    has_failed: bool | None  # None without a verdict, or if it was broken off before any failure
    is_superseded: bool = False
    retest: "Part | None" = None  # the run that has superseded it, if that is known
    may_be_another: bool = False  # its running number may be that of another device
    is_numbered_by_touchdown: bool = False  # the parts of all sites then have the same id

    @property
    def is_marked_failed(self) -> bool:
        return bool(self.end.flags & PART_FAILED) and not self.end.flags & _NO_VERDICT

    @property
    def last_verdict(self) -> "Part":
        """The latest run of this device that has passed or failed, from this one on."""
        judged, later = self, self.retest
        while later:
            judged, later = judged if later.has_failed is None else later, later.retest
        return judged

    @property
    def lot_name(self) -> str:
        return printable(self.lot.start.lot)[:60]

    @property
    def origin(self) -> tuple[str, str]:
        """The lot, and the wafer or sublot, within which a position or a number names one part."""
        return self.lot_name, printable(self.wafer.name or self.lot.start.sublot)[:60]

    @property
    def part_id(self) -> str:
        return printable(self.end.part_id)

    @property
    def is_known_by_position(self) -> bool:
        return bool(self.end.position and (self.wafer.name or not self.part_id))

    @property
    def is_known_by_number(self) -> bool:
        return not self.is_known_by_position and self.part_id.isdecimal()

    @property
    def is_marked_as_retest(self) -> bool:
        """Whether it says that it replaces the part with its id."""
        return bool(self.end.flags & _SAME_ID)

    @property
    def reference(self) -> str:
        """The reference that names this part's case.

        A running number is unique only within its sublot, and a retested die gets a new one.
        """
        if self.is_known_by_position:
            return ":".join([*self.origin, *map(str, self.end.position or ())])
        if self.is_numbered_by_touchdown and self.part_id:
            return ":".join(filter(None, [*self.origin, self.part_id, f"site{self.end.site[1]}"]))
        if self.is_known_by_number:
            return ":".join(filter(None, [*self.origin, self.part_id]))
        return self.part_id


class Reader:
    """Reads STDF files, in the order of testing, into parts and their attributes."""

    def __init__(self, path: Path, files: Sequence[Path], ignored: Ignored) -> None:
        self.parts: list[Part] = []
        self.program, self.attributes = Program(), Attributes()
        self.summaries: dict[int, list[records.TestSummary]] = defaultdict(list)
        self.notes: list[str] = []
        self._path, self._ignored = path, ignored
        self._lots: list[Lot] = []
        self._makers_own: set[records.Kind] = set()
        for file in self._surveyed(files):
            with reading(file, path):
                self._read(file)
        refuse_mixed_conditions(((lot.file, _conditions(lot)) for lot in self._lots), ignored)
        for part in self.parts:
            _reconcile_with_bins(part, ignored)
        mark_retests(self.parts)
        if kinds := [f"{kind}/{sub}" for kind, sub in sorted(self._makers_own)]:
            self.notes.append(f"Records of the tester's own types {listed(kinds)} are not read.")

    def _surveyed(self, files: Sequence[Path]) -> list[Path]:
        """Put the files in the order of testing, without copies, and refuse too many readings.

        This keeps nothing of a file, so a refusal takes little time and no memory.
        """
        starts: dict[Path, int] = {}
        seen: dict[bytes, Path] = {}
        count = 0
        for file in files:
            digest, start, own_count = hashlib.sha256(), None, 0
            with reading(file, self._path):
                for raw in _records_in(file):
                    digest.update(raw.body)
                    own_count += raw.result_count
                    if raw.kind == _MIR and start is None:
                        start = raw.decoded()
            if (first := seen.setdefault(digest.digest(), file)) != file:
                copy, original = (name_in(self._path, each) for each in (file, first))
                self.notes.append(f"{copy} is a copy of {original}, and is left out.")
                continue
            starts[file] = start.started if isinstance(start, records.LotStart) else 0
            count += own_count
            enforce("max_table_cells", count, "readings in the records")
        enforce_memory(count * _BYTES_A_READING, f"{count:,} readings")
        return sorted(starts, key=starts.__getitem__)

    def _read(self, file: Path) -> None:
        name, is_closed = name_in(self._path, file), False
        lot = self._start_lot(name, records.LotStart(0, "", "", False, {}))
        wafers: dict[int, Wafer] = {}
        on_site: dict[Site, list[tuple[Slot, Reading]]] = {}
        continued: set[Site] = set()  # whose next STR is more of the last one
        for raw in _records_in(file):
            match record := raw.decoded():
                case records.Execution():
                    is_continuation = record.kind == "S" and record.site in continued
                    if record.kind == "S":
                        (continued.add if record.goes_on else continued.discard)(record.site)
                    if not is_continuation and (readings := self.program.readings(record)):
                        on_site.setdefault(record.site, []).extend(readings)
                case records.PartStart():
                    if on_site.get(record.site):
                        raise _unfinished(record.site)
                    on_site[record.site] = []
                case records.PartEnd():
                    wafer = wafers.get(record.site[0]) or Wafer("", lot.start.started)
                    self._add_part(lot, wafer, record, on_site.pop(record.site, []))
                case records.WaferStart():
                    wafers[record.head] = Wafer(record.wafer, record.started)
                case records.WaferEnd():
                    if (ended := wafers.pop(record.head, None)) and printable(record.wafer):
                        ended.name = record.wafer  # the standard lets this one outrank the first
                case records.Pin():
                    self.program.name_pin(record)
                case records.TestSummary():
                    self.summaries[record.number].append(record)
                case records.Bin():
                    if record.has_failed is not None:
                        lot.bins[record.field, record.number] = record.has_failed
                case records.RetestedBins():
                    lot.retested_bins = record.hard_bins
                case records.LotStart():
                    for site in filter(on_site.get, on_site):
                        raise _unfinished(site)
                    lot, wafers, is_closed = self._start_lot(name, record), {}, False
                case records.LotEnd():
                    is_closed = True
                case records.Unknown():
                    self._pass_over(raw)
                case None:
                    pass
                case _:
                    assert_never(record)
        if on_site and not is_closed:
            raise InputError(
                "this STDF file is cut off: it ends in the middle of a part. Copy it again once "
                "the tester has closed it"
            )
        for site in filter(on_site.get, on_site):
            raise _unfinished(site)
        if not is_closed:
            self.notes.append(
                f"{name} may be cut off, since it lacks its closing MRR record. The parts up to "
                "there are whole, and are used."
            )

    def _start_lot(self, file: str, start: records.LotStart) -> Lot:
        self.program.start_lot()
        self._lots.append(Lot(file, len(self._lots), start))
        return self._lots[-1]

    def _add_part(
        self, lot: Lot, wafer: Wafer, end: PartEnd, readings: list[tuple[Slot, Reading]]
    ) -> None:
        has_failure = any(reading.has_failed for _, reading in readings)
        has_failed: bool | None = bool(end.flags & PART_FAILED)
        if end.flags & _NO_VERDICT or (end.flags & _ABORTED and not (has_failed and has_failure)):
            has_failed = None
        self.attributes.add_part(len(self.parts), readings, has_failed is not False)
        self.parts.append(Part(lot, wafer, end, bool(readings), has_failed))

    def _pass_over(self, raw: Raw) -> None:
        """Refuse a record of an unknown type, unless it cannot bear on the standard ones.

        If a maker's own record holds a test that fails a part, that part shows as unexplained.
        """
        name = "record {}/{}".format(*raw.kind)
        if self._ignored.covers(name):
            return
        if raw.kind[0] not in _MAKERS_OWN:
            raise InputError(
                f"the {name} at byte {raw.at:,} is of no type that STDF V4 has, so the file may be "
                f"damaged. If such records do not matter, give --ignore '{name}'"
            )
        self._makers_own.add(raw.kind)


def _records_in(file: Path) -> Iterator[Raw]:
    with unpacking(read_bytes(file, "max_table_bytes")) as stream:
        yield from split_records(stream)


def _unfinished(site: Site) -> InputError:
    return InputError(
        "this STDF file is damaged: readings of head {}, site {} are followed by no PRR record, so "
        "they belong to no part".format(*site)
    )


def _conditions(lot: Lot) -> dict[str, str]:
    conditions = {name: printable(text) for name, text in lot.start.conditions.items()}
    if celsius := re.fullmatch(r"([+-]?\d+(\.\d*)?) ?°?C?", conditions.get("TST_TEMP", "")):
        conditions["TST_TEMP"] = f"{float(celsius[1]):g}"
    return conditions


def _reconcile_with_bins(part: Part, ignored: Ignored) -> None:
    """Compare a part's verdict with that of its bin, or take the bin's if it has none."""
    bins = ("HBIN_PF", part.end.hard_bin), ("SBIN_PF", part.end.soft_bin)
    for name, number in bins:
        if ignored.covers(name) or (fails := part.lot.bins.get((name, number))) is None:
            continue
        if part.has_failed is None and not part.end.flags & _ABORTED:
            part.has_failed = fails
        elif fails and part.has_failed is False:
            raise InputError(
                f"part {part.reference} of {part.lot.file} is marked as passed, but its bin "
                f"{number} as failing. To go by the parts' own marks, give --ignore {name}"
            )


def mark_retests(parts: list[Part]) -> None:
    """Mark the parts that a retest has replaced, and those whose number may name another device.

    A part may say that it replaces the one with its id or position. A lot may say that it is a
    retest, and of which bins. A handler numbers the parts of each pass from 1 again.
    """
    latest: dict[Hashable, Part] = {}
    earlier: dict[tuple[str, str], list[Part]] = defaultdict(list)
    begun: set[tuple[Lot, tuple[str, str]]] = set()
    for part in parts:
        lot, flags, origin, reference = part.lot, part.end.flags, part.origin, part.reference
        if lot.retested_bins is not None and (lot, origin) not in begun:
            begun.add((lot, origin))
            for each in earlier[origin] if part.is_known_by_number else ():
                each.is_superseded |= (
                    each.end.hard_bin in lot.retested_bins or not lot.retested_bins
                )
        namesake, is_marked = latest.get(reference), bool(flags & (_SAME_ID | _SAME_POSITION))
        if part.is_known_by_number and not part.is_marked_as_retest:
            is_its_retest = lot.is_retest and namesake and namesake.has_failed
            part.may_be_another = bool(namesake or lot.is_retest or is_marked) and not is_its_retest
        is_retested = is_marked or (lot.is_retest and namesake is not None and namesake.lot != lot)
        if reference and namesake and is_retested and not part.may_be_another:
            namesake.is_superseded, namesake.retest = True, part
        latest[reference] = part
        for flag, name in ((_SAME_ID, part.part_id), (_SAME_POSITION, part.end.position)):
            if name and flags & flag and (origin, name) in latest:
                latest[origin, name].is_superseded, latest[origin, name].retest = True, part
            latest[origin, name] = part
        earlier[origin].append(part)

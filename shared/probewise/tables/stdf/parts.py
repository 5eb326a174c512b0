"""The parts in one STDF file or a folder of them, each with its readings."""

import gzip
import hashlib
import zlib
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import assert_never

from probewise.disk import naming, read_unpacked
from probewise.errors import InputError
from probewise.tables.stdf import records
from probewise.tables.stdf.program import Program, Reading, printable
from probewise.tables.stdf.records import FIRST_BYTES, PartEnd, Site, read_records

_SUFFIXES = (".stdf", ".std", ".stdf.gz", ".std.gz")
_SAME_ID, _SAME_POSITION, _ABORTED, _FAILED, _NO_VERDICT = 0x01, 0x02, 0x04, 0x08, 0x10  # PART_FLG


@dataclass
class Part:
    """One run of the test program. A part that is tested again has another."""

    lot: str
    wafer: str
    started: int  # its wafer or lot, in seconds since 1970 on the tester's clock
    end: PartEnd
    readings: dict[str, Reading]
    is_superseded: bool = False

    @property
    def has_failed(self) -> bool | None:
        """Whether the part has failed.

        It is None if the run gave no verdict, or was broken off before any test had failed.
        """
        flags, readings = self.end.flags, self.readings.values()
        if flags & _NO_VERDICT or (flags & _ABORTED and not any(r.has_failed for r in readings)):
            return None
        return bool(flags & _FAILED)

    @property
    def part_id(self) -> str:
        return printable(self.end.part_id)

    @property
    def reference(self) -> str:
        """The reference that names this part's case.

        A running number is unique only within its lot, and a retested die gets a new one.
        """
        if self.wafer and self.end.position:
            return ":".join([self.lot, self.wafer, *map(str, self.end.position)])
        if self.part_id.isdecimal():
            return ":".join(filter(None, [self.lot, self.wafer, self.part_id]))
        return self.part_id


@dataclass
class Log:
    program: Program = field(default_factory=Program)
    parts: list[Part] = field(default_factory=list)  # in the order of testing
    notes: list[str] = field(default_factory=list)
    repeated: Counter[str] = field(default_factory=Counter)  # attributes read twice in one run


def stdf_files(path: Path) -> list[Path]:
    """List the STDF files at `path`, of which there may be none.

    A folder's files are known by name, and a single file also by content.
    """
    if path.is_dir():
        return sorted(p for p in path.rglob("*") if _has_suffix(p) and p.is_file())
    is_stdf = _has_suffix(path) or (path.is_file() and _first_bytes(path, 4) in FIRST_BYTES)
    return [path] if is_stdf else []


def _has_suffix(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES) and not path.name.startswith("._")


def _first_bytes(path: Path, size: int) -> bytes:
    try:
        with gzip.open(path) as packed:
            return packed.read(size)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        with path.open("rb") as file:
            return file.read(size)


def read_log(path: Path) -> Log:
    log, seen = Log(), dict[bytes, Path]()
    for file in sorted(stdf_files(path), key=_start_of):
        name = file.relative_to(path) if path.is_dir() else None
        with naming(name):
            content = read_unpacked(file, "max_table_bytes")
            if (first := seen.setdefault(hashlib.sha256(content).digest(), file)) != file:
                log.notes.append(f"{name} is a copy of {first.name}, and is left out.")
            elif not _read_file(content, log):
                log.notes.append(
                    f"{name or 'The file'} may be cut off, since it lacks its closing MRR record. "
                    "The parts up to there are whole, and are used."
                )
    _mark_superseded(log.parts)
    return log


def _start_of(file: Path) -> int:
    """Return when a file's lot began.

    Files are read in the order of testing, so that the latest spec limits and retests come last.
    """
    try:
        found = read_records(_first_bytes(file, 2**16)) if file.is_file() else iter(())
        return next((each.started for each in found if isinstance(each, records.LotStart)), 0)
    except (InputError, OSError):
        return 0  # reading it will say what is wrong


def _read_file(content: bytes, log: Log) -> bool:
    """Read one file into `log`, and tell whether it has its closing record."""
    program, lot, is_closed = log.program, records.LotStart(0, ""), False
    program.start_lot()
    wafers: dict[int, records.WaferStart] = {}
    on_site: dict[Site, list[tuple[str, Reading]]] = {}
    for record in read_records(content):
        match record:
            case records.Execution():
                if readings := list(program.readings(record)):
                    on_site.setdefault(record.site, []).extend(readings)
            case records.PartStart():
                if on_site.get(record.site):
                    raise _unfinished(record.site)
                on_site[record.site] = []
            case records.PartEnd():
                wafer = wafers.get(record.site[0]) or records.WaferStart(0, lot.started, "")
                kept = _one_each(on_site.pop(record.site, []), record, log.repeated)
                names = printable(lot.lot)[:60], printable(wafer.wafer)[:60]
                log.parts.append(Part(*names, wafer.started, record, kept))
            case records.WaferStart():
                wafers[record.head] = record
            case records.Pin():
                program.pin_names[record.number] = record.name
            case records.TestSummary():
                program.seconds.setdefault(record.number, []).append(record.seconds or 0)
            case records.LotStart():
                lot, wafers, is_closed = record, {}, False
                program.start_lot()
            case records.LotEnd():
                is_closed = True
            case _:
                assert_never(record)
    if on_site and not is_closed:
        raise InputError(
            "this STDF file is cut off: it ends in the middle of a part. Copy it again once the "
            "tester has closed it"
        )
    for site in filter(on_site.get, on_site):
        raise _unfinished(site)
    return is_closed


def _unfinished(site: Site) -> InputError:
    return InputError(
        "this STDF file is damaged: readings of head {}, site {} are followed by no PRR record, so "
        "they belong to no part".format(*site)
    )


def _one_each(
    readings: list[tuple[str, Reading]], end: PartEnd, repeated: Counter[str]
) -> dict[str, Reading]:
    """Of a test that ran twice, the last reading counts; in a failed part, the last that failed."""
    kept = dict(readings)
    if len(kept) < len(readings):
        repeated.update(name for name, n in Counter(name for name, _ in readings).items() if n > 1)
        if end.flags & _FAILED and not any(reading.has_failed for reading in kept.values()):
            kept |= {name: reading for name, reading in readings if reading.has_failed}
    return kept


def _mark_superseded(parts: list[Part]) -> None:
    """Mark the parts that a retest has replaced.

    A retest says whether it replaces the part with the same id, or with the same position.
    """
    latest: dict[Hashable, Part] = {}
    for part in parts:
        for flag, name in ((_SAME_ID, part.part_id), (_SAME_POSITION, part.end.position)):
            key = part.lot, part.wafer, name
            if name and part.end.flags & flag and key in latest:
                latest[key].is_superseded = True
            latest[key] = part

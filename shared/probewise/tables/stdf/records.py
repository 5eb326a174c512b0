"""Splits an STDF V4 file into its records, and decodes those that are used.

Names in capitals are those of Teradyne's "Standard Test Data Format Specification, Version 4".
"""

import math
import struct
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from io import BufferedIOBase
from typing import Any, NamedTuple

from probewise.config.caps import enforce
from probewise.errors import InputError
from probewise.tables.records.files import ATDF_START, STDF_STARTS

Kind = tuple[int, int]  # REC_TYP, REC_SUB
Site = tuple[int, int]  # HEAD_NUM, SITE_NUM
_NO_COORDINATE, _NOT_STATED = -32768, 65535
_PIECE = 2**20  # bytes that are unpacked at a time

_HARMLESS = {
    (0, 0),  # zeros that pad a file
    *((0, sub) for sub in (10, 20, 30)),  # FAR, ATR, VUR: the file's version and its history
    *((1, sub) for sub in (30, 62, 63, 80)),  # PCR, PGR, PLR, SDR: counts, pin groups, equipment
    *((1, sub) for sub in range(90, 95)),  # V4-2007's descriptions of patterns and scan chains
    (2, 30),  # WCR: the wafer's geometry
    *((20, sub) for sub in (10, 20)),  # BPS, EPS: a test that recurs is told by its order instead
    *((50, sub) for sub in (10, 30)),  # GDR, DTR: free text and data
}
_MIR_TEXTS = (
    "LOT_ID PART_TYP NODE_NAM TSTR_TYP JOB_NAM JOB_REV SBLOT_ID OPER_NAM EXEC_TYP EXEC_VER "
    "TEST_COD TST_TEMP USER_TXT AUX_FILE PKG_TYP FAMLY_ID DATE_COD FACIL_ID FLOOR_ID PROC_ID "
    "OPER_FRQ SPEC_NAM SPEC_VER FLOW_ID"
)
_CONDITIONS = ("PART_TYP", "JOB_NAM", "JOB_REV", "TEST_COD", "TST_TEMP", "OPER_FRQ", "FLOW_ID")


class LotStart(NamedTuple):  # MIR
    started: int
    lot: str
    sublot: str
    is_retest: bool
    conditions: dict[str, str]  # by field, what can change the meaning of every test
    program: str = ""
    revision: str = ""
    tester: str = ""


class LotEnd(NamedTuple):  # MRR
    pass


class RetestedBins(NamedTuple):  # RDR
    hard_bins: tuple[int, ...]  # none stands for all


class Bin(NamedTuple):  # HBR or SBR
    field: str  # HBIN_PF or SBIN_PF
    number: int
    has_failed: bool | None


class WaferStart(NamedTuple):  # WIR
    head: int
    started: int
    wafer: str


class WaferEnd(NamedTuple):  # WRR
    head: int
    wafer: str


class Pin(NamedTuple):  # PMR
    number: int
    name: str
    site: Site


class PartStart(NamedTuple):  # PIR
    site: Site


class PartEnd(NamedTuple):  # PRR
    site: Site
    flags: int
    hard_bin: int | None
    soft_bin: int | None
    position: tuple[int, int] | None
    milliseconds: float
    part_id: str


class TestSummary(NamedTuple):  # TSR
    number: int
    executions: int | None
    seconds: float | None
    section: str  # SEQ_NAME


class Setup(NamedTuple):
    """The end of a test's record. What it leaves out is as in that test's first record."""

    text: str
    options: int | None = None  # OPT_FLAG
    scale: int | None = None
    low: float | None = None
    high: float | None = None
    unit: str = ""
    pins: tuple[int, ...] = ()
    sweep: tuple[float, ...] = ()  # START_IN and INCR_IN, if the results are of a stepped input


class Execution(NamedTuple):  # PTR, MPR, FTR or STR
    kind: str  # the first letter of those
    number: int
    site: Site
    flags: int  # TEST_FLG
    parametric_flags: int  # PARM_FLG
    values: tuple[float | None, ...]
    setup: Setup
    goes_on: bool = False  # in the next STR


class Unknown(NamedTuple):
    kind: Kind


Record = (
    LotStart
    | LotEnd
    | RetestedBins
    | Bin
    | WaferStart
    | WaferEnd
    | Pin
    | PartStart
    | PartEnd
    | TestSummary
    | Execution
    | Unknown
)


class Raw(NamedTuple):
    """A record that is not decoded yet."""

    kind: Kind
    body: bytes
    order: str  # of its bytes
    at: int  # its place in the unpacked file

    @property
    def result_count(self) -> int:
        """The number of readings that it holds, found without decoding it."""
        if self.kind == (15, 15) and len(self.body) >= 12:
            (stated,) = struct.unpack_from(f"{self.order}H", self.body, 10)  # RSLT_CNT
            return min(int(stated), len(self.body) // 4)
        return int(self.kind[0] == 15)

    def decoded(self) -> Record | None:
        """Decode the record. Return None for one that changes nothing that is read."""
        if self.kind not in _DECODERS:
            return None if self.kind in _HARMLESS else Unknown(self.kind)
        try:
            return _DECODERS[self.kind](_Fields(self.body, self.order))
        except struct.error:
            raise InputError(
                f"this STDF file is damaged: the record at byte {self.at:,} is too short for its "
                "fields"
            ) from None


class _Fields:
    """A reader of a record's fields.

    A record may end after any field, and those after its end are missing.
    """

    __slots__ = ("_at", "_body", "order")

    def __init__(self, body: bytes, order: str) -> None:
        self._body, self._at, self.order = body, 0, order

    def required(self, codes: str) -> tuple[Any, ...]:
        layout = _layout(self.order + codes)
        self._at += layout.size
        return layout.unpack_from(self._body, self._at - layout.size)

    def optional(self, code: str) -> Any:
        return self.required(code)[0] if self._at < len(self._body) else None

    def array(self, count: int, code: str) -> tuple[Any, ...]:
        return self.required(f"{count}{code}") if self._at < len(self._body) else ()

    def skip(self, size: int) -> None:
        self._at += size

    def text(self) -> str:
        (raw,) = self.required(f"{size}s") if (size := self.optional("B")) else (b"",)
        try:
            return str(raw.decode())
        except UnicodeDecodeError:
            return str(raw.decode("latin-1"))

    def rest(self) -> bytes:
        return self._body[self._at :]


_layout = lru_cache(maxsize=1024)(struct.Struct)


def split_records(stream: BufferedIOBase) -> Iterator[Raw]:
    """Yield the records of a file, holding only a piece of it in memory at a time."""
    piece, passed, at = stream.read(_PIECE), 0, 0
    order = _byte_order(piece)
    while True:
        header = _layout(f"{order}HBB")
        while at + 4 <= len(piece):
            size, kind, sub = header.unpack_from(piece, at)
            if (kind, sub) == (0, 10) and at + 6 <= len(piece):  # files may have been joined
                order = _byte_order(piece[at : at + 6])
                header, size = _layout(f"{order}HBB"), 2
            if at + 4 + size > len(piece):
                break
            yield Raw((kind, sub), piece[at + 4 : at + 4 + size], order, passed + at)
            at += 4 + size
        if not (more := stream.read(_PIECE)):
            break
        piece, passed, at = piece[at:] + more, passed + at, 0
        enforce("max_table_bytes", passed + len(piece), "bytes in the unpacked file")
    if piece[at:].strip(b"\0"):
        raise InputError(
            f"this STDF file is cut off: it ends inside the record at byte {passed + at:,}. Copy "
            "it again once the tester has closed it"
        )


def _byte_order(content: bytes) -> str:
    if len(content) < 6 and any(first.startswith(content[:4]) for first in STDF_STARTS):
        raise InputError("this STDF file is cut off: it ends before its first record does")
    if content.startswith(ATDF_START):
        raise InputError("this is ATDF, the text form of STDF, which is not read; convert it first")
    if content[:4] not in STDF_STARTS:
        raise InputError("this is not an STDF file: it does not start with a FAR record")
    processor, version = content[4:6]
    if version != 4:
        raise InputError(f"this is STDF version {version}, and only version 4 is read")
    if processor == 0:
        raise InputError("this STDF file has the number format of a VAX, which is not read")
    return STDF_STARTS[content[:4]]


def _lot_start(fields: _Fields) -> LotStart:
    (started,) = fields.required("4xI")
    fields.skip(1)
    mode, retest = (fields.optional("c") or b" " for _ in range(2))
    fields.skip(1)
    burn_in = fields.optional("H")
    fields.skip(1)
    texts = {name: fields.text() for name in _MIR_TEXTS.split()}
    conditions = {name: texts[name] for name in _CONDITIONS} | {
        "MODE_COD": mode.decode("latin-1"),
        "BURN_TIM": "" if burn_in in (None, _NOT_STATED) else str(burn_in),
    }
    is_retest = retest in b"Yy123456789"
    program = texts["JOB_NAM"], texts["JOB_REV"], texts["NODE_NAM"]
    return LotStart(started, texts["LOT_ID"], texts["SBLOT_ID"], is_retest, conditions, *program)


def _bin(field: str, fields: _Fields) -> Bin:
    (number,) = fields.required("2xH")
    fields.skip(4)
    return Bin(field, number, {b"P": False, b"F": True}.get((fields.optional("c") or b"").upper()))


def _wafer_end(fields: _Fields) -> WaferEnd:
    (head,) = fields.required("B")
    fields.skip(25)
    return WaferEnd(head, fields.text())


def _wafer_start(fields: _Fields) -> WaferStart:
    head, started = fields.required("BxI")
    return WaferStart(head, started, fields.text())


def _pin(fields: _Fields) -> Pin:
    (number,) = fields.required("H")
    fields.skip(2)
    channel, physical, logical = fields.text(), fields.text(), fields.text()
    site = fields.optional("B"), fields.optional("B")
    return Pin(number, logical or physical or channel, site)


def _part_end(fields: _Fields) -> PartEnd:
    head, site, flags = fields.required("BBB")
    fields.skip(2)
    hard, soft = (None if (n := fields.optional("H")) == _NOT_STATED else n for _ in range(2))
    x, y = fields.optional("h"), fields.optional("h")
    position = None if {x, y} & {None, _NO_COORDINATE} else (x, y)
    milliseconds = fields.optional("I") or 0
    return PartEnd((head, site), flags, hard, soft, position, milliseconds, fields.text())


def _test_summary(fields: _Fields) -> TestSummary:
    (number,) = fields.required("3xI")
    executions = fields.optional("I")
    fields.skip(8)
    _name, section, _label = (fields.text() for _ in range(3))
    options, seconds = fields.optional("B"), fields.optional("f")
    is_timed = seconds and 0 < seconds < 1e9 and not options & 0b100
    is_counted = executions and executions != 2**32 - 1
    count = executions if is_counted else None
    return TestSummary(number, count, seconds if is_timed else None, section)


def _parametric(fields: _Fields) -> Execution:
    number, head, site, flags, more_flags = fields.required("IBBBB")
    value, setup = fields.optional("f"), _setup(fields.rest(), fields.order, None)
    return Execution("P", number, (head, site), flags, more_flags, (value,), setup)


def _multiple_result(fields: _Fields) -> Execution:
    number, head, site, flags, more_flags = fields.required("IBBBB")
    pins, count = fields.optional("H") or 0, fields.optional("H") or 0
    fields.skip((pins + 1) // 2)
    values, setup = fields.array(count, "f"), _setup(fields.rest(), fields.order, pins)
    return Execution("M", number, (head, site), flags, more_flags, values, setup)


@lru_cache(maxsize=4096)  # most testers repeat the same bytes for every part
def _setup(rest: bytes, order: str, pin_count: int | None) -> Setup:
    fields = _Fields(rest, order)
    text, _alarm = fields.text(), fields.text()
    options, scale = fields.optional("B"), fields.optional("b")
    fields.skip(2)
    low, high = fields.optional("f"), fields.optional("f")
    if pin_count is None:
        return Setup(text, options, scale, low, high, fields.text())
    sweep = fields.array(1, "f") + fields.array(1, "f")
    is_swept = options is not None and not options & 0b10 and all(map(math.isfinite, sweep))
    pins = fields.array(pin_count, "H")
    return Setup(text, options, scale, low, high, fields.text(), pins, sweep if is_swept else ())


def _functional(fields: _Fields) -> Execution:
    number, head, site, flags = fields.required("IBBB")
    fields.skip(27)
    for count in (fields.optional("H") or 0, fields.optional("H") or 0):
        fields.skip(2 * count + (count + 1) // 2)  # pins, and half a byte for each one's state
    fields.skip(((fields.optional("H") or 0) + 7) // 8)
    *_, text = (fields.text() for _ in range(4))
    return Execution("F", number, (head, site), flags, 0, (None,), Setup(text))


def _scan(fields: _Fields) -> Execution:
    goes_on, number, head, site, flags = fields.required("BIBB2xB")
    _kind_of_log, text = fields.text(), fields.text()
    return Execution("S", number, (head, site), flags, 0, (None,), Setup(text), bool(goes_on))


_DECODERS: dict[Kind, Callable[[_Fields], Record]] = {
    (1, 10): _lot_start,
    (1, 20): lambda _: LotEnd(),
    (1, 40): partial(_bin, "HBIN_PF"),
    (1, 50): partial(_bin, "SBIN_PF"),
    (1, 60): _pin,
    (1, 70): lambda fields: RetestedBins(fields.array(fields.optional("H") or 0, "H")),
    (2, 10): _wafer_start,
    (2, 20): _wafer_end,
    (5, 10): lambda fields: PartStart(fields.required("BB")),
    (5, 20): _part_end,
    (10, 30): _test_summary,
    (15, 10): _parametric,
    (15, 15): _multiple_result,
    (15, 20): _functional,
    (15, 30): _scan,
}

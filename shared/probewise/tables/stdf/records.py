"""The records of an STDF V4 file that are used, decoded. Others are passed over by their length.

Names in capitals are those of Teradyne's "Standard Test Data Format Specification, Version 4".
"""

import struct
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from probewise.errors import InputError

FIRST_BYTES = {b"\x02\x00\x00\x0a": "<", b"\x00\x02\x00\x0a": ">"}
"""The header of the FAR, which opens every file, and the byte order that it shows."""

Site = tuple[int, int]  # HEAD_NUM, SITE_NUM
_NO_COORDINATE = -32768


class LotStart(NamedTuple):  # MIR
    started: int
    lot: str


class LotEnd(NamedTuple):  # MRR
    pass


class WaferStart(NamedTuple):  # WIR
    head: int
    started: int
    wafer: str


class Pin(NamedTuple):  # PMR
    number: int
    name: str


class PartStart(NamedTuple):  # PIR
    site: Site


class PartEnd(NamedTuple):  # PRR
    site: Site
    flags: int
    position: tuple[int, int] | None
    milliseconds: int
    part_id: str


class TestSummary(NamedTuple):  # TSR
    number: int
    seconds: float | None


class Setup(NamedTuple):
    """The end of a test's record. What it leaves out is as in that test's first record."""

    text: str
    options: int | None = None  # OPT_FLAG
    scale: int | None = None
    low: float | None = None
    high: float | None = None
    unit: str = ""
    pins: tuple[int, ...] = ()


class Execution(NamedTuple):  # PTR, MPR or FTR
    kind: str  # the first letter of those
    number: int
    site: Site
    flags: int  # TEST_FLG
    parametric_flags: int  # PARM_FLG
    values: tuple[float | None, ...]
    setup: Setup


Record = LotStart | LotEnd | WaferStart | Pin | PartStart | PartEnd | TestSummary | Execution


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


def read_records(content: bytes) -> Iterator[Record]:
    order = _byte_order(content)
    header, at = struct.Struct(f"{order}HBB"), 0
    while at < len(content):
        if len(content) - at < header.size and not content[at:].strip(b"\0"):
            return  # padding
        start = at + header.size
        size, *kind = header.unpack_from(content, at) if start <= len(content) else (0, 0, 0)
        if start + size > len(content):
            raise InputError(
                f"this STDF file is cut off: it ends inside the record at byte {at:,}. Copy it "
                "again once the tester has closed it"
            )
        if decode := _DECODERS.get((kind[0], kind[1])):
            try:
                yield decode(_Fields(content[start : start + size], order))
            except struct.error:
                raise InputError(
                    f"this STDF file is damaged: the record at byte {at:,} is too short for its "
                    "fields"
                ) from None
        at = start + size


def _byte_order(content: bytes) -> str:
    if len(content) < 6 and any(first.startswith(content[:4]) for first in FIRST_BYTES):
        raise InputError("this STDF file is cut off: it ends before its first record does")
    if content[:4] not in FIRST_BYTES:
        raise InputError("this is not an STDF file: it does not start with a FAR record")
    processor, version = content[4:6]
    if version != 4:
        raise InputError(f"this is STDF version {version}, and only version 4 is read")
    if processor == 0:
        raise InputError("this STDF file has the number format of a VAX, which is not read")
    return FIRST_BYTES[content[:4]]


def _lot_start(fields: _Fields) -> LotStart:
    (started,) = fields.required("4xI")
    fields.skip(7)
    return LotStart(started, fields.text())


def _wafer_start(fields: _Fields) -> WaferStart:
    head, started = fields.required("BxI")
    return WaferStart(head, started, fields.text())


def _pin(fields: _Fields) -> Pin:
    (number,) = fields.required("H")
    fields.skip(2)
    channel, physical, logical = fields.text(), fields.text(), fields.text()
    return Pin(number, logical or physical or channel)


def _part_end(fields: _Fields) -> PartEnd:
    head, site, flags = fields.required("BBB")
    fields.skip(6)
    x, y = fields.optional("h"), fields.optional("h")
    position = None if {x, y} & {None, _NO_COORDINATE} else (x, y)
    return PartEnd((head, site), flags, position, fields.optional("I") or 0, fields.text())


def _test_summary(fields: _Fields) -> TestSummary:
    (number,) = fields.required("3xI")
    fields.skip(12)
    for _ in range(3):
        fields.text()
    options, seconds = fields.optional("B"), fields.optional("f")
    return TestSummary(number, seconds if seconds and not options & 0b100 else None)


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
    low, high, pins = fields.optional("f"), fields.optional("f"), tuple[int, ...]()
    if pin_count is not None:
        fields.skip(8)
        pins = fields.array(pin_count, "H")
    return Setup(text, options, scale, low, high, fields.text(), pins)


def _functional(fields: _Fields) -> Execution:
    number, head, site, flags = fields.required("IBBB")
    fields.skip(27)
    for count in (fields.optional("H") or 0, fields.optional("H") or 0):
        fields.skip(2 * count + (count + 1) // 2)  # pins, and half a byte for each one's state
    fields.skip(((fields.optional("H") or 0) + 7) // 8)
    *_, text = (fields.text() for _ in range(4))
    return Execution("F", number, (head, site), flags, 0, (None,), Setup(text))


_DECODERS: dict[tuple[int, int], Callable[[_Fields], Record]] = {
    (1, 10): _lot_start,
    (1, 20): lambda _: LotEnd(),
    (1, 60): _pin,
    (2, 10): _wafer_start,
    (5, 10): lambda fields: PartStart(fields.required("BB")),
    (5, 20): _part_end,
    (10, 30): _test_summary,
    (15, 10): _parametric,
    (15, 15): _multiple_result,
    (15, 20): _functional,
}

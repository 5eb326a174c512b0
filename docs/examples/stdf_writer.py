"""Writes STDF V4 records, field by field as the specification lists them."""

import struct
from collections.abc import Sequence
from typing import Any, Self

FAILED, ALARM, INVALID, NOT_EXECUTED = 0x80, 0x01, 0x02, 0x10  # a test's flags
PART_FAILED = 0x08

Field = str | tuple[Any, ...]  # a text, or a `struct` layout followed by its values
SpecLimits = tuple[float | None, float | None]


class Writer:
    """Collects one file's records. Each method that adds one is named after the record."""

    def __init__(
        self,
        order: str = "<",
        lot: str = "LOT",
        wafer: str | None = None,
        started: int = 1_000_000_000,
        *,
        sublot: str = "",
        program: str = "",
        revision: str = "",
        temperature: str = "",
        is_retest: bool = False,
    ) -> None:
        self.order, self.content = order, bytearray()
        self.record(0, 10, ("BB", 2 if order == "<" else 1, 4))
        codes = ("IIB3sH1s", started, started, 1, b"PY " if is_retest else b"P  ", 0, b" ")
        texts = [lot, "part type", "", "", program, revision, sublot, "", "", "", "", temperature]
        self.record(1, 10, codes, *texts)
        if wafer:
            self.record(2, 10, ("BBI", 1, 255, started), wafer)

    def record(self, kind: int, sub: int, *fields: Field) -> Self:
        body = b"".join(
            bytes([len(field.encode())]) + field.encode()
            if isinstance(field, str)
            else struct.pack(self.order + field[0], *field[1:])
            for field in fields
        )
        self.content += struct.pack(f"{self.order}HBB", len(body), kind, sub) + body
        return self

    def pir(self, site: int = 1) -> Self:
        """Begins a part."""
        return self.record(5, 10, ("BB", 1, site))

    def prr(
        self,
        part_id: object,
        *,
        site: int = 1,
        flags: int = 0,
        xy: tuple[int, int] = (-32768, -32768),
        milliseconds: int = 0,
        hard_bin: int = 1,
        soft_bin: int = 1,
    ) -> Self:
        """Ends a part, with its verdict in `flags`."""
        fields = ("BBBHHHhhI", 1, site, flags, 1, hard_bin, soft_bin, *xy, milliseconds)
        return self.record(5, 20, fields, str(part_id))

    def ptr(
        self,
        number: int,
        value: float,
        text: str | None = None,
        limits: SpecLimits | None = None,
        *,
        site: int = 1,
        flags: int = 0,
        more: int = 0,
        **setup: Any,
    ) -> Self:
        """Adds a reading. Without `limits` it ends early, and the test's first one fills it in."""
        fields: list[Field] = [("IBBBBf", number, 1, site, flags, more, value)]
        if text is not None:
            fields.append(text)
        if limits:
            fields += ["", _limits(limits, **setup), setup.get("unit", "")]
        return self.record(15, 10, *fields)

    def mpr(
        self,
        number: int,
        values: Sequence[float],
        text: str = "",
        limits: SpecLimits | None = None,
        *,
        pins: Sequence[int] = (),
        site: int = 1,
        flags: int = 0,
        **setup: Any,
    ) -> Self:
        """Adds the readings of one test on several pins."""
        states = (len(pins) + 1) // 2
        layout = f"IBBBBHH{states}x{len(values)}f"
        fields: list[Field] = [(layout, number, 1, site, flags, 0, len(pins), len(values), *values)]
        if limits:
            rest = (f"ff{len(pins)}H", 0, 0, *pins)
            fields += [text, "", _limits(limits, **setup), rest, setup.get("unit", "")]
        return self.record(15, 15, *fields)

    def ftr(self, number: int, text: str, flags: int = 0) -> Self:
        """Adds a functional test, which only passes or fails."""
        counts = ("IBBBBIIIIiihHH", number, 1, 1, flags, 0xC0, 1, 2, 3, 4, 5, 6, 7, 3, 1)
        pins = ("3H2xHxH2x", 1, 2, 3, 4, 9)  # returned, programmed, and nine bits of failing ones
        return self.record(15, 20, counts, pins, "vector", "timing", "op", text)

    def pmr(self, index: int, name: str) -> Self:
        """Names a pin."""
        return self.record(1, 60, ("HH", index, 0), f"channel {index}", "", name)

    def tsr(
        self, number: int, seconds: float, options: int = 0xC8, runs: int = 1, section: str = ""
    ) -> Self:
        """Adds a test's summary, with the time that it takes."""
        counts = ("BB1sIIII", 255, 0, b"P", number, runs, 0, 0)
        return self.record(10, 30, counts, "name", section, "", ("Bf", options, seconds))

    def part(self, part_id: object, *readings: float, flags: int = 0, **end: Any) -> Self:
        """Adds a whole part, with readings of the tests 1, 2 and so on, which pass from 0 to 10."""
        self.pir()
        for number, value in enumerate(readings, start=1):
            passes = 0 <= value <= 10
            self.ptr(number, value, "t", (0, 10), flags=0 if passes else FAILED, unit="v")
            if not passes:
                flags |= PART_FAILED
        return self.prr(part_id, flags=flags, **end)

    def closed(self) -> bytes:
        """Ends the file, and returns its content."""
        return bytes(self.record(1, 20, ("I", 0)).content)


def _limits(limits: SpecLimits, scale: int = 0, options: int = 0x0E, unit: str = "") -> Field:
    low, high = limits
    if low is None:
        options |= 0x40
    if high is None:
        options |= 0x80
    return "Bbbbff", options, scale, scale, scale, low or 0, high or 0

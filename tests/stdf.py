"""Writes STDF V4 records, field by field as the specification lists them."""

import struct

FAILED, ALARM, INVALID, NOT_EXECUTED = 0x80, 0x01, 0x02, 0x10


class Writer:
    def __init__(self, order="<", lot="LOT", wafer=None, started=1_000_000_000):
        self.order, self.content = order, b""
        self.record(0, 10, ("BB", 2 if order == "<" else 1, 4))
        self.record(1, 10, ("IIB3sH1s", started, started, 1, b"P  ", 0, b" "), lot, "part type")
        if wafer:
            self.record(2, 10, ("BBI", 1, 255, started), wafer)

    def record(self, kind, sub, *fields):
        body = b"".join(
            bytes([len(field.encode())]) + field.encode()
            if isinstance(field, str)
            else struct.pack(self.order + field[0], *field[1:])
            for field in fields
        )
        self.content += struct.pack(f"{self.order}HBB", len(body), kind, sub) + body
        return self

    def pir(self, site=1):
        return self.record(5, 10, ("BB", 1, site))

    def prr(self, part_id, *, site=1, flags=0, xy=(-32768, -32768), milliseconds=0):
        fields = ("BBBHHHhhI", 1, site, flags, 1, 1, 1, *xy, milliseconds)
        return self.record(5, 20, fields, str(part_id))

    def ptr(self, number, value, text=None, limits=None, *, site=1, flags=0, more=0, **setup):
        """Without `limits`, the record ends early, and the test's first one fills it in."""
        fields = [("IBBBBf", number, 1, site, flags, more, value)]
        if text is not None:
            fields.append(text)
        if limits:
            fields += ["", _limits(limits, **setup), setup.get("unit", "")]
        return self.record(15, 10, *fields)

    def mpr(self, number, values, text=None, limits=None, *, pins=(), flags=0, **setup):
        states = (len(pins) + 1) // 2
        layout = f"IBBBBHH{states}x{len(values)}f"
        fields = [(layout, number, 1, 1, flags, 0, len(pins), len(values), *values)]
        if limits:
            rest = (f"ff{len(pins)}H", 0, 0, *pins)
            fields += [text, "", _limits(limits, **setup), rest, setup.get("unit", "")]
        return self.record(15, 15, *fields)

    def ftr(self, number, text, flags=0):
        counts = ("IBBBBIIIIiihHH", number, 1, 1, flags, 0xC0, 1, 2, 3, 4, 5, 6, 7, 3, 1)
        pins = ("3H2xHxH2x", 1, 2, 3, 4, 9)  # returned, programmed, and nine bits of failing ones
        return self.record(15, 20, counts, pins, "vector", "timing", "op", text)

    def pmr(self, index, name):
        return self.record(1, 60, ("HH", index, 0), f"channel {index}", "", name)

    def tsr(self, number, seconds, options=0xC8):
        counts = ("BB1sIIII", 255, 0, b"P", number, 1, 0, 0)
        return self.record(10, 30, counts, "name", "", "", ("Bf", options, seconds))

    def part(self, part_id, *readings, **end):
        """Readings of the tests 1, 2 and so on, whose limits are 0 and 10."""
        self.pir()
        for number, value in enumerate(readings, start=1):
            self.ptr(number, value, "t", (0, 10), flags=FAILED * (not 0 <= value <= 10), unit="v")
        fails = not all(0 <= value <= 10 for value in readings)
        return self.prr(part_id, **{**end, "flags": end.get("flags", 0) | 8 * fails})

    def closed(self):
        return self.record(1, 20, ("I", 0)).content


def _limits(limits, scale=0, options=0x0E, unit=""):
    low, high = limits
    options |= 0x40 * (low is None) | 0x80 * (high is None)
    return "Bbbbff", options, scale, scale, scale, low or 0, high or 0

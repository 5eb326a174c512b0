"""Segments, fields and escapes.

The `hl7` package is not used here: it loses segments that end in LF, and logs the text of a field
that it cannot unescape, which may be a patient's name.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

from probewise.errors import InputError

_USUAL = "|^~\\&"
_ESCAPE_LETTERS = "FSRET"  # for each of the delimiters above
_TIME = re.compile(
    r"(\d{4})(\d\d)?(\d\d)?(\d\d)?(\d\d)?(\d\d(?:\.\d{1,6})?)?([+-]\d{4})?", re.ASCII
)


@dataclass
class Segment:
    fields: list[str]
    delimiters: str

    @property
    def name(self) -> str:
        return self.fields[0]

    def raw(self, field: int) -> str:
        return self.fields[field] if field < len(self.fields) else ""

    def repeats(self, field: int) -> bool:
        return self.delimiters[2] in self.raw(field).rstrip(self.delimiters[2])

    def components(self, field: int) -> list[str]:
        """Of the first repetition, each cut to its first subcomponent."""
        _, component, repetition, _, subcomponent = tuple(self.delimiters)
        parts = self.raw(field).split(repetition)[0].split(component)
        return [self._unescaped(part.split(subcomponent)[0]) for part in parts]

    def get(self, field: int, component: int = 1) -> str:
        return [*self.components(field), *[""] * component][component - 1]

    def _unescaped(self, text: str) -> str:
        def meaning(found: re.Match[str]) -> str:
            if len(found[1]) == 1 and found[1] in _ESCAPE_LETTERS:
                return self.delimiters[_ESCAPE_LETTERS.index(found[1])]
            if re.fullmatch(r"X([0-9A-Fa-f]{2})+", found[1]):
                return _decoded(bytes.fromhex(found[1][1:]))
            return "" if found[1] in ("H", "N") else " " if found[1].startswith(".") else found[0]

        escape = re.escape(self.delimiters[3])
        plain = re.sub(f"{escape}([^{escape}]*){escape}", meaning, text)
        return "" if text == '""' else re.sub(r"[\x00-\x1f\x7f]", " ", plain).strip()


def _decoded(content: bytes) -> str:
    try:
        return content.decode(
            "utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8"
        )
    except UnicodeDecodeError:
        return content.decode("latin-1")


def segments_of(content: bytes) -> list[Segment]:
    lines = (
        line.strip("\ufeff\x0b\x1c\x1a\t ") for line in re.split(r"[\r\n]+", _decoded(content))
    )
    first, *rest = [line for line in lines if line] or [""]
    delimiters = first[3:8]
    if not first.startswith("MSH") or len(set(delimiters)) < 5 or re.search(r"[\w\s]", delimiters):
        raise InputError("the message does not start with an MSH segment")
    # MSH-1 is the field separator itself, which puts the header's numbers one ahead.
    header = Segment(["MSH", delimiters[0], *first.split(delimiters[0])[1:]], delimiters)
    return [header, *(Segment(line.split(delimiters[0]), delimiters) for line in rest)]


def moment(text: str, zone: tzinfo = UTC) -> datetime | None:
    """None if `text` is not a time. Without an offset, it is in `zone`."""
    if found := _TIME.fullmatch(text):
        year, month, day, hour, minute, second, offset = found.groups()
        date, clock = (
            (year, month or "01", day or "01"),
            (hour or "00", minute or "00", second or "00"),
        )
        try:
            time = datetime.fromisoformat(f"{'-'.join(date)}T{':'.join(clock)}{offset or ''}")
        except ValueError:
            return None
        return time.replace(tzinfo=time.tzinfo or zone) if 1900 <= time.year <= 9000 else None
    return None


def written(*segments: list[str | list[str]]) -> str:
    """A message from segments of fields; a list is a field's components. All text is escaped."""
    table = {
        ord(mark): f"\\{letter}\\" for mark, letter in zip(_USUAL, _ESCAPE_LETTERS, strict=True)
    }
    table |= {code: f"\\X{code:02X}\\" for code in range(0x20)}
    lines = []
    for name, *fields in segments:
        texts = [
            "^".join(part.translate(table) for part in ([f] if isinstance(f, str) else f))
            for f in fields
        ]
        lines.append("|".join([str(name), *[_USUAL[1:]] * (name == "MSH"), *texts]).rstrip("|"))
    return "".join(f"{line}\r" for line in lines)


def stamp(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y%m%d%H%M%S}+0000"

"""Segments, fields and escapes.

The `hl7` package is not used here: it loses segments that end in LF, and logs the text of a field
that it cannot unescape, which may be a patient's name.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo

from probewise.connectors.hl7.charsets import PLAIN, codec_named, decoded
from probewise.errors import InputError, UnknownValueError
from probewise.wording import CONTROL, quoted

_USUAL = "|^~\\&"
_ESCAPE_LETTERS = "FSRET"  # for each of the delimiters above
_ESCAPES = {
    ord(mark): f"\\{letter}\\" for mark, letter in zip(_USUAL, _ESCAPE_LETTERS, strict=True)
}
FRAME_START, FRAME_END = b"\x0b", b"\x1c\r"
_TIME = re.compile(
    r"(\d{4})(\d\d)?(\d\d)?(\d\d)?(\d\d)?(\d\d(?:\.\d{1,6})?)?([+-]\d{4})?", re.ASCII
)


class UnreadableError(InputError):
    """Segments are missing, or out of turn."""


@dataclass(frozen=True)
class Repeated:
    each: Sequence["Field"]


Field = str | Repeated | Sequence["Field"]
"""A sequence holds a field's components, or a component's subcomponents."""
Fields = Sequence[Field]


@dataclass
class Segment:
    fields: list[str]
    delimiters: str
    codec: str | None = None  # of the message, if it states one

    @property
    def name(self) -> str:
        return self.fields[0]

    def raw(self, field: int) -> str:
        return self.fields[field] if field < len(self.fields) else ""

    def repeats(self, field: int) -> bool:
        return self.delimiters[2] in self.raw(field).rstrip(self.delimiters[2])

    def components(self, field: int) -> list[str]:
        """List the components of a field's first repetition, each cut to its first subcomponent."""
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
                return decoded(bytes.fromhex(found[1][1:]), self.codec)
            return "" if found[1] in ("H", "N") else " " if found[1].startswith(".") else found[0]

        escape = re.escape(self.delimiters[3])
        plain = re.sub(f"{escape}([^{escape}]*){escape}", meaning, text)
        return "" if text == '""' else re.sub(r"[\x00-\x1f\x7f]", " ", plain).strip()


def header_of(lines: Sequence[bytes], name: str = "MSH") -> Segment | None:
    """Parse the header segment `name`, or return None if the lines do not start with it."""
    provisional = _header(decoded(next(iter(lines), b""), None), name, None)
    if provisional is None or name != "MSH":
        return provisional
    # Of the repetitions of MSH-18, the last is the set that the text switches to.
    codec = codec_named(provisional.raw(18).split(provisional.delimiters[2])[-1])
    codec = "utf-8" if lines[0].startswith(BOM_UTF8) else codec
    return _header(decoded(lines[0], codec), name, codec) or provisional


def _header(line: str, name: str, codec: str | None) -> Segment | None:
    delimiters = line.removeprefix("\ufeff")[3:8]
    is_sound = len(set(delimiters)) == 5 and not re.search(r"[\w\s]", delimiters)
    if not (line.removeprefix("\ufeff").startswith(name) and is_sound):
        return None
    # The first field is the field separator itself, which puts the header's numbers one ahead.
    return Segment([name, delimiters[0], *line.split(delimiters[0])[1:]], delimiters, codec)


def segments_of(lines: Sequence[bytes]) -> list[Segment]:
    """Parse the lines of one message into segments."""
    header = header_of(lines)
    if header is None:
        raise UnreadableError("the message does not start with an MSH segment")
    content = b"\r".join(lines)
    if header.get(18).upper() not in PLAIN and not (header.codec or content.isascii()):
        raise UnknownValueError(
            f"the character set {quoted(header.raw(18))} is not supported", field="MSH-18"
        )
    _, *rest = decoded(content, header.codec).split("\r")
    separator = header.delimiters[0]
    return [header, *(replace(header, fields=line.split(separator)) for line in rest)]


def moment(text: str, zone: tzinfo = UTC) -> datetime | None:
    """Parse an HL7 time, or return None if `text` is not one.

    Without an offset, it is in `zone`.
    """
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


def written(*segments: Fields, codec: str = "utf-8") -> str:
    """Write a message from segments of fields, to be sent in `codec`. All text is escaped."""

    def in_hexadecimal(found: re.Match[str]) -> str:
        return f"\\X{found[0].encode(codec, 'replace').hex().upper()}\\"

    lines = []
    for name, *fields in segments:
        encoding = [_USUAL[1:]] if name in ("MSH", "BHS", "FHS") else []
        lines.append("|".join([str(name), *encoding, *map(_field_text, fields)]).rstrip("|"))
    return "".join(f"{CONTROL.sub(in_hexadecimal, line)}\r" for line in lines)


def _field_text(field: Field, separators: str = "^&") -> str:
    if isinstance(field, str):
        return field.translate(_ESCAPES)
    if isinstance(field, Repeated):
        return "~".join(map(_field_text, field.each))
    parts = (_field_text(part, separators[1:]) for part in field)
    return separators[0].join(parts).rstrip(separators[0])


def framed(content: bytes) -> bytes:
    """Wrap a message in an MLLP frame."""
    return FRAME_START + content + FRAME_END


def stamp(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y%m%d%H%M%S}+0000"

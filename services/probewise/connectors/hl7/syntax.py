"""Segments, fields and escapes.

The `hl7` package is not used here: it loses segments that end in LF, and logs the text of a field
that it cannot unescape, which may be a patient's name.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from dataclasses import dataclass, replace

from probewise.connectors.hl7.charsets import PLAIN, codec_named, default_codec
from probewise.disk import guessed_encoding
from probewise.errors import InputError, UnknownValueError
from probewise.wording import CONTROL, quoted

_USUAL = "|^~\\&"
_ESCAPE_LETTERS = "FSRET"  # for each of the delimiters above
_ESCAPES = {
    ord(mark): f"\\{letter}\\" for mark, letter in zip(_USUAL, _ESCAPE_LETTERS, strict=True)
}
FRAME_START, FRAME_END = b"\x0b", b"\x1c\r"
UNDECODED = "\ufffd"
"""What stands for bytes that the message's encoding lacks. No value or name with it is used."""
_ESCAPED_LETTERS = re.compile(rb"\\X((?:[89A-Fa-f][0-9A-Fa-f])+)\\")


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
    codec: str = "utf-8"  # of the message
    is_codec_guessed: bool = False  # it has letters beyond ASCII, and does not say which

    @property
    def name(self) -> str:
        return self.fields[0]

    def raw(self, field: int) -> str:
        return self.fields[field] if field < len(self.fields) else ""

    def repeats(self, field: int) -> bool:
        return self.delimiters[2] in self.raw(field).rstrip(self.delimiters[2])

    def repetitions(self, field: int) -> list["Segment"]:
        """Return a copy of the segment for each of a field's repetitions, with that one alone."""
        return [
            replace(self, fields=[self.name, *[""] * (field - 1), text])
            for text in self.raw(field).split(self.delimiters[2])
            if text
        ]

    def codes(self, field: int) -> list[str]:
        """List the code of each of a field's repetitions, or else its text."""
        return [each.get(field) or each.get(field, 2) for each in self.repetitions(field)]

    def has_subcomponents(self, field: int, component: int = 1) -> bool:
        parts = self.raw(field).split(self.delimiters[1])[component - 1 : component]
        return any(self.delimiters[4] in part.rstrip(self.delimiters[4]) for part in parts)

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
                return bytes.fromhex(found[1][1:]).decode(self.codec, "replace")
            return "" if found[1] in ("H", "N") else " " if found[1].startswith(".") else found[0]

        escape = re.escape(self.delimiters[3])
        plain = re.sub(f"{escape}([^{escape}]*){escape}", meaning, text)
        return "" if text == '""' else re.sub(r"[\x00-\x1f\x7f]", " ", plain).strip()


def header_of(lines: Sequence[bytes], name: str = "MSH") -> Segment | None:
    """Parse the header segment `name`, or return None if the lines do not start with it.

    Its codec is the one that a byte-order mark, MSH-18 or the site declares, or else a guess.
    """
    line = next(iter(lines), b"")
    outline = _header(line.removeprefix(BOM_UTF8).decode("ascii", "replace"), name)
    if outline is None:
        return None
    # Of the repetitions of MSH-18, the last is the set that the text switches to.
    declared = codec_named(outline.raw(18).split(outline.delimiters[2])[-1])
    declared = default_codec() if outline.raw(18).upper() in PLAIN else declared
    declared = "utf-8" if line.startswith(BOM_UTF8) else declared
    content = _ESCAPED_LETTERS.sub(
        lambda found: bytes.fromhex(found[1].decode()), b"\r".join(lines)
    )
    is_guessed = not (declared or content.isascii())
    codec = (guessed_encoding(content) if is_guessed else declared) or "ascii"
    header = _header(line.removeprefix(BOM_UTF8).decode(codec, "replace"), name) or outline
    return replace(header, codec=codec, is_codec_guessed=is_guessed)


def _header(line: str, name: str) -> Segment | None:
    delimiters = line[3:8]
    is_sound = len(set(delimiters)) == 5 and not re.search(r"[\w\s]", delimiters)
    if not (line.startswith(name) and is_sound):
        return None
    # The first field is the field separator itself, which puts the header's numbers one ahead.
    return Segment([name, delimiters[0], *line.split(delimiters[0])[1:]], delimiters)


def segments_of(lines: Sequence[bytes]) -> list[Segment]:
    """Parse the lines of one message into segments. An ADD segment goes on with the one before."""
    header = header_of(lines)
    if header is None:
        raise UnreadableError("the message does not start with an MSH segment")
    if header.is_codec_guessed and header.get(18).upper() not in PLAIN:
        raise UnknownValueError(
            f"the character set {quoted(header.raw(18))} is not supported", field="MSH-18"
        )
    separator = header.delimiters[0]
    content = b"\r".join(lines)
    whole = content.decode(header.codec, "replace")
    marks = header.delimiters
    if header.is_codec_guessed and any(whole.count(m) != content.count(m.encode()) for m in marks):
        raise UnknownValueError(
            f"is needed: read as {header.codec}, which is a guess, the fields end elsewhere",
            field="MSH-18",
        )
    text = whole.partition("\r")[2]
    rest = text.replace(f"\rADD{separator}", "").split("\r") if text else []
    return [header, *(replace(header, fields=line.split(separator)) for line in rest)]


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

"""Divides a body into its messages. They may be wrapped in the segments of a batch file."""

import re
from codecs import BOM_UTF8
from typing import NamedTuple

from probewise.config.caps import enforce
from probewise.connectors.hl7.syntax import Segment, UnreadableError, header_of
from probewise.disk import guessed_encoding

Lines = list[bytes]
_START = 256  # bytes, which are enough to tell how wide the characters are
_MARKER = re.compile(rb"(?:\xef\xbb\xbf)?(MSH|FHS|BHS|BTS|FTS)(?:[^\w\s](\d{0,9})|$)")


class Body(NamedTuple):
    messages: list[Lines]  # at least one, which may be unreadable, unless it is an empty batch
    file_header: Segment | None
    batch_header: Segment | None  # the first
    miscount: str | None  # if a batch has more or fewer messages than its trailer says

    def check(self) -> None:
        enforce("max_batch_results", len(self.messages), "messages in one body")
        if self.miscount:
            raise UnreadableError(self.miscount, field="BTS-1")


def body_of(content: bytes) -> Body:
    """Split a body into its messages and batch headers.

    It never raises, since what it finds is also needed to answer a body that is refused.
    """
    form = guessed_encoding(content[:_START]) or ""
    if form.startswith(("utf-16", "utf-32")):  # in these, no segment can be found before decoding
        content = content.decode(form, "replace").removeprefix("\ufeff").encode("utf-8-sig")
    mark = BOM_UTF8 if content.startswith(BOM_UTF8) else b""  # it holds for every message
    lines = (line.strip(b"\x0b\x1c\x1a\t ") for line in re.split(rb"[\r\n]+", content[len(mark) :]))
    messages: list[Lines] = []
    headers: dict[str, Segment | None] = {}
    in_earlier_batches, miscount = 0, None
    for line in filter(None, lines):
        marker = _MARKER.match(line)
        match name := marker[1].decode() if marker else None:
            case "FHS" | "BHS":
                headers.setdefault(name, header_of([line], name))
                in_earlier_batches = len(messages)
            case "BTS" if marker:
                found, in_earlier_batches = len(messages) - in_earlier_batches, len(messages)
                if marker[2] and int(marker[2]) != found:
                    miscount = f"counts {int(marker[2])} messages, and the batch has {found}"
            case "FTS":
                pass
            case _ if name == "MSH" or not messages:
                messages.append([mark + line.removeprefix(BOM_UTF8) if mark else line])
            case _:
                messages[-1].append(line)
    if not messages and not any(headers.values()):
        messages = [[]]  # an empty batch is sound, but an empty message must be refused
    return Body(messages, headers.get("FHS"), headers.get("BHS"), miscount)

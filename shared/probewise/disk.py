"""Reading and writing whole files, with errors that name the file."""

import codecs
import gzip
import io
import os
import re
import secrets
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from probewise.config.caps import enforce
from probewise.errors import InputError
from probewise.wording import quoted

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


@contextmanager
def naming(path: Path | None) -> Iterator[None]:
    """Put the file's name on whatever goes wrong with it. None leaves that to the caller."""
    if path is None:
        yield
        return
    try:
        yield
    except OSError as error:
        raise InputError((error.strerror or str(error)).lower(), field=str(path)) from None
    except InputError as error:
        raise type(error)(str(error), field=str(path)) from None


def read_bytes(path: Path, cap: str) -> bytes:
    enforce(cap, path.stat().st_size, "bytes in the file")
    return path.read_bytes()


def read_unpacked(path: Path, cap: str) -> bytes:
    """Read a file as `read_bytes` does, but unpack it if it is gzipped, whatever its name."""
    content = read_bytes(path, cap)
    if not content.startswith(b"\x1f\x8b"):
        return content
    try:
        with gzip.open(io.BytesIO(content)) as file:
            while file.read(2**20):  # measured first, so that a refusal takes no memory
                enforce(cap, file.tell(), "bytes in the unpacked file")
            size = file.tell()
            file.rewind()
            return file.read(size)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError("this gzip file is cut short or damaged") from None


def write_bytes(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Replace the file in one step, so that a failure never leaves half of it."""
    with naming(path):
        if path.exists() and not path.is_file():  # such as /dev/stdout, which must stay what it is
            path.write_bytes(content)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
        try:
            with os.fdopen(
                os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb"
            ) as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def decode(content: bytes, encoding: str | None = None) -> str:
    """Decode text in UTF-8, UTF-16 or UTF-32, in a Windows code page, or in the given encoding."""
    chosen = encoding or _encoding_of(content)
    try:
        text = content.decode(chosen)
    except LookupError:
        raise InputError(f"unknown encoding {quoted(chosen)}") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"line {line} is not {chosen} text; name the encoding (--encoding)"
        ) from None
    text = text.lstrip("\ufeff").rstrip("\x00\x1a")  # DOS ends a file with Ctrl-Z
    if "\x00" in text:
        raise InputError("this is not a text file: it holds NUL characters")
    return text


def _encoding_of(content: bytes) -> str:
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return encoding
    head = content[:4096]
    for zeros, others, encoding in ((1, 0, "utf-16-le"), (0, 1, "utf-16-be")):
        if head[zeros::2].count(0) > len(head) / 4 > head[others::2].count(0) * 4:
            return encoding
    as_utf8 = content.decode("utf-8", "replace")
    broken = as_utf8.count("\ufffd")
    sound = len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) - broken
    if sound >= 4 * broken:  # UTF-8, perhaps with a damaged spot that decoding then points to
        return "utf-8"
    # Detectors guess badly from a few accents among ASCII, where Western Windows is far the most
    # likely. Whole words of non-ASCII bytes mean another script, and there they do well.
    if not re.search(rb"[\x80-\xff]{4}", content):
        return "cp1252"
    from charset_normalizer import from_bytes

    words = b" ".join(re.findall(rb"[^\s,;]*[\x80-\xff][^\s,;]*", content[:1_000_000]))
    guess = from_bytes(words).best()
    return guess.encoding if guess else "cp1252"

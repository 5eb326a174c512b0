"""Reading and writing whole files, with errors that name the file."""

import io
import os
import secrets
import tomllib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from probewise.config.caps import enforce
from probewise.errors import InputError, ProbewiseError
from probewise.wording import quoted

# Each further code page wins by mistake on Western text with few accents. So there is about one for
# each script. Without the Turkish one, which chardet gives up for cp1252, the Cyrillic one would.
_ENCODINGS = """
    ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be
    cp1252 cp1254 cp1251 cp1253 cp932 gb18030 cp949
"""


class EncodingGuessWarning(UserWarning):
    """A text file is not Unicode, so its encoding had to be guessed."""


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


@contextmanager
def unpacking(content: bytes) -> Iterator[io.BufferedIOBase]:
    """Open bytes that are plain, or packed by gzip, bzip2, xz or Zstandard, as a plain stream."""
    from xopen import xopen

    try:
        with xopen(io.BytesIO(content), "rb", threads=0) as file:
            yield file  # type: ignore[misc]
    except (ProbewiseError, MemoryError):
        raise
    except Exception:  # the formats' errors share no base class
        raise InputError("this packed file is cut short or damaged") from None


def read_unpacked(path: Path, cap: str) -> bytes:
    """Read a file as `read_bytes` does, but unpack it if it is packed, whatever its name."""
    content, size = read_bytes(path, cap), 0
    with unpacking(content) as file:
        while piece := file.read(2**20):  # measured first, so that a refusal takes no memory
            size += len(piece)
            enforce(cap, size, "bytes in the unpacked file")
    with unpacking(content) as file:
        return file.read(size)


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


def guessed_encoding(content: bytes) -> str | None:
    """Name the encoding that text is likeliest to be in. Return None for what is not text."""
    import chardet

    found = chardet.detect(
        content,
        max_bytes=len(content) + 1,
        include_encodings=_ENCODINGS.split(),
        compat_names=False,
    )
    return found["encoding"]


def decode(
    content: bytes, path: Path, encoding: str | None = None, remedy: str = "give --encoding"
) -> str:
    """Turn the content of the file at `path` into text, and warn if a code page is guessed."""
    content = content.removesuffix(b"\x1a")  # DOS ends a file with Ctrl-Z
    chosen = encoding or guessed_encoding(content)
    if chosen is None:
        raise InputError("this is not a text file")
    if not encoding and not (content.isascii() or chosen.startswith("utf")):
        note = f"{path.name}: Read as {chosen}. If its letters come out wrong, {remedy}."
        warnings.warn(note, EncodingGuessWarning, stacklevel=2)
    try:
        text = content.decode(chosen)
    except LookupError:
        raise InputError(f"unknown encoding {quoted(chosen)}") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"line {line} is not {chosen} text; name the encoding (--encoding)"
        ) from None
    if "\x00" in text:
        raise InputError("this is not a text file: it holds NUL characters")
    return text.lstrip("\ufeff")


def read_toml(path: Path, cap: str) -> dict[str, Any]:
    with naming(path):
        text = decode(read_bytes(path, cap), path, remedy="save it as UTF-8")
        try:
            return tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
        except tomllib.TOMLDecodeError as error:
            raise InputError(
                f"this is not valid TOML: {error}. A number takes a decimal point, a text takes "
                'straight quotes as in "low", and true and false take small letters'
            ) from None

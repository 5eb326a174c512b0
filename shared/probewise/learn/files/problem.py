"""Reads a problem file (TOML)."""

import tomllib
from pathlib import Path
from typing import Any

from probewise.errors import InputError
from probewise.learn.files.disk import decode, naming, read_bytes


def read_problem(path: Path) -> dict[str, Any]:
    with naming(path):
        text = decode(read_bytes(path, "max_table_bytes"))
        try:
            return tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"this is not valid TOML: {error}") from None

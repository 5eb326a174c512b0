"""The conditions under which files of records were tested, which must be the same for all."""

import re
from collections.abc import Iterable, Mapping

from probewise.errors import InputError
from probewise.tables.ignored import Ignored
from probewise.terms.program import Program
from probewise.terms.values import folded, tidy
from probewise.wording import quoted

_LONGEST_TEXT = 120


def refuse_mixed_conditions(
    conditions: Iterable[tuple[str, Mapping[str, str]]], ignored: Ignored
) -> None:
    """Refuse files that state different conditions of testing, such as two temperatures.

    `conditions` has each file's name, with what it states by field.
    """
    first: dict[str, tuple[str, str]] = {}
    for file, stated in conditions:
        for field, value in stated.items():
            if ignored.covers(field) or not value:
                continue
            other_file, other = first.setdefault(field, (file, value))
            if folded(value) != folded(other):
                raise InputError(
                    f"{field} is {quoted(other)} in {other_file}, but {quoted(value)} in {file}, "
                    "so one test may mean two things. Read each kind on its own, or leave one out "
                    f"with --ignore FILE. If the tests are the same, give --ignore {field}"
                )


def program_of(name: str, revision: str, *, sites: int) -> Program:
    return Program(name=printable(name) or None, revision=printable(revision) or None, sites=sites)


def printable(text: str) -> str:
    return tidy(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text))[:_LONGEST_TEXT].strip()

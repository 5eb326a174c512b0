"""The conditions under which files of records were tested, which must be the same for all."""

from collections.abc import Iterable, Mapping

from probewise.errors import InputError
from probewise.tables.ignored import Ignored
from probewise.terms.values import folded
from probewise.wording import quoted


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

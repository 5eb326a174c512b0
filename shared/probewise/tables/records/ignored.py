"""What a user has asked to leave out of test records: files, tests, fields and kinds of failure."""

from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase

from probewise.errors import InputError
from probewise.terms.values import folded
from probewise.wording import quoted


class Ignored:
    """The entries of `--ignore`. It remembers those that have matched something."""

    def __init__(self, entries: Collection[str] = ()) -> None:
        self._entries = {folded(entry).removeprefix("./").rstrip("/"): entry for entry in entries}
        self._patterns = [each for each in self._entries if "*" in each or "?" in each]
        self.used: set[str] = set()

    def covers(self, *names: str | None) -> bool:
        """Tell whether an entry is one of these names of a thing, or matches one by wildcards."""
        spellings = [folded(name) for name in names if name] if self._entries else []
        found = [name for name in spellings if name in self._entries]
        found += [
            pattern
            for pattern in self._patterns
            # Brackets are common in tests' names, so they stand for themselves.
            if any(fnmatchcase(name, pattern.replace("[", "[[]")) for name in spellings)
        ]
        self.used.update(self._entries[each] for each in found)
        return bool(found)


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

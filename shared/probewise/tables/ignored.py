"""What a user has asked to leave out: columns, tests, files, and fields of test records."""

from collections.abc import Collection

from probewise.terms.program import matching
from probewise.terms.values import folded
from probewise.wording import unknown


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
        found += [pattern for pattern in self._patterns if matching(pattern, spellings)]
        self.used.update(self._entries[each] for each in found)
        return bool(found)

    def matching(self, names: Collection[str]) -> set[str]:
        """Return the entries that match any of these names."""
        afresh = Ignored(self._entries.values())
        afresh.covers(*names)
        return afresh.used

    def require_among(self, names: Collection[str]) -> None:
        """Refuse an entry that matches none of these names, since it is probably misspelt."""
        for entry in sorted(set(self._entries.values()) - self.matching(names)):
            raise unknown("column", entry, names)

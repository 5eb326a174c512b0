"""A station's own safety net, which holds until the service has brought the failed tests back."""

import json
from collections.abc import Collection
from pathlib import Path

from probewise.learn.files.disk import write_bytes
from probewise.station._spool import Spool, writing
from probewise.station._terms import Terms


class SafetyNet:
    """It is a file in the spool, so a restart and every process on that spool heed it."""

    def __init__(self, spool: Spool) -> None:
        self._folder, self._file = spool.folder, spool.folder / "safety-net.json"

    def trip(self, terms: Terms, tests: Collection[str], report: Path) -> None:
        """Note that the unit in `report` has failed tests which the model skips."""
        tripped = {"revision": terms.answer["revision"], "tests": [*tests], "report": report.name}
        with writing(self._folder):
            write_bytes(self._file, json.dumps(tripped).encode())

    def is_tripped(self, terms: Terms) -> bool:
        """Say whether every test must be run under these terms.

        Other terms are trusted once they have the tests back. So are terms that came after the
        report was sent, since an admin may have released the tests again by then.
        """
        try:
            tripped = json.loads(self._file.read_bytes())
        except FileNotFoundError:
            return False
        revision, report = terms.answer["revision"], self._folder / tripped["report"]
        if revision <= tripped["revision"]:
            return True
        if report.exists() and not set(tripped["tests"]) <= set(terms.model.problem.reinstated):
            self.trip(terms, tripped["tests"], report)
            return True
        self._file.unlink(missing_ok=True)
        return False

"""A station's own safety net, which holds until the service has brought the failed tests back."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from probewise.disk import write_bytes
from probewise.station._spool import Spool, writing
from probewise.station._terms import Terms


class SafetyNet:
    """A station's own record that a skipped test has failed.

    It is a file in the spool, so a restart and every process on that spool heed it.
    """

    def __init__(self, spool: Spool) -> None:
        self._folder, self._file = spool.folder, spool.folder / "safety-net.json"

    def trip(self, tests: Collection[str], report: Path) -> None:
        """Note that the unit in `report` has failed tests which the model skips."""
        self._write({"tests": [*tests], "report": report.name})

    def is_tripped(self, terms: Terms) -> bool:
        """Say whether every test must be run under these terms.

        Terms are trusted again once they have the tests back. So are terms that change after the
        report has been sent, since an admin may have released the tests again by then.
        """
        try:
            tripped = json.loads(self._file.read_bytes())
        except FileNotFoundError:
            return False
        revision = terms.answer["revision"]
        are_back = set(tripped["tests"]) <= set(terms.model.problem.reinstated)
        if are_back or tripped.get("revision_once_sent", revision) != revision:
            self._file.unlink(missing_ok=True)
            return False
        if "revision_once_sent" not in tripped and not (self._folder / tripped["report"]).exists():
            self._write({**tripped, "revision_once_sent": revision})
        return True

    def _write(self, tripped: dict[str, Any]) -> None:
        with writing(self._folder):
            write_bytes(self._file, json.dumps(tripped).encode())

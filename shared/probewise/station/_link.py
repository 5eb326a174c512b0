"""A station's work in the background: refreshing its terms, and sending its reports."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from threading import Event, RLock, Thread

from probewise.client import Client
from probewise.errors import InputError, ProbewiseError, UnavailableError
from probewise.station._spool import Report, Spool
from probewise.station._terms import TermsKeeper

_log = logging.getLogger("probewise.station")
_REPORTS_AT_ONCE = 10
_SEND_SECONDS = 1.0  # between looks at the spool
_LONGEST_PAUSE = 300.0  # seconds before a report that the service fails on is sent again


class Link:
    """A station's link to the service, which refreshes the terms and sends the reports.

    The two jobs have a thread each, so that a long spool never holds up the off switch.
    """

    def __init__(
        self, client: Client, keeper: TermsKeeper, spool: Spool, refresh_seconds: float
    ) -> None:
        self._client, self._spool, self._process = client, spool, os.getpid()
        self._keeper, self._closing, self._sending = keeper, Event(), RLock()
        self._listing: Iterator[tuple[Path, Report | None]] = iter(())
        self._unsent: dict[Path, Report | None] = {}
        self._put_off: dict[Path, tuple[float, float]] = {}  # until when, and for how long
        for job, seconds in ((keeper.refresh, refresh_seconds), (self._send_all, _SEND_SECONDS)):
            Thread(target=self._repeat, args=(job, seconds), daemon=True).start()

    @property
    def is_inherited(self) -> bool:
        """Whether this is a forked process, which lacks the threads and shares the connections."""
        return os.getpid() != self._process

    def flush(self, timeout: float) -> bool:
        """Send the waiting reports, and tell whether the spool has been emptied.

        It gives up at once if the service cannot take them.
        """
        deadline = time.monotonic() + timeout
        with self._sending:
            self._put_off = {path: (0, pause) for path, (_, pause) in self._put_off.items()}
        try:
            while self._send_some():
                if time.monotonic() > deadline:
                    return False
        except (ProbewiseError, OSError) as error:
            _log.warning("Reports stay in %s: %s", self._spool.folder, error)
            return False
        return not any(map(Path.exists, [*self._put_off]))

    def close(self, timeout: float) -> None:
        if self.is_inherited:
            return
        self._closing.set()
        self.flush(timeout)
        self._client.close()

    def _repeat(self, job: Callable[[], None], seconds: float) -> None:
        last_failure = None
        while not self._closing.wait(seconds):
            try:
                job()
                last_failure = None
            except Exception as error:  # whatever it is, the line must go on
                if str(error) != last_failure and not self._closing.is_set():
                    _log.warning("The station goes on by itself, and tries again: %s", error)
                last_failure = str(error)

    def _send_all(self) -> None:
        while not self._closing.is_set() and self._send_some():
            pass

    def _send_some(self) -> bool:
        """Send some waiting reports, and tell whether there were any.

        A long spool is listed once, and not at every attempt.
        """
        with self._sending:
            self._unsent = self._unsent or dict(islice(self._listing, _REPORTS_AT_ONCE))
            if not self._unsent:
                self._listing = (each for each in self._spool.waiting() if self._is_due(each[0]))
                self._unsent = dict(islice(self._listing, _REPORTS_AT_ONCE))
            self._send({path: report for path, report in self._unsent.items() if report})
            handled, self._unsent = self._unsent, {}
            for path in (path for path, report in handled.items() if report is None):
                _log.error("%s is damaged, and is not sent.", self._spool.set_aside(path))
        return bool(handled)

    def _is_due(self, path: Path) -> bool:
        return path not in self._put_off or self._put_off[path][0] <= time.monotonic()

    def _send(self, reports: dict[Path, Report]) -> None:
        if not reports:
            return
        try:
            body = {"items": list(reports.values())}
            answers = self._client.request("POST", "/v1/station-reports", body)["items"]
        except (InputError, UnavailableError) as error:
            if isinstance(error, UnavailableError):
                self._keeper.probe()  # which raises, if no report is to blame
            for path, report in reports.items():
                if len(reports) > 1:
                    self._send({path: report})
                else:
                    self._give_way(path, error)
            return
        for (path, report), answer in zip(reports.items(), answers, strict=True):
            if answer["status"] == "held":
                _log.error("The report of %s is held: %s", report["reference"], answer["reason"])
            self._spool.remove(path)
            self._put_off.pop(path, None)

    def _give_way(self, path: Path, error: ProbewiseError) -> None:
        """Take a report that cannot be delivered out of the way of later ones."""
        if isinstance(error, InputError):  # sending it again would change nothing
            _log.error("%s was refused: %s", self._spool.set_aside(path), error)
            return
        pause = min(2 * self._put_off.get(path, (0, _SEND_SECONDS))[1], _LONGEST_PAUSE)
        self._put_off[path] = time.monotonic() + pause, pause
        _log.error("%s is sent again in %.0f seconds: %s", path, pause, error)

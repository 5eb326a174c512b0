"""Keeps a station at work beside a campaign, and checks its units against the service's cases."""

import json
import os
import re
import signal
import sys
from collections import defaultdict

from probewise.cli.stack.processes import Child
from probewise.station import Station
from tests.chaos import bench_station
from tests.chaos.bench_station import PROBLEM, row_number
from tests.chaos.producer import ROWS, X, y
from tests.support.samples import taking_blanks_for_failures, trained
from tests.support.service import until


class Line:
    """`folder` is not on the service's disk."""

    def __init__(self, service, folder):
        self._service, self.folder = service, folder
        (folder / "rows.json").write_text(json.dumps(ROWS))
        command = [
            sys.executable,
            "-P",
            bench_station.__file__,
            folder / "spool",
            folder / "rows.json",
        ]
        environment = {**os.environ, **service.stack.environment}
        self.station = Child("station", command, folder / "station.log", environment)

    def __enter__(self):
        self._service.publish(PROBLEM, trained("auto"))
        self.station.start()
        self.station.wait_until(self.done)
        return self

    def __exit__(self, *_):
        self.station.send(signal.SIGKILL)
        self.station.reap(10)

    def done(self):
        return re.findall(r"done (\S+)\n", self.station.log.read_text())

    def violations(self):
        """Once the station has stopped. Its successor sends what is left in the spool."""
        stack, cases = self._service.stack, defaultdict(list)
        with Station(PROBLEM, stack.url, stack.api_key, spool=self.folder / "spool") as station:
            until(station.flush)
        until(lambda: not self._service.sql("SELECT 1 FROM inbox WHERE problem = %s", PROBLEM))
        for case in self._service.client.cases(problem=PROBLEM):
            cases[case.reference].append((case.label, float(case.spent)))
        expected = taking_blanks_for_failures(trained("auto")).simulate(X, y)
        for reference in self.done():
            row = row_number(reference) % len(ROWS)
            if cases[reference] != [(expected.labels[row], expected.spend[row])]:
                yield f"the station's unit {reference} is stored as {cases[reference]}"

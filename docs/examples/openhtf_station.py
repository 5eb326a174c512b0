"""An OpenHTF station that runs only the phases that Probewise asks for.

    python openhtf_station.py PROBLEM SERIAL

It reads PROBEWISE_URL and PROBEWISE_API_KEY. Each test of the problem is named after its phase.
If Probewise does not answer, or refers the unit, every phase runs and the limits decide.
"""

import random
import sys

import openhtf as htf
from openhtf.output.callbacks import json_factory

from probewise.client import Client
from probewise.errors import ProbewiseError

BENCH = {"supply": (3.3, 0.02), "ripple": (20.0, 2.0), "burn_in": (55.0, 2.0)}  # mean, deviation


def read_instrument(name):
    return round(random.gauss(*BENCH[name]), 3)


class Advisor:
    """Remembers which phase is wanted next. `case` is None while there is no advice."""

    def __init__(self, problem):
        self.problem, self.client = problem, Client(timeout=5, retries=1)
        self.case, self.done = None, set()

    def ask(self, send):
        try:
            self.case = self.client.get_case(send(), wait=5)
        except ProbewiseError as error:
            print(f"No advice, so everything runs: {error}", file=sys.stderr)
            self.case = None
        if self.case and self.case.status not in ("waiting", "labelled"):
            self.case = None

    def wants(self, name):
        if name in self.done:
            return False
        return self.case is None or name in (order.test for order in self.case.open_orders)

    def report(self, name, value):
        self.done.add(name)
        if self.case:
            self.ask(lambda: self.client.post_result(self.case.id, name, value).case_id)


def station(advisor):
    def open_case(test):
        advisor.ask(lambda: advisor.client.open_case(advisor.problem, test.dut_id).id)

    def measuring(name, low, high):
        @htf.PhaseOptions(name=name, run_if=lambda: advisor.wants(name))
        @htf.measures(htf.Measurement(name).in_range(low, high))
        def phase(test):
            test.measurements[name] = value = read_instrument(name)
            advisor.report(name, value)

        return phase

    def verdict(test):
        failed = advisor.case and advisor.case.label == "FAIL"
        return htf.PhaseResult.FAIL_AND_CONTINUE if failed else htf.PhaseResult.CONTINUE

    phases = [
        measuring("supply", 3.1, 3.5),
        measuring("ripple", 0, 40),
        measuring("burn_in", 0, 80),
    ]
    # OpenHTF runs a fixed list. Going through it once per phase lets them run in any order.
    return htf.Test(open_case, *phases * len(phases), verdict)


if __name__ == "__main__":
    problem, serial = sys.argv[1:]
    del sys.argv[1:]  # OpenHTF reads the command line too
    test = station(Advisor(problem))
    test.add_output_callbacks(json_factory.OutputToJSON("{dut_id}.json"))
    sys.exit(not test.execute(test_start=lambda: serial))

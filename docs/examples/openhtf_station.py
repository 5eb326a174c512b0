"""An OpenHTF station that runs only the phases that Probewise asks for.

    python openhtf_station.py PROBLEM SERIAL...

It reads PROBEWISE_URL and PROBEWISE_API_KEY. Each test of the problem is named after its phase.
If the station has no model yet, or the model refers the unit, every phase runs.
"""

import random
import sys

import openhtf as htf
from openhtf.output.callbacks import json_factory

from probewise.errors import UnavailableError
from probewise.station import Station

BENCH = {"supply": (3.3, 0.02), "ripple": (20.0, 2.0), "burn_in": (55.0, 2.0)}  # mean, deviation
LIMITS = {"supply": (3.1, 3.5), "ripple": (0, 40), "burn_in": (0, 80)}


def read_instrument(name):
    return round(random.gauss(*BENCH[name]), 3)


def run_phases(serial, unit):
    """`unit` chooses the phases. If it is None, they all run."""
    done = set()

    def is_wanted(name):
        runs_everything = unit is None or unit.status == "referred"
        return name not in done and (runs_everything or name == unit.next_test)

    def measuring(name):
        @htf.PhaseOptions(name=name, run_if=lambda: is_wanted(name))
        @htf.measures(htf.Measurement(name).in_range(*LIMITS[name]))
        def phase(test):
            test.measurements[name] = value = read_instrument(name)
            done.add(name)
            if unit and not unit.finished:
                unit.record(value)

        return phase

    def verdict(test):
        is_sound = unit is None or (unit.finished and unit.label != "FAIL")
        return htf.PhaseResult.CONTINUE if is_sound else htf.PhaseResult.FAIL_AND_CONTINUE

    # OpenHTF runs a fixed list. Going through it once per phase lets them run in any order.
    test = htf.Test(*[measuring(name) for name in LIMITS] * len(LIMITS), verdict)
    test.add_output_callbacks(json_factory.OutputToJSON("{dut_id}.json"))
    return test.execute(test_start=lambda: serial)


def has_passed(serial, station):
    if station is None:
        return run_phases(serial, None)
    with station.start(serial) as unit:
        return run_phases(serial, unit)


if __name__ == "__main__":
    problem, *serials = sys.argv[1:]
    del sys.argv[1:]  # OpenHTF reads the command line too
    try:
        station = Station(problem)
    except UnavailableError as error:
        print(f"There is no model, so every phase runs: {error}", file=sys.stderr)
        station = None
    failed = [serial for serial in serials if not has_passed(serial, station)]
    sys.exit(bool(failed))

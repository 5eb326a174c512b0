"""A made-up test program with the traits of real ones, and its logs as STDF and as CSV.

Continuity comes before 250 V, a soak sets the temperature and never fails, a write comes before its
read, and three memory tests run as one suite, whose time the tester writes beside each of them.
"""

import random
import tempfile
import warnings
from functools import cache
from pathlib import Path
from typing import NamedTuple

from docs.examples.stdf_writer import FAILED, PART_FAILED, Writer
from probewise.learn import AcquisitionClassifier, read_table


class Step(NamedTuple):
    number: int
    text: str
    seconds: float
    failures: float = 0
    has_limits: bool = True
    varies: bool = True

    @property
    def name(self):
        return f"{self.number} {self.text}"


STEPS = [
    Step(10, "continuity", 0.1, 0.02),
    Step(20, "soak", 109, has_limits=False),
    Step(30, "write", 0.5, varies=False),
    Step(40, "250 V", 3),
    Step(50, "sram a", 4),
    Step(51, "sram b", 4),
    Step(52, "sram c", 4),
    Step(60, "read", 1, 0.05),
    Step(70, "leak", 0.2, 0.1),
]
NAMES = [step.name for step in STEPS]
SUITE, MEMBERS = "50 sram a to 52 sram c", NAMES[4:7]
IN_ORDER = [*NAMES[:4], SUITE, *NAMES[7:]]
SKIPS = [SUITE, "40 250 V"]
PLAN = [test for test in IN_ORDER if test not in SKIPS]
GOOD = dict.fromkeys(NAMES, 5.0)
COSTS = {"FAIL": 100, "PASS": 10}


def units(size, seed=0, steps=STEPS):
    """Every reading of each unit. All tests pass from 0 to 10."""
    rng = random.Random(seed)
    return [
        {
            s.name: round(rng.gauss(12 if rng.random() < s.failures else 5, 0.3 * s.varies), 3)
            for s in steps
        }
        for _ in range(size)
    ]


def touchdowns(readings, sites, steps=STEPS):
    """Yield each touchdown's seconds, and for each unit its logged readings and its bin."""
    for first in range(0, len(readings), sites):
        logged = []
        for unit in readings[first : first + sites]:
            ran = [step for step in steps if step.name in unit]
            failed = next((s for s in ran if s.has_limits and unit[s.name] > 10), None)
            ran = ran[: ran.index(failed) + 1] if failed else ran
            logged.append(
                ({s: unit[s.name] for s in ran}, failed.number // 10 + 1 if failed else 1)
            )
        run = {step for values, _ in logged for step in values}
        yield sum(step.seconds for step in run if step.name not in MEMBERS[1:]), logged


def stdf(readings, sites=1, lot="L1", steps=STEPS, handling=0, revision="A", **about):
    log, serial = Writer(lot=lot, program="sram", revision=revision, **about), 0
    for seconds, logged in touchdowns(readings, sites, steps):
        for site, (values, bin) in enumerate(logged):
            log.pir(site)
            for step, value in values.items():
                limits = (0, 10) if step.has_limits else (None, None)
                flags = FAILED if step.has_limits and value > 10 else 0
                log.ptr(step.number, value, step.text, limits, site=site, flags=flags, unit="V")
            serial, time = serial + 1, round(1000 * (seconds + handling))
            bins = {"hard_bin": bin, "soft_bin": 100 + bin}
            log.prr(serial, site=site, flags=PART_FAILED * (bin > 1), milliseconds=time, **bins)
    for step in steps:
        log.tsr(step.number, step.seconds)
    return log


def csv_log(readings, sites=1, lot="L1"):
    def about(label, unit, cells):
        return [label, "", "", "", "", unit, *cells]

    rows = [["Tester 9"], ["Program: C:\\tests\\sram"], ["Revision", "A"], [f"LOT_ID:{lot}"], []]
    rows += [
        ["SITE_NUM", "PART_ID", "PASSFG", "HARD_BIN", "SOFT_BIN", "T_TIME", *NAMES],
        about("Unit", "ms", ["V"] * len(STEPS)),
        about("LimitL", "", [0 if step.has_limits else "" for step in STEPS]),
        about("LimitU", "", [10 if step.has_limits else "" for step in STEPS]),
        about("Time (s)", "", [step.seconds for step in STEPS]),
    ]
    serial = 0
    for seconds, logged in touchdowns(readings, sites):
        for site, (values, bin) in enumerate(logged):
            serial += 1
            cells = [values.get(step, "") for step in STEPS]
            rows.append([site, serial, bin == 1, bin, 100 + bin, round(1000 * seconds), *cells])
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def table_of(*logs, **options):
    """Read STDF writers or the texts of CSV logs, and return X, y and the notes."""
    with tempfile.TemporaryDirectory() as folder:
        for number, log in enumerate(logs):
            is_text = isinstance(log, str)
            path = Path(folder, f"{number}.{'csv' if is_text else 'stdf'}")
            path.write_bytes(log.encode() if is_text else log.closed())
        with warnings.catch_warnings(record=True, action="always") as caught:
            X = read_table(folder, **options)
    return X, X.pop("outcome"), " ".join(str(each.message) for each in caught)


@cache
def history(sites=1):
    return table_of(stdf(units(400), sites))[:2]


def fit_program(policy="plan", sites=1, table=None, costs=COSTS, problem=None, **program):
    problem = {"fully_tested_share": 0, "program": program, **(problem or {})}
    estimator = AcquisitionClassifier(None, costs, policy, problem=problem, random_state=0)
    return estimator.fit(*(table or history(sites)))


@cache
def planned(sites=1):
    """It skips the suite and the 250 V test."""
    return fit_program(sites=sites)


@cache
def trained_on_samples():
    """The past tester ran the 250 V test on every tenth unit, and the model skips it."""
    readings = units(1000)
    for number, unit in enumerate(readings):
        if number % 10:
            del unit["40 250 V"]
    return fit_program(table=table_of(stdf(readings))[:2])


def performer(unit):
    return lambda test: {name: unit[name] for name in MEMBERS} if test == SUITE else unit[test]
